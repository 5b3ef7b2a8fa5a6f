"""Small continuous simulators."""

import gymnasium as gym
import numpy as np


class Plant(gym.Env):
    """Its state is an array that `move(state, action, generator)` replaces."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (2,), np.float64)

    def __init__(self, move, dtype=np.float64, actions=None):
        self.move, self.dtype = move, dtype
        self.action_space = actions or gym.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state, self.steps = np.zeros(2, self.dtype), 0
        return self.state.astype(float), {}

    def step(self, action):
        self.state = np.array(self.move(self.state, action, self.np_random), self.dtype)
        self.steps += 1
        return self.state.astype(float), 0.0, False, self.steps >= 50, {}


def square(cells, ltl="G true", **keys):
    state = {
        name: {"at": f"env.state[{at}]", "range": [-1, 1], "cells": cells}
        for at, name in enumerate("xy")
    }
    return {"state": state, "ltl": ltl, **keys}


def cart(state, action, rng):
    x, y = state
    return x + 0.3 * y, 0.9 * y + 0.25 * (action - 1) + rng.uniform(-0.02, 0.02)
