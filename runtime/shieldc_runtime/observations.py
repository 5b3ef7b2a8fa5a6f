"""From the environment's observation to the model's state, and on to the learner's observation."""

from collections.abc import Callable
from typing import Any, Literal, get_args

import numpy as np
from gymnasium import spaces

from shieldc_runtime.errors import ArgumentError, ModelMismatchError
from shieldc_runtime.records import Array
from shieldc_runtime.shield import Shield

ObservationMode = Literal["product", "dict", "unchanged"]
StateFn = Callable[[Any], int]


def state_reader(shield: Shield, state_fn: StateFn | None) -> StateFn | None:
    """What turns an observation into a state; None where it is one already."""
    if shield.binding.state_source == "state_fn" and state_fn is None:
        raise ModelMismatchError("The shield's spec has a state_fn. Pass the same as state_fn=.")
    return state_fn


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
