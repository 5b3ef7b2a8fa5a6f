"""Successor sets: where each action can lead, with a file for each way of storing that."""

from shieldc_runtime.core.successors.boxes import UNBOUNDED, Boxes
from shieldc_runtime.core.successors.listed import (
    COLUMNS,
    MAX_ENTRIES,
    ROUNDING,
    Dynamics,
    check_size,
)
from shieldc_runtime.core.successors.sets import SuccessorSets, Tensor

__all__ = [
    "COLUMNS",
    "MAX_ENTRIES",
    "ROUNDING",
    "UNBOUNDED",
    "Boxes",
    "Dynamics",
    "SuccessorSets",
    "Tensor",
    "check_size",
]
