"""Take any value apart, one level at a time: into a label, and the parts that it holds.

Two values behave alike if they have the same label and keys, and their parts do, in order. An
object's parts are its fields, and a function's are its defaults and its closure. What cannot be
taken apart, such as a socket, is `opaque`.
"""

import io
import logging
import os
import random
import sys
import threading
import weakref
from collections import defaultdict, deque
from collections.abc import ItemsView, Iterable, KeysView, Sequence, ValuesView
from enum import Enum
from functools import cached_property, partial, partialmethod
from hashlib import sha256
from itertools import chain
from pathlib import Path
from types import (
    BuiltinFunctionType,
    CellType,
    FunctionType,
    MappingProxyType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any, Literal, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec

from shieldc_runtime.ties.libraries import (
    is_library_class,
    is_library_function,
    library_name,
    own_bases,
    real,
)

ATOMS = frozenset({int, float, bool, str, bytes, complex, type(None)})
GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)

Style = Literal["fields", "entries", "items", "unordered", "whole", "opaque"]

# These take output or keep order, and give nothing back.
_SINKS = (logging.Logger, logging.LoggerAdapter, type(threading.Lock()), type(threading.RLock()))
_SPACE_FIELDS = ("n", "nvec", "start", "low", "high", "shape", "dtype", "spaces", "feature_space")
_SPACE_FIELDS += ("min_length", "max_length", "characters", "node_space", "edge_space")  # type: ignore[assignment]
_CONTAINERS = (dict, list, tuple, deque, set, frozenset)
_PLAIN = ATOMS | {list, tuple, dict}
_SCALAR_BASES = (int, float, str, bytes, complex)
_LARGE = 1000  # items


class Absent(Enum):
    """The value of an attribute or a global that does not exist."""

    ABSENT = "not set"


ABSENT = Absent.ABSENT


class Opened(NamedTuple):
    """A value, taken apart. Its parts have keys if they are fields or entries."""

    style: Style
    label: object
    parts: Sequence[Any] = ()
    keys: Sequence[Any] = ()


def opened(value: Any) -> Opened:
    """Take apart a value that is no atom, no array of numbers, and none of a user's definitions."""
    kind = type(value)
    if kind in _CONTAINERS or kind is MappingProxyType:
        return _container(value)
    if kind is weakref.ref:
        return Opened("whole", "reference", [value()])
    if is_standard_generator(value):
        return Opened("whole", "a generator")  # A model holds for all of its states.
    if (name := library_name(value)) is not None:
        return Opened("whole", name)
    if kind is FunctionType:
        return _function(value)
    if isinstance(value, Enum):
        own = {name: each for name, each in vars(value).items() if not name.endswith("_")}
        return Opened("whole", f"{kind.__name__}.{value.name}", [value.value, *own.items()])
    if is_library_class(kind):
        return _library_object(value)
    return _own_object(value)


def is_standard_generator(value: object) -> bool:
    """Tell whether a value is a random generator of NumPy's or Python's own."""
    return issubclass(kind := type(value), GENERATORS) and is_library_class(kind)


def is_unfilled(value: object) -> bool:
    """Tell whether a value is what a cache has before its first use."""
    return value is None or value is ABSENT or isinstance(value, cached_property)


def is_editable(value: object) -> bool:
    """Tell whether a value is a collection or a user's object that can be edited in place."""
    is_own = bool(own_bases(type(value))) and not isinstance(value, Enum | tuple)
    return isinstance(value, list | dict | set | deque | np.ndarray) or is_own


def held_by(values: Iterable[object], closed: Iterable[object]) -> dict[int, object]:
    """Return, by id, some values and the data that they hold, but nothing inside `closed`."""
    found, pending, shut = dict[int, object](), list(values), set(map(id, closed))
    while pending:
        value = real(pending.pop())
        if type(value) in ATOMS or id(value) in found:
            continue
        found[id(value)] = value
        if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
            pending.append(value.base)
        elif not (id(value) in shut or isinstance(value, type | ModuleType | FunctionType)):
            pending += () if is_large_and_plain(value) else opened(value).parts
    return found


def is_frozen(value: object) -> bool:
    """Tell whether a value is an instance of a frozen dataclass."""
    return bool(getattr(getattr(type(value), "__dataclass_params__", None), "frozen", False))


def fields_of(value: object) -> dict[str, Any]:
    """Return the attributes that an object holds itself, in its dictionary and its slots."""
    found = {}
    for base in type(value).__mro__:
        for name, member in vars(base).items() if "__slots__" in vars(base) else ():
            if type(member) is MemberDescriptorType:
                try:
                    found[name] = member.__get__(value)
                except AttributeError:
                    continue
    try:
        return found | object.__getattribute__(value, "__dict__")  # type: ignore[no-any-return]
    except AttributeError:
        return found


def closure_of(function: FunctionType) -> dict[str, CellType]:
    """Return a function's cells by name, without those that `super()` and annotations use."""
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
    cells.pop("__class__", None)
    cells.pop("__classdict__", None)
    return cells


def content_of(cell: CellType) -> object:
    """Return what a closure's cell holds."""
    try:
        return cell.cell_contents
    except ValueError:
        return ABSENT


def is_large_and_plain(value: object) -> bool:
    """Tell whether a value is many numbers and texts, nested in lists, tuples and dictionaries."""
    if type(value) not in (list, tuple, dict) or len(value) <= 16:  # type: ignore[arg-type]
        return False
    level: list[Any] = [value]
    for _ in range(8):
        kinds = set(map(type, level))
        if kinds <= ATOMS or not kinds <= _PLAIN:
            return kinds <= ATOMS and len(level) > _LARGE
        inner = [item for item in level if type(item) not in ATOMS] if kinds & ATOMS else level
        values = [item.values() for item in inner if type(item) is dict] if dict in kinds else []
        level = list(chain.from_iterable(chain(inner, values)))
    return False


def without_defaults(table: defaultdict[object, object]) -> defaultdict[object, object]:
    """Leave out the entries that a mere read would have added."""
    blank = ABSENT if table.default_factory is None else table.default_factory()
    if type(blank) not in (*ATOMS, *_CONTAINERS):
        return table
    kept = {
        key: item for key, item in table.items() if type(item) is not type(blank) or item != blank
    }
    return defaultdict(table.default_factory, kept)


def _container(value: Any) -> Opened:
    if isinstance(value, set | frozenset):
        return Opened("unordered", "set", list(value))
    if not isinstance(value, dict | MappingProxyType):
        name = next(base.__name__ for base in (list, tuple, deque) if isinstance(value, base))
        return Opened("items", (name, len(value), getattr(value, "maxlen", None)), list(value))
    keys, parts = list(value.keys()), list(value.values())
    if all(type(key) in (str, int) for key in keys):
        return Opened("entries", "dict", parts, keys)
    return Opened("whole", ("dict", len(keys)), keys + parts)


def _fields(label: str, fields: dict[str, Any]) -> Opened:
    keys = sorted(fields)
    return Opened("fields", label, [fields[key] for key in keys], keys)


def _function(function: FunctionType) -> Opened:
    code, own = function.__code__, vars(function)
    if is_library_function(function) and "__wrapped__" in own:  # The rest is the decorator's own.
        return Opened("whole", code.co_name, [own["__wrapped__"], own.get("registry")])
    positional = code.co_varnames[: code.co_argcount]
    held = dict(zip(reversed(positional), reversed(function.__defaults__ or ()), strict=False))
    held |= function.__kwdefaults__ or {}
    held |= {name: value for name, value in own.items() if not name.startswith("__")}
    if not code.co_qualname.startswith("__create_fn__"):
        held |= {name: content_of(cell) for name, cell in closure_of(function).items()}
    keys = sorted(held)
    label = code.co_name if is_library_function(function) else "function"
    return Opened("entries", label, [held[key] for key in keys], keys)


def _own_object(value: Any) -> Opened:
    """Take apart an instance of a class that is no library's. Its class is tied apart from it."""
    kind, fields = type(value), fields_of(value)
    compiled = next(base for base in kind.__mro__ if _is_compiled(base))
    if isinstance(value, _CONTAINERS):
        content = _library_object(value) if isinstance(value, defaultdict) else _container(value)
        if not fields:
            return content
        return Opened("whole", (content.label, *content.keys), [*content.parts, fields])
    if isinstance(value, np.ndarray):
        return Opened("whole", "array", [value.view(np.ndarray), fields])
    if compiled in _SCALAR_BASES:
        return Opened("whole", "scalar", [compiled.__getnewargs__(value)[0], fields])  # type: ignore[union-attr]
    if isinstance(value, GENERATORS):
        return _fields("a generator", {k: v for k, v in fields.items() if k != "gauss_next"})
    if compiled in (object, SimpleNamespace) or compiled.__name__ == "Generic":
        return _fields("object", fields)
    if isinstance(value, BuiltinFunctionType | ModuleType):
        return Opened("opaque", kind.__name__)
    return _pickled(value) if not _wraps_a_function(value) else _decorated(value)


def _library_object(value: Any) -> Opened:
    kind = type(value)
    if isinstance(value, KeysView | ValuesView | ItemsView):
        return Opened("whole", kind.__name__, list(value))
    if isinstance(value, MethodType):
        owner = value.__self__
        is_generator = is_standard_generator(owner)
        return Opened(
            "whole", "method", [owner, value.__name__ if is_generator else value.__func__]
        )
    if isinstance(value, BuiltinFunctionType):
        return _compiled_function(value)
    if isinstance(value, partial | partialmethod):
        return Opened("whole", "partial", [value.func, value.args, value.keywords])
    if isinstance(value, property):
        return Opened("whole", "property", [value.fget, value.fset, value.fdel])
    if isinstance(value, cached_property):
        return Opened("whole", "cached_property", [value.func])
    if isinstance(value, np.vectorize):
        return Opened("whole", "vectorize", [value.pyfunc, value.otypes, value.signature])
    if _wraps_a_function(value):
        return _decorated(value)
    if isinstance(value, defaultdict):
        return Opened("whole", "defaultdict", [value.default_factory, dict(value)])
    if isinstance(value, np.ndarray) and kind is np.ndarray:  # of objects
        return Opened("items", ("array", value.shape), list(value.flat))
    if isinstance(value, gym.Space):
        return Opened("whole", kind.__name__, [getattr(value, n, None) for n in _SPACE_FIELDS])
    if isinstance(value, EnvSpec):
        arguments = {k: v for k, v in sorted(value.kwargs.items()) if k != "render_mode"}
        return Opened("whole", "EnvSpec", [value.id, value.max_episode_steps, arguments])
    if isinstance(value, _SINKS) or (isinstance(value, io.IOBase) and _is_for_output(value)):
        return Opened("whole", "output")
    if isinstance(value, os.PathLike | np.dtype | range | slice):
        return Opened("whole", (str(value),))
    if value is os.environ or value is Ellipsis or value is NotImplemented or kind is object:
        return Opened("whole", kind.__name__)  # Variables are tied one by one.
    if kind is SimpleNamespace or kind.__name__ == "Namespace":
        return _fields("object", vars(value))
    if kind.__module__.startswith("torch") and hasattr(value, "detach"):
        numbers = value.detach().cpu()
        numbers = numbers.double() if numbers.is_floating_point() else numbers  # as for bfloat16
        return Opened("whole", ("tensor", str(value.dtype)), [numbers.numpy()])
    if kind.__name__ == "MaskedArray":
        masked = [value.data, np.ma.getmaskarray(value), value.fill_value, value.hardmask]
        return Opened("whole", "masked", masked)
    if hasattr(value, "__objclass__"):  # a method of a compiled class, not yet bound
        return Opened("whole", value.__name__, [value.__objclass__])
    return _pickled(value)


def _compiled_function(function: Any) -> Opened:
    owner = function.__self__
    if owner is not None and not isinstance(owner, ModuleType):
        return Opened("whole", "method", [owner, function.__name__])
    file = getattr(sys.modules.get(function.__module__), "__file__", None)
    if file is None:
        return Opened("opaque", "compiled function")
    return Opened("whole", (function.__name__, sha256(Path(file).read_bytes()).hexdigest()))


def _pickled(value: object) -> Opened:
    """Take an object apart in the way that its class offers to `pickle` and `copy`."""
    try:
        recipe = value.__reduce_ex__(4)
    except Exception:  # Each library refuses in its own way.
        return Opened("opaque", type(value).__name__)
    if isinstance(recipe, str):
        return Opened("whole", recipe)
    _, arguments, *rest = recipe
    if rest and type(rest[0]) is dict:
        rest[0] = {name: each for name, each in rest[0].items() if not _is_cache(value, name)}
    contents = [list(items) for items in rest[1:3] if items is not None]
    return Opened("whole", type(value).__name__, [arguments, *rest[:1], *contents])


def _is_cache(value: object, field: str) -> bool:
    """Tell whether a library's object fills a field from its others when it is first asked."""
    declared = getattr(type(value), str(field), None)
    is_cached = isinstance(declared, cached_property) and is_library_class(type(value))
    return is_cached or field == "__networkx_cache__"


def _wraps_a_function(value: object) -> bool:
    return isinstance(value, staticmethod | classmethod) or (
        callable(value) and "__wrapped__" in getattr(value, "__dict__", ())
    )


def _decorated(value: Any) -> Opened:
    return Opened("whole", type(value).__name__, [value.__wrapped__])


def _is_for_output(stream: io.IOBase) -> bool:
    return stream in (sys.stdout, sys.stderr) or stream.closed or not stream.readable()


def _is_compiled(kind: type) -> bool:
    """Tell whether a class keeps something outside its instances' attributes."""
    is_python = kind.__flags__ & (1 << 9) and not kind.__flags__ & (1 << 8)
    return not is_python or type(vars(kind).get("__new__")) is BuiltinFunctionType
