"""Robots on a small floor, as a PettingZoo game. Two that meet on one cell have crashed."""

from gymnasium.spaces import Discrete, MultiDiscrete
from pettingzoo import ParallelEnv

STEPS = [(0, 0), (0, -1), (1, 0), (0, 1), (-1, 0)]  # stay, left, down, right, up


class Robots(ParallelEnv):
    """Each robot earns 1 whenever it is in the corner opposite its start."""

    metadata = {"name": "robots"}  # noqa: RUF012

    def __init__(self, side=4, agents=("red", "blue"), max_steps=50):
        self.side, self.max_steps, self.possible_agents = side, max_steps, list(agents)
        self._observations, self._actions = MultiDiscrete([[side, side]] * len(agents)), Discrete(5)

    def observation_space(self, agent):
        return self._observations

    def action_space(self, agent):
        return self._actions

    def reset(self, seed=None, options=None):
        far = self.side - 1
        corners = [(0, 0), (far, far), (0, far), (far, 0)]
        self.agents, self.steps = list(self.possible_agents), 0
        self.at = dict(zip(self.agents, corners, strict=False))
        self.goals = {agent: (far - row, far - column) for agent, (row, column) in self.at.items()}
        return self._observe(), {agent: {} for agent in self.agents}

    def step(self, actions):
        for agent, action in actions.items():
            place = (x + step for x, step in zip(self.at[agent], STEPS[action], strict=True))
            self.at[agent] = tuple(min(max(x, 0), self.side - 1) for x in place)
        self.steps += 1
        places, agents = list(self.at.values()), self.agents
        rewards = {agent: float(self.at[agent] == self.goals[agent]) for agent in agents}
        infos = {agent: {"crash": places.count(self.at[agent]) > 1} for agent in agents}
        observations, is_late = self._observe(), self.steps >= self.max_steps
        if is_late:
            self.agents = []
        ended, cut_short = dict.fromkeys(agents, False), dict.fromkeys(agents, is_late)
        return observations, rewards, ended, cut_short, infos

    def _observe(self):
        return {agent: list(self.at.values()) for agent in self.agents}
