"""Synthesis on grids: the boost converter of the SCOTS paper, and the bouncing ball."""

from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from resource import RUSAGE_SELF, getrusage
from time import perf_counter

import gymnasium as gym
import numpy as np

from benchmarks.specs import SPECS
from benchmarks.timing import duration, race, require, row, table, times
from shieldc import summarize, synthesize, verify

# SCOTS 0.2 took this many times as long as `np.cumsum` of ten million doubles, side by side.
SCOTS_IN_CUMSUMS = 6.2
XC, XL, RC, RL, RO, VS = 70, 3, 0.005, 0.05, 1, 1


def slopes(state, action):
    current, voltage = state
    if action == 0:
        return np.array([(VS - RL * current) / XL, -voltage / (XC * (RO + RC))])
    drop = (RL + RO * RC / (RO + RC)) * current + RO * voltage / (5 * (RO + RC))
    return np.array([(VS - drop) / XL, (5 * RO * current - voltage) / (XC * (RO + RC))])


class BoostConverter(gym.Env):
    observation_space = gym.spaces.Box(0, 10, (2,), np.float64)
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.state = np.array([1.35, 5.65])
        return self.state.copy(), {}

    def step(self, action):
        x, h = self.state, 0.1
        for _ in range(5):
            k1 = slopes(x, action)
            k2 = slopes(x + h / 2 * k1, action)
            k3 = slopes(x + h / 2 * k2, action)
            k4 = slopes(x + h * k3, action)
            x = x + h / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        self.state = x
        return x.copy(), 0.0, False, False, {}


def boost(cells, probe_steps=0):
    state = {
        "current": {"at": "env.state[0]", "range": [1.15, 1.55], "cells": cells},
        "voltage": {"at": "env.state[1]", "range": [5.45, 5.85], "cells": cells},
    }
    return synthesize({"state": state, "ltl": "G true"}, BoostConverter, probe_steps=probe_steps)


def ball():
    start = perf_counter()
    shield = synthesize(SPECS / "continuous/bouncing_ball.yaml")
    elapsed = perf_counter() - start
    return elapsed, getrusage(RUSAGE_SELF).ru_maxrss / 2**20, summarize(shield), verify(shield).ok


def run(seed, folder):
    # First, since a child inherits its parent's peak memory.
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        elapsed, peak, summary, ok = pool.submit(ball).result()
    require(ok, "the ball's table")
    table("Bouncing ball, in a new process, probe on", "Cells", "Winning", "Time", "Peak memory")
    row(f"{summary.states:,}", f"{summary.winning_states:,}", duration(elapsed), f"{peak:.2f} GiB")
    numbers = np.random.default_rng(seed).random(10_000_000)
    table("Boost converter", "Cells", "Winning", "Time", "SCOTS, by its baseline", "Faster by")
    (unit, ours), (_, shield) = race(lambda: np.cumsum(numbers), lambda: boost(800), rounds=9)
    require(verify(shield).ok, "the converter's table")
    scots, winning = SCOTS_IN_CUMSUMS * unit, int(shield.winning_region.sum())
    row("800 x 800", f"{winning:,}", duration(ours), duration(scots), times(scots / ours))
