"""The operations that a program is made of, each registered once with all its rules.

To add one, call `register` in the file of its family. The test of the registry then holds each of
its rules against the real function.
"""

from shieldc.program.primitives import arithmetic, casts, comparisons, elementary, selection
from shieldc.program.primitives.arithmetic import any_order_sum
from shieldc.program.primitives.ends import Ends
from shieldc.program.primitives.intervals import Interval
from shieldc.program.primitives.lookups import LOOK_UP, Lookup
from shieldc.program.primitives.registry import (
    REGISTRY,
    Function,
    Number,
    Primitive,
    find,
    is_float,
    is_truth,
    kind_of_result,
    unbounded,
)
from shieldc.program.primitives.selection import select

__all__ = [
    "LOOK_UP",
    "REGISTRY",
    "Ends",
    "Function",
    "Interval",
    "Lookup",
    "Number",
    "Primitive",
    "any_order_sum",
    "arithmetic",
    "casts",
    "comparisons",
    "elementary",
    "find",
    "is_float",
    "is_truth",
    "kind_of_result",
    "select",
    "selection",
    "unbounded",
]
