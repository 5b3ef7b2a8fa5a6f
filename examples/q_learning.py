"""Masked tabular Q-learning on the cliff. First: shieldc synth specs/cliff_walking.yaml"""

import gymnasium as gym
import numpy as np

from shieldc_runtime import PreemptiveLTLShield


def train(env, episodes, seed=0, epsilon=0.1, rate=0.5, discount=0.99):
    """Yields each episode's return and falls. Without a shield, every action is allowed."""
    random = np.random.default_rng(seed)
    values = np.zeros((env.observation_space.n, env.action_space.n))
    everything = np.ones(env.action_space.n, bool)
    for episode in range(episodes):
        state, info = env.reset(seed=seed if episode == 0 else None)
        total, falls, done = 0.0, 0, False
        while not done:
            allowed = np.flatnonzero(info.get("action_mask", everything))
            if random.random() >= epsilon:  # Exploit and explore within the mask.
                allowed = allowed[values[state, allowed] == values[state, allowed].max()]
            action = random.choice(allowed)
            after, reward, terminated, truncated, info = env.step(action)
            # The target's maximum is masked too. Truncation still bootstraps.
            future = 0 if terminated else values[after, info.get("action_mask", everything)].max()
            values[state, action] += rate * (reward + discount * future - values[state, action])
            state, done = after, terminated or truncated
            total, falls = total + reward, falls + ("cliff" in info["labels"])
        yield total, falls


if __name__ == "__main__":
    env = PreemptiveLTLShield(gym.make("CliffWalking-v1"), "cliff_walking.h5")
    returns, falls = np.transpose(list(train(env, episodes=300)))
    print(f"violations: {falls.sum():.0f}, final return: {returns[-50:].mean():.1f}")
