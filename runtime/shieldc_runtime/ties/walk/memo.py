"""Tell cheaply, within one process, whether a value may have been edited."""

import pickle
import weakref
from collections.abc import Collection
from io import BytesIO
from types import FunctionType, ModuleType
from typing import Any
from zlib import crc32

import numpy as np

from shieldc_runtime.ties.libraries import real
from shieldc_runtime.ties.values import opened

_BYTES_A_LOOK = 16_384


class Memo:
    """Remembers a value, to tell at a bounded average cost whether it may have changed.

    A value that was replaced always counts. An edit in place shows at once in a small value, and
    in a large one at the first look and every `period`-th look.
    """

    def __init__(
        self,
        value: object,
        period: int | None = None,
        *,
        readable: bool = True,
        closed: Collection[int] = (),
    ) -> None:
        """Unless the value is `readable`, each such look just reports a possible change.

        The objects whose ids are `closed` are not looked into.
        """
        self.value, self._closed = value, closed
        self._checksum, size = checksum(value, closed) if readable else (None, 0)
        self.period = period or 1 + size // _BYTES_A_LOOK
        self._looks = 0 if readable else 1

    def may_differ(self, value: object, *, thoroughly: bool = False) -> bool:
        """Compare with the remembered value."""
        if value is self.value and self._looks % self.period and not thoroughly:
            self._looks += 1
            return False
        if self._checksum is None or checksum(value, self._closed)[0] != self._checksum:
            return True
        self.value, self._looks = value, 1
        return False


def checksum(value: object, closed: Collection[int] = ()) -> tuple[int | None, int]:
    """Return a number that changes with a value, or None if there is none, and the bytes read."""
    if type(value) is np.ndarray and not value.dtype.hasobject:
        return hash((value.shape, value.dtype, crc32(value.tobytes()))), value.nbytes
    for has_cycles in (False, True):  # Looking for them takes most of the time.
        pickler = _Pickler(stream := BytesIO(), pickle.HIGHEST_PROTOCOL)
        pickler.fast, pickler.closed = not has_cycles, closed
        try:
            pickler.dump(value)
        except (pickle.PicklingError, ValueError, KeyError, RecursionError):  # from cycles
            continue
        return crc32(stream.getbuffer()), stream.tell()
    return None, 0


class _Pickler(pickle.Pickler):
    """Writes plain data at the speed of C, and anything else by its parts, never to be read."""

    closed: Collection[int]

    def reducer_override(self, value: Any) -> Any:
        if value is tuple:
            return NotImplemented
        if type(value) in weakref.ProxyTypes:
            return tuple, ([real(value)],)
        if isinstance(value, np.generic):
            return tuple, (value.dtype.char, value.tobytes())
        if type(value) is np.ndarray and not value.dtype.hasobject:
            return tuple, (value.dtype.char, value.shape, value.tobytes())
        if isinstance(value, type | ModuleType) or id(value) in self.closed:
            return tuple, (id(value),)
        inside = opened(value)
        if self.fast and inside.style == "fields":
            raise pickle.PicklingError("Objects may form cycles.")
        code = value.__code__ if type(value) is FunctionType else type(value)
        return tuple, (id(code),), (str(inside.label), list(inside.keys), list(inside.parts))
