"""What a primitive is, and the table that finds one by the identity of a function and its arity.

`math.remainder` and `np.remainder` share a name and nothing else, so no rule is ever found by
name. A primitive's functions agree on every number, but for their types and their errors.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple, Protocol

import numpy as np

Number = Any  # one of Python's or of NumPy's, whose types mix freely
Function = Callable[..., Number]

KINDS: frozenset[type] = frozenset({
    bool, int, float, np.bool_, np.float16, np.float32, np.float64,
    *(np.dtype(code).type for code in np.typecodes["AllInteger"]),
})  # fmt: skip


class Failure(NamedTuple):
    """An error that a function raises where its result would be one of Python's own numbers."""

    error: type[Exception]
    when: Callable[..., Number]  # of the operands, written with primitives that never raise


class Applied(Protocol):
    """What a rule may ask of a value, to tell how a primitive is being used."""

    @property
    def kind(self) -> type:
        """The type of its numbers."""

    @property
    def operands(self) -> Sequence["Applied"]:
        """The values that it is computed from."""


@dataclass(frozen=True, eq=False)
class Primitive:
    """One operation on numbers. A rule that is None says nothing, which is always sound."""

    name: str
    functions: tuple[Function, ...]
    arity: int | None  # None for two or more
    # (function, *ends) -> the least and greatest result, exactly and in its own type; or None.
    ends: Callable[..., tuple[Number, Number] | None] | None = None
    # (*intervals) -> an interval, over arrays. See `intervals.py`.
    enclose: Callable[..., tuple[Number, Number]] | None = None
    is_exact: bool = True  # whether it is correctly rounded, unlike most library functions
    limits: tuple[float, float] = (-np.inf, np.inf)  # that even an inexact result keeps to
    failures: tuple[Failure, ...] = ()
    # (*constants) -> the factor of each operand, if the result is their weighted sum; or None.
    # An operand that is not a constant is given as None.
    linear: Callable[..., Sequence[float] | None] | None = None
    # (*constants) -> a period in the first operand, or 0.
    period: Callable[..., float] | None = None
    # (*operands) -> another primitive's function with its operands, which give the same number
    # and tighter bounds, as `square(x)` does for `x * x`; or None.
    rewrite: Callable[..., tuple[Function, Applied] | None] | None = None
    # (truth, *intervals) -> the operands' intervals where a test comes out so.
    narrow: Callable[..., Sequence[tuple[Number, Number]]] | None = None
    takes_truths: bool = False  # whether its first operand, or all, are truth values
    symbol: str = ""  # of an operator
    precedence: int = 9  # of that operator

    def __repr__(self) -> str:
        return self.name


REGISTRY: list[Primitive] = []
_by_function: dict[tuple[Function, int | None], Primitive] = {}


def register(primitive: Primitive) -> Primitive:
    """Add a primitive. A function can have only one for each arity."""
    for function in primitive.functions:
        if _by_function.setdefault((function, primitive.arity), primitive) is not primitive:
            raise ValueError(f"{function} is registered twice.")
    REGISTRY.append(primitive)
    return primitive


def find(function: Function, arity: int) -> Primitive | None:
    """Return the primitive that a function is, with so many operands."""
    found = _by_function.get((function, arity))
    return _by_function.get((function, None)) if found is None and arity > 1 else found


@cache
def unbounded(function: Function) -> Primitive:
    """Return a primitive with no rules, for a pure function whose result may decide nothing."""
    return Primitive(function.__name__, (function,), None)


def kind_of_result(function: Function, *operands: Number) -> type:
    """Return the type of a function's result. Each operand is a number, or else just a type."""
    with np.errstate(all="ignore"):
        for example in (1, 2, 0):  # One of these is in the domain of any function.
            try:
                return type(function(*(o(example) if isinstance(o, type) else o for o in operands)))
            except (ArithmeticError, ValueError):
                continue
        return type(function(*((o if isinstance(o, type) else type(o))(1) for o in operands)))


def is_float(kind: type) -> bool:
    """Tell whether a type is one of floating-point numbers."""
    return issubclass(kind, float | np.floating)


def is_truth(kind: type) -> bool:
    """Tell whether a type is one of truth values."""
    return kind is bool or kind is np.bool_
