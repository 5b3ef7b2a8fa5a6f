"""Exploration, beside a plain search that deep-copies the simulator for each step."""

import tracemalloc
from collections import deque
from copy import deepcopy
from functools import partial

import gymnasium as gym
import numpy as np

from benchmarks.timing import duration, race, require, row, table, times
from shieldc import synthesize
from shieldc_runtime import minigrid
from shieldc_runtime.core.states import key_text

ENVIRONMENT = "minigrid:MiniGrid-DoorKey-8x8-v0"
SPEC = {
    "explore": {"key_fn": minigrid.key, "label_fn": minigrid.labels, "resets": 1},
    "ltl": "G !goal",
}
GRID_SPEC = {"labels": {"fell": {"info": "fell"}}, "ltl": "G !fell"}
MOVES = np.array([(-1, 0), (0, 1), (1, 0), (0, -1)])


class Grid(gym.Env):
    """A grid as people write one in NumPy. Without `slip` it draws nothing."""

    def __init__(self, side, seed, slip=0.0):
        self.side, self.slip = side, slip
        self.pits = np.random.default_rng(seed).random((side, side)) < 0.05
        self.pits[:2, :2] = False
        self.observation_space = gym.spaces.Box(0, side - 1, (2,), np.int64)
        self.action_space = gym.spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = np.zeros(2, np.int64)
        return self.place.copy(), {}

    def step(self, action):
        if self.slip and self.np_random.random() < self.slip:
            action = (action + 1) % 4
        self.place = np.clip(self.place + MOVES[action], 0, self.side - 1)
        fell, home = self.pits[tuple(self.place)], np.all(self.place == self.side - 1)
        return self.place.copy(), float(home), bool(fell or home), False, {"fell": fell}


def explore(env):
    return synthesize(GRID_SPEC, env, probe_steps=0, allow_losing_starts=True, warn=False)


def bare_steps(env, count):
    env.reset(seed=0)
    for number in range(count):
        env.step(number & 3)


def peak_memory(env):
    tracemalloc.start()
    explore(env)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def grids(seed):
    table("One run of a NumPy grid's `step`", "Grid", "Bare", "Explored", "Ratio")
    for name, slip in (("Deterministic", 0.0), ("Slippery", 0.1)):
        env = Grid(100, seed, slip)
        runs = int(explore(env).model.dynamics.enabled().sum()) * (2 if slip else 1)
        (bare, ours), _ = race(partial(bare_steps, env, runs), partial(explore, env), rounds=3)
        row(name, duration(bare / runs), duration(ours / runs), times(ours / bare))
    small, large = Grid(70, seed), Grid(221, seed)
    (short, long), (few, many) = race(partial(explore, small), partial(explore, large), rounds=2)
    table("Exploring a larger grid", "States", "Time", "Peak memory")
    growth = many.n_states / few.n_states, long / short, peak_memory(large) / peak_memory(small)
    row(*map(times, growth))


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
    grids(seed)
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
