"""Rules that bound a function by applying it to the ends of its operands' ranges.

Rounding is monotone. So a function that is monotone in exact arithmetic takes its least and its
greatest value at corners, and calling the simulator's own function there gives them to the bit.
A rule returns None where it cannot tell, and wherever the result may be NaN.
"""

from collections.abc import Sequence
from itertools import product
from math import inf

from shieldc.program.primitives.registry import Function, Number

Ends = tuple[Number, Number]


def corners(function: Function, *ranges: Sequence[Number]) -> Ends | None:
    """Bound a function that is monotone in each operand, whatever the others are."""
    values = [function(*corner) for corner in product(*ranges)]
    return None if any(value != value for value in values) else (min(values), max(values))


def valley(function: Function, *ranges: Ends) -> Ends | None:
    """Bound a function that is monotone on each side of zero, in each operand."""
    points = [(low, high, type(low)(0)) if low < 0 < high else (low, high) for low, high in ranges]
    return corners(function, *points)


def quotient(function: Function, dividend: Ends, divisor: Ends) -> Ends | None:
    """Bound a division."""
    return None if divisor[0] <= 0 <= divisor[1] else corners(function, dividend, divisor)


def is_finite(ends: Ends) -> bool:
    """Tell whether a range has no infinity in it."""
    return bool(-inf < ends[0] and ends[1] < inf)
