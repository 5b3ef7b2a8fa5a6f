"""Two independent Q-learners, each with its own mask, that never crash while they learn.

First run: shieldc synth specs/teams/robots.yaml
"""

import sys
from collections import defaultdict
from pathlib import Path

import numpy as np

from shieldc_runtime import CoalitionLTLShield

sys.path.insert(0, str(Path(__file__).parent.parent / "specs/teams"))
from robots import Robots

env = CoalitionLTLShield(Robots(), "robots.h5", execution="decentralised")
values = {agent: defaultdict(lambda: np.zeros(5)) for agent in env.possible_agents}
random, crashes = np.random.default_rng(0), 0

for _ in range(150):
    observations, infos = env.reset()
    total = 0.0
    while env.agents:
        rows = {agent: values[agent][str(observations[agent])] for agent in env.agents}
        actions = {}
        for agent, row in rows.items():
            noise = random.random(5) * (100 if random.random() < 0.1 else 1e-6)
            actions[agent] = np.where(infos[agent]["action_mask"], row + noise, -np.inf).argmax()
        observations, rewards, _, _, infos = env.step(actions)
        for agent, row in rows.items():
            after = values[agent][str(observations[agent])][infos[agent]["action_mask"] > 0].max()
            row[actions[agent]] += 0.5 * (rewards[agent] + 0.9 * after - row[actions[agent]])
        crashes += any(info["crash"] for info in infos.values())
        total += sum(rewards.values())

print(f"crashes: {crashes}, last return: {total:.0f}")
