"""The number that a simulator is given in place of a variable, a draw or a hidden counter.

Whatever is done to it either adds an equation to the program, or **settles** it: the run forks once
for each number that it can be, and the real operation is then done on that. There is no third way,
so an operation that nobody thought of is refused at worst.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from shieldc.interpret.splitting import MAX_PIECES, hidden_in
from shieldc.program import Constant, Equation, Value, constant, equation
from shieldc.program.primitives import (
    Function,
    Number,
    Primitive,
    arithmetic,
    find,
    is_float,
    is_truth,
    unbounded,
)
from shieldc.program.primitives.registry import KINDS
from shieldc.tracing.paths.handlers import is_handled
from shieldc.tracing.paths.run import context, current
from shieldc.tracing.paths.stops import Untraceable, place_now

# Until `int` and `float` have stand-ins, they go through no more values than this.
_FEW_VALUES = 64
TO_COMPILED_CODE = (
    "it hands traced numbers to compiled code. With a global or large array `A`, write "
    "`A @ np.array([x, y])`, and not `A.dot(v)` or `A @ [x, y]`"
)
_MAX_USUAL = 100_000
_usual: dict[tuple[object, ...], Equation] = {}  # those that no run needs to fork for
_TRUTHS = (bool, np.bool_)
_PYTHONS = (bool, int, float)
_WIDE = (int, float, np.int64, np.float64)


class Traced:
    """A number that is settled only when, and only as far as, the code needs it.

    It is no subclass of `float`, so that compiled code cannot read a value out of it unseen.
    """

    __slots__ = ("value",)
    # These come from the arrays, which are built on numbers.
    __array_ufunc__: ClassVar[Callable[..., object]]
    __array_function__: ClassVar[Callable[..., object]]
    attribute_of_array: ClassVar[Callable[["Traced", str], object]]

    def __init__(self, value: Value) -> None:
        self.value = value

    @property  # type: ignore[misc]
    def __class__(self) -> type:  # so that the simulator's `isinstance` goes its usual way
        return self.value.kind

    def __bool__(self) -> bool:
        return bool(number_of(self if self.value.kind in _TRUTHS else apply(operator.ne, self, 0)))

    def __index__(self) -> int:
        operator.index(self.value.kind(0))  # It raises as it would for the real number.
        return operator.index(number_of(self))

    def __int__(self) -> int:
        return int(number_of(apply(int, self), _conversion_limit()))

    def __float__(self) -> float:
        return float(number_of(self, _conversion_limit()))

    def __hash__(self) -> int:
        return hash(number_of(self))

    def __format__(self, specification: str) -> str:
        return format(number_of(self), specification)

    def __repr__(self) -> str:
        return repr(number_of(self)) if context.run else "<traced number>"

    def __str__(self) -> str:
        return str(number_of(self)) if context.run else "<traced number>"

    def __invert__(self) -> Number:
        return apply(np.invert, self) if self.value.kind is np.bool_ else ~number_of(self)

    def __round__(self, digits: int | None = None) -> Number:
        return apply(round, self) if digits is None else apply(round, self, number_of(digits))

    def __divmod__(self, other: Number) -> tuple[Number, Number]:
        return apply(operator.floordiv, self, other), apply(operator.mod, self, other)

    def __rdivmod__(self, other: Number) -> tuple[Number, Number]:
        return apply(operator.floordiv, other, self), apply(operator.mod, other, self)

    def __copy__(self, memo: object = None) -> "Traced":
        return self

    __deepcopy__ = __copy__

    def __reduce_ex__(self, protocol: object) -> Any:
        number = number_of(self)
        return type(number), (number,)

    def __getattr__(self, name: str) -> Any:
        if name == "__array__":
            return self._as_array()
        kind = self.value.kind
        if name.startswith("__") or not hasattr(kind, name):
            raise AttributeError(f"{kind.__name__!r} object has no attribute {name!r}")
        if kind in _PYTHONS:
            return self if name == "real" and kind is not bool else getattr(number_of(self), name)
        return self.attribute_of_array(name)

    def _as_array(self) -> Callable[..., object]:
        """Serve compiled code that makes an array of this number, or of a list with it."""
        run = current()
        if not run.rules.has_stand_ins:
            raise Untraceable("it puts a traced number into an array", conversion=True)
        if self.value.kind in _WIDE and not run.is_symbolic:
            # NumPy then makes an array of objects, which computes as one of this type would.
            raise AttributeError("__array__")
        if run.is_symbolic and not run.is_guided and is_float(self.value.kind):
            raise Untraceable(TO_COMPILED_CODE)
        return lambda dtype=None, copy=None: np.asarray(number_of(self), dtype)


def traced(value: Value) -> Number:
    """Return what the simulator computes with for a value of the program."""
    number = None if context.run is None else context.run.given(value)
    return Traced(value) if number is None else number


def value_of(number: Number) -> Value:
    """Return the value in the program of a number, traced or not."""
    return number.value if type(number) is Traced else constant(number)


def number_of(number: Number, max_pieces: int = MAX_PIECES) -> Number:
    """Settle a number if it is traced."""
    return current().settle(number.value, max_pieces) if type(number) is Traced else number


def is_number(value: object) -> bool:
    """Tell whether a primitive can take a value as an operand."""
    return type(value) is Traced or type(value) in KINDS


def apply(function: Function, *operands: Number) -> Number:
    """Apply a pure function to numbers, of which some may be traced."""
    run = current()
    result = _usual.get(key := (function, *map(_identity, operands)))
    if result is None:
        values = list(map(value_of, operands))
        primitive = find(function, len(operands)) or unbounded(function)
        is_usual, ready = _has_rules_for(primitive, values), values
        if not is_usual and run.is_guided:  # Its machine needs no rules.
            primitive = unbounded(function) if primitive.takes_truths else primitive
        elif not is_usual:
            ready = [
                _settled(v) if primitive.takes_truths or is_truth(v.kind) else v for v in values
            ]
        if not any(value.inputs for value in ready):
            return function(*(value.number for value in ready))  # type: ignore[attr-defined]
        if primitive is arithmetic.POWER and _may_give_a_fraction(*ready):
            return apply(function, apply(float, operands[0]), operands[1])
        if primitive is arithmetic.POWER and run.is_guided and _is_complex(*operands):
            raise Untraceable("it takes a root of a negative number")
        result = equation(primitive, function, *ready)
        if result.kind not in KINDS:
            return function(*map(number_of, operands))
        if primitive.enclose is None:
            result.place = place_now()
        elif is_usual and primitive is not arithmetic.POWER:
            if len(_usual) > _MAX_USUAL:
                _usual.clear()
            _usual[key] = result
    if run.rules.has_handlers and _can_fail(result) and is_handled():
        _fork_on_failures(result)
    if result.kind in _TRUTHS and run.settles_at_once(result):
        return run.settle(result)
    return Traced(result)


def _identity(number: Number) -> object:
    kind = type(number)
    return number.value if kind is Traced else number if kind is int else constant(number)


def cast(kind: type, number: Number) -> Number:
    """Convert a number, traced or not, as `kind(number)` does."""
    if number.__class__ is kind:
        return number
    if is_truth(kind) and type(number) is Traced:
        return apply(np.not_equal, number, 0) if kind is np.bool_ else bool(number)
    return apply(kind, number) if type(number) is Traced else kind(number)


def _has_rules_for(primitive: Primitive, values: list[Value]) -> bool:
    """Tell whether operands can stay traced: truths for logic alone, and numbers for the rest."""
    if primitive.takes_truths:
        return primitive.arity == 3 or all(is_truth(value.kind) for value in values)
    return not any(is_truth(value.kind) and value.inputs for value in values)


def _settled(value: Value) -> Value:
    return constant(current().settle(value)) if value.inputs else value


def _may_give_a_fraction(base: Value, exponent: Value) -> bool:
    """Fork on whether a power of Python's integers is a float, as `2 ** -1` is."""
    are_whole = base.kind in (int, bool) and exponent.kind is int
    return (
        are_whole
        and type(exponent) is not Constant
        and bool(apply(operator.lt, Traced(exponent), 0))
    )


def _is_complex(base: Number, exponent: Number) -> bool:
    """Branch on whether a power of Python's numbers is complex."""
    is_pythons = base.__class__ in _PYTHONS and exponent.__class__ is float
    return is_pythons and bool(base < 0) and bool(exponent % 1 != 0)


def _can_fail(result: Equation) -> bool:
    if result.kind in _PYTHONS:
        is_opaque = result.primitive.enclose is None
        return bool(result.primitive.failures) or is_opaque
    return "raise" in np.geterr().values() or _narrowed_operands(result) != []


def _narrowed_operands(result: Equation) -> list[Value]:
    """List the operands that NumPy refuses to convert to the result's type if they do not fit."""
    if not issubclass(result.kind, np.integer):
        return []
    return [each for each in result.operands if each.kind in (int, float)]


def _fork_on_failures(result: Equation) -> None:
    """Raise, in the runs in which the real function does, what the simulator may then catch."""
    operands = [Traced(each) if each.inputs else each.number for each in result.operands]  # type: ignore[attr-defined]
    if result.kind in _PYTHONS and result.primitive.failures:
        for error, when in result.primitive.failures:
            with np.errstate(all="ignore"):
                if when(*operands):
                    raise error(f"outside the domain of {result.primitive.name}")
        return
    limits = np.iinfo(result.kind) if issubclass(result.kind, np.integer) else None
    if limits is not None and "raise" not in np.geterr().values():
        ends = [current().ends(each) for each in _narrowed_operands(result)]
        if all(each and limits.min <= each[0] and each[1] <= limits.max for each in ends):
            return
    reason = f"it may catch an error from `{result.primitive.name}`, which shieldc cannot foresee"
    raise Untraceable(reason, hidden_in(result))


def _conversion_limit() -> int:
    return MAX_PIECES if current().rules.has_stand_ins else _FEW_VALUES


def _binary(function: Function, ufunc: np.ufunc, *, is_reflected: bool) -> Callable[..., Number]:
    def method(self: Traced, other: Any) -> Number:
        if type(other) is Traced or type(other) in KINDS:
            return apply(function, other, self) if is_reflected else apply(function, self, other)
        is_sequence = type(other) in (list, tuple) and self.value.kind not in _PYTHONS
        if isinstance(other, np.ndarray) or (is_sequence and function is not operator.mul):
            return ufunc(other, self) if is_reflected else ufunc(self, other)
        if isinstance(other, int | float | complex | np.number | list | tuple | str | bytes):
            if isinstance(other, str | bytes) and function in (operator.eq, operator.ne):
                return NotImplemented
            number = number_of(self)
            return function(other, number) if is_reflected else function(number, other)
        if other is None or type(other).__module__ not in ("fractions", "decimal"):
            return NotImplemented  # Its own method may compute with a traced number.
        return (
            function(other, number_of(self)) if is_reflected else function(number_of(self), other)
        )

    return method


def _unary(function: Function) -> Callable[[Traced], Number]:
    return lambda self: apply(function, self)


_TESTS = {
    operator.lt: np.less, operator.le: np.less_equal, operator.gt: np.greater,
    operator.ge: np.greater_equal, operator.eq: np.equal, operator.ne: np.not_equal,
}  # fmt: skip
_OPERATORS = {
    operator.add: np.add, operator.sub: np.subtract, operator.mul: np.multiply,
    operator.truediv: np.divide, operator.floordiv: np.floor_divide, operator.mod: np.remainder,
    operator.pow: np.power, operator.and_: np.bitwise_and, operator.or_: np.bitwise_or,
    operator.xor: np.bitwise_xor, operator.lshift: np.left_shift, operator.rshift: np.right_shift,
}  # fmt: skip
for _function, _ufunc in (_TESTS | _OPERATORS).items():
    _name = _function.__name__.rstrip("_")
    setattr(Traced, f"__{_name}__", _binary(_function, _ufunc, is_reflected=False))
    if _function in _OPERATORS:
        setattr(Traced, f"__r{_name}__", _binary(_function, _ufunc, is_reflected=True))
for _one in (operator.neg, operator.pos, abs, math.floor, math.ceil, math.trunc):
    setattr(Traced, f"__{_one.__name__}__", _unary(_one))
