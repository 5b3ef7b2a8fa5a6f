"""Sums, products, quotients, remainders and powers."""

import math
import operator
from collections.abc import Sequence
from functools import reduce
from math import inf

import numpy as np

from shieldc.program.primitives import ends, intervals
from shieldc.program.primitives.ends import Ends
from shieldc.program.primitives.intervals import Interval, has_infinity, has_zero, undefined
from shieldc.program.primitives.registry import (
    Applied,
    Failure,
    Function,
    Number,
    Primitive,
    is_float,
    register,
)

Constant = float | None  # None for an operand that is not known

_BY_ZERO = (Failure(ZeroDivisionError, lambda x, y: y == 0),)


def any_order_sum(*terms: Number) -> Number:
    """Add terms of one type. It stands for compiled code, which may order or fuse them at will."""
    return reduce(operator.add, terms)


def direction(x: Number) -> Number:
    """Return `x / abs(x)`."""
    return x / abs(x)


def _add(x: Interval, y: Interval) -> Interval:
    total = x[0] + y[0], x[1] + y[1]
    if intervals.is_finite(total):
        return total
    return undefined(np.isnan(x[0] + y[1]) | np.isnan(x[1] + y[0]), total)


def _negative(x: Interval) -> Interval:
    return -x[1], -x[0]


def _sum_in_any_order(*terms: Interval) -> Interval:
    limits = np.finfo(terms[0][0].dtype)
    share = 2 * len(terms) * limits.eps  # of each term, which is more than all roundings cost
    low, high = reduce(_add, [(a - share * abs(a), b + share * abs(b)) for a, b in terms])
    # A fused product may not underflow as a separate one does, but it keeps its sign.
    lost = len(terms) * limits.smallest_subnormal
    least, most = (
        reduce(np.minimum, (t[0] for t in terms)),
        reduce(np.maximum, (t[1] for t in terms)),
    )
    low = np.maximum(low - lost, np.where(least >= 0, 0, -inf))
    high = np.minimum(high + lost, np.where(most <= 0, 0, inf))
    may_overflow = ~np.isfinite(2 * reduce(np.add, map(intervals.magnitude, terms)))
    return undefined(may_overflow, (low, high))


def _multiply(x: Interval, y: Interval) -> Interval:
    product = intervals.corners(operator.mul, x, y)
    if intervals.is_finite(product):
        return product
    return undefined(has_zero(x) & has_infinity(y) | has_zero(y) & has_infinity(x), product)


def _factors_of_product(x: Constant, y: Constant) -> Sequence[float] | None:
    if x is not None:
        return 0, x
    return None if y is None else (y, 0)


def _as_square(x: Applied, y: Applied) -> tuple[Function, Applied] | None:
    return (np.square, x) if x is y else None


def _as_direction(x: Applied, y: Applied) -> tuple[Function, Applied] | None:
    for number, size in ((x, y), (y, x)):
        is_its_size = getattr(size, "primitive", None) is ABSOLUTE and size.operands[0] is number
        if is_its_size and is_float(number.kind) and size.kind is number.kind:
            return direction, number
    return None


def _direction(x: Interval) -> Interval:
    return undefined(has_zero(x) | has_infinity(x), (np.sign(x[0]), np.sign(x[1])))


def _divide(x: Interval, y: Interval) -> Interval:
    return undefined(has_zero(y), intervals.corners(operator.truediv, x, y))


def _floor_divide(x: Interval, y: Interval) -> Interval:
    low, high = intervals.corners(operator.floordiv, x, y)
    # Near the largest whole numbers that a type has exactly, the quotient is off by a few.
    share = 4 * np.finfo(low.dtype).eps
    low, high = low - np.floor(share * abs(low)), high + np.floor(share * abs(high))
    return undefined(has_zero(y) | has_infinity(x) | has_infinity((low, high)), (low, high))


def _remainder(x: Interval, y: Interval) -> Interval:
    first, last = x[0] % y[0], x[1] % y[0]
    is_monotone = (y[0] == y[1]) & (x[1] - x[0] < abs(y[0]) / 2) & (first <= last)
    is_monotone |= (y[0] == y[1]) & (x[0] // y[0] == x[1] // y[0]) & (abs(x[0] / y[0]) < 500)
    low = np.where(is_monotone, first, np.minimum(y[0], 0))
    high = np.where(is_monotone, last, np.maximum(y[1], 0))
    return undefined(has_zero(y) | has_infinity(x) | has_infinity(y), (low, high))


def _ends_of_remainder(function: Function, x: Ends, y: Ends) -> Ends | None:
    if y[0] <= 0 or not (ends.is_finite(x) and ends.is_finite(y)):
        return None
    if y[0] == y[1] and x[0] // y[0] == x[1] // y[0] and abs(x[0] // y[0]) < 500:
        return ends.corners(function, x, y)
    kind = type(function(x[0], y[0]))
    return kind(0), kind(y[1])


def _power(x: Interval, y: Interval) -> Interval:
    is_whole = (y[0] == y[1]) & (y[0] % 1 == 0)
    is_even = is_whole & (y[0] % 2 == 0)
    sizes = intervals.absolute(x)
    base = np.where(is_even, sizes[0], x[0]), np.where(is_even, sizes[1], x[1])
    has_pole, is_complex = (y[0] < 0) & has_zero(x), (x[0] < 0) & ~is_whole
    is_unknown = np.isnan(x[0]) | has_infinity(y)
    return undefined(has_pole | is_complex | is_unknown, intervals.corners(np.power, base, y))


def _ends_of_power(function: Function, x: Ends, y: Ends) -> Ends | None:
    if not ends.is_finite(y) or max(abs(y[0]), abs(y[1])) > 1e4:  # It would take for ever.
        return None
    if x[0] > 0 or (x[0] == 0 and y[0] > 0):
        return ends.corners(function, x, y)
    return ends.valley(function, x, y) if y[0] == y[1] > 0 and y[0] % 1 == 0 else None


def _has_pole(x: Number, y: Number) -> Number:
    return (x == 0) & (y < 0) & np.isfinite(y)


def _is_complex(x: Number, y: Number) -> Number:
    return (x < 0) & (np.floor(y) != y) & np.isfinite(x) & np.isfinite(y)


def _power_overflows(x: Number, y: Number) -> Number:
    size = np.power(abs(x * np.float64(1)), y)
    return np.isinf(size) & np.isfinite(x) & np.isfinite(y)


register(
    Primitive(
        "add",
        (operator.add, np.add),
        2,
        ends.corners,
        _add,
        linear=lambda x, y: (1, 1),
        symbol="+",
        precedence=4,
    )
)
register(
    Primitive(
        "subtract",
        (operator.sub, np.subtract),
        2,
        ends.corners,
        lambda x, y: _add(x, _negative(y)),
        linear=lambda x, y: (1, -1),
        symbol="-",
        precedence=4,
    )
)
register(
    Primitive(
        "sum",
        (any_order_sum,),
        None,
        ends.corners,
        _sum_in_any_order,
        linear=lambda *terms: [1] * len(terms),
    )
)
register(
    Primitive(
        "negative",
        (operator.neg, np.negative),
        1,
        ends.corners,
        _negative,
        linear=lambda x: (-1,),
        symbol="-",
        precedence=6,
    )
)
register(
    Primitive(
        "positive",
        (operator.pos, np.positive, np.conjugate),
        1,
        ends.corners,
        lambda x: x,
        linear=lambda x: (1,),
        symbol="+",
        precedence=6,
    )
)
ABSOLUTE = register(
    Primitive("abs", (abs, np.absolute, np.fabs, math.fabs), 1, ends.valley, intervals.absolute)
)
register(
    Primitive(
        "multiply",
        (operator.mul, np.multiply),
        2,
        ends.valley,  # At zero it also finds `0 * inf`.
        _multiply,
        linear=_factors_of_product,
        rewrite=_as_square,
        symbol="*",
        precedence=5,
    )
)
register(Primitive("square", (np.square,), 1, ends.valley, intervals.valley(np.square)))
register(
    Primitive(
        "divide",
        (operator.truediv, np.divide),
        2,
        ends.quotient,
        _divide,
        failures=_BY_ZERO,
        linear=lambda x, y: (1 / y, 0) if y else None,
        rewrite=_as_direction,
        symbol="/",
        precedence=5,
    )
)
register(
    Primitive(
        "direction",
        (direction,),
        1,
        None,
        _direction,
        failures=(Failure(ZeroDivisionError, lambda x: x == 0),),
    )
)
FLOOR_DIVIDE = register(
    Primitive(
        "floor_divide",
        (operator.floordiv, np.floor_divide),
        2,
        ends.quotient,
        _floor_divide,
        failures=_BY_ZERO,
        symbol="//",
        precedence=5,
    )
)
REMAINDER = register(
    Primitive(
        "remainder",
        (operator.mod, np.remainder),
        2,
        _ends_of_remainder,
        _remainder,
        failures=_BY_ZERO,
        period=lambda x, y: y if y and y > 0 else 0,
        symbol="%",
        precedence=5,
    )
)
POWER = register(
    Primitive(
        "power",
        (operator.pow, np.power),
        2,
        _ends_of_power,
        _power,
        is_exact=False,
        failures=(Failure(ZeroDivisionError, _has_pole), Failure(OverflowError, _power_overflows)),
        symbol="**",
        precedence=7,
    )
)
register(
    Primitive(
        "pow",
        (math.pow,),
        2,
        _ends_of_power,
        _power,
        is_exact=False,
        failures=(
            Failure(ValueError, _has_pole),
            Failure(ValueError, _is_complex),
            Failure(OverflowError, _power_overflows),
        ),
    )
)
