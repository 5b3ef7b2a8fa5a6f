"""Stand-ins for `int`, `float`, `math` and `np` that let an unknown number stay unknown."""

import math
from collections.abc import Callable
from functools import cache
from types import ModuleType
from typing import Any

import numpy as np

from shieldc.tracing.arrays import UnknownArray, array_of, typed
from shieldc.tracing.signals import active
from shieldc.tracing.unknown import Unknown, apply, has_unknown
from shieldc_runtime.ties.libraries import StandIn

_BLANKS = ("zeros", "ones", "empty", "zeros_like", "ones_like", "empty_like")
_NUMPY_TYPES = (np.float16, np.float32, np.float64, np.int8, np.int16, np.int32, np.int64)


class TypeStandIn(type, StandIn):
    """The class of a class that passes for another, but is called in its own way."""

    stands_for: type
    make: Callable[..., Any]

    def __call__(cls, *arguments: Any, **options: Any) -> Any:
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


def type_stand_in(real: type, make: Callable[..., Any], **attributes: object) -> type:
    """Return a class that is `real` in all but how it is called."""
    return TypeStandIn(
        real.__name__, (), {"stands_for": real, "make": staticmethod(make), **attributes}
    )


def _number_type(real: type) -> type:
    def make(*arguments: Any, **options: Any) -> Any:
        if len(arguments) == 1 and has_unknown(value := arguments[0]):
            if type(value) is Unknown:
                return apply(real, value)
            return (
                array_of(value, real) if issubclass(real, np.generic) else apply(real, value.item())
            )
        return real(*arguments, **options)

    return type_stand_in(real, make, dtype=np.dtype(real))


def _array_maker(real: Callable[..., Any]) -> Callable[..., Any]:
    def make(value: Any, dtype: Any = None, *arguments: Any, **options: Any) -> Any:
        if not has_unknown(value):
            return real(value, dtype, *arguments, **options)
        is_as_asked = type(value) is UnknownArray and (
            dtype is None or np.dtype(dtype) == value.dtype
        )
        return value if is_as_asked and real is np.asarray else array_of(value, dtype)

    return make


def _blank_maker(real: Callable[..., Any]) -> Callable[..., Any]:
    def make(*arguments: Any, **options: Any) -> Any:
        if arguments and type(like := arguments[0]) is UnknownArray:
            arguments = np.empty(like.shape, like.kind), *arguments[1:]
        elif not getattr(active, "stores_unknowns", False):
            return real(*arguments, **options)
        blank = real(*arguments, **options)
        return typed(blank.flat, blank.shape, blank.dtype.type)

    return make


@cache
def type_of(with_stand_ins: bool) -> type:
    """Return a stand-in for `type`, which sees through an unknown number."""

    def make(value: Any, *arguments: Any) -> Any:
        if arguments:
            return type(value, *arguments)
        kind = value.__class__ if type(value) is Unknown else type(value)
        kind = np.ndarray if kind is UnknownArray else kind
        found = BY_ID.get(id(kind)) or BUILT_INS.get(kind.__name__, kind)
        return found if with_stand_ins else kind

    return type_stand_in(type, make)


def _lazy(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*arguments: Any, **options: Any) -> Any:
        is_lazy = not options and any(type(argument) is Unknown for argument in arguments)
        return apply(function, *arguments) if is_lazy else function(*arguments, **options)

    return call


class _Module(ModuleType, StandIn):
    def __init__(self, real: ModuleType, replaced: dict[str, object]) -> None:
        super().__init__(real.__name__)
        vars(self).update(vars(real) | replaced, stands_for=real)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stands_for, name)


_MATH = {
    name: _lazy(value) for name, value in vars(math).items() if callable(value) and name[0] != "_"
}
_NUMPY = {
    **{kind.__name__: _number_type(kind) for kind in _NUMPY_TYPES},
    **{name: _array_maker(getattr(np, name)) for name in ("array", "asarray")},
    **{name: _blank_maker(getattr(np, name)) for name in _BLANKS},
}
BUILT_INS = {"int": _number_type(int), "float": _number_type(float)}
# By the id of what they stand in for, under whatever name a module has imported that.
BY_ID: dict[int, object] = {
    id(math): _Module(math, dict(_MATH)),
    id(np): _Module(np, dict(_NUMPY)),
    **{id(getattr(math, name)): value for name, value in _MATH.items()},
    **{id(getattr(np, name)): value for name, value in _NUMPY.items()},
}
