"""Bound a program's values over many cells at once, under the conditions of a branch.

Each input has an interval in each cell, and each equation applies its primitive's rule. A condition
narrows the intervals of the values that it tests, and rules out the cells in which it cannot hold.
Where a value has a linear form, the two bounds are intersected. Every step encloses the results
that floating point really gives, so the whole does.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from math import inf

import numpy as np

from shieldc.interpret.linear import Form, Forms, constants_in
from shieldc.program import Branch, Condition, Constant, Equation, Input, Value, in_order
from shieldc.program.primitives import Interval, Primitive, find, intervals, is_float, is_truth
from shieldc.program.primitives.intervals import End, rounded

_ULPS = 16  # NumPy documents 4 for its vector functions, and ours may be as far off
_EXACT_INTEGERS = 2.0**53
_NOTHING: Interval = np.float64(np.nan), np.float64(np.nan)


@dataclass
class Enclosure:
    """Some cells, and what is known in each. All its arrays broadcast to the shape of `cells`."""

    forms: Forms
    given: dict[Value, Interval] = field(default_factory=dict)  # inputs, and what is narrowed
    cells: End = 0  # their numbers
    possible: End = np.True_  # where the conditions can hold
    # The values that are worth keeping from one call to the next, or None for all. Any other is
    # freed after its last use.
    shared: Collection[Value] | None = None
    _known: dict[Value, Interval] = field(default_factory=dict)

    def bounds(self, value: Value, period: float = 0.0) -> Interval:
        """Bound a value. With a `period`, the bounds may be of it less whole periods."""
        return self.all_bounds([value], [period])[0]

    def all_bounds(self, values: Sequence[Value], periods: Iterable[float] = ()) -> list[Interval]:
        """Bound several values in one pass, each with its period if it has one."""
        forms = [self._reduced(v, period) for v, period in zip(values, periods, strict=False)]
        forms += [None] * (len(values) - len(forms))
        wanted = [
            each
            for value, form in zip(values, forms, strict=True)
            for each in (form.terms if form else [value])
        ]
        with np.errstate(all="ignore"):
            known = self._evaluated(wanted)
            return [
                form.bounds(known.__getitem__) if form else known[value]
                for value, form in zip(values, forms, strict=True)
            ]

    def assuming(self, condition: Condition) -> "Enclosure | None":
        """Return what is known where a condition holds, or None if it never can."""
        test, truth = condition
        precision = _precision(test)
        with np.errstate(all="ignore"):
            operands = [rounded(each, precision) for each in self.all_bounds(test.operands)]
            low, high = _enclosed(test, test.primitive, operands)
            possible = self.possible & (high != 0 if truth else low != 1)
            if not possible.any():
                return None
            given = dict(self.given)
            narrower = test.primitive.narrow(truth, *operands) if test.primitive.narrow else ()
            for side, found in zip(test.operands, narrower, strict=False):
                # A side that the comparison rounds may lie a little beyond the other.
                if side.inputs and precision in (np.float64, side.kind):
                    given[side] = _within_type(side.kind, rounded(found, np.float64))
        child = replace(self, given=given, possible=possible, _known=dict(self._known))
        is_sparse = possible.ndim and 2 * np.count_nonzero(possible) < possible.size
        return child._compacted() if is_sparse else child

    def _compacted(self) -> "Enclosure":
        chosen = np.broadcast_to(self.possible, self.cells.shape)

        def cut(end: End) -> End:
            return np.broadcast_to(end, self.cells.shape)[chosen] if np.ndim(end) else end

        given = {value: (cut(low), cut(high)) for value, (low, high) in self.given.items()}
        return Enclosure(self.forms, given, self.cells[chosen], np.True_, self.shared)

    def _evaluated(self, wanted: Sequence[Value]) -> dict[Value, Interval]:
        known, needs = _Lookup(self.given, self._known), dict[Value, list[Value]]()
        schedule = in_order(wanted, known, lambda v: needs.setdefault(v, self._needs(v)))
        uses = Counter(each for value in schedule for each in needs[value])
        uses.update(wanted)
        for value in schedule:
            known[value] = found = self._computed(value, known)
            if self.shared is None or value in self.shared:
                self._known[value] = found
            for each in needs[value]:
                uses[each] -= 1
                if not uses[each]:
                    known.pop(each, None)
        return known

    def _needs(self, value: Value) -> list[Value]:
        """List the values from whose bounds those of another are computed."""
        if type(value) is not Equation:
            return []
        form = self.forms[value]
        needed = list(form.terms) if form.repeats else []
        if self._is_form_enough(value, form):
            return needed
        _, (first, *others), reduced = self._rule(value)
        return [*needed, *(reduced.terms if reduced else [first]), *others]

    def _is_form_enough(self, value: Equation, form: Form) -> bool:
        if not form.repeats or not self.given.keys().isdisjoint(_equations(value.operands)):
            return False
        return not any(_equations(form.terms))

    def _rule(self, value: Equation) -> tuple[Primitive, Sequence[Value], Form | None]:
        """Return what to apply, its operands, and the first of them less whole periods."""
        primitive, operands = value.primitive, value.operands
        if primitive.rewrite and (rewritten := primitive.rewrite(*operands)):
            return find(rewritten[0], 1) or primitive, rewritten[1:], None  # type: ignore[return-value]
        # A narrower type rounds a period that is an operand.
        has_period = primitive.period and (len(operands) == 1 or _precision(value) is np.float64)
        period = primitive.period(*constants_in(value)) if primitive.period and has_period else 0
        return primitive, operands, self._reduced(operands[0], period)

    def _reduced(self, value: Value, period: float) -> Form | None:
        return self.forms[value].modulo(period) if period else None

    def _computed(self, value: Value, known: dict[Value, Interval]) -> Interval:
        if type(value) is not Equation:
            return _given(value)
        form = self.forms[value]
        linear = form.bounds(known.__getitem__) if form.repeats else _NOTHING
        if self._is_form_enough(value, form):
            return linear
        primitive, (first, *others), reduced = self._rule(value)
        operands = [reduced.bounds(known.__getitem__) if reduced else known[first]]
        low, high = _enclosed(value, primitive, [*operands, *(known[each] for each in others)])
        if linear is _NOTHING:
            return low, high
        tighter = np.fmax(low, linear[0]), np.fmin(high, linear[1])
        return intervals.undefined(np.isnan(low), tighter)


class _Lookup(dict[Value, Interval]):
    """The bounds that one pass has computed, with those that were known before it."""

    def __init__(self, given: dict[Value, Interval], earlier: dict[Value, Interval]) -> None:
        self._given, self._earlier = given, earlier

    def __contains__(self, value: object) -> bool:
        return value in self._given or value in self._earlier

    def __missing__(self, value: Value) -> Interval:
        return self._given.get(value) or self._earlier[value]


def leaves(enclosure: Enclosure, branches: Iterable[Branch]) -> Iterator[tuple[Enclosure, Branch]]:
    """Yield each branch with the cells that can take it. Shared conditions are evaluated once."""
    pending: list[tuple[Enclosure, Condition | None, list[Branch], int]]
    pending = [(enclosure, None, list(branches), 0)]
    while pending:
        before, condition, group, depth = pending.pop()
        known = before if condition is None else before.assuming(condition)
        if known is None:
            continue
        further = defaultdict(list)
        for branch in group:
            if len(branch.conditions) == depth:
                yield known, branch
            else:
                further[branch.conditions[depth]].append(branch)
        pending += [(known, each, further[each], depth + 1) for each in reversed(further)]


def shared_in(branches: Iterable[Branch], forms: Forms) -> set[Value]:
    """Find the values that one test, or one branch's successors, compute for a later one."""
    seen, shared = set[Value](), set[Value]()
    for branch in branches:
        for results in (*(c.test.operands for c in branch.conditions), branch.successors):
            new = in_order(results, seen)
            needed = (each for value in new for each in (*value.operands, *forms[value].terms))
            shared |= seen.intersection([*results, *needed])
            seen.update(new)
    return shared


def _equations(values: Iterable[Value]) -> Iterator[Value]:
    return (value for value in values if type(value) is Equation)


def _given(value: Value) -> Interval:
    if type(value) is Constant:
        number = np.float64(value.number)
        return (
            (number, number) if is_float(value.kind) else _within_type(value.kind, (number, number))
        )
    assert type(value) is Input
    if value.distribution.bounds == (-inf, inf):
        return _NOTHING
    precision = value.kind if value.kind in (np.float16, np.float32) else np.float64
    return _within_type(
        value.kind, rounded(rounded(value.distribution.bounds, precision), np.float64)
    )


def _precision(value: Equation) -> type:
    """Return the floating-point type in which an equation is computed."""
    kind = value.kind
    if is_truth(kind):
        kind = np.result_type(*(operand.kind(0) for operand in value.operands)).type
    return kind if kind in (np.float16, np.float32) else np.float64


def _enclosed(value: Equation, primitive: Primitive, operands: Sequence[Interval]) -> Interval:
    if primitive.enclose is None:
        return _within_type(value.kind, _NOTHING)
    precision = _precision(value)
    operands = [rounded(operand, precision) for operand in operands]
    if primitive.is_exact:
        found = rounded(primitive.enclose(*operands), np.float64)
    else:
        found = primitive.enclose(*(rounded(operand, np.float64) for operand in operands))
        found = _widened(found, precision, primitive.limits)
    return found if is_float(value.kind) else _within_type(value.kind, found)


def _widened(interval: Interval, precision: type, limits: tuple[float, float]) -> Interval:
    """Allow for a library function's error, which changes no sign and keeps within `limits`."""
    low, high = interval
    margin, tiny = _ULPS * float(np.finfo(precision).eps), float(np.finfo(precision).tiny)
    largest = float(np.finfo(precision).max)
    low, high = np.minimum(low, largest), np.maximum(high, -largest)
    low = np.where(low >= 0, np.maximum(low * (1 - margin) - tiny, 0), low * (1 + margin) - tiny)
    high = np.where(
        high <= 0, np.minimum(high * (1 - margin) + tiny, 0), high * (1 + margin) + tiny
    )
    found = np.maximum(low, limits[0]), np.minimum(high, limits[1])
    return rounded(rounded(found, precision), np.float64)


def _within_type(kind: type, interval: Interval) -> Interval:
    """Allow for what a type of whole numbers does: doubles miss some, and NumPy's wrap round."""
    low, high = interval
    if is_float(kind):
        return interval
    if is_truth(kind):
        return np.fmax(low, 0), np.fmin(high, 1)
    if np.any(is_large := intervals.magnitude(interval) >= _EXACT_INTEGERS):
        low = np.where(is_large, np.nextafter(low, -inf), low)
        high = np.where(is_large, np.nextafter(high, inf), high)
    if kind is int:
        return low, high
    least, most = float(np.iinfo(kind).min), float(np.iinfo(kind).max)
    wraps = ~((low >= least) & (high <= most) & (high < 2.0**63))
    return np.where(wraps, least, low), np.where(wraps, most, high)
