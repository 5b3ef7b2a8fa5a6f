"""A ball that loses speed at each bounce, and a player who can hit it while it is high enough."""

import math

import gymnasium as gym
import numpy as np

GRAVITY, STEP = 9.81, 0.1


class BouncingBall(gym.Env):
    observation_space = gym.spaces.Box(-np.inf, np.inf, (2,), np.float64)
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.speed, self.height = 0.0, self.np_random.uniform(7, 10)
        return np.array([self.speed, self.height]), {}

    def step(self, action):
        speed, height, stopped = self.speed, self.height, False
        if action == 1 and height >= 4:
            speed = min(speed, -4.0) if speed < 0 else -self.np_random.uniform(0.9, 1) * speed - 4
        after = height + speed * STEP - GRAVITY * STEP**2 / 2
        if after > 0:
            self.speed, self.height = speed - GRAVITY * STEP, after
        else:
            impact = math.sqrt(speed**2 + 2 * GRAVITY * height)
            rest = np.clip(STEP - (speed + impact) / GRAVITY, 0, STEP)
            rebound = impact * self.np_random.uniform(0.85, 0.97)
            stopped = rebound < 1
            self.speed = rebound - GRAVITY * rest
            self.height = np.maximum(rest * (rebound - GRAVITY * rest / 2), 0)
        return np.array([self.speed, self.height]), -float(action), stopped, False, {}
