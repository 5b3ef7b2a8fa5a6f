"""Primitives that give one of their operands, where a simulator's `if` would fork."""

import numpy as np

from shieldc.program.primitives import ends
from shieldc.program.primitives.intervals import Interval, rising
from shieldc.program.primitives.registry import Number, Primitive, register


def select(test: Number, if_true: Number, if_false: Number) -> Number:
    """Do for one element what `np.where` does. Both choices have one type."""
    return if_true if test else if_false


def _select(test: Interval, if_true: Interval, if_false: Interval) -> Interval:
    either = np.minimum(if_true[0], if_false[0]), np.maximum(if_true[1], if_false[1])
    low, high = (
        np.where(test[0] == 1, one, np.where(test[1] == 0, other, both))
        for one, other, both in zip(if_true, if_false, either, strict=True)
    )
    return low, high


# Python's own two are primitives only for operands of one type, since they keep that of either.
register(Primitive("min", (min, np.minimum), 2, ends.corners, rising(np.minimum)))
register(Primitive("max", (max, np.maximum), 2, ends.corners, rising(np.maximum)))
SELECT = register(Primitive("where", (select,), 3, ends.corners, _select, takes_truths=True))
