"""Draw docs/learning_curve.png. First: shieldc synth specs/cliff_walking.yaml"""

import gymnasium as gym
import numpy as np
from matplotlib.figure import Figure
from q_learning import train

from shieldc_runtime import MonitorSafety, PreemptiveLTLShield

SEEDS, EPISODES, WINDOW = 10, 300, 10

figure = Figure(figsize=(9, 3.2), layout="constrained")
left, right = figure.subplots(1, 2)
for name, wrapper in [("shielded", PreemptiveLTLShield), ("unshielded", MonitorSafety)]:
    # The plain observation: after a fall, the product state would hide what was learnt before.
    env = wrapper(gym.make("CliffWalking-v1"), "cliff_walking.h5", observation="unchanged")
    returns, falls = np.array([list(train(env, EPISODES, seed)) for seed in range(SEEDS)]).T
    smoothed = returns.reshape(-1, WINDOW, SEEDS).mean(axis=1)
    for axes, curves in [(left, smoothed), (right, falls.cumsum(axis=0))]:
        episodes = np.linspace(0, EPISODES, len(curves) + 1)[1:]
        axes.plot(episodes, curves.mean(axis=1), label=name)
        axes.fill_between(episodes, curves.min(axis=1), curves.max(axis=1), alpha=0.2)
    print(f"{name}: {falls.sum(axis=0).mean():.1f} falls, final return {returns[-50:].mean():.1f}")
left.set(xlabel="episode", ylabel=f"return (mean of {WINDOW} episodes)", ylim=(-200, 0))
right.set(xlabel="episode", ylabel="falls so far")
left.legend(loc="lower right")
figure.suptitle(f"Q-learning on CliffWalking: mean and range of {SEEDS} seeds")
figure.savefig("learning_curve.png", dpi=110)
