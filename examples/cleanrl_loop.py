"""A masked policy gradient in a vector loop, as CleanRL writes one.

First: shieldc synth specs/frozen_lake_8x8.yaml
"""

import gymnasium as gym
import torch

from shieldc_runtime import VectorShield

envs = VectorShield(gym.make_vec("FrozenLake8x8-v1", 16), "frozen_lake_8x8.h5")
envs = gym.wrappers.vector.RecordEpisodeStatistics(envs)
torch.manual_seed(0)
policy = torch.nn.Embedding(envs.single_observation_space.n, envs.single_action_space.n)
optimiser = torch.optim.Adam(policy.parameters(), 0.05)
observations, infos = envs.reset(seed=0)
violations = episodes = 0
for _ in range(20):
    traces, loss = torch.zeros(envs.num_envs), 0
    for _ in range(100):
        mask = torch.as_tensor(infos["action_mask"])
        logits = policy(torch.as_tensor(observations)).masked_fill(~mask, -torch.inf)
        choices = torch.distributions.Categorical(logits=logits)
        actions = choices.sample()
        observations, rewards, terminated, truncated, infos = envs.step(actions.numpy())
        traces = 0.99 * traces + choices.log_prob(actions)
        loss -= (traces * torch.as_tensor(rewards)).mean()
        traces = traces * torch.as_tensor(~(terminated | truncated))
        violations += sum("hole" in labels for labels in infos["labels"])
        episodes += (terminated | truncated).sum()
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()
print(f"violations: {violations}, episodes: {episodes}")
