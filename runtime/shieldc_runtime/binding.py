"""What a shield remembers of its environment, beyond the model."""

from dataclasses import dataclass
from typing import Any, Literal

import gymnasium as gym
from gymnasium import vector

from shieldc_runtime.records import Array, Record

StateSource = Literal["observation", "state_fn", "key", "key_fn"]

# Gymnasium's wrappers that have an effect which their base class does not announce.
_EFFECTS_BY_NAME = {
    "Autoreset": "autoreset",
    "AtariPreprocessing": "actions",
    "MaxAndSkipObservation": "actions",
    "RepeatAction": "actions",
    "FrameStackObservation": "observations",
    "NormalizeReward": "rewards",
}
_EFFECTS_BY_BASE = {
    "actions": (gym.ActionWrapper, vector.VectorActionWrapper),
    "observations": (gym.ObservationWrapper, vector.VectorObservationWrapper),
    "rewards": (gym.RewardWrapper, vector.VectorRewardWrapper),
}


@dataclass(frozen=True, eq=False, repr=False)
class Binding(Record):
    state_source: StateSource
    model_is_table: bool  # whether the model was read from the environment's own table
    renumbered: bool  # whether states or actions mean something else in that table
    table_hashes: dict[str, str] | None  # of that table, if it is renumbered
    wrappers: list[str]  # those that the guarantee depends on, outermost first
    declared_labels: list[str]  # state labels from the spec's `labels`
    tile_labels: dict[str, str]  # the tiles that each `tiles` label reads
    env_label_fn: bool  # whether a method of the environment gave labels
    tiles: Array | None  # uint32[rows, columns]: code points


def layers(env: Any) -> list[Any]:
    """The wrappers around an environment, outermost first."""
    found = []
    while isinstance(env, gym.Wrapper | vector.VectorWrapper):
        found.append(env)
        env = env.env
    return found


def altering_wrappers(
    env: Any, state_source: StateSource, reads_reward: bool
) -> list[tuple[str, str]]:
    """The name and effect of each wrapper that alters something that the shield relies on."""
    relevant = {"actions", "autoreset"}
    if state_source != "key_fn":
        relevant.add("observations")
    if reads_reward:
        relevant.add("rewards")
    effects = ((type(layer).__name__, _effect(layer)) for layer in layers(env))
    return [(name, effect) for name, effect in effects if effect in relevant]


def _effect(wrapper: Any) -> str:
    for effect, bases in _EFFECTS_BY_BASE.items():
        if isinstance(wrapper, bases):
            return effect
    for base in type(wrapper).__mro__:
        if base.__module__.startswith("gymnasium.") and base.__name__ in _EFFECTS_BY_NAME:
            return _EFFECTS_BY_NAME[base.__name__]
    return "none"
