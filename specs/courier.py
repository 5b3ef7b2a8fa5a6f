"""A courier in a windy yard. There is no table here: shieldc follows `reset` and `step`."""

import gymnasium as gym
import numpy as np

MOVES = np.array([(-1, 0), (0, 1), (1, 0), (0, -1)])


class Courier(gym.Env):
    def __init__(self, side=7, wind=0.1):
        self.side, self.wind = side, wind
        self.drains = {(3, 3), (3, 4)}
        self.observation_space = gym.spaces.Box(0, side - 1, (2,), np.int64)
        self.action_space = gym.spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        while True:
            self.place = self.np_random.integers(self.side, size=2)
            if tuple(self.place) not in self.drains and self.place.any():
                break
        self.steps = 0
        return self.place.copy(), {}

    def step(self, action):
        if self.np_random.random() < self.wind:
            action = (action + self.np_random.choice([-1, 1])) % 4
        self.place = np.clip(self.place + MOVES[action], 0, self.side - 1)
        self.steps += 1
        fell, home = tuple(self.place) in self.drains, not self.place.any()
        return self.place.copy(), home - 0.01, fell or home, self.steps >= 200, {"fell": fell}
