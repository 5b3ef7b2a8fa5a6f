"""Write numbers and arrays as tokens: values whose `ascii` is the same in every process."""

from collections.abc import Sequence
from hashlib import sha256
from math import prod
from typing import Any, NamedTuple

import numpy as np

from shieldc_runtime.core.ties import Scope

_SPELT_OUT, _CAST = 4096, 1 << 16  # items of an array
_WIDE = frozenset({"bool", "int64", "float64", "str", "bytes"})


class AnyNumber(NamedTuple):
    """In a model's own copy of a simulator: a number of which only the range is known."""

    low: float
    high: float
    kind: type


class AnyNumbers(NamedTuple):
    """In a model's own copy of a simulator: an array, some of whose items are an `AnyNumber`."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    items: Sequence[Any]


def of_atom(value: object) -> object:
    """Return a token in which `1`, `1.0` and `True` are one."""
    if type(value) is bool or (type(value) is float and value.is_integer()):
        return int(value)
    return value


def of_scalar(value: np.generic | AnyNumber, scope: Scope) -> list[object]:
    """Return the tokens of one of NumPy's numbers: its type, if that counts, and its value."""
    kind = value.kind if isinstance(value, AnyNumber) else type(value)
    number = value if isinstance(value, AnyNumber) else of_atom(value.item())
    name = kind.__name__.rstrip("_")
    counts = scope.types == "all" or (scope.types == "narrow" and name not in _WIDE)
    return [(name,), number] if counts and issubclass(kind, np.generic) else [number]


def of_array(array: np.ndarray[Any, Any] | AnyNumbers, scope: Scope) -> list[object]:
    """Return the tokens of an array. On a grid, where some may be unknown, each number is one."""
    size, shape = prod(array.shape), tuple(array.shape)
    if isinstance(array, AnyNumbers):
        items = [i.item() if isinstance(i, np.generic) else i for i in array.items]
        return [("array", array.dtype.str[1:], shape), *map(of_atom, items)]
    if scope.types == "all" and size <= _SPELT_OUT and array.dtype.kind in "biuf":
        return [("array", array.dtype.str[1:], shape), *map(of_atom, array.ravel().tolist())]
    if scope.types == "none" and size <= _CAST and array.dtype.kind in "biuf":
        array = array + np.float64(0)
    content = np.ascontiguousarray(array, array.dtype.newbyteorder("<")).reshape(-1).view(np.uint8)
    return [("array", array.dtype.str[1:], shape), sha256(content.data).hexdigest()]


def digest(tokens: object) -> str:
    """Hash tokens."""
    return sha256(ascii(tokens).encode()).hexdigest()
