"""Exploration: beside Storm's builder, and beside a plain search that deep-copies the simulator."""

import re
import sys
from collections import deque
from copy import deepcopy
from functools import cache, partial
from subprocess import check_output

import gymnasium as gym

from benchmarks.simulators import Carts, Queues, Supplies, Trading, Yard
from benchmarks.timing import duration, race, require, row, table, times
from shieldc import synthesize
from shieldc_runtime import minigrid
from shieldc_runtime.core.states import key_text

ENVIRONMENT = "minigrid:MiniGrid-DoorKey-8x8-v0"
SPEC = {
    "explore": {"key_fn": minigrid.key, "label_fn": minigrid.labels, "resets": 1},
    "ltl": "G !goal",
}
MEMORY = """
from pathlib import Path
from benchmarks.exploring import Queues, explore
print(explore(Queues(144)).model.dynamics.n_outcomes, Path("/proc/self/status").read_text())
"""


def explore(env, **options):
    options = {"probe_steps": 0, "allow_losing_starts": True} | options
    return synthesize(env.SPEC, env, **options)


def against_storm(seed, folder):
    import stormpy  # It would count towards the memory that is measured below.

    table("Exploring", "Model", "States", "Outcomes", "Storm builds", "`synthesize`", "Faster by")
    models = Supplies(120), Carts(24, seed), Queues(79), Yard(1400, seed), Trading(215, seed)
    for env in models:
        (path := folder / "model.prism").write_text(env.prism())
        program = stormpy.parse_prism_program(str(path))
        (theirs, ours), (built, shield) = race(
            partial(stormpy.build_model, program), partial(explore, env), rounds=5, budget=8
        )
        name, dynamics = type(env).__name__, shield.model.dynamics
        # Storm gives each state that ends episodes a loop.
        sizes = dynamics.n_states, dynamics.n_outcomes + int(dynamics.dead_ends().sum())
        require(sizes == (built.nr_states, built.nr_transitions), name)
        counts = f"{dynamics.n_states:,}", f"{dynamics.n_outcomes:,}"
        row(name, *counts, duration(theirs), duration(ours), times(theirs / ours))


def probe_and_memory():
    table("Exploring queues", "Measure", "Result")
    env = Queues(79)
    (off, on), _ = race(partial(explore, env), partial(explore, env, probe_steps=20_000), rounds=2)
    row("The probe, beside the rest", f"{duration(on - off)}, beside {duration(off)}")
    printed = check_output([sys.executable, "-c", MEMORY], text=True)
    outcomes, peak = int(printed.split()[0]), 1024 * int(re.search(r"VmHWM:\s*(\d+)", printed)[1])
    row(f"Peak of a whole process, at {outcomes:,} outcomes", f"{peak / outcomes:.1f} bytes each")


@cache
def lattice(size):
    return range(size)


class SlowQueues(Queues):
    """Must be replayed, since it calls a cached function, and is slow to step."""

    def step(self, action):
        observation, _, *others = super().step(action)
        return observation, sum(cell * cell for cell in lattice(10_000)), *others


def jobs():
    env = SlowQueues(8)
    (one, two), shields = race(partial(explore, env), partial(explore, env, jobs=2), rounds=1)
    require(shields[0].digest == shields[1].digest, "--jobs")
    row("`--jobs 2`, on a slow step that is replayed", f"{times(one / two)} than one job")


def plain_search():
    env = gym.make(ENVIRONMENT).unwrapped
    env.reset(seed=0)
    frontier, seen, moves = deque([env]), {minigrid.key(env)}, {}
    while frontier:
        env = frontier.popleft()
        row = moves[minigrid.key(env)] = []
        for action in range(env.action_space.n):
            after = deepcopy(env)
            terminated = after.step(action)[2]
            row.append(key := minigrid.key(after))
            if key not in seen and not terminated:
                seen.add(key)
                frontier.append(after)
    return moves


def run(seed, folder):
    against_storm(seed, folder)
    probe_and_memory()
    jobs()
    (plain, ours), (moves, shield) = race(
        plain_search, lambda: synthesize(SPEC, ENVIRONMENT, probe_steps=0), rounds=2
    )
    model = shield.model
    expected = [key_text(key) for row in moves.values() for key in row]
    require(
        [model.states.keys[state] for state in model.dynamics.targets] == expected, "the search"
    )
    faster = f"{duration(ours)}, {times(plain / ours)} faster than a deep copy for each step"
    row(f"Replaying DoorKey 8x8, of {shield.n_states:,} states", faster)
