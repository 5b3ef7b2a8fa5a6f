"""Every other feature, on a small and a large input. There is no peer: look for disproportion."""

import os
from functools import partial

import gymnasium as gym
import numpy as np

import shieldc
from benchmarks.specs import lake_spec, solved
from benchmarks.starting import process
from benchmarks.timing import duration, race, row, table
from shieldc.spec.document import read_spec
from shieldc_runtime import PostposedLTLShield, VectorShield
from shieldc_runtime.core.model import Labelling, Letter
from shieldc_runtime.envs.readers import read_table

SPEC = """
env: {{entry_point: "lakes.py:make", kwargs: {{side: {side}, seed: {seed}}}}}
labels: {{hole: {{tiles: H}}}}
ltl: G !hole
"""
LAKES = """
import gymnasium as gym, numpy as np

def make(side, seed):
    tiles = np.random.default_rng(seed).choice(list("FHG"), (side, side), p=[0.96, 0.03, 0.01])
    tiles[:3, :3], tiles[0, 0], tiles[-1, -2:] = "F", "S", ("H", "G")
    return gym.make("FrozenLake-v1", desc=["".join(row) for row in tiles])
"""


def in_python(side, seed, folder):
    scope = {}
    exec(LAKES, scope)
    env = scope["make"](side, seed)
    spec = lake_spec()
    shield, risky = solved(spec, env), solved(spec | {"risk": 0.1}, env)
    other = solved(lake_spec({"ltl": "G !(hole | goal)"}), env)
    holes = frozenset(np.flatnonzero(env.unwrapped.desc == b"H").tolist())
    by_state = {"label_fn": lambda s: ["hole"] if s in holes else [], "ltl": "G !hole"}
    by_step = {
        "transition_label_fn": lambda s, a, t, r, e: ["hole"] if t in holes else [],
        "ltl": "G !hole",
    }
    doomed = int(np.flatnonzero(~shield.winning_region)[0])
    lanes = gym.vector.SyncVectorEnv([lambda: env])

    def steps(wrapped):
        wrapped.reset(seed=0)
        for action in np.random.default_rng(0).integers(4, size=10_000).tolist():
            if any(wrapped.step(action)[2:4]):
                wrapped.reset()

    return {
        "Read Gymnasium's `P`": lambda: read_table(env),
        "`synthesize`, probe off": lambda: solved(spec, env),
        "`synthesize`, probe on": lambda: shieldc.synthesize(spec, env),
        "`synthesize` with `label_fn`": lambda: solved(by_state, env),
        "`synthesize` with `transition_label_fn`": lambda: solved(by_step, env),
        "`synthesize` with `risk`": lambda: solved(spec | {"risk": 0.1}, env),
        "`synthesize` with `horizon: 50`": lambda: solved(spec | {"risk": 0.1, "horizon": 50}, env),
        "Attach, with the model check": lambda: PostposedLTLShield(env, shield),
        "10,000 steps, no shield": partial(steps, env),
        "10,000 steps, shield": partial(steps, PostposedLTLShield(env, shield)),
        "10,000 steps, risk-bounded shield": partial(steps, PostposedLTLShield(env, risky)),
        # This leaves its checks on the environment, so it comes after the steps.
        "Attach `VectorShield`, for each lane": lambda: VectorShield(lanes, shield),
        "`verify`": lambda: shieldc.verify(shield),
        "`verify` with `risk`": lambda: shieldc.verify(risky),
        "`inspect`": lambda: shieldc.inspect(shield),
        "`explain` a losing state": lambda: shieldc.explain(shield, doomed),
        "`diff`": lambda: shieldc.diff(shield, other),
        "`diff` with `risk`": lambda: shieldc.diff(shield, risky),
        "`export`": lambda: shieldc.export(shield, folder / "lake.umb"),
    }


def as_commands(side, seed, folder):
    (folder / "lakes.py").write_text(LAKES)
    spec, file = f"{side}.yaml", f"{side}.h5"
    (folder / spec).write_text(SPEC.format(side=side, seed=seed))
    (folder / f"other{spec}").write_text(SPEC.format(side=side, seed=seed + 1))

    def command(*arguments, **variables):
        return process("-m", "shieldc", *arguments, cwd=folder, env=os.environ | variables)

    def cold():
        command("synth", spec, NUMBA_CACHE_DIR=str(folder / os.urandom(4).hex()))()

    command("synth", spec, f"other{spec}")()
    return {
        "`shieldc synth`, making the lake included": command("synth", spec),
        "The same with a cold numba cache": cold,
        "`shieldc verify`": command("verify", file),
        "`shieldc inspect`": command("inspect", file),
        "`shieldc explain`": command("explain", file, "--state", side * side - 2),
        "`shieldc diff`": lambda: command("diff", file, f"other{file}")(check=False),
        "`shieldc plot`": command("plot", file, "-o", "lake.png"),
        "`shieldc export`": command("export", file, "-o", "lake.umb"),
    }


def run(seed, folder):
    table("Other features, on Gymnasium's slippery lake", "Feature", "8x8", "1000x1000")
    for features in (in_python, as_commands):
        small, large = (features(side, seed, folder) for side in (8, 1000))
        for name in small:
            row(name, *map(duration, race(small[name], large[name], rounds=3, budget=3)[0]))
        del small, large

    table("Compiling LTL", "Formula", "Monitor states", "Time")
    labelling = Labelling(tuple(map(Letter, [(), ("a",), ("a", "b"), ("b",)])), np.arange(4), None)
    for formula in [*(f"G(a -> F[0:{n}] b)" for n in (100, 1000, 10_000)), "G(a -> X[12] b)"]:
        spec = read_spec({"label_fn": list, "ltl": formula})
        (time,), (monitor,) = race(lambda spec=spec: spec.monitor(labelling))
        row(f"`{formula}`", f"{monitor.n_states:,}", duration(time))
