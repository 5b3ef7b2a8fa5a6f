"""The number that a simulator is given in place of a draw, or of a hidden counter."""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from shieldc.tracing import splitting
from shieldc.tracing.arrays import ARRAYS, UnknownArray, each
from shieldc.tracing.expressions import Bounds, Node, bounds, constant, operation
from shieldc.tracing.paths import current
from shieldc.tracing.signals import Untraceable, active

_COMPARISONS = (np.less, np.less_equal, np.greater, np.greater_equal)
_TESTS = (*_COMPARISONS, np.equal, np.not_equal)
_NUMBERS = (int, float, np.integer, np.floating, np.bool_)
_PLAIN = frozenset({int, float, bool, str, type(None), np.int64, np.float64})
_FEW = 8
# Until `int` and `float` have stand-ins, they go through no more values than this.
_FEW_VALUES = 64


class Unknown:
    """A number whose value is settled only when, and only as far as, the code needs it.

    It is no subclass of `float`, so that compiled code cannot read a value out of it unseen.
    """

    __slots__ = ("node",)
    __array_priority__ = 100

    def __init__(self, node: Node) -> None:
        self.node = node

    @property  # type: ignore[misc]
    def __class__(self) -> type:  # so that the simulator's `isinstance` goes its usual way
        return type(self.node.example)

    def settle(self, max_pieces: int = splitting.MAX_PIECES) -> Any:
        """Return the value in this run."""
        return splitting.settle(current(), self.node, max_pieces)

    def bounds(self) -> Bounds:
        """Return the least and the greatest value that it can still have in this run."""
        return bounds(self.node, current().ranges)

    def __bool__(self) -> bool:
        is_truth = type(self.node.example) in (bool, np.bool_)
        node = self.node if is_truth else operation(operator.ne, self.node, constant(0))
        return bool(splitting.settle(active.path, node))

    def __index__(self) -> int:
        if isinstance(self.node.example, float | np.floating):
            raise TypeError("a float cannot be interpreted as an integer")
        return int(self.settle())

    def __int__(self) -> int:
        return int(apply(int, self).settle(_conversion_limit()))

    def __float__(self) -> float:
        return float(self.settle(_conversion_limit()))

    def __hash__(self) -> int:
        return hash(self.settle())

    def __format__(self, specification: str) -> str:
        return format(self.settle(), specification)

    def __repr__(self) -> str:
        return str(self.settle()) if getattr(active, "path", None) else "<unknown number>"

    def __round__(self, digits: int | None = None) -> Any:
        return apply(round, self, *([] if digits is None else [digits]))

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __copy__(self, memo: object = None) -> "Unknown":
        return self

    __deepcopy__ = copy = __copy__

    def item(self) -> Any:
        """Stand in for the method of NumPy's scalars."""
        return apply(int if isinstance(self.node.example, np.integer | int) else float, self)

    def astype(self, dtype: Any) -> Any:
        """Stand in for the method of NumPy's scalars."""
        return cast(np.dtype(dtype).type, self)

    def roughly(self, size: Any) -> Any:
        """Allow for the rounding of a sum that compiled code may add up in another order."""
        is_exact = not isinstance(self.node.example, float | np.floating)
        return self if is_exact or active.path.decide is None else apply(roughly, self, size)

    def clip(self, min: Any = None, max: Any = None, **options: object) -> Any:
        """Serve `np.clip`."""
        raised = self if min is None else np.maximum(self, min)
        return raised if max is None else np.minimum(raised, max)

    def round(self, decimals: int = 0, **options: object) -> Any:
        """Serve `np.round`."""
        if isinstance(self.node.example, int | np.integer) and decimals >= 0:
            return apply(np.positive, self)
        return np.rint(self * 10.0**decimals) / 10.0**decimals if decimals else np.rint(self)  # type: ignore[operator]

    def __getattr__(self, name: str) -> Any:
        if name == "__array_interface__" and not getattr(active, "has_stand_ins", True):
            raise Untraceable("it puts an unknown number into an array", conversion=True)
        if name.startswith("__") or name == "node":
            raise AttributeError(name)
        if isinstance(function := getattr(np, name, None), np.ufunc):
            return lambda *others: function(self, *others)  # for arrays of objects
        if name in ("shape", "ndim", "size", "dtype"):
            return getattr(self.node.example, name)
        return getattr(self.settle(), name)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        out = options.pop("out", None)
        if method != "__call__" or options or ufunc.nout != 1:
            return getattr(ufunc, method)(
                *map(settled, inputs), **options, **({"out": out} if out else {})
            )
        if ufunc.__name__ == "clip":
            result = np.minimum(np.maximum(*inputs[:2]), inputs[2])
        else:
            result = _elementwise(ufunc, inputs)
        if out is None:
            return result
        out[0][...] = result
        return out[0]


def apply(function: Callable[..., Any], *operands: Any) -> Any:
    """Apply a function to numbers, of which some may be unknown."""
    nodes, has_unknown = [], False
    for operand in operands:
        if type(operand) is Unknown:
            nodes.append(operand.node)
            has_unknown = True
        else:
            nodes.append(constant(operand))
    return Unknown(operation(function, *nodes)) if has_unknown else function(*operands)


def cast(kind: type, value: Any) -> Any:
    """Convert a number, known or not, to a type."""
    return np.not_equal(value, 0) if kind is np.bool_ else apply(kind, value)


def settled(value: Any) -> Any:
    """Return a value with every unknown number in it settled."""
    kind = type(value)
    if kind in _PLAIN:
        return value
    if kind is Unknown:
        return value.settle()
    if kind is UnknownArray or (kind is np.ndarray and has_unknown(value)):
        items = [settled(item) for item in value.flat]
        return np.array(items, getattr(value, "kind", None)).reshape(value.shape)
    if kind in (tuple, list):
        return value if _PLAIN.issuperset(map(type, value)) else kind(map(settled, value))
    if isinstance(value, dict):
        return {key: settled(item) for key, item in value.items()}
    return value


def has_unknown(value: Any) -> bool:
    """Tell whether a value is an unknown number, or a sequence or array that holds one."""
    if type(value) in ARRAYS:
        is_typed = type(value) is UnknownArray
        return is_typed or (value.dtype.kind == "O" and any(map(has_unknown, value.flat)))
    return type(value) is Unknown or (type(value) in (list, tuple) and any(map(has_unknown, value)))


def _elementwise(ufunc: np.ufunc, inputs: tuple[Any, ...]) -> Any:
    if ufunc is np.isfinite:
        return np.less(np.abs(inputs[0]), np.inf)
    if ufunc is np.isnan:
        return np.logical_not(np.less_equal(np.abs(inputs[0]), np.inf))
    if ufunc not in _TESTS:
        return each(partial(apply, ufunc), *inputs)
    is_long = any(type(x) is np.ndarray and x.size > _FEW and not x.dtype.hasobject for x in inputs)
    if is_long and ufunc in _COMPARISONS and active.path.decide is None:
        return _compared(ufunc, list(inputs))
    return each(lambda *pair: _decided(apply(ufunc, *pair)), *inputs)


def _decided(test: Any) -> Any:
    """Return a real truth value, which `is True` needs, unless it pays to wait and is safe to."""
    if type(test) is Unknown and (
        active.is_strict or active.path.decide or splitting.is_open_draw(active.path, test.node)
    ):
        return splitting.settle(active.path, test.node)
    return test


def roughly(value: Any, size: Any) -> Any:
    """Stand for a sum whose terms, of this total size, may be added in another order."""
    return value


def _compared(ufunc: np.ufunc, operands: list[Any]) -> Any:
    """Compare a long array with an unknown number, by halving what is still open."""
    at = 0 if type(operands[0]) is Unknown else 1
    number, array = operands[at], operands[1 - at]

    def compare(one: Any, many: Any) -> Any:
        return ufunc(many, one) if at else ufunc(one, many)

    while True:
        low, high = (compare(end, array) for end in number.bounds())
        still_open = np.sort(array[low != high])
        if not len(still_open):
            return low
        before = dict(current().ranges)
        bool(compare(number, still_open[len(still_open) // 2]))
        if before == current().ranges:
            hidden = (variable.hidden for variable in number.node.variables if variable.hidden)
            raise Untraceable("it compares an array with a number that cannot be split", hidden)


def _conversion_limit() -> int:
    return splitting.MAX_PIECES if getattr(active, "has_stand_ins", False) else _FEW_VALUES


def _define_operators() -> None:
    def binary(function: Callable[..., Any], reflected: bool) -> Callable[..., Any]:
        is_test = _UFUNCS[function] in _TESTS
        divides = function in (operator.truediv, operator.floordiv, operator.mod)

        def method(self: Unknown, other: Any) -> Any:
            if type(other) is Unknown or isinstance(other, _NUMBERS):
                node = other.node if type(other) is Unknown else constant(other)
                operands = (node, self.node) if reflected else (self.node, node)
                if (
                    divides
                    and active.is_strict
                    and operands[1].variables
                    and not Unknown(operands[1])
                ):
                    return function(operands[0].example, type(operands[1].example)(0))
                result = Unknown(operation(function, *operands))
                return _decided(result) if is_test else result
            if type(other) in ARRAYS:
                ufunc = _UFUNCS[function]
                return ufunc(other, self) if reflected else ufunc(self, other)
            if other is None or isinstance(other, str):
                return NotImplemented
            return function(other, self.settle()) if reflected else function(self.settle(), other)

        return method

    for function in _UFUNCS:
        name = function.__name__.rstrip("_")
        setattr(Unknown, f"__{name}__", binary(function, False))
        if _UFUNCS[function] not in _TESTS:
            setattr(Unknown, f"__r{name}__", binary(function, True))
    unary: tuple[Callable[..., Any], ...] = (
        operator.neg, operator.pos, operator.invert, abs, math.floor, math.ceil, math.trunc
    )  # fmt: skip
    for one in unary:
        setattr(Unknown, f"__{one.__name__}__", lambda self, one=one: apply(one, self))


_UFUNCS: dict[Callable[..., Any], np.ufunc] = {
    operator.add: np.add, operator.sub: np.subtract, operator.mul: np.multiply,
    operator.truediv: np.divide, operator.floordiv: np.floor_divide, operator.mod: np.remainder,
    operator.pow: np.power, operator.and_: np.bitwise_and, operator.or_: np.bitwise_or,
    operator.xor: np.bitwise_xor, operator.lt: np.less, operator.le: np.less_equal,
    operator.gt: np.greater, operator.ge: np.greater_equal, operator.eq: np.equal,
    operator.ne: np.not_equal,
}  # fmt: skip
_define_operators()
