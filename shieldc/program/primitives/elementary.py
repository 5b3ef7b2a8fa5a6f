"""Roots, exponentials, logarithms and trigonometry."""

import math
from functools import partial
from math import inf, pi, tau

import numpy as np

from shieldc.program.primitives import ends, intervals
from shieldc.program.primitives.intervals import Elementwise, End, Interval, rising, undefined
from shieldc.program.primitives.registry import Failure, Function, Primitive, register

_LARGEST_EXPONENT, _LARGEST_HYPERBOLIC = 709.782712893384, 710.4758600739439
_OVERFLOWS = Failure(OverflowError, lambda x: (x * np.float64(1) > _LARGEST_EXPONENT) & (x < inf))
_OVERFLOWS_BOTH_WAYS = Failure(
    OverflowError, lambda x: (abs(x * np.float64(1)) > _LARGEST_HYPERBOLIC) & np.isfinite(x)
)
_NOT_POSITIVE = Failure(ValueError, lambda x: x <= 0)
_BEYOND_ONE = Failure(ValueError, lambda x: (x < -1) | (x > 1))
_INFINITE = Failure(ValueError, np.isinf)


def _passes(x: Interval, phase: float, period: float) -> End:
    """Tell whether an interval may hold `phase` plus a whole number of periods."""
    low, high = ((end - phase) / period for end in x)
    margin = 1e-14 * (1 + intervals.magnitude((low, high)))
    return np.ceil(low - margin) <= high + margin


def _wave(function: Elementwise, peak: float, x: Interval) -> Interval:
    first, last = function(x[0]), function(x[1])
    low = np.where(_passes(x, peak + pi, tau), -1.0, np.minimum(first, last))
    high = np.where(_passes(x, peak, tau), 1.0, np.maximum(first, last))
    return undefined(np.isnan(first + last), (low, high))


def _tangent(x: Interval) -> Interval:
    return undefined(_passes(x, pi / 2, pi) | intervals.has_infinity(x), rising(np.tan)(x))


def _angle(y: Interval, x: Interval) -> Interval:
    crosses = (x[0] <= 0) & intervals.has_zero(y)
    low, high = intervals.corners(np.arctan2, y, x)
    return np.where(crosses, -pi, low), np.where(crosses, pi, high)


def _hypot(*parts: Interval) -> Interval:
    lows, highs = zip(*map(intervals.absolute, parts), strict=True)
    found = (
        np.hypot.reduce(np.broadcast_arrays(*lows)),
        np.hypot.reduce(np.broadcast_arrays(*highs)),
    )
    return undefined(np.isnan(sum(highs)), found)


def _register_rising(
    twin: Function,
    ufunc: np.ufunc,
    *failures: Failure,
    limits: tuple[float, float] = (-inf, inf),
) -> None:
    """Register a library function that rises on all of its domain."""
    register(
        Primitive(
            twin.__name__,
            (twin, ufunc),
            1,
            ends.corners,
            rising(ufunc),
            is_exact=False,
            limits=limits,
            failures=failures,
        )
    )


def _register_scaling(name: str, functions: tuple[Function, ...], factor: float) -> None:
    register(
        Primitive(
            name,
            functions,
            1,
            ends.corners,
            rising(lambda x: factor * x),
            is_exact=False,
            linear=lambda x: (factor,),
        )
    )


def _register_wave(twin: Function, ufunc: np.ufunc, peak: float) -> Primitive:
    return register(
        Primitive(
            twin.__name__,
            (twin, ufunc),
            1,
            None,
            partial(_wave, ufunc, peak),
            is_exact=False,
            limits=(-1, 1),
            failures=(_INFINITE,),
            period=lambda x: tau,
        )
    )


register(
    Primitive(
        "sqrt",
        (math.sqrt, np.sqrt),
        1,
        ends.corners,
        rising(np.sqrt),
        failures=(Failure(ValueError, lambda x: x < 0),),
    )
)
_register_rising(math.cbrt, np.cbrt)
_register_rising(math.exp, np.exp, _OVERFLOWS)
_register_rising(math.expm1, np.expm1, _OVERFLOWS, limits=(-1, inf))
_register_rising(math.log, np.log, _NOT_POSITIVE)
_register_rising(math.log2, np.log2, _NOT_POSITIVE)
_register_rising(math.log10, np.log10, _NOT_POSITIVE)
_register_rising(math.log1p, np.log1p, Failure(ValueError, lambda x: x <= -1))
_register_rising(math.sinh, np.sinh, _OVERFLOWS_BOTH_WAYS)
_register_rising(math.tanh, np.tanh, limits=(-1, 1))
_register_rising(math.asin, np.arcsin, _BEYOND_ONE)
_register_rising(math.atan, np.arctan)
_register_scaling("radians", (math.radians, np.radians, np.deg2rad), pi / 180)
_register_scaling("degrees", (math.degrees, np.degrees, np.rad2deg), 180 / pi)
SINE, COSINE = _register_wave(math.sin, np.sin, pi / 2), _register_wave(math.cos, np.cos, 0.0)
register(
    Primitive(
        "tan",
        (math.tan, np.tan),
        1,
        None,
        _tangent,
        is_exact=False,
        failures=(_INFINITE,),
        period=lambda x: tau,
    )
)
register(
    Primitive(
        "acos",
        (math.acos, np.arccos),
        1,
        ends.corners,
        lambda x: rising(np.arccos)(x)[::-1],
        is_exact=False,
        failures=(_BEYOND_ONE,),
    )
)
register(
    Primitive(
        "cosh",
        (math.cosh, np.cosh),
        1,
        ends.valley,
        intervals.valley(np.cosh),
        is_exact=False,
        failures=(_OVERFLOWS_BOTH_WAYS,),
    )
)
ANGLE = register(Primitive("atan2", (math.atan2, np.arctan2), 2, None, _angle, is_exact=False))
register(Primitive("hypot", (np.hypot,), 2, ends.valley, _hypot, is_exact=False))
register(Primitive("hypot", (math.hypot,), None, ends.valley, _hypot, is_exact=False))
