"""State maps: which state of its model an environment is in, with a file for each family."""

from shieldc_runtime.core.states.cells import Axis, ByCells
from shieldc_runtime.core.states.keys import KeyFn, key_text, plain_key
from shieldc_runtime.core.states.maps import (
    ByFunction,
    ByKey,
    ByKeyFunction,
    ByStateId,
    StateFn,
    StateMap,
)
from shieldc_runtime.core.states.variables import ByVariables, Variable, name_values

__all__ = [
    "Axis",
    "ByCells",
    "ByFunction",
    "ByKey",
    "ByKeyFunction",
    "ByStateId",
    "ByVariables",
    "KeyFn",
    "StateFn",
    "StateMap",
    "Variable",
    "key_text",
    "name_values",
    "plain_key",
]
