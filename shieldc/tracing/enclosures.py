"""Bound expressions over many cells at once, under the conditions that a path has assumed."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import tau
from typing import Any

import numpy as np

from shieldc.tracing import intervals
from shieldc.tracing.domains import Domain
from shieldc.tracing.expressions import Node
from shieldc.tracing.intervals import Interval
from shieldc.tracing.linear import Form, Forms, modulo
from shieldc.tracing.signals import Untraceable

# Each test as a relation, and whether its sides are swapped.
_TESTS = {
    **dict.fromkeys(("lt", "less"), ("<", False)),
    **dict.fromkeys(("le", "less_equal"), ("<=", False)),
    **dict.fromkeys(("gt", "greater"), ("<", True)),
    **dict.fromkeys(("ge", "greater_equal"), ("<=", True)),
    **dict.fromkeys(("eq", "equal"), ("==", False)),
    **dict.fromkeys(("ne", "not_equal"), ("!=", False)),
}
_OPPOSITES = {"<": "<=", "<=": "<", "==": "!=", "!=": "=="}
_SUMMING_ERROR = 40 * float(np.finfo(float).eps)  # relative, for the longest form


class OnAxis(Domain):
    """The domain of the grid's variable number `first`, whose bounds each cell gives."""


def is_test(node: Node) -> bool:
    """Tell whether an expression is a comparison, which an enclosure can assume."""
    return node.function is not None and node.function.__name__ in _TESTS


@dataclass
class Enclosure:
    """Some cells, and what is known in each. All its arrays broadcast to the shape of `cells`.

    Use it with NumPy's floating-point warnings off.
    """

    forms: Forms
    axes: Sequence[Interval]
    cells: Any = 0  # their numbers
    possible: Any = np.True_  # where the conditions can hold
    narrowed: dict[Node, Interval] = field(default_factory=dict)  # by the conditions
    _known: dict[Node, Interval] = field(default_factory=dict)

    def bounds(self, node: Node, period: float = 0.0) -> Interval:
        """Bound an expression. With a `period`, the bounds may be of it less whole periods."""
        if period and (reduced := modulo(self.forms[node], period)):
            return self._of_form(reduced)
        found = self.narrowed.get(node) or self._known.get(node)
        if found is None:
            found = self._known[node] = self._computed(node)
        return found

    def assuming(self, test: Node, truth: bool) -> "Enclosure | None":
        """Return what is known where a comparison comes out this way, or None if it never can."""
        assert test.function is not None
        relation, swapped = _TESTS[test.function.__name__]
        relation = relation if truth else _OPPOSITES[relation]
        first, second = test.operands[:: -1 if swapped == truth else 1]
        kind = np.result_type(first.example, second.example)
        precision = kind if kind.kind == "f" else np.dtype(float)
        x, y = (intervals.rounded(self.bounds(side), precision) for side in (first, second))
        if relation == "!=":
            fails, narrower = (x[0] == y[1]) & (x[1] == y[0]), {}
        elif relation == "==":
            both = np.maximum(x[0], y[0]), np.minimum(x[1], y[1])
            fails, narrower = both[0] > both[1], {first: both, second: both}
        else:
            fails = x[0] >= y[1] if relation == "<" else x[0] > y[1]
            below = np.minimum(x[0], y[1]), np.minimum(x[1], y[1])
            above = np.maximum(y[0], x[0]), np.maximum(y[1], x[0])
            narrower = {first: below, second: above}
        possible = self.possible & ~fails
        if not possible.any():
            return None
        narrowed = self.narrowed | {
            side: intervals.rounded(found, float)
            for side, found in narrower.items()
            # A side that the comparison rounds may lie a little beyond the other.
            if side.variables
            and (precision.itemsize == 8 or np.dtype(type(side.example)) == precision)
        }
        child = Enclosure(self.forms, self.axes, self.cells, possible, narrowed, dict(self._known))
        return child._compacted() if possible.ndim and possible.mean() < 0.5 else child

    def _compacted(self) -> "Enclosure":
        chosen = np.nonzero(np.broadcast_to(self.possible, self.cells.shape))

        def cut(interval: Interval) -> Interval:
            low, high = (
                np.broadcast_to(end, self.cells.shape)[chosen] if np.ndim(end) else end
                for end in interval
            )
            return low, high

        narrowed = {node: cut(found) for node, found in self.narrowed.items()}
        return Enclosure(
            self.forms, list(map(cut, self.axes)), self.cells[chosen], np.True_, narrowed
        )

    def _computed(self, node: Node) -> Interval:
        if isinstance(node.domain, OnAxis):
            return self.axes[node.domain.first]
        if node.domain is not None:
            ends = node.domain.value(node.domain.first), node.domain.value(node.domain.last)
            largest = float(np.finfo(precision := _precision(node)).max)
            ends = max(ends[0], -largest), min(ends[1], largest)
            return intervals.rounded(intervals.rounded(ends, precision), float)
        if node.function is None:
            return intervals.rounded((node.value, node.value), float)
        form, linear = self.forms[node], None
        if node in self.forms.repeating:
            linear = self._of_form(form)
            is_pure = all(term is None or term.function is None for term in form)
            if is_pure and self.narrowed.keys().isdisjoint(node.operands):
                return linear
        name = node.function.__name__
        if not intervals.can_enclose(name) or (name == "round" and len(node.operands) > 1):
            raise Untraceable(f"it uses `{name}`, which shieldc cannot bound")
        operands = [self.bounds(node.operands[0], _period(node))]
        operands += [self.bounds(operand) for operand in node.operands[1:]]
        low, high = intervals.enclose(name, type(node.example), *operands)
        if linear is None:
            return low, high
        return np.maximum(low, linear[0]), np.minimum(high, linear[1])

    def _of_form(self, form: Form) -> Interval:
        lows, highs = [], []
        for node, (factor, slack) in form.items():
            ends = (1.0, 1.0) if node is None else self.bounds(node)
            margin = (slack + _SUMMING_ERROR * abs(factor)) * intervals.magnitude(ends)
            low, high = ends if factor >= 0 else ends[::-1]
            # A factor of zero leaves an unbounded value unbounded, by its slack.
            lows.append((factor * low if factor else 0) - margin)
            highs.append((factor * high if factor else 0) + margin)
        return sum(sorted(lows, key=np.size)), sum(sorted(highs, key=np.size))


def _precision(node: Node) -> Any:
    return np.float32 if isinstance(node.example, np.float32) else float


def _period(node: Node) -> float:
    """Return the period of an operation in its first operand, or 0."""
    assert node.function is not None
    name, last = node.function.__name__, node.operands[-1]
    if name in ("mod", "remainder") and not last.variables and last.value > 0:
        return float(last.value) if _precision(node) is float else 0.0
    return tau if name in ("sin", "cos", "tan") else 0.0
