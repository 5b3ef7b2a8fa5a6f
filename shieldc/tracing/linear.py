"""Keep an expression's linear part symbolic, so that `x - 0.1 * x` is as tight as `0.9 * x`."""

import operator
from typing import NamedTuple

import numpy as np

from shieldc.tracing.expressions import Node, operation

TURNS = "turns"  # the hidden name of a whole number of periods
_EPSILON = float(np.finfo(float).eps)
_MAX_TERMS = 32
_SIGNS = {"add": 1, "sub": -1, "subtract": -1}
_COPIES = {"neg": -1, "negative": -1} | dict.fromkeys(
    ("pos", "positive", "float", "float16", "float32", "float64"), 1
)


class Term(NamedTuple):
    """A multiple of a value, give or take `slack` times its size, for all that rounding does."""

    factor: float
    slack: float


# A sum of terms, of expressions that are not linear. None stands for the number 1.
Form = dict[Node | None, Term]


class Forms(dict[Node, Form]):
    """Works out the form of each expression that is looked up, and remembers it."""

    def __init__(self) -> None:
        self.repeating: set[Node] = set()  # sums in which both sides have a term of one value

    def __missing__(self, node: Node) -> Form:
        parts = self._parts(node) if node.variables else []
        if not node.variables:
            form: Form = {None: Term(float(node.value), _EPSILON * abs(float(node.value)))}
        elif parts:
            kind = type(node.example)
            form = _sum(parts, np.finfo(kind if kind in (np.float16, np.float32) else float))
            if len(parts) > 1 and (parts[0][1].keys() & parts[1][1].keys()) - {None}:
                self.repeating.add(node)
        if node.variables and not (parts and len(form) <= _MAX_TERMS):
            form = {node: Term(1.0, 0.0)}
            self.repeating.discard(node)
        self[node] = form
        return form

    def _parts(self, node: Node) -> list[tuple[float, Form]]:
        """Return the multiples of forms whose sum an operation is, if it is linear."""
        if node.function is None or not isinstance(node.example, float | np.floating):
            return []
        name, first, last = node.function.__name__, node.operands[0], node.operands[-1]
        if name in _SIGNS:
            return [(1, self[first]), (_SIGNS[name], self[last])]
        if name in _COPIES:
            return [(_COPIES[name], self[first])]
        if name in ("mul", "multiply") and not first.variables:
            return [(float(first.value), self[last])]
        if last.variables or not last.value:
            return []
        if name in ("mul", "multiply"):
            return [(float(last.value), self[first])]
        if name in ("truediv", "divide"):
            return [(1 / float(last.value), self[first])]
        if name in ("mod", "remainder"):
            whole = operation(operator.floordiv, first, last)
            return [(1, self[first]), (-float(last.value), {whole: Term(1.0, 0.0)})]
        return []


def modulo(form: Form, period: float) -> Form | None:
    """Drop the whole periods from a form. Return None if it has none."""
    reduced = dict(form)
    for node, (factor, slack) in form.items():
        if node is not None and _is_whole(node) and (periods := round(factor / period)):
            reduced[node] = Term(factor - periods * period, slack + 4 * _EPSILON * abs(factor))
    return None if reduced == form else reduced


def _is_whole(node: Node) -> bool:
    return node.hidden == TURNS or node.function in (operator.floordiv, np.floor_divide)


def _sum(parts: list[tuple[float, Form]], limits: "np.finfo[np.floating]") -> Form:
    """Add multiples of forms, with slack for four roundings: the simulator's, and our own."""
    form: Form = {None: Term(0.0, float(limits.tiny))}
    for multiple, part in parts:
        for node, (factor, slack) in part.items():
            factor, slack = multiple * factor, abs(multiple) * slack
            slack += 4 * float(limits.eps) * (abs(factor) + slack)
            before = form.get(node, Term(0.0, 0.0))
            form[node] = Term(before.factor + factor, before.slack + slack)
    return form
