"""Every rule of every primitive, in every type and interpreter, against the real function."""

import itertools
import math
import operator
import warnings
from random import Random

import numpy as np
import pytest

from shieldc.interpret import Enclosure, Forms, evaluate, splitting
from shieldc.program import Condition, constant, distributions, equation, input_of
from shieldc.program.primitives import (
    REGISTRY,
    Primitive,
    any_order_sum,
    is_float,
    is_truth,
    select,
)
from shieldc.program.primitives.arithmetic import direction
from shieldc.program.primitives.registry import KINDS, register

NUMBERS = (int, float, np.float16, np.float32, np.float64, np.int8, np.uint8, np.int32, np.int64)
ORDINARY = [0.1, 0.3, 0.5, 0.9, 1, 1.5, 2, 2.5, 3, math.pi / 2, math.pi, 7, 10, 100]
EDGES = [0.0, 5e-324, 1e-310, 1e-45, 6e-8, 1e-20, 127, 128, 255, 256, 709.7, 709.8, 710.5, 65504]
EDGES += [2**24, 2**31 - 1, 2**53, 2**62, 1e19, 3e38, 1e154, 1.7e308, math.inf]


def numbers_of(kind):
    if is_truth(kind):
        return [kind(False), kind(True)]
    signed = [sign * number for number in ORDINARY + EDGES for sign in (1, -1)]
    if is_float(kind):
        with np.errstate(all="ignore"):
            return sorted(map(kind, signed))
    most = 2**62 if kind is int else min(np.iinfo(kind).max, 2**62)
    least = -most if kind is int else np.iinfo(kind).min
    return [kind(n) for n in sorted({int(n) for n in signed if least <= n <= most})]


def signatures(primitive, function):
    """List each type for all operands, and each beside a number of Python's and a double."""
    arity = primitive.arity or 3
    if function is select:
        return [(np.bool_, kind, kind) for kind in NUMBERS]
    if function is math.trunc:
        return [(int,), (float,), (np.float64,)]
    if primitive.takes_truths:
        return [(np.bool_,) * arity, (bool,) * arity]
    same = [(kind,) * arity for kind in NUMBERS]
    if function in (any_order_sum, direction):
        return [kinds for kinds in same if is_float(kinds[0])]
    if arity != 2 or function in (min, max):
        return same
    mixed = itertools.product((np.float32, np.int8, float), (int, float, np.float64))
    return list(dict.fromkeys([*same, *(pair[::way] for pair in mixed for way in (1, -1))]))


def real(function, point):
    """Return what a function gives, or the error that it raises."""
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        try:
            return function(*point)
        except (ArithmeticError, ValueError) as error:
            return error


def cases(primitive, random, count):
    """Yield an equation, a range for each of its operands, and some points in those ranges."""
    for function in primitive.functions:
        for kinds in signatures(primitive, function):
            pools = list(map(numbers_of, kinds))
            if primitive.name == "power" and not is_float(kinds[1]):
                pools[1] = [n for n in pools[1] if 0 <= n <= 10]  # The tracer forks on the sign.
            for _ in range(count):
                spans = []
                for pool in pools:
                    first = random.randrange(len(pool))
                    spans.append(pool[first : first + random.choice([1, 1, 2, 2, 3, 9, 99])])
                operands = [operand(at, span, random) for at, span in enumerate(spans)]
                if not any(each.inputs for each in operands):
                    continue
                value = equation(primitive, function, *operands)
                if value.kind in KINDS:
                    points = [[inside(span, random) for span in spans] for _ in range(6)]
                    yield value, spans, points


def operand(at, span, random):
    kind = type(span[0])
    if len(span) == 1 and random.random() < 0.5:
        return constant(span[0])
    as_index = float if is_float(kind) else int
    values = distributions.anything(not is_float(kind), as_index(span[0]), as_index(span[-1]))
    return input_of("hidden", f"x{at}", kind, values)


def inside(span, random):
    at = random.randrange(len(span))
    low, high = span[at], span[min(at + 1, len(span) - 1)]
    if (
        not is_float(type(low))
        or not math.isfinite(float(high) - float(low))
        or random.random() < 0.5
    ):
        return random.choice([low, span[0], span[-1]])
    return min(max(type(low)(random.uniform(float(low), float(high))), low), high)


def holds(interval, result):
    low, high = map(float, interval)
    if math.isnan(low):
        return math.isnan(high)
    # A step that raises has no outcome to bound.
    is_none = isinstance(result, Exception)
    return is_none or (not isinstance(result, complex) and low <= np.asarray(result).item() <= high)


def given_for(value, spans):
    return {
        operand: (np.float64(span[0]), np.float64(span[-1]))
        for operand, span in zip(value.operands, spans, strict=True)
        if operand.inputs
    }


@pytest.mark.parametrize("primitive", REGISTRY, ids=str)
def test_each_interpreter_agrees_with_the_real_function(primitive):
    n_cases = n_bounded = 0
    for value, spans, points in cases(primitive, Random(0), 12):
        enclosure = Enclosure(Forms(), given_for(value, spans))
        interval, ends = enclosure.bounds(value), splitting.ends_of(value, {})
        form = enclosure.forms[value]
        with np.errstate(all="ignore"):
            linear = interval if value in form.terms else form.bounds(enclosure.bounds)
        n_cases, n_bounded = n_cases + 1, n_bounded + (not np.isnan(interval[0]))
        for point in points:
            result, about = real(value.function, point), (value.function, spans, point)
            assert holds(interval, result), (about, result, interval)
            assert holds(linear, result), (about, result, linear)
            if isinstance(result, Exception | complex):
                continue
            assert type(result) is value.kind, about
            again = evaluate([value], dict(zip(value.operands, point, strict=True)))[0]
            assert repr(again) == repr(result), about
            if ends is not None and repr(ends) != repr((result, result)):
                is_rough = is_float(value.kind) and not primitive.is_exact and np.isfinite(result)
                slack = 4 * np.spacing(abs(result)) if is_rough else 0
                assert ends[0] - slack <= result <= ends[1] + slack, (about, result, ends)
    assert n_bounded > n_cases / 20


@pytest.mark.parametrize("primitive", REGISTRY, ids=str)
def test_what_may_be_nan_is_never_bounded_wrongly(primitive):
    for value, spans, points in cases(primitive, Random(1), 3):
        for at, operand in enumerate(value.operands):
            if operand.inputs and is_float(operand.kind):
                given = given_for(value, spans) | {operand: (np.float64("nan"),) * 2}
                interval = Enclosure(Forms(), given).bounds(value)
                for number in (math.nan, math.inf, -math.inf, 0.3):
                    point = [*points[0][:at], operand.kind(number), *points[0][at + 1 :]]
                    assert holds(interval, real(value.function, point)), (value.function, point)


@pytest.mark.parametrize("primitive", REGISTRY, ids=str)
def test_a_function_of_pythons_raises_just_where_its_primitive_says(primitive):
    for value, _, points in cases(primitive, Random(2), 25):
        for point in points if value.kind in (bool, int, float) else ():
            if primitive.arity == 1 and is_float(type(point[0])) and point is points[0]:
                point[0] = type(point[0])("nan")
            result = real(value.function, point)
            errors = [error for error, when in primitive.failures if real(when, point)]
            if isinstance(result, complex) or "complex" in str(result):
                continue
            expected = [type(result)] if isinstance(result, Exception) else []
            assert errors[:1] == expected, (value.function, point)


@pytest.mark.parametrize("primitive", [p for p in REGISTRY if p.narrow], ids=str)
def test_a_condition_keeps_every_point_at_which_it_holds(primitive):
    for value, spans, points in cases(primitive, Random(3), 20):
        whole = Enclosure(Forms(), given_for(value, spans))
        for point in points:
            if not isinstance(truth := real(value.function, point), Exception):
                known = whole.assuming(Condition(value, bool(truth)))
                assert known is not None, (value.function, spans, point)
                for operand, number in zip(value.operands, point, strict=True):
                    assert holds(known.bounds(operand), number), (value.function, spans, point)


@pytest.mark.parametrize("primitive", [p for p in REGISTRY if p.period], ids=str)
def test_a_period_is_one(primitive):
    others = [0.7] * (primitive.arity - 1)
    period = primitive.period(None, *others)
    for function in primitive.functions:
        assert function(0.3 + 3 * period, *others) == pytest.approx(function(0.3, *others))


def test_a_function_has_one_primitive_for_each_arity():
    with pytest.raises(ValueError, match="registered twice"):
        register(Primitive("plus", (operator.add,), 2))
