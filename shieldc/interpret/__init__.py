"""Evaluate programs: on numbers, over ranges of draws, and in intervals over arrays of cells."""

from shieldc.interpret.concrete import evaluate
from shieldc.interpret.intervals import Enclosure, leaves, shared_in
from shieldc.interpret.invariants import given_ranges, hidden_ranges
from shieldc.interpret.linear import Forms
from shieldc.interpret.witnesses import find_witness

__all__ = [
    "Enclosure",
    "Forms",
    "evaluate",
    "find_witness",
    "given_ranges",
    "hidden_ranges",
    "leaves",
    "shared_in",
]
