"""Tell, from their classes, what the wrappers around an environment alter."""

from collections.abc import Sequence
from typing import Any, Literal

import gymnasium as gym
from gymnasium import vector

from shieldc_runtime.core.errors import ModelMismatchError

Environment = gym.Env[Any, Any] | vector.VectorEnv[Any, Any, Any]  # single or vector
Effect = Literal[
    "actions", "observations", "rewards", "endings", "info", "autoreset", "statistics", "none"
]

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


def layers(env: Environment) -> list[Any]:
    """List the wrappers around an environment, outermost first."""
    found = []
    while isinstance(env, gym.Wrapper | vector.VectorWrapper):
        found.append(env)
        env = env.env
    return found


def name_of(layer: object) -> str:
    """Return the name under which a shield remembers a wrapper."""
    return type(layer).__name__


def effect_of(wrapper: Environment) -> Effect:
    """Say what a wrapper's class announces. An unknown wrapper may do more."""
    for effect, bases in _EFFECTS_BY_BASE.items():
        # A user's action wrapper may only cast, and watching it is safe.
        if isinstance(wrapper, bases) and not (effect == "actions" and is_unknown(wrapper)):
            return effect
    for base in type(wrapper).__mro__:
        if base.__module__.startswith(_KNOWN_MODULES) and base.__name__ in _EFFECTS_BY_NAME:
            return _EFFECTS_BY_NAME[base.__name__]
    return "none"


def is_unknown(wrapper: Environment) -> bool:
    """Tell whether a wrapper has a `step` or `reset` that only watching it can vouch for."""
    methods = [wrapper.step, wrapper.reset]
    if isinstance(wrapper, gym.ActionWrapper):
        methods.append(wrapper.action)
    return not all(map(_is_known, methods))


def runs_users_code(wrapper: Environment) -> bool:
    """Tell whether a wrapper is unknown, or has a user's function for observations or rewards."""
    hooks = [getattr(type(wrapper), name, None) for name in ("observation", "reward")]
    hooks.append(vars(wrapper).get("func"))  # of `TransformReward` and the like
    return is_unknown(wrapper) or not all(map(_is_known, filter(callable, hooks)))


def _is_known(function: object) -> bool:
    return str(getattr(function, "__module__", None)).startswith(_KNOWN_MODULES)


def relied_on(reads_observation: bool, reads_reward: bool) -> set[Effect]:
    """Return the effects that make a wrapper a part of what a shield models."""
    is_read: dict[Effect, bool] = {"observations": reads_observation, "rewards": reads_reward}
    return {"actions", "autoreset", *(effect for effect in is_read if is_read[effect])}


def named(wrappers: Sequence[Environment], names: Sequence[str]) -> list[Environment]:
    """Find the wrappers with these names, in this order. The list is short if one is missing."""
    found: list[Environment] = []
    for wrapper in reversed(wrappers):
        if len(found) < len(names) and name_of(wrapper) == names[-1 - len(found)]:
            found.insert(0, wrapper)
    return found


def refusal(name: str, deed: str) -> ModelMismatchError:
    """Return the error for a wrapper inside the shield that does something it may not."""
    return ModelMismatchError(
        f"The wrapper {name} {deed}. Put it outside the shield, or compile a shield for the "
        "wrapped environment."
    )


def time_limit(env: Environment) -> int | None:
    """Return the number of steps after which an episode is cut short, if a limit is declared."""
    limits = [w._max_episode_steps for w in layers(env) if isinstance(w, gym.wrappers.TimeLimit)]
    if isinstance(env.unwrapped, vector.VectorEnv):
        limits.append(getattr(env.unwrapped, "max_episode_steps", 0))
    return min(filter(None, limits), default=None)
