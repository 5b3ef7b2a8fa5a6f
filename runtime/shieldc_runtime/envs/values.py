"""Compare the values of an environment's attributes: across processes, and cheaply over time."""

import json
import os
import pickle
import random
from collections import deque
from collections.abc import Mapping, Set
from contextlib import suppress
from dataclasses import fields, is_dataclass
from enum import Enum
from hashlib import sha256
from logging import Logger
from numbers import Integral, Real
from types import SimpleNamespace
from typing import NamedTuple
from zlib import crc32

import gymnasium as gym
import numpy as np

GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)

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
    """Follow a dotted path of attributes."""
    for name in path.split("."):
        owner = getattr(owner, name, Absent.ABSENT)
    return owner


def has_fields(value: object) -> bool:
    """Tell whether a value is an object, such as a config, whose attributes count one by one."""
    opaque = (type, Enum, Mapping, list, tuple, np.ndarray, gym.Space, Logger, *GENERATORS)
    has_attributes = hasattr(value, "__dict__") or is_dataclass(value)
    is_code = type(value).__module__ in ("builtins", "functools")
    return has_attributes and not is_code and not isinstance(value, opaque)


def fingerprint(value: object) -> Fingerprint | None:
    """Return the fingerprint of plain data, or None for anything else."""
    try:
        text = json.dumps(_canonical(value))
    except (TypeError, RecursionError):
        return None
    shown = text if len(text) <= _SHOWN else text[: _SHOWN - 3] + "..."
    return Fingerprint(shown, sha256(text.encode()).hexdigest())


def _canonical(value: object) -> object:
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
    if is_dataclass(value) and not isinstance(value, type):
        value = {field.name: getattr(value, field.name) for field in fields(value)}
    if isinstance(value, SimpleNamespace):
        value = vars(value)
    if isinstance(value, Mapping):
        keys = _ordered(value.keys())
        if len(keys) <= _LISTED:
            return {str(_canonical(key)): _canonical(value[key]) for key in keys}
        return {"keys": _canonical(keys), "values": _canonical([value[key] for key in keys])}
    if isinstance(value, Set):
        value = _ordered(value)
    if not isinstance(value, list | tuple | range | deque | np.ndarray):
        raise TypeError
    if len(value) > _LISTED:
        with suppress(ValueError):  # The rows may differ in length.
            if (array := np.asarray(value)).dtype.kind in "biuf":
                content = sha256(np.ascontiguousarray(array + 0.0, "<f8").data).hexdigest()
                return f"<{'x'.join(map(str, array.shape))} numbers, {content}>"
    return list(map(_canonical, value))


def _ordered(items: Set[object]) -> list[object]:
    with suppress(TypeError):
        if not any(isinstance(item, frozenset) for item in items):  # These have no total order.
            return sorted(items)  # type: ignore[type-var]
    return sorted(items, key=lambda item: json.dumps(_canonical(item)))


class Memo:
    """Remembers a value, to tell at a bounded average cost whether it may have changed.

    A value that was replaced always counts. An edit in place shows at once in a small value, and
    in a large one at every `period`-th look.
    """

    def __init__(self, value: object, period: int | None = None) -> None:
        """With `period`, the content is never read: each such look reports a possible change."""
        self._value = value
        self._is_immutable = isinstance(value, _IMMUTABLE)
        self._checksum = None
        if period is None:
            self._checksum, size = _checksum(value)
            period = 1 + size // _BYTES_A_RESET
        self._period = period

    def may_differ(self, value: object, look: int) -> bool:
        """Compare with the remembered value. Look number 0 reads the content, however large."""
        if value is self._value and (self._is_immutable or look % self._period):
            return False
        return self._checksum is None or _checksum(value)[0] != self._checksum


def _checksum(value: object) -> tuple[int | None, int]:
    try:
        data = pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
    except (pickle.PicklingError, AttributeError, TypeError):
        return None, 0
    return crc32(data), len(data)
