"""A tank with a valve. The inflow and the outflow are both uncertain."""

import gymnasium as gym

CLOSE, OPEN = 0, 1


class WaterTank(gym.Env):
    def __init__(self, capacity=20):
        self.capacity = capacity
        self.observation_space = gym.spaces.Discrete(capacity + 1)
        self.action_space = gym.spaces.Discrete(2)
        self.P = {
            level: {CLOSE: self.outcomes(level, [-2, -1]), OPEN: self.outcomes(level, [1, 2, 3])}
            for level in range(capacity + 1)
        }

    def outcomes(self, level, changes):
        """Gymnasium's form: (probability, next state, reward, terminated)."""
        levels = [min(max(level + change, 0), self.capacity) for change in changes]
        return [(1 / len(levels), new, new / self.capacity, False) for new in levels]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.level = self.capacity // 2
        return self.level, {}

    def step(self, action):
        outcomes = self.P[self.level][action]
        _, self.level, reward, terminated = outcomes[self.np_random.integers(len(outcomes))]
        return self.level, reward, terminated, False, {}

    def labels(self, level):
        return {0: {"dry"}, self.capacity: {"overflow"}}.get(level, set())
