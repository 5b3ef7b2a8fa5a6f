"""Stand-ins for `int`, `float`, `math` and `np` that let an unknown number stay unknown."""

import math
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from shieldc.tracing.unknown import Unknown, apply, as_objects, cast, has_unknown

_NUMPY_TYPES = (np.float16, np.float32, np.float64, np.int8, np.int16, np.int32, np.int64)


class TypeStandIn(type):
    """The class of a class that passes for another, but is called in its own way."""

    real: type
    make: Callable[..., Any]

    def __call__(cls, *arguments: Any, **options: Any) -> Any:
        """Make an instance in the stand-in's way."""
        return cls.make(*arguments, **options)

    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, cls.real)

    def __subclasscheck__(cls, kind: type) -> bool:
        return issubclass(kind, cls.real)

    def __eq__(cls, other: object) -> bool:
        return other is cls or other is cls.real

    def __hash__(cls) -> int:
        return hash(cls.real)

    def __getattr__(cls, name: str) -> Any:
        return getattr(cls.real, name)


def type_stand_in(real: type, make: Callable[..., Any], **attributes: object) -> type:
    """Return a class that is `real` in all but how it is called."""
    return TypeStandIn(real.__name__, (), {"real": real, "make": staticmethod(make), **attributes})


def _number_type(real: type) -> type:
    def make(*arguments: Any, **options: Any) -> Any:
        if len(arguments) == 1 and has_unknown(value := arguments[0]):
            if type(value) is Unknown:
                return apply(real, value)
            return (
                _array(value, real) if issubclass(real, np.generic) else apply(real, value.item())
            )
        return real(*arguments, **options)

    return type_stand_in(real, make, dtype=np.dtype(real))


def _array(value: Any, dtype: Any = None) -> Any:
    held = np.array(value, object)
    if dtype is None or np.dtype(dtype).kind == "O":
        examples = [item.node.example if type(item) is Unknown else item for item in held.flat]
        dtype = np.array(examples).dtype
    kind = np.dtype(dtype).type
    return as_objects([cast(kind, item) for item in held.flat], held.shape)


def _array_maker(real: Callable[..., Any]) -> Callable[..., Any]:
    def make(value: Any, dtype: Any = None, *arguments: Any, **options: Any) -> Any:
        return (
            _array(value, dtype)
            if has_unknown(value)
            else real(value, dtype, *arguments, **options)
        )

    return make


def _lazy(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*arguments: Any, **options: Any) -> Any:
        is_lazy = not options and any(type(argument) is Unknown for argument in arguments)
        return apply(function, *arguments) if is_lazy else function(*arguments, **options)

    return call


class _Module(ModuleType):
    def __init__(self, real: ModuleType, replaced: dict[str, object]) -> None:
        super().__init__(real.__name__)
        vars(self).update(replaced, _real=real)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)


_MATH = {
    name: _lazy(value) for name, value in vars(math).items() if callable(value) and name[0] != "_"
}
_NUMPY = {
    **{kind.__name__: _number_type(kind) for kind in _NUMPY_TYPES},
    **{name: _array_maker(getattr(np, name)) for name in ("array", "asarray")},
}
BUILT_INS = {"int": _number_type(int), "float": _number_type(float)}
# By the id of what they stand in for, under whatever name a module has imported that.
BY_ID: dict[int, object] = {
    id(math): _Module(math, dict(_MATH)),
    id(np): _Module(np, dict(_NUMPY)),
    **{id(getattr(math, name)): value for name, value in _MATH.items()},
    **{id(getattr(np, name)): value for name, value in _NUMPY.items()},
}
