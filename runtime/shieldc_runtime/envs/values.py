"""Compare the values of an environment's attributes: across processes, and cheaply over time."""

import json
import os
import pickle
import random
from collections import deque
from collections.abc import Mapping, Set
from contextlib import suppress
from dataclasses import is_dataclass
from enum import Enum, EnumType
from functools import partial
from hashlib import sha256
from io import BytesIO
from logging import Logger
from numbers import Integral, Real
from typing import NamedTuple
from zlib import crc32

import gymnasium as gym
import numpy as np

from shieldc_runtime.core.rows import BLOCK_ENTRIES

GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
KEYS = "keys()"  # ends the path of a dictionary's set of keys

_MAX_DEPTH = 8
_SHOWN = 60  # characters
_LISTED = 16  # items; a longer run of numbers is hashed as one array
_BYTES_A_RESET = 16_384
_IMMUTABLE = (bool, int, float, str, bytes, type(None), np.generic, Enum)


class Absent(Enum):
    """The value of an attribute that does not exist."""

    ABSENT = "<not set>"


class Fingerprint(NamedTuple):
    """A value as people read it, and a hash that ignores dtypes and list against tuple."""

    text: str
    hash: str


def value_at(owner: object, path: str) -> object:
    """Follow a dotted path of attributes and of keys."""
    for name in path.split("."):
        if isinstance(owner, Mapping):
            key = int(name) if name.isdecimal() and name not in owner else name
            owner = set(owner) if name == KEYS else owner.get(key, Absent.ABSENT)
        elif isinstance(owner, list | tuple) and (name == KEYS or name.isdecimal()):
            owner = value_at(dict(enumerate(owner)), name)
        else:
            owner = getattr(owner, name, Absent.ABSENT)
    return owner


def has_fields(value: object) -> bool:
    """Tell whether a value is an object, such as a config, whose attributes count one by one."""
    opaque = (EnumType, Enum, Mapping, list, tuple, np.ndarray, gym.Space, Logger, *GENERATORS)
    kind = value if isinstance(value, type) else type(value)
    is_code = kind.__module__ in ("builtins", "functools", "numpy")
    has_attributes = hasattr(value, "__dict__") or bool(getattr(kind, "__slots__", ()))
    return has_attributes and not is_code and not isinstance(value, (*opaque, os.PathLike))


def is_object(value: object) -> bool:
    """Tell whether a value has fields, and is neither a class nor an environment."""
    return has_fields(value) and not isinstance(value, type | gym.Env)


def fingerprint(value: object) -> Fingerprint | None:
    """Return the fingerprint of plain data, or None for anything else."""
    try:
        text = json.dumps(_canonical(value))
    except (TypeError, RecursionError):
        return None
    shown = text if len(text) <= _SHOWN else text[: _SHOWN - 3] + "..."
    if value is None or isinstance(value, bool | np.bool_):
        shown = str(value)
    return Fingerprint(shown, sha256(text.encode()).hexdigest())


def _canonical(value: object, depth: int = 0) -> object:
    """Turn a value into JSON data. What is not data counts, inside other data, by its name."""
    inner = partial(_canonical, depth=depth + 1)
    if isinstance(value, Enum):
        return _canonical(value.value)
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, bytes | os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, np.generic) or (isinstance(value, np.ndarray) and not value.ndim):
        return _canonical(value.item())
    if isinstance(value, Real):
        return int(value) if isinstance(value, Integral) or value % 1 == 0 else float(value)  # type: ignore[call-overload]
    if depth > _MAX_DEPTH:
        raise TypeError
    if is_object(value) and (depth or is_dataclass(value)):
        names = (*getattr(value, "__dict__", ()), *getattr(value, "__slots__", ()))
        value = {name: getattr(value, name, None) for name in names}
    if isinstance(value, Mapping):
        keys = _ordered(value.keys())
        if len(keys) <= _LISTED:
            return {str(inner(key)): inner(value[key]) for key in keys}
        return {"keys": inner(keys), "values": _canonical([value[key] for key in keys], depth)}
    if isinstance(value, Set):
        value = _ordered(value)
    if not isinstance(value, list | tuple | range | deque | np.ndarray):
        if not depth:
            raise TypeError
        return f"<{getattr(value, '__name__', type(value).__name__)}>"
    if len(value) > _LISTED:
        with suppress(ValueError):  # The rows may differ in length.
            if (array := np.asarray(value)).dtype.kind in "biuf":
                content, flat = sha256(), array.reshape(-1)
                for at in range(0, len(flat), BLOCK_ENTRIES):
                    content.update(np.add(flat[at : at + BLOCK_ENTRIES], 0.0, dtype="<f8").data)
                return f"<{'x'.join(map(str, array.shape))} numbers, {content.hexdigest()}>"
    return list(map(inner, value))


def _ordered(items: Set[object]) -> list[object]:
    with suppress(TypeError):
        if not any(isinstance(item, frozenset) for item in items):  # These have no total order.
            return sorted(items)  # type: ignore[type-var]
    return sorted(items, key=lambda item: json.dumps(_canonical(item, 1)))


class Memo:
    """Remembers a value, to tell at a bounded average cost whether it may have changed.

    A value that was replaced always counts. An edit in place shows at once in a small value, and
    in a large one at the first look and every `period`-th look.
    """

    def __init__(self, value: object, period: int | None = None, *, readable: bool = True) -> None:
        """Unless the value is `readable`, each such look just reports a possible change."""
        self._value = value
        self._is_immutable = isinstance(value, _IMMUTABLE)
        self._checksum, size = _checksum(value) if readable else (None, 0)
        self._period = period or 1 + size // _BYTES_A_RESET
        self._looks = 0 if readable else 1

    def is_replaced_by(self, value: object) -> bool:
        """Tell whether `value` is another object than the remembered one."""
        return value is not self._value

    def may_differ(self, value: object, *, thoroughly: bool = False) -> bool:
        """Compare with the remembered value."""
        if value is self._value:
            if self._is_immutable:
                return False
            if self._looks % self._period and not thoroughly:
                self._looks += 1
                return False
        if self._checksum is None or _checksum(value)[0] != self._checksum:
            return True
        self._value, self._looks = value, 1
        return False


def _checksum(value: object) -> tuple[int | None, int]:
    pickler = pickle.Pickler(stream := BytesIO(), pickle.HIGHEST_PROTOCOL)
    pickler.fast = True  # Plain data has no cycles, and looking for them takes most of the time.
    try:
        pickler.dump(value)
    except (pickle.PicklingError, AttributeError, TypeError, ValueError, RecursionError):
        return None, 0
    return crc32(stream.getbuffer()), stream.tell()
