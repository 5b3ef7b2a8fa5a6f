"""Expressions over unknown numbers, and the least and greatest values that they can take.

An operation is kept as the very function that the simulator applied. Rounding is monotone, so
applying that function to the ends of ranges gives exact bounds, in the simulator's own types.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np

from shieldc.tracing.domains import Domain

Bounds = tuple[Any, Any]
Ranges = Mapping["Node", tuple[int, int]]  # of indices, for the variables that have been narrowed

WILD = (-math.inf, math.inf)
_TESTS = "lt le gt ge eq ne less less_equal greater greater_equal equal not_equal"
_MAX_INTERNED = 200_000
_interned: dict[tuple[object, ...], "Node"] = {}


class Node:
    """A variable, a constant or an operation. Equal nodes are, as a rule, the same object."""

    __slots__ = ("_example", "domain", "function", "hidden", "operands", "value", "variables")

    def __init__(self) -> None:
        self.function: Callable[..., Any] | None = None
        self.operands: tuple[Node, ...] = ()
        self.variables: tuple[Node, ...] = ()
        self.domain: Domain | None = None
        self.hidden = ""  # for a variable that is no draw: the attribute that it stands for
        self.value: Any = None  # a constant's, or a variable's type
        self._example: Any = None

    @property
    def example(self) -> Any:
        """A number of the type that this expression has."""
        if self._example is None:
            if self.function is None:
                self._example = self.value if self.domain is None else self.value(1)
            else:
                with np.errstate(all="ignore"):
                    self._example = self.function(*(type(o.example)(1) for o in self.operands))
        return self._example


def _intern(key: tuple[object, ...]) -> Node:
    if len(_interned) >= _MAX_INTERNED:
        _interned.clear()
    node = _interned[key] = Node()
    return node


def variable(identity: object, domain: Domain, kind: type, hidden: str = "") -> Node:
    """Return the variable with this identity, whose values are of the type `kind`."""
    node = _interned.get(key := (identity, domain, kind, hidden))
    if node is None:
        node = _intern(key)
        node.domain, node.value, node.hidden, node.variables = domain, kind, hidden, (node,)
    return node


def constant(value: object) -> Node:
    """Return the node of a number."""
    node = _interned.get(key := (type(value), value))
    if node is None:
        node = _intern(key)
        node.value = value
    return node


def operation(function: Callable[..., Any], *operands: Node) -> Node:
    """Return the node of a function applied to nodes."""
    node = _interned.get(key := (function, *operands))
    if node is None:
        node = _intern(key)
        node.function, node.operands = function, operands
        node.variables = tuple({v: None for operand in operands for v in operand.variables})
    return node


def range_of(variable: Node, ranges: Ranges) -> tuple[int, int]:
    """Return the first and the last index that a variable can still have."""
    assert variable.domain is not None
    return ranges.get(variable) or (variable.domain.first, variable.domain.last)


def bounds(node: Node, ranges: Ranges) -> Bounds:
    """Return bounds on an expression. They are equal only if it has that one value."""
    with np.errstate(over="raise", invalid="raise", divide="raise", under="ignore"):
        return _bounds(node, ranges, {})


def _bounds(node: Node, ranges: Ranges, known: dict[Node, Bounds]) -> Bounds:
    if not node.variables:
        return node.value, node.value
    if node not in known:
        try:
            if node.domain is not None:
                low, high = (node.value(node.domain.value(i)) for i in range_of(node, ranges))
            else:
                low, high = _applied(node, [_bounds(o, ranges, known) for o in node.operands])
        except (ArithmeticError, ValueError):
            low, high = WILD
        known[node] = (low, high) if low <= high else WILD  # NaN is below nothing.
    return known[node]


def _applied(node: Node, parts: list[Bounds]) -> Bounds:
    function = node.function
    assert function is not None
    if all(low == high for low, high in parts):
        value = function(*(low for low, _ in parts))
        return value, value
    is_self_test = function.__name__ in _TESTS.split() and node.operands[0] is node.operands[1]
    if is_self_test and parts[0] != WILD:  # NumPy's searches ask whether `x < x`.
        return (function(parts[0][0], parts[0][0]),) * 2
    rule = _RULES.get(function.__name__)
    return WILD if rule is None else rule(function, parts)


def _corners(function: Callable[..., Any], parts: Sequence[Sequence[Any]]) -> Bounds:
    """Bound a function that is monotone in each argument, whatever the others are."""
    values = [function(*corner) for corner in product(*parts)]
    return WILD if any(value != value for value in values) else (min(values), max(values))


def _valley(function: Callable[..., Any], parts: list[Bounds]) -> Bounds:
    """Bound a function that is monotone on each side of zero, in its first argument."""
    (low, high), *rest = parts
    return _corners(function, [(low, high, type(low)(0)) if low < 0 < high else (low, high), *rest])


def _quotient(function: Callable[..., Any], parts: list[Bounds]) -> Bounds:
    return WILD if parts[1][0] <= 0 <= parts[1][1] else _corners(function, parts)


def _power(function: Callable[..., Any], parts: list[Bounds]) -> Bounds:
    (base, _), (low, high) = parts
    if base > 0 or (base == 0 and low > 0):
        return _corners(function, parts)
    return _valley(function, parts) if low == high > 0 and low % 1 == 0 else WILD


def _remainder(function: Callable[..., Any], parts: list[Bounds]) -> Bounds:
    (low, high), (least, most) = parts
    if least <= 0 or WILD in parts:
        return WILD
    return _corners(function, parts) if least == most and low // most == high // most else (0, most)


def _equality(function: Callable[..., Any], parts: list[Bounds]) -> Bounds:
    (low, high), (other_low, other_high) = parts
    if high < other_low or other_high < low:
        return (function(low, other_low),) * 2
    return False, True


def _logic(function: Callable[..., Any], parts: list[Bounds]) -> Bounds:
    is_boolean = all(isinstance(end, bool | np.bool_) for part in parts for end in part)
    return _corners(function, parts) if is_boolean else WILD


def _by_name(names: str, rule: Callable[..., Bounds]) -> dict[str, Callable[..., Bounds]]:
    return dict.fromkeys(names.split(), rule)


# Both Python's operators and NumPy's functions are listed.
_RULES = {
    **_by_name("add sub subtract mul multiply neg negative pos positive minimum maximum", _corners),
    **_by_name("lt le gt ge less less_equal greater greater_equal sign", _corners),
    **_by_name("floor ceil trunc rint round exp log sqrt tanh arctan atan", _corners),
    **_by_name("int float float16 float32 float64 int8 int16 int32 int64", _corners),
    **_by_name("abs absolute fabs square", _valley),
    **_by_name("truediv divide floordiv floor_divide", _quotient),
    **_by_name("pow power", _power),
    **_by_name("mod remainder", _remainder),
    **_by_name("eq ne equal not_equal", _equality),
    **_by_name("and_ or_ xor invert bitwise_and bitwise_or bitwise_xor", _logic),
    **_by_name("logical_and logical_or logical_not", _logic),
}
