"""MaskablePPO under the preemptive shield. First: shieldc synth specs/frozen_lake_8x8.yaml"""

import gymnasium as gym
from sb3_contrib import MaskablePPO

from shieldc_runtime import PreemptiveLTLShield

env = PreemptiveLTLShield(gym.make("FrozenLake8x8-v1"), "frozen_lake_8x8.h5")
model = MaskablePPO("MlpPolicy", env, seed=0, device="cpu").learn(4096)

violations = 0
for seed in range(10):
    observation, info = env.reset(seed=seed)
    terminated = truncated = False
    while not (terminated or truncated):
        # predict() knows nothing of the environment, so it must be given the mask.
        action, _ = model.predict(observation, action_masks=env.action_masks())
        observation, _, terminated, truncated, info = env.step(action)
        violations += "hole" in info["labels"]
print(f"violations: {violations}")
