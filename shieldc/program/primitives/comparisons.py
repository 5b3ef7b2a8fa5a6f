"""Tests of numbers, and logic on their results. A truth value's interval lies within 0 and 1."""

import math
import operator
from collections.abc import Sequence
from functools import partial
from math import inf

import numpy as np

from shieldc.program.primitives import ends, intervals
from shieldc.program.primitives.ends import Ends
from shieldc.program.primitives.intervals import End, Interval, rising
from shieldc.program.primitives.registry import Function, Primitive, register


def _truth(always: End, never: End) -> Interval:
    return np.asarray(always, float), np.asarray(~never, float)


def _negation(x: Interval) -> Interval:
    return 1 - x[1], 1 - x[0]


def _less(is_strict: bool, x: Interval, y: Interval) -> Interval:
    if is_strict:
        return _truth(x[1] < y[0], x[0] >= y[1])
    return _truth(x[1] <= y[0], x[0] > y[1])


def _narrow_less(is_strict: bool, truth: bool, x: Interval, y: Interval) -> Sequence[Interval]:
    if not truth:
        return _narrow_less(not is_strict, True, y, x)[::-1]
    return _cut(x, np.fmin, y[1], -inf, is_strict), _cut(y, np.fmax, x[0], inf, is_strict)


def _cut(x: Interval, keep: np.ufunc, limit: End, inwards: float, is_strict: bool) -> Interval:
    """Cut an interval off at a limit. One that is NaN says nothing."""
    if not np.ndim(x[0]) and not np.ndim(x[1]) and x[0] == x[1]:
        return x
    limit = np.nextafter(limit, inwards) if is_strict else limit
    return intervals.undefined(np.isnan(x[0]), (keep(x[0], limit), keep(x[1], limit)))


def _register_order(
    name: str, symbol: str, functions: tuple[Function, ...], *, is_strict: bool, is_less: bool
) -> None:
    def enclose(x: Interval, y: Interval) -> Interval:
        return _less(is_strict, x, y) if is_less else _less(is_strict, y, x)

    def narrow(truth: bool, x: Interval, y: Interval) -> Sequence[Interval]:
        if is_less:
            return _narrow_less(is_strict, truth, x, y)
        return _narrow_less(is_strict, truth, y, x)[::-1]

    register(
        Primitive(
            name, functions, 2, ends.corners, enclose, narrow=narrow, symbol=symbol, precedence=1
        )
    )


def _equal(x: Interval, y: Interval) -> Interval:
    return _truth((x[0] == y[1]) & (x[1] == y[0]), (x[1] < y[0]) | (y[1] < x[0]))


def _narrow_equal(when: bool, truth: bool, x: Interval, y: Interval) -> Sequence[Interval]:
    if truth != when:
        return x, y
    both = np.fmax(x[0], y[0]), np.fmin(x[1], y[1])
    return both, both


def _ends_of_equality(function: Function, x: Ends, y: Ends) -> Ends | None:
    are_apart = x[1] < y[0] or y[1] < x[0]
    return (function(x[0], y[0]),) * 2 if are_apart else None


def _is_finite(x: Interval) -> Interval:
    return _truth(~intervals.has_infinity(x), np.isinf(x[0]) & (x[0] == x[1]))


def _is_infinite(x: Interval) -> Interval:
    return _negation(_is_finite(x))


def _is_nan(x: Interval) -> Interval:
    return _truth(np.zeros_like(x[0], bool), ~np.isnan(x[0]))


def _ends_of_class(function: Function, x: Ends) -> Ends | None:
    return None if x == (-inf, inf) else ends.valley(function, x)


def _exclusive(x: Interval, y: Interval) -> Interval:
    return _negation(_equal(x, y))


_register_order("less", "<", (operator.lt, np.less), is_strict=True, is_less=True)
_register_order("less_equal", "<=", (operator.le, np.less_equal), is_strict=False, is_less=True)
_register_order("greater", ">", (operator.gt, np.greater), is_strict=True, is_less=False)
_register_order(
    "greater_equal", ">=", (operator.ge, np.greater_equal), is_strict=False, is_less=False
)
EQUAL = register(
    Primitive(
        "equal",
        (operator.eq, np.equal),
        2,
        _ends_of_equality,
        _equal,
        narrow=partial(_narrow_equal, True),
        symbol="==",
        precedence=1,
    )
)
NOT_EQUAL = register(
    Primitive(
        "not_equal",
        (operator.ne, np.not_equal),
        2,
        _ends_of_equality,
        _exclusive,
        narrow=partial(_narrow_equal, False),
        symbol="!=",
        precedence=1,
    )
)
register(Primitive("isfinite", (math.isfinite, np.isfinite), 1, _ends_of_class, _is_finite))
register(Primitive("isinf", (math.isinf, np.isinf), 1, _ends_of_class, _is_infinite))
register(Primitive("isnan", (math.isnan, np.isnan), 1, _ends_of_class, _is_nan))

_logic = partial(Primitive, ends=ends.corners, takes_truths=True, precedence=3)
_AND, _OR = (
    (operator.and_, np.logical_and, np.bitwise_and),
    (operator.or_, np.logical_or, np.bitwise_or),
)
_XOR = operator.xor, np.logical_xor, np.bitwise_xor
register(_logic("and", _AND, 2, enclose=rising(np.minimum), symbol="&"))
register(_logic("or", _OR, 2, enclose=rising(np.maximum), symbol="|", precedence=2))
register(_logic("xor", _XOR, 2, enclose=_exclusive, symbol="^", precedence=2))
register(_logic("not", (np.logical_not, np.invert), 1, enclose=_negation, symbol="~", precedence=6))
