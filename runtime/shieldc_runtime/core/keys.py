"""The identity of an explored state, as text that is the same in every process."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from shieldc_runtime.core.errors import ModelError

KeyFn = Callable[[Any], Any]


def key_text(key: object) -> str:
    """Return a state's key as text, or raise `ModelError` if it is not plain data."""
    return ascii(_plain(key))


def _plain(key: object) -> object:
    if type(key) in (int, str, bytes, float) or key is None:
        return key
    if isinstance(key, tuple | list):
        return tuple([part if type(part) in (int, str) else _plain(part) for part in key])
    if isinstance(key, np.ndarray) and key.ndim and key.dtype.kind in "biuf":
        return key.shape, key.astype(key.dtype.newbyteorder("<")).tobytes().hex()
    if isinstance(key, np.ndarray | np.generic):
        return _plain(key.tolist())
    if isinstance(key, int):
        return int(key)
    if isinstance(key, str):
        return str.__str__(key)
    if isinstance(key, Mapping):
        return tuple(sorted(map(_plain, key.items()), key=ascii))
    raise ModelError(
        f"A key must be nested tuples of ints, strings and bytes, but one has a "
        f"{type(key).__name__}, which may not be the same in another process."
    )
