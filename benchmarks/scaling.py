"""Time and memory at ten times the size, and the peak at 100 million transitions."""

import tracemalloc
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path
from time import perf_counter

import numpy as np

import shieldc
from benchmarks import models
from benchmarks.specs import avoiding, solved
from benchmarks.timing import duration, race, require, row, table, times
from shieldc.solve import safety
from shieldc.solve.game import Game
from shieldc_runtime import Dynamics, PreemptiveLTLShield, load

STATES = 10_000_000


def stages(side, seed, folder):
    case, file = models.lake(side, 0.03, seed, havens=0.01), folder / f"{side}.h5"
    env, spec, dynamics = case.env(), case.spec(), case.dynamics
    shield = solved(spec, env)
    shield.save(file)
    shuffled = models.grid(side, True).ravel()
    indptr, chances = np.arange(0, len(shuffled) + 1, 3), np.full(len(shuffled), 1 / 3)
    return len(dynamics.targets), {
        "`Dynamics`": lambda: Dynamics(side * side, 4, indptr, shuffled, chances),
        "Solve": lambda: safety.solve(Game.of(shield.model, shield.monitor)),
        "Label and solve": lambda: solved(spec, env),
        "Hash and save": lambda: replace(shield).save(file),
        "`load`": lambda: load(file),
        "`verify`": lambda: shieldc.verify(shield, allow_losing_starts=True),
        "`export`": lambda: shieldc.export(shield, folder / "product.umb"),
    }


def peak(run):
    tracemalloc.start()
    run()
    size = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return size


def run(seed, folder):
    (few, small), (many, large) = (stages(side, seed, folder) for side in (500, 1581))
    table(f"From {few:,} to {many:,} transitions", "Stage", "Small", "Large", "Time", "Memory")
    for name in small:
        (short, long), _ = race(small[name], large[name], rounds=3)
        memory = peak(large[name]) / peak(small[name])
        row(name, duration(short), duration(long), times(long / short), times(memory))
    del small, large

    table(
        "10M states and 100M transitions, as `Dynamics`", "Stage", "Time", "Peak bytes a transition"
    )
    for stage in (synth_in_place, synth, verify, attach_and_step):
        time, size = in_a_new_process(stage, seed, folder / "huge.h5")
        row(stage.__doc__, duration(time), f"{size / (STATES * 10):.1f}")

    table("A horizon of 1,000 on a 300x300 lake", "Artifact", "Time", "Peak memory over that")
    time, size = in_a_new_process(long_horizon, seed, file := folder / "long.h5")
    written = file.stat().st_size
    row(f"{written / 1e9:.2f} GB", duration(time), times(size / written))


def in_a_new_process(stage, seed, file):
    """The time, and a peak of memory that is the stage's own."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(measured, stage, seed, file).result()


def long_horizon(seed, file):
    case = models.lake(300, 0.05, seed)
    solved(case.spec(risk=0.1, horizon=1000), case.env()).save(file)


def measured(stage, seed, file):
    start = perf_counter()
    stage(seed, file)
    time = perf_counter() - start
    status = Path("/proc/self/status").read_text().splitlines()
    return time, next(int(line.split()[1]) << 10 for line in status if "VmHWM" in line)


def synth_in_place(seed, file):
    """Make the arrays, hand them over with `copy=False`, synthesise and save"""
    synth(seed, file, copy=False)


def synth(seed, file, copy=True):
    """The same, with the arrays copied"""
    random = np.random.default_rng(seed)

    def model(env):
        targets = random.integers(-1000, 1000, (STATES, 10), dtype=np.int32)
        targets += np.arange(STATES, dtype=np.int32)[:, None]
        targets %= STATES
        indptr = np.arange(0, 10 * STATES + 1, 5, dtype=np.int32)
        return Dynamics(STATES, 2, indptr, targets.ravel(), np.full(10 * STATES, 0.2), copy=copy)

    free = ["dynamics", "_start_state"]  # The simulator is given those later, from the artifact.
    env = models.Simulator(None, sizes=(STATES, 2))
    shield = solved(avoiding(*random.choice(STATES, 20_000), model=model, may_vary=free), env)
    shieldc.summarize(shield)
    shield.save(file)


def verify(seed, file):
    """Load and verify"""
    require(shieldc.verify(file, allow_losing_starts=True).ok, "verify")


def attach_and_step(seed, file):
    """Load, attach and take 100,000 steps"""
    shield = load(file)
    simulator = models.Simulator(shield.model.dynamics, int(shield.winning_region.argmax()))
    env = PreemptiveLTLShield(simulator, shield)
    env.reset(seed=seed)
    for _ in range(100_000):
        env.step(env.action_masks().argmax())
