"""How to take each kind of object apart, and put a copy of it together."""

import gc
import logging
import pickle
import re
import sys
from collections import OrderedDict, defaultdict, deque
from collections.abc import Collection, Iterator, Sequence
from datetime import date, timedelta
from functools import cache, partial
from numbers import Number
from operator import attrgetter, itemgetter, methodcaller
from pathlib import PurePath
from types import (
    BuiltinFunctionType,
    CellType,
    CodeType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any, Literal

import cloudpickle
import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec

from shieldc.tracing.heap.constants import is_atom
from shieldc.tracing.patches.stand_ins import SETS
from shieldc.tracing.patches.swaps import Switch
from shieldc.tracing.paths.run import context
from shieldc.tracing.sets.unordered import UnorderedSet, members_of, unordered
from shieldc.tracing.values.arrays import TracedArray, from_items, packed, settled
from shieldc.tracing.values.generators import stand_in_for
from shieldc_runtime import ModelError
from shieldc_runtime.ties.libraries import real

# Containers hold their items, and can be written to. Blobs are compared and stored whole.
# The others are immutable, and are made from their items.
Kind = Literal[
    "object",
    "dict",
    "list",
    "cell",
    "array",
    "set",
    "pickle",
    "tuple",
    "objects",
    "view",
    "function",
    "method",
    "partial",
    "called",
]
CONTAINERS = frozenset({"object", "dict", "list", "cell"})
BLOBS = frozenset({"array", "set", "pickle"})
UNCHANGING = (
    type, ModuleType, gym.Space, EnvSpec, logging.Logger, PurePath, np.dtype, np.ufunc, re.Pattern,
    Number, date, timedelta, Switch, slice, attrgetter, itemgetter, methodcaller,
)  # fmt: skip

# An object's kind, what else it takes to make one, its keys if it has any, and its items.
Opened = tuple[Kind, tuple[Any, ...], Sequence[Any] | None, Collection[Any]]

_VIEWS = {type(getattr({}, name)()): name for name in ("keys", "values", "items")}
_IMMUTABLE_TYPE, _HEAP_TYPE = 1 << 8, 1 << 9
_templates: dict[tuple[CodeType, int], FunctionType] = {}


def is_unchanging(value: Any) -> bool:
    """Tell whether copies of a simulator can share this object, which is no plain data."""
    kind = type(value)
    if kind is FunctionType:
        return value.__closure__ is None and "<locals>" not in value.__qualname__
    if kind is BuiltinFunctionType:
        return value.__self__ is None or isinstance(value.__self__, ModuleType | type)
    return issubclass(kind, UNCHANGING)


def is_written_in_python(kind: type) -> bool:
    """Tell whether a class was made by a `class` statement, and so can be added to."""
    return kind.__flags__ & (_HEAP_TYPE | _IMMUTABLE_TYPE) == _HEAP_TYPE


def opened(value: Any, keeps_order: bool = False) -> Opened:
    """Take an object apart. Its attributes are sorted, unless it `keeps_order`."""
    kind: Any = type(value)
    if kind is not TracedArray and _is_plain_class(kind):
        attributes = attributes_of(value)
        names = list(attributes) if keeps_order else sorted(attributes)
        return "object", (kind,), names, [attributes[name] for name in names]
    if kind is TracedArray:
        return "objects", (value.items.shape, value.dtype.str), None, list(value.items.flat)
    if kind is np.ndarray:
        return _opened_array(value)
    if kind in (list, deque):
        return "list", (kind, getattr(value, "maxlen", None)), None, value
    is_a_dictionary = issubclass(kind, dict) and not getattr(value, "__dict__", None)
    if is_a_dictionary and is_atom(keys := settled(tuple(value))):
        factory = real(getattr(value, "default_factory", None))
        return "dict", (kind, factory), unordered(keys), value.values()
    if (kind is set or issubclass(kind, UnorderedSet)) and is_atom(settled(members_of(value))):
        return "set", (), None, ()
    if issubclass(kind, tuple):
        return "tuple", (kind,), None, value
    if kind is CellType:
        return "cell", (), *Attributes(value, ["cell_contents"]).opened()
    if kind is FunctionType:
        items = value.__defaults__, value.__kwdefaults__, *(value.__closure__ or ())
        return "function", (_template(value),), None, items
    if kind is MethodType and stand_in_for(value.__self__) is None:
        return "method", (None,), None, (value.__self__, value.__func__)
    if kind in (MethodType, BuiltinFunctionType):
        return "method", (value.__name__,), None, (value.__self__,)
    if kind in _VIEWS:
        return "called", (_VIEWS[kind],), None, gc.get_referents(value)
    if issubclass(kind, partial):
        return "partial", (), None, (value.func, value.args, value.keywords)
    return "pickle", (), None, ()


def blob_of(kind: Kind, value: Any) -> object:
    """Return the content of a blob. Raise `TypeError` or the like if it cannot be copied."""
    if kind == "array":
        return value.tobytes()
    if kind == "set":
        members = settled(members_of(value))
        return frozenset(zip(map(repr, members), members, strict=True))  # 1 is not 1.0.
    if issubclass(type(value), set | frozenset | dict | list):
        raise TypeError("it holds objects that would lose their identity")
    return cloudpickle.dumps(value)


def made(kind: Kind, details: tuple[Any, ...], items: Sequence[Any]) -> Any:
    """Make a container that is empty, a blob from its content, or any other from its items."""
    match kind:
        case "object":
            base: Any = SimpleNamespace if details[0] is SimpleNamespace else object
            return base.__new__(details[0])
        case "list":
            return [] if details[0] is list else deque(maxlen=details[1])
        case "dict" if issubclass(details[0], defaultdict):
            return details[0](SETS["set"] if details[1] is set else details[1])
        case "dict":
            base = OrderedDict if issubclass(details[0], OrderedDict) else dict
            return base.__new__(details[0])
        case "cell":
            return CellType()
        case "array":
            array = np.frombuffer(items[0], details[0]).reshape(details[1]).copy(details[2])
            array.flags.writeable = details[3]
            return array
        case "set":
            return UnorderedSet(unordered(member) for _, member in items[0])
        case "pickle":
            return pickle.loads(items[0])
        case "tuple":
            return tuple.__new__(details[0], items)
        case "objects":
            return _array_of_objects(from_items(items, details[0]), details[1])
        case "view":
            base = items[0] if items[0].flags.c_contiguous else items[0].T
            view = np.ndarray(details[0], details[1], base, details[2], details[3])
            view.flags.writeable = details[4]
            return view
        case "called":
            return getattr(items[0], details[0])()
        case "function":
            template = details[0]
            function = FunctionType(
                template.__code__, template.__globals__, None, items[0], tuple(items[2:])
            )
            function.__kwdefaults__ = items[1]
            return function
        case "method":
            return getattr(items[0], details[0]) if details[0] else MethodType(items[1], items[0])
        case "partial":
            bound: Any = partial(items[0])
            bound.__setstate__((*items, None))
            return bound


def _array_of_objects(items: Any, dtype: str) -> object:
    if not dtype:
        return items
    if context.run is None or context.run.is_symbolic:
        return TracedArray(items, dtype)
    return np.asarray(packed(items, dtype))


class Attributes:
    """Shows attributes that are kept outside `__dict__` as a dictionary would."""

    def __init__(self, owner: object, names: Sequence[str]) -> None:
        self._owner, self._names = owner, names

    def __iter__(self) -> Iterator[str]:
        return (
            name
            for name in sorted({*self._names, *getattr(self._owner, "__dict__", ())})
            if self._has(name)
        )

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __getitem__(self, name: str) -> Any:
        return object.__getattribute__(self._owner, name)

    def __setitem__(self, name: str, value: object) -> None:
        object.__setattr__(self._owner, name, value)

    def opened(self) -> tuple[list[str], list[Any]]:
        """Return the names that are set, and their values."""
        return list(self), [self[name] for name in self]

    def values(self) -> "_Values":
        """Return a live view of the values."""
        return _Values(self)

    def pop(self, name: str, default: None = None) -> None:
        """Remove an attribute, if it is set."""
        if self._has(name):
            object.__delattr__(self._owner, name)

    def clear(self) -> None:
        """Remove every attribute."""
        for name in list(self):
            self.pop(name)

    def _has(self, name: str) -> bool:
        try:
            self[name]
        except (AttributeError, ValueError):
            return False
        return True


class _Values:
    def __init__(self, attributes: Attributes) -> None:
        self._attributes = attributes

    def __iter__(self) -> Iterator[Any]:
        return iter(self._attributes.opened()[1])


def attributes_of(value: object) -> Any:
    """Return the live mapping of an object's attributes, or of a cell's content."""
    if type(value) is CellType:
        return Attributes(value, ["cell_contents"])
    kind: type = type(value)
    slots = _slots(kind)
    return Attributes(value, slots) if slots or not hasattr(value, "__dict__") else vars(value)


@cache
def _slots(kind: type) -> list[str]:
    members = (item for base in kind.__mro__ for item in vars(base).items())
    return [
        name
        for name, member in members
        if type(member) is MemberDescriptorType and name[:2] != "__"
    ]


@cache
def _is_plain_class(kind: type) -> bool:
    """Tell whether an instance is all in its attributes, with nothing kept by compiled code."""
    if kind is SimpleNamespace:
        return True
    made_in_python = all(map(is_written_in_python, kind.__mro__[:-1]))
    makers = (vars(base).get("__new__") for base in kind.__mro__[:-1])
    return made_in_python and not any(type(maker) is BuiltinFunctionType for maker in makers)


def stands_alone(array: Any) -> bool:
    """Tell whether nothing else can reach an array's data, as after `np.zeros(6).reshape(2, 3)`."""
    return array.base is None or (
        type(array.base) is np.ndarray and sys.getrefcount(array.base) == 2
    )


def _opened_array(array: Any) -> Opened:
    if array.dtype.hasobject:
        return "objects", (array.shape, ""), None, list(array.flat)
    base, is_writable = None if stands_alone(array) else array.base, array.flags.writeable
    if is_writable and type(base) in (memoryview, bytearray):
        raise ModelError(
            "an array is a view of a buffer, which a copy would part from it. Copy it."
        )
    if type(base) is np.ndarray and base.flags.writeable and array.size:
        if not (base.flags.c_contiguous or base.flags.f_contiguous):
            raise ModelError("an array is a view of another that is not contiguous. Copy it.")
        offset = array.__array_interface__["data"][0] - base.__array_interface__["data"][0]
        return "view", (array.shape, array.dtype, offset, array.strides, is_writable), None, (base,)
    order = "F" if array.flags.f_contiguous and not array.flags.c_contiguous else "C"
    return "array", (array.dtype, array.shape, order, is_writable), None, ()


def _template(function: FunctionType) -> FunctionType:
    """Return a function of the same code that holds on to nothing."""
    key = function.__code__, id(function.__globals__)
    if key not in _templates:
        cells = tuple(CellType() for _ in function.__closure__ or ())
        _templates[key] = FunctionType(function.__code__, function.__globals__, closure=cells)
    return _templates[key]
