"""Interval arithmetic on arrays, for the results that floating point really gives.

Rounding is monotone, so a correctly rounded operation is applied to the ends, in the simulator's
own precision. Library functions are a few units in the last place off, so theirs are widened.
Where a result may be NaN, both ends are.
"""

import operator
from collections.abc import Callable
from functools import partial, reduce
from math import pi, tau
from typing import Any

import numpy as np

Interval = tuple[Any, Any]  # of doubles, or arrays of them
Rule = Callable[..., Interval]

_ULPS = 16  # NumPy documents 4 for its vector functions, and ours may be as far off


def enclose(name: str, kind: type, *operands: Interval) -> Interval:
    """Bound the function of this name, where its result has the type `kind`."""
    precision = kind if kind in (np.float16, np.float32) else np.float64
    operands = tuple(rounded(operand, precision) for operand in operands)
    if name in _INEXACT:
        low, high = _INEXACT[name](*(rounded(operand, np.float64) for operand in operands))
        limits = np.finfo(precision)
        margin, tiny = _ULPS * float(limits.eps), float(limits.tiny)
        low = low * (1 - margin * np.sign(low)) - tiny * (low != 0)
        high = high * (1 + margin * np.sign(high)) + tiny * (high != 0)
        return low, high
    low, high = rounded(_EXACT[name](*operands), np.float64)
    if issubclass(kind, np.integer) and np.dtype(kind).itemsize < 8:  # It would wrap round.
        return _undefined((low < np.iinfo(kind).min) | (high > np.iinfo(kind).max), low, high)
    return low, high


def can_enclose(name: str) -> bool:
    """Tell whether there is a rule for the function of this name."""
    return name in _EXACT or name in _INEXACT


def rounded(interval: Interval, precision: Any) -> Interval:
    """Convert both ends to a floating-point type."""
    low = np.asarray(interval[0], precision)
    return low, low if interval[0] is interval[1] else np.asarray(interval[1], precision)


def magnitude(interval: Interval) -> Any:
    """Return the greatest absolute value in an interval."""
    return np.maximum(np.abs(interval[0]), np.abs(interval[1]))


def _undefined(where: Any, low: Any, high: Any) -> Interval:
    return (
        (np.where(where, np.nan, low), np.where(where, np.nan, high))
        if np.any(where)
        else (low, high)
    )


def _rising(function: Callable[..., Any], *operands: Interval) -> Interval:
    low, high = (function(*ends) for ends in zip(*operands, strict=True))
    return _undefined(np.isnan(low) != np.isnan(high), low, high)


def _corners(function: Callable[..., Any], first: Interval, second: Interval) -> Interval:
    ends = [
        interval[:1] if interval[0] is interval[1] else interval for interval in (first, second)
    ]
    values = [function(one, other) for one in ends[0] for other in ends[1]]
    return reduce(np.minimum, values), reduce(np.maximum, values)


def _absolute(x: Interval) -> Interval:
    return np.maximum(np.maximum(x[0], -x[1]), 0), magnitude(x)


def _quotient(function: Callable[..., Any], x: Interval, y: Interval) -> Interval:
    return _undefined((y[0] <= 0) & (y[1] >= 0), *_corners(function, x, y))


def _remainder(x: Interval, y: Interval) -> Interval:
    is_monotone = (y[0] == y[1]) & (x[0] // y[0] == x[1] // y[0])
    low, high = np.where(is_monotone, x[0] % y[0], 0), np.where(is_monotone, x[1] % y[0], y[1])
    return _undefined(~(y[0] > 0) | np.isnan(x[0]), low, high)


def _power(x: Interval, y: Interval) -> Interval:
    is_whole = np.all((y[0] == y[1]) & (y[0] % 1 == 0))
    is_even = is_whole and np.all(y[0] % 2 == 0)
    low, high = _corners(np.power, _absolute(x) if is_even else x, y)
    has_pole = (y[0] < 0) & (x[0] <= 0) & (x[1] >= 0)
    return _undefined(has_pole | np.isnan(x[0] + y[0]) | (x[0] < 0) & (not is_whole), low, high)


def _passes(x: Interval, phase: float, period: float) -> Any:
    """Tell whether an interval may hold `phase` plus a whole number of periods."""
    low, high = ((end - phase) / period for end in x)
    margin = 1e-14 * (1 + magnitude((low, high)))
    return np.ceil(low - margin) <= high + margin


def _wave(function: Callable[..., Any], peak: float, x: Interval) -> Interval:
    ends = function(x[0]), function(x[1])
    low = np.where(_passes(x, peak + pi, tau), -1.0, np.minimum(*ends))
    return low, np.where(_passes(x, peak, tau), 1.0, np.maximum(*ends))


def _tangent(x: Interval) -> Interval:
    return _undefined(_passes(x, pi / 2, pi), np.tan(x[0]), np.tan(x[1]))


def _angle(y: Interval, x: Interval) -> Interval:
    crosses = (x[0] <= 0) & (y[0] <= 0) & (y[1] >= 0)
    low, high = _corners(np.arctan2, y, x)
    return np.where(crosses, -pi, low), np.where(crosses, pi, high)


def _roughly(x: Interval, size: Interval) -> Interval:
    margin = 2 * np.finfo(x[0].dtype).eps * size[1]
    return x[0] - margin, x[1] + margin


def _named(names: str, rule: Callable[..., Interval], *arguments: object) -> dict[str, Rule]:
    return dict.fromkeys(names.split(), partial(rule, *arguments))


# By the names of Python's operators and functions, and of NumPy's.
_EXACT: dict[str, Rule] = {
    **_named("add", lambda x, y: (x[0] + y[0], x[1] + y[1])),
    **_named("sub subtract", lambda x, y: (x[0] - y[1], x[1] - y[0])),
    **_named("neg negative", lambda x: (-x[1], -x[0])),
    **_named("pos positive conjugate float float16 float32 float64", lambda x: x),
    **_named("mul multiply", _corners, operator.mul),
    **_named("truediv divide", _quotient, operator.truediv),
    **_named("floordiv floor_divide", _quotient, operator.floordiv),
    **_named("mod remainder", _remainder),
    **_named("abs absolute fabs", _absolute),
    **_named("square", lambda x: _rising(np.square, _absolute(x))),
    **_named("trunc int int8 int16 int32 int64", _rising, np.trunc),
    **_named("round rint", _rising, np.rint),
    **_named("roughly", _roughly),
    **{
        name: partial(_rising, getattr(np, name))
        for name in ("minimum", "maximum", "floor", "ceil", "sign", "sqrt")
    },
}
_RISING = "exp expm1 log log2 log10 log1p tanh sinh cbrt radians degrees deg2rad rad2deg"
_INEXACT: dict[str, Rule] = {
    **_named("sin", _wave, np.sin, pi / 2),
    **_named("cos", _wave, np.cos, 0.0),
    **_named("tan", _tangent),
    **_named("pow power", _power),
    **_named("atan2 arctan2", _angle),
    **_named("atan arctan", _rising, np.arctan),
    **_named("asin arcsin", _rising, np.arcsin),
    **_named("acos arccos", lambda x: _rising(np.arccos, x)[::-1]),
    **_named("cosh", lambda x: _rising(np.cosh, _absolute(x))),
    **_named("hypot", lambda *parts: _rising(np.hypot, *map(_absolute, parts))),
    **{name: partial(_rising, getattr(np, name)) for name in _RISING.split()},
}
