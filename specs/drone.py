import gymnasium as gym
import numpy as np


class Drone(gym.Env):
    """A survey drone. It earns more the farther out it is, and recharges at distance 0."""

    def __init__(self, gust_drain=2):
        self.gust_drain = gust_drain
        self.action_space = gym.spaces.Discrete(2)  # fly back, fly out
        self.observation_space = gym.spaces.MultiDiscrete([11, 21])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.distance, self.battery = 0, 20
        return np.array([self.distance, self.battery]), {}

    def step(self, action):
        self.distance = min(max(self.distance + (1 if action else -1), 0), 10)
        drain = self.gust_drain if self.np_random.random() < 0.2 else 1
        self.battery = 20 if self.distance == 0 else max(self.battery - drain, 0)
        crashed = self.battery == 0
        return np.array([self.distance, self.battery]), self.distance, crashed, False, {}
