"""Exploration, beside a plain search that deep-copies the simulator for each step."""

from collections import deque
from copy import deepcopy

import gymnasium as gym

from benchmarks.timing import duration, race, require, row, table, times
from shieldc import synthesize
from shieldc_runtime import minigrid
from shieldc_runtime.core.keys import key_text

ENVIRONMENT = "minigrid:MiniGrid-DoorKey-8x8-v0"
SPEC = {"explore": {"key_fn": minigrid.key, "label_fn": minigrid.labels}, "ltl": "G !goal"}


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
    (plain, one, two), (moves, shield, parallel) = race(
        plain_search,
        lambda: synthesize(SPEC, ENVIRONMENT, probe_steps=0),
        lambda: synthesize(SPEC, ENVIRONMENT, probe_steps=0, jobs=2),
        rounds=3,
        budget=30,
    )
    model = shield.model
    expected = [key_text(key) for row in moves.values() for key in row]
    require(
        [model.states.keys[state] for state in model.dynamics.targets] == expected, "the search"
    )
    require(shield.digest == parallel.digest, "--jobs")
    table(f"Exploring DoorKey 8x8 ({shield.n_states:,} states)", "Search", "Time", "Faster by")
    row("Deep copy per step", duration(plain), "")
    row("shieldc", duration(one), f"{times(plain / one)} than that")
    row("shieldc, `--jobs 2`", duration(two), f"{times(one / two)} than one job")
