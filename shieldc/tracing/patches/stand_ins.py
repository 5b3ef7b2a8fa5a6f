"""Stand-ins for `int`, `float`, `min`, `math` and `np`, which let a traced number stay traced.

The real ones would settle it, or have no way to tell it of the call. Given plain numbers alone,
each stand-in is the real function.
"""

import math
from collections.abc import Callable, Iterable
from functools import cache, partial, reduce
from types import ModuleType
from typing import Any

import numpy as np

from shieldc.program.primitives import Number, any_order_sum, is_float, is_truth
from shieldc.program.primitives.registry import KINDS
from shieldc.tracing.paths.run import context, current
from shieldc.tracing.paths.stops import Untraceable
from shieldc.tracing.sets.unordered import STAND_INS, new_set
from shieldc.tracing.values import dispatch, shaping
from shieldc.tracing.values.arrays import (
    ArrayLike,
    Selected,
    TracedArray,
    as_traced,
    compute,
    example_of,
    has_traced,
)
from shieldc.tracing.values.numbers import Traced, apply, cast, is_number
from shieldc_runtime.ties.libraries import StandIn

Function = Callable[..., object]

_DISGUISED = Traced, TracedArray, Selected, *STAND_INS.values()
# What these make may be given traced numbers later.
_BLANKS = (np.zeros, np.ones, np.empty, np.full, np.zeros_like, np.ones_like, np.empty_like)


class TypeStandIn(type, StandIn):
    """The class of a class that passes for another, but is called in its own way."""

    stands_for: type
    make: Function

    def __call__(cls, *arguments: object, **options: object) -> object:
        """Make an instance in the stand-in's way."""
        return cls.make(*arguments, **options)

    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, cls.stands_for)

    def __subclasscheck__(cls, kind: type) -> bool:
        return issubclass(kind, cls.stands_for)

    def __eq__(cls, other: object) -> bool:
        return other is cls or other is cls.stands_for

    def __hash__(cls) -> int:
        return hash(cls.stands_for)

    def __getattr__(cls, name: str) -> Any:
        return getattr(cls.stands_for, name)


def type_stand_in(real: type, make: Function, **attributes: object) -> type:
    """Return a class that is `real` in all but how it is called."""
    return TypeStandIn(
        real.__name__, (), {"stands_for": real, "make": staticmethod(make), **attributes}
    )


def _number_type(real: type[Number]) -> type:
    def make(*arguments: ArrayLike, **options: object) -> object:
        if len(arguments) != 1 or options or not has_traced(given := arguments[0]):
            return real(*arguments, **options)
        if type(given) is Traced:
            return cast(real, given)
        if issubclass(real, np.generic):
            array = dispatch.call(np.asarray, given, real)
            return array if array.ndim else array[()]
        real(example_of(given))  # It raises as it would for the real array.
        return cast(real, as_traced(given).items.item())

    return type_stand_in(real, make, dtype=np.dtype(real))


@cache
def type_of(with_stand_ins: bool) -> type:
    """Return a stand-in for `type`, which sees through a traced number."""

    def make(value: Any, *arguments: Any) -> object:
        if arguments:
            return type(value, *arguments)
        kind = value.__class__ if issubclass(type(value), _DISGUISED) else type(value)
        if kind in STAND_INS:
            return SETS[kind.__name__]
        return BY_ID.get(id(kind), kind) if with_stand_ins else kind

    return type_stand_in(type, make)


def _unbound_methods(real: type) -> dict[str, object]:
    """Let `set.union(a, b)` do what `a.union(b)` does."""

    def method(name: str, held: object, *others: object) -> object:
        return getattr(held, name)(*others)

    names = (name for name in vars(real) if not name.startswith("_"))
    return {name: partial(method, name) for name in names}


def _is_symbolic() -> bool:
    return context.run is not None and context.run.is_symbolic


def _takes_traced_items(array: Any) -> bool:
    """Tell whether to make a new array a traced one. A guided run can settle what goes into it."""
    return _is_symbolic() and not (current().is_guided and array.size > shaping.SMALL)


def _of_math(function: Function) -> Function:
    def call(*arguments: object, **options: object) -> object:
        if not has_traced(arguments):
            return function(*arguments, **options)
        if not options and all(map(is_number, arguments)):
            return apply(function, *arguments)
        if function is math.prod:  # It multiplies as `*` does.
            return function(*arguments, **options)  # type: ignore[call-overload]
        if function is math.fsum:
            return _sum([cast(float, term) for term in arguments[0]], 0.0)  # type: ignore[attr-defined]
        if not options and all(np.size(example_of(each)) == 1 for each in arguments):
            function(*example_of(arguments))  # It raises for what is no number.
            return apply(function, *(as_traced(each).items.item() for each in arguments))
        return dispatch.call_settled(function, function.__name__, arguments, options)

    return call


def _of_numpy(function: Function) -> Function:
    def call(*arguments: object, **options: object) -> object:
        if has_traced(arguments) or (options and has_traced(list(options.values()))):
            return dispatch.call(function, *arguments, **options)
        result = function(*arguments, **options)
        is_new = is_blank or (
            function is np.array and "copy" not in options and shaping.is_small(result)
        )
        return shaping.writable(result) if is_new and _takes_traced_items(result) else result

    is_blank = function in _BLANKS
    return call


class _Ufunc(StandIn):
    """A ufunc that also takes lists of traced numbers."""

    def __init__(self, ufunc: np.ufunc) -> None:
        self.stands_for = ufunc

    def __call__(self, *inputs: object, **options: object) -> object:
        return self.stands_for(*map(_as_operand, inputs), **options)  # type: ignore[operator]

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stands_for, name)


class _Row(StandIn):
    """Stands in for `np.r_`."""

    stands_for = np.r_

    def __getitem__(self, parts: object) -> object:
        is_plain = type(parts) is tuple and not any(isinstance(p, str | slice) for p in parts)
        return dispatch.call(np.hstack, parts) if is_plain and has_traced(parts) else np.r_[parts]


def _enumerate(array: Any) -> object:
    """Serve `np.ndenumerate`, which must see what is written to the array meanwhile."""
    if type(array) is not TracedArray:
        return np.ndenumerate(array)
    return ((at, array[at]) for at in np.ndindex(array.shape))


def _iterate(*arguments: Any, **options: Any) -> object:
    if has_traced([*arguments, *options.values()]):
        raise Untraceable("it passes traced numbers to `nditer`")
    return np.nditer(*arguments, **options)


def _as_operand(value: object) -> object:
    return as_traced(value) if isinstance(value, list | tuple) and has_traced(value) else value


def _extreme(function: Function, *arguments: Any, **options: object) -> object:
    """Serve `min` or `max`. Each gives one of its operands as it is, so types that differ fork."""
    if options or not arguments or not _is_symbolic():
        return function(*arguments, **options)
    items = arguments if len(arguments) > 1 else list(arguments[0])
    kinds = {item.__class__ for item in items}
    if len(kinds) == 1 and kinds <= KINDS and not is_truth(*kinds):
        return reduce(partial(compute, function), items)
    return function(items)


def _sum(terms: Iterable[Number], /, start: Number = 0) -> object:
    """Serve `sum`, which from Python 3.12 adds its own floats with more care than `+` does."""
    terms = list(terms)
    are_floats = all(term.__class__ in (int, float) for term in (start, *terms))
    is_rounded = are_floats and len(terms) > 1 and any(is_float(t.__class__) for t in terms)
    if is_rounded and _is_symbolic() and Traced in map(type, terms):
        return apply(any_order_sum, *(cast(float, term) for term in (start, *terms)))
    return sum(terms, start)


class _Module(ModuleType, StandIn):
    """A module whose functions and types are stand-ins, made as they are first asked for."""

    def __init__(self, real: ModuleType) -> None:
        super().__init__(real.__name__)
        self.stands_for = real

    def __getattr__(self, name: str) -> Any:
        value = getattr(self.stands_for, name)
        found = vars(self)[name] = stand_in_for(value) or value
        return found


def stand_in_for(value: object) -> object:
    """Return what takes the place of a module, a type or a function, or None if nothing does."""
    if id(value) not in BY_ID:
        module = str(getattr(value, "__module__", ""))
        if isinstance(value, np.ufunc):
            BY_ID[id(value)] = _Ufunc(value)
        elif callable(value) and not isinstance(value, type) and module in _WRAPPED:
            BY_ID[id(value)] = _WRAPPED[module](value)
    return BY_ID.get(id(value))


_WRAPPED = {"math": _of_math, "numpy": _of_numpy, "numpy.linalg": _of_numpy}
BUILT_INS: dict[str, object] = {"int": _number_type(int), "float": _number_type(float)}
SETS = {
    real.__name__: type_stand_in(real, partial(new_set, real), **_unbound_methods(real))
    for real in STAND_INS
}
# In a symbolic run, these would fork where a primitive does not.
SYMBOLIC_BUILT_INS = {"min": partial(_extreme, min), "max": partial(_extreme, max), "sum": _sum}
# By the id of what they stand in for, which each keeps alive.
BY_ID: dict[int, object] = {
    id(int): BUILT_INS["int"],
    id(np.r_): _Row(),
    id(np.ndenumerate): type_stand_in(np.ndenumerate, _enumerate),
    id(np.nditer): type_stand_in(np.nditer, _iterate),
    id(float): BUILT_INS["float"],
    **{id(module): _Module(module) for module in (math, np, np.linalg)},
    **{id(kind): _number_type(kind) for kind in KINDS if issubclass(kind, np.generic)},
}
