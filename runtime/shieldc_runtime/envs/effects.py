"""What the wrappers around an environment announce that they alter."""

from collections.abc import Sequence
from typing import Any, Literal

import gymnasium as gym
from gymnasium import vector

Effect = Literal["actions", "observations", "rewards", "endings", "autoreset", "statistics", "none"]

_EFFECTS_BY_BASE: dict[Effect, tuple[type, ...]] = {
    "actions": (gym.ActionWrapper, vector.VectorActionWrapper),
    "observations": (gym.ObservationWrapper, vector.VectorObservationWrapper),
    "rewards": (gym.RewardWrapper, vector.VectorRewardWrapper),
}
# Library wrappers that have an effect which their base class does not announce.
_EFFECTS_BY_NAME: dict[str, Effect] = {
    "Autoreset": "autoreset",
    "AtariPreprocessing": "actions",
    "MaxAndSkipObservation": "actions",
    "RepeatAction": "actions",
    "FrameStackObservation": "observations",
    "NormalizeReward": "rewards",
    "RecordEpisodeStatistics": "statistics",
    "Monitor": "statistics",
}
_KNOWN_MODULES = ("gymnasium.", "stable_baselines3.common.monitor")


def layers(env: Any) -> list[Any]:
    """List the wrappers around an environment, outermost first."""
    found = []
    while isinstance(env, gym.Wrapper | vector.VectorWrapper):
        found.append(env)
        env = env.env
    return found


def name_of(layer: object) -> str:
    """Return the name under which a shield remembers a wrapper."""
    return type(layer).__name__


def effect_of(wrapper: object) -> Effect:
    """Say what a wrapper's class announces. An unknown wrapper may do more."""
    for effect, bases in _EFFECTS_BY_BASE.items():
        # A user's action wrapper may only cast, and watching it is safe.
        if isinstance(wrapper, bases) and not (effect == "actions" and is_unknown(wrapper)):
            return effect
    for base in type(wrapper).__mro__:
        if base.__module__.startswith(_KNOWN_MODULES) and base.__name__ in _EFFECTS_BY_NAME:
            return _EFFECTS_BY_NAME[base.__name__]
    return "none"


def is_unknown(wrapper: Any) -> bool:
    """Tell whether a wrapper has a `step` or `reset` that only watching it can vouch for."""
    methods = [wrapper.step, wrapper.reset]
    if isinstance(wrapper, gym.ActionWrapper):
        methods.append(wrapper.action)
    modules = (getattr(method, "__module__", None) for method in methods)
    return not all(module and module.startswith(_KNOWN_MODULES) for module in modules)


def relied_on(reads_observation: bool, reads_reward: bool) -> set[Effect]:
    """Return the effects that make a wrapper a part of what a shield models."""
    effects: set[Effect] = {"actions", "autoreset"}
    if reads_observation:
        effects.add("observations")
    if reads_reward:
        effects.add("rewards")
    return effects


def named(wrappers: Sequence[Any], names: Sequence[str]) -> list[Any]:
    """Find the wrappers with these names, in this order. The list is short if one is missing."""
    found: list[Any] = []
    for wrapper in reversed(wrappers):
        if len(found) < len(names) and name_of(wrapper) == names[-1 - len(found)]:
            found.insert(0, wrapper)
    return found


def time_limit(env: Any) -> int | None:
    """Return the number of steps after which an episode is cut short, if a limit is declared."""
    limits = [w._max_episode_steps for w in layers(env) if isinstance(w, gym.wrappers.TimeLimit)]
    if isinstance(env.unwrapped, vector.VectorEnv):
        limits.append(getattr(env.unwrapped, "max_episode_steps", 0))
    return min(filter(None, limits), default=None)
