"""The identity of an explored state, as text that is the same in every process."""

from collections import deque
from collections.abc import Callable, Mapping
from enum import Enum
from typing import Any

import numpy as np

from shieldc_runtime.core.errors import ModelError
from shieldc_runtime.core.records import Array

KeyFn = Callable[[Any], Any]


def key_text(key: object, by_value: bool = True) -> str:
    """Return a state's key as text, or raise `ModelError` if it is not plain data."""
    return ascii(plain_key(key, by_value))


def plain_key(key: Any, by_value: bool = True) -> Any:
    """Return a key as nested tuples of Python's own values, whatever its dtypes.

    Format 1 does not go `by_value`: it keeps an array's bytes, and tells 1.0 from 1.
    """
    kind = type(key)
    if kind in (int, str, bytes) or key is None:
        return key
    if kind is float:
        return int(key) if by_value and key.is_integer() else key
    if isinstance(key, tuple | list | deque):
        return tuple(
            [part if type(part) in (int, str) else plain_key(part, by_value) for part in key]
        )
    if isinstance(key, np.ndarray) and key.ndim and key.dtype.kind in "biuf":
        if by_value:
            return _values(key)
        return key.shape, key.astype(key.dtype.newbyteorder("<")).tobytes().hex()
    if isinstance(key, np.ndarray | np.generic):
        is_short = by_value and key.dtype.kind == "f" and key.itemsize < 8
        return plain_key(float(str(key)) if is_short else key.tolist(), by_value)  # 0.1 stays 0.1
    if isinstance(key, int):
        return int(key)
    if isinstance(key, str):
        return str.__str__(key)
    if isinstance(key, Mapping):
        return tuple(sorted([plain_key(item, by_value) for item in key.items()], key=ascii))
    if isinstance(key, set | frozenset):
        return tuple(sorted([plain_key(member, by_value) for member in key], key=ascii))
    if isinstance(key, Enum):
        return plain_key(key.value, by_value)
    raise ModelError(
        f"A key must be numbers, strings and bytes, or collections of them, but one has a "
        f"{type(key).__name__}, which may not be the same in another process. Name its parts."
    )


def _values(array: Array) -> tuple[Any, ...]:
    if array.dtype.kind not in "iu":
        with np.errstate(invalid="ignore"):
            whole = array.astype(np.int64)
        if not (whole == array).all():
            return tuple(map(plain_key, array))
        array = whole
    values = array.ravel().tolist()
    for width in reversed(array.shape[1:]):
        values = list(zip(*[iter(values)] * width, strict=True))
    return tuple(values)
