"""Compare an environment with a shield of format 1 or 2, which lists its parameters by path.

The hashes in such a file fix how a value is written here, so none of this may change.
"""

import json
import os
from collections import deque
from collections.abc import Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import is_dataclass
from enum import Enum, EnumType
from functools import partial
from hashlib import sha256
from logging import Logger
from numbers import Integral, Real

import gymnasium as gym
import numpy as np

from shieldc_runtime.core.rows import BLOCK_ENTRIES
from shieldc_runtime.core.ties import Parameter, Parameters, shown_path
from shieldc_runtime.ties.checks import differs
from shieldc_runtime.ties.code.members import owner_of
from shieldc_runtime.ties.starts import Tokens
from shieldc_runtime.ties.values import GENERATORS
from shieldc_runtime.ties.walk.fingerprints import shown
from shieldc_runtime.ties.walk.memo import Memo

_KEYS = "keys()"  # ends the path of a dictionary's set of keys
_ABSENT = "<not set>"
_MAX_DEPTH = 8
_LISTED = 16  # items; a longer run of numbers is hashed as one array


class ParameterCheck:
    """Compares each parameter by its hash, and each method by the name of its class."""

    def __init__(
        self,
        tied: Parameters,
        layers: Sequence[object],
        wrappers: Sequence[str],
        *,
        is_partial: bool,
    ) -> None:
        """With `is_partial`, methods do not count, nor an attribute that the simulator lacks."""
        self._layers, self._wrappers = layers, wrappers
        self._memos: dict[Parameter, Memo] = {}
        self._parameters = [
            p for p in tied.values if not is_partial or self._value(p) is not _ABSENT
        ]
        for name in () if is_partial else sorted(tied.methods, key="step".__ne__):
            if (found := owner_of(layers[0], name)) != tied.methods[name]:
                raise differs(name, f"that of {found}", f"that of {tied.methods[name]}")

    def check_at_any_time(self, *, thoroughly: bool = False) -> None:
        """Compare the parameters that no reset sets."""
        for parameter in self._parameters:
            if not parameter.set_by_reset:
                self._compare(parameter, thoroughly=thoroughly)

    def check_reset(self, has_options: bool) -> None:
        """Compare all parameters."""
        for parameter in self._parameters:
            self._compare(parameter, thoroughly=has_options)

    def check_start(self, state: int, beside: Tokens) -> None:
        """Do nothing, as these formats do not say what a start must have."""

    def state_now(self) -> dict[str, object]:
        """Return nothing, as these formats do not say what a step reads and changes."""
        return {}

    def holders_of_state(self) -> list[object]:
        """Return nothing, for the same reason."""
        return []

    def _value(self, parameter: Parameter) -> object:
        position = 0 if parameter.wrapper is None else 1 + parameter.wrapper
        return _value_at(self._layers[position], parameter.path)

    def _compare(self, parameter: Parameter, *, thoroughly: bool) -> None:
        value, known = self._value(parameter), self._memos.get(parameter)
        if known is not None and not known.may_differ(value, thoroughly=thoroughly):
            return
        if _hash(value) != parameter.hash:
            owner = "env" if parameter.wrapper is None else f"wrapper{parameter.wrapper}"
            name = shown_path(f"{owner}:{parameter.path}", self._wrappers)
            raise differs(name, shown(value), parameter.text)
        self._memos[parameter] = Memo(value)


def _value_at(owner: object, path: str) -> object:
    """Follow a dotted path of attributes and of keys."""
    for name in path.split("."):
        if isinstance(owner, Mapping):
            key = int(name) if name.isdecimal() and name not in owner else name
            owner = set(owner) if name == _KEYS else owner.get(key, _ABSENT)
        elif isinstance(owner, list | tuple) and (name == _KEYS or name.isdecimal()):
            owner = _value_at(dict(enumerate(owner)), name)
        else:
            owner = getattr(owner, name, _ABSENT)
    return owner


def _is_object(value: object) -> bool:
    """Tell whether a value has fields, and is neither a class nor an environment."""
    opaque = (type, gym.Env, EnumType, Enum, Mapping, list, tuple, np.ndarray, gym.Space, Logger)
    is_code = type(value).__module__ in ("builtins", "functools", "numpy")
    has_fields = hasattr(value, "__dict__") or bool(getattr(type(value), "__slots__", ()))
    return has_fields and not is_code and not isinstance(value, (*opaque, *GENERATORS, os.PathLike))


def _hash(value: object) -> str | None:
    """Hash plain data, whatever its dtypes. Return None for anything else."""
    try:
        return sha256(json.dumps(_canonical(value)).encode()).hexdigest()
    except (TypeError, RecursionError):
        return None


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
    if _is_object(value) and (depth or is_dataclass(value)):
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
