"""A shop that orders stock each morning, against a demand that is higher at the weekend."""

import gymnasium as gym
import numpy as np


class Warehouse(gym.Env):
    def __init__(self, shelves=30):
        self.shelves = shelves
        self.observation_space = gym.spaces.Box(0, 1, (2,), np.float32)
        self.action_space = gym.spaces.Discrete(4)  # pallets of 4 items

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.stock, self.day, self.profit = int(self.np_random.integers(15, 21)), 0, 0.0
        return self.observe(), {}

    def step(self, action):
        offered = min(self.stock + 4 * action, self.shelves)
        demand = self.np_random.poisson(8 if self.day >= 5 else 4)
        self.stock, self.day = max(offered - demand, 0), (self.day + 1) % 7
        reward = min(demand, offered) - 2 * action - 0.1 * self.stock
        self.profit += reward
        return self.observe(), reward, False, False, {"unserved": max(demand - offered, 0)}

    def observe(self):
        return np.array([self.stock / self.shelves, self.day / 7], np.float32)
