"""Keep the linear part of a value symbolic, so that `x - 0.1 * x` is as tight as `0.9 * x`.

A **form** is a weighted sum of values that are not linear themselves, its atoms. Each weight has a
slack, which covers all that rounding does on the way, both the simulator's and ours.
"""

import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from shieldc.program import Constant, Equation, Input, Value, constant, equation, in_order
from shieldc.program.primitives import Interval, arithmetic, intervals, is_float

_EPSILON = float(np.finfo(float).eps)
_MAX_TERMS = 32
_SUMMING_ERROR = (_MAX_TERMS + 8) * _EPSILON  # relative, for the longest form
ONE = constant(1.0)


class Term(NamedTuple):
    """A multiple of an atom, give or take a slack times its size.

    A product that underflows is not within any small share of its exact value. So `slack` holds
    only together with the form's `underflow`, and the much wider `crude_slack` holds alone.
    """

    factor: float
    slack: float = 0.0
    crude_slack: float = 0.0


class Form(NamedTuple):
    """A sum of terms."""

    terms: dict[Value, Term]
    underflow: float = 0.0
    safe_size: float = np.inf  # Nothing overflows on the way, while no atom is larger.
    repeats: bool = False  # whether an atom came in twice, so that intervals alone are loose

    def bounds(self, bounds_of: Callable[[Value], Interval]) -> Interval:
        """Bound the sum, given the bounds of its atoms."""
        atoms = list(map(bounds_of, self.terms))
        low, high = _summed(atoms, [(term.factor, term.slack) for term in self.terms.values()])
        low, high = low - self.underflow, high + self.underflow
        if np.any(np.minimum(abs(low), abs(high)) <= 2 * self.underflow):
            crude = _summed(atoms, [(t.factor, t.crude_slack) for t in self.terms.values()])
            low, high = np.maximum(low, crude[0]), np.minimum(high, crude[1])
        for ends in atoms:
            low, high = intervals.undefined(intervals.magnitude(ends) > self.safe_size, (low, high))
        return low, high

    def modulo(self, period: float) -> "Form | None":
        """Drop the whole periods from the sum. Return None if it has none."""
        reduced = dict(self.terms)
        for atom, (factor, slack, crude_slack) in self.terms.items():
            if _is_whole(atom) and (periods := round(factor / period)):
                more = 4 * _EPSILON * abs(factor)
                reduced[atom] = Term(factor - periods * period, slack + more, crude_slack + more)
        return None if reduced == self.terms else self._replace(terms=reduced)


class Forms(dict[Value, Form]):
    """Works out the form of each value that is looked up, and remembers it."""

    def __missing__(self, value: Value) -> Form:
        for each in in_order([value], self):
            self[each] = self._form_of(each) or Form({each: Term(1.0)})
        return self[value]

    def _form_of(self, value: Value) -> Form | None:
        if type(value) is Constant:
            number = float(value.number)
            error = _EPSILON * abs(number)
            return Form({ONE: Term(number, error, error)}) if np.isfinite(number) else None
        if type(value) is not Equation or not is_float(value.kind):
            return None
        precision = value.kind if value.kind in (np.float16, np.float32) else np.float64
        parts = [(factor, self[part]) for factor, part in _parts(value) if factor]
        tiny = float(
            np.finfo(precision).tiny
        )  # The type may not have a factor or a divisor beyond.
        if not parts or not all(tiny <= abs(factor) <= 1 / tiny for factor, _ in parts):
            return None
        is_cast = (
            any(each.kind is not precision for each in value.operands)
            and precision is not np.float64
        )
        # A library function is a few units in the last place off, and a long sum one for each term.
        roundings = 2 * max(len(parts), 2) if value.primitive.is_exact else 32
        form = _sum(parts, np.finfo(precision), roundings, is_cast)
        is_usable = all(np.isfinite(term.slack) for term in form.terms.values())
        return form if is_usable and len(form.terms) <= _MAX_TERMS else None


def constants_in(value: Equation) -> list[float | None]:
    """List each operand's number if it is a constant, and else None."""
    return [float(o.number) if type(o) is Constant else None for o in value.operands]


def _parts(value: Equation) -> Sequence[tuple[float, Value]]:
    """Return the multiples of other values whose sum an equation is, if it is linear."""
    primitive, known = value.primitive, constants_in(value)
    if primitive is arithmetic.REMAINDER and (modulus := known[1]):
        whole = equation(arithmetic.FLOOR_DIVIDE, operator.floordiv, *value.operands)
        return [(1, value.operands[0]), (-modulus, whole)]
    factors = primitive.linear and primitive.linear(*known)
    if not factors or (0 in known and 0 in factors):  # A product with zero may still be NaN.
        return []
    return list(zip(factors, value.operands, strict=True))


def _is_whole(value: Value) -> bool:
    if type(value) is Input:
        return value.role == "turns"
    return type(value) is Equation and value.primitive is arithmetic.FLOOR_DIVIDE


def _sum(
    parts: list[tuple[float, Form]], limits: "np.finfo[np.floating]", roundings: int, is_cast: bool
) -> Form:
    terms: dict[Value, Term] = {}
    share, underflow, repeats = roundings * float(limits.eps), float(limits.tiny), False
    for multiple, part in parts:
        underflow += (1 + share) * abs(multiple) * (part.underflow + is_cast * float(limits.tiny))
        for atom, (factor, slack, crude_slack) in part.terms.items():
            factor, slack = multiple * factor, abs(multiple) * slack
            slack += share * (abs(factor) + slack)
            crude_slack *= abs(multiple)
            # Rounding a product, or a cast, changes it by no more than its size.
            growth = 2 ** (is_cast + (abs(multiple) != 1)) - 1 + 4 * share
            crude_slack += growth * (abs(factor) + crude_slack)
            repeats |= atom in terms and atom is not ONE
            before = terms.get(atom, Term(0.0))
            terms[atom] = Term(
                before.factor + factor, before.slack + slack, before.crude_slack + crude_slack
            )
    weight = sum(abs(m) * abs(t.factor) for m, part in parts for t in part.terms.values())
    weight += sum(abs(t.factor) for _, part in parts for t in part.terms.values())
    sizes = [float(limits.max) / (2 * weight + 1), *(part.safe_size for _, part in parts)]
    return Form(terms, underflow, min(sizes), repeats)


def _summed(atoms: list[Interval], weights: list[tuple[float, float]]) -> Interval:
    lows, highs = [], []
    for (low, high), (factor, slack) in zip(atoms, weights, strict=True):
        slack += _SUMMING_ERROR * abs(factor)
        ends = [(factor * end, slack * abs(end)) for end in (low, high)]
        lows.append(np.minimum(*(middle - margin for middle, margin in ends)))
        highs.append(np.maximum(*(middle + margin for middle, margin in ends)))
    return sum(sorted(lows, key=np.size)), sum(sorted(highs, key=np.size))
