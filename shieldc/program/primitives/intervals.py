"""What the rules for interval arithmetic share.

An interval is two arrays, which bound the results that floating point really gives. An end may be
infinite, and then so may the number. Where the number may be NaN both ends are, which says nothing
at all. A rule gets its operands in the precision of the operation. Rounding is monotone, so if the
operation is correctly rounded, applying it to the ends needs no margin.
"""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

End = Any  # an array or one number, of any floating-point type
Interval = tuple[End, End]
Rule = Callable[..., Interval]
Elementwise = Callable[..., End]


def rounded(interval: Interval, precision: type) -> Interval:
    """Convert both ends to a floating-point type."""
    low: End = np.asarray(interval[0], precision)
    return low, low if interval[0] is interval[1] else np.asarray(interval[1], precision)


def magnitude(interval: Interval) -> End:
    """Return the greatest absolute value in an interval."""
    return np.maximum(np.abs(interval[0]), np.abs(interval[1]))


def absolute(x: Interval) -> Interval:
    """Bound the absolute value."""
    return np.maximum(np.maximum(x[0], -x[1]), 0), magnitude(x)


def has_zero(x: Interval) -> End:
    """Tell where an interval holds zero."""
    return (x[0] <= 0) & (x[1] >= 0)


def has_infinity(x: Interval) -> End:
    """Tell where an interval holds an infinity, or says nothing."""
    return ~(np.isfinite(x[0]) & np.isfinite(x[1]))


def is_finite(x: Interval) -> bool:
    """Tell quickly whether all ends are finite. For huge ones the answer may be no."""
    return bool(np.isfinite(x[0].sum() + x[1].sum()))


def undefined(where: End, interval: Interval) -> Interval:
    """Make an interval say nothing in some places."""
    if not np.any(where):
        return interval
    return np.where(where, np.nan, interval[0]), np.where(where, np.nan, interval[1])


def rising(function: Elementwise) -> Rule:
    """Return the rule for a function that rises with each operand, on one interval of numbers."""

    def rule(*operands: Interval) -> Interval:
        low, high = (function(*ends) for ends in zip(*operands, strict=True))
        return undefined(np.isnan(low) != np.isnan(high), (low, high))

    return rule


def valley(function: Elementwise) -> Rule:
    """Return the rule for a function that rises with the absolute value of each operand."""
    return lambda *operands: rising(function)(*map(absolute, operands))


def corners(function: Elementwise, first: Interval, second: Interval) -> Interval:
    """Bound a function that is monotone in each operand, whatever the other is."""
    ones, others = (ends[:1] if ends[0] is ends[1] else ends for ends in (first, second))
    values = [function(one, other) for one in ones for other in others]
    return reduce(np.minimum, values), reduce(np.maximum, values)
