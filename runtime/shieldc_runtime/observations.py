"""From the environment's observation to the model's state, and on to the learner's observation."""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal, get_args

import numpy as np
from gymnasium import spaces

from shieldc_runtime.errors import ArgumentError, ModelMismatchError
from shieldc_runtime.keys import KeyFn
from shieldc_runtime.records import Array
from shieldc_runtime.shield import Shield

ObservationMode = Literal["product", "dict", "unchanged"]
StateFn = Callable[[Any], int]


def state_reader(
    shield: Shield, env: Any, state_fn: StateFn | None, key_fn: KeyFn | None
) -> StateFn | None:
    """What gives the state after an observation; None where the observation is the state."""
    source = shield.binding.state_source
    if (source == "key_fn") != (key_fn is not None):
        has = "has a key_fn. Pass the same as" if key_fn is None else "has no key_fn. Leave out"
        raise ModelMismatchError(f"The shield's spec {has} key_fn=.")
    if source == "state_fn" and state_fn is None:
        raise ModelMismatchError("The shield's spec has a state_fn. Pass the same as state_fn=.")
    if shield.model.keys is None:
        return state_fn
    if state_fn is not None:
        raise ModelMismatchError("The shield finds its states by their keys. Leave out state_fn=.")
    return shield.state_of if key_fn is None else partial(_by_key, shield, key_fn, env.unwrapped)


def _by_key(shield: Shield, key_fn: KeyFn, simulator: Any, observation: Any) -> int:
    return shield.state_of(key_fn(simulator))


def choose_mode(mode: ObservationMode | None, observation_is_state: bool) -> ObservationMode:
    if mode is None:
        return "product" if observation_is_state else "dict"
    if mode not in get_args(ObservationMode):
        raise ArgumentError(
            f"observation must be one of {get_args(ObservationMode)}, not {mode!r}."
        )
    return mode


def observation_space(
    mode: ObservationMode, shield: Shield, original: spaces.Space[Any]
) -> spaces.Space[Any]:
    if mode == "product":
        return spaces.Discrete(len(shield.winning_region))
    if mode == "dict":
        return spaces.Dict(
            orig=original,
            automaton=spaces.Discrete(shield.monitor.n_states),
            action_mask=spaces.MultiBinary(shield.n_actions),
        )
    return original


def observe(mode: ObservationMode, original: Any, product: Any, automaton: Any, mask: Array) -> Any:
    """The learner's observation, of one environment or of many."""
    if mode == "product":
        return product
    if mode == "dict":
        return {"action_mask": mask.astype(np.int8), "automaton": automaton, "orig": original}
    return original
