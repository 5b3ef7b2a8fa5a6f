"""Have numba compile a kernel, and keep its cache on disk from doing harm."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from threading import Lock
from typing import Any

_OPTIONS = {"nogil": True, "error_model": "numpy"}


class Compiled:
    """A kernel as machine code, which is compiled or loaded at its first use.

    numba would run damaged code as it is, so each file of its cache has a checksum beside it.
    """

    def __init__(self, kernel: Callable[..., Any]) -> None:
        import numba  # It is slow to import.

        self._kernel, self._lock, self._n_sealed = kernel, Lock(), 0
        self._uncached = numba.njit(**_OPTIONS)(kernel)
        try:
            self._dispatcher = numba.njit(cache=True, **_OPTIONS)(kernel)
            if not all(map(_is_intact, self._files())):
                self._discard()
        except (RuntimeError, OSError):  # There is no folder to keep a cache in.
            self._dispatcher = self._uncached

    @property
    def is_ready(self) -> bool:
        """Whether it has been compiled or loaded for some arguments."""
        return bool(self._dispatcher.overloads)

    def __call__(self, *arguments: object) -> Any:
        """Run the kernel."""
        dispatcher = self._dispatcher
        try:
            result = dispatcher(*arguments)
        except Exception:
            # A kernel raises nothing, so the cache is at fault: old, or on a full disk.
            if dispatcher is self._uncached:
                raise
            with suppress(OSError):
                self._discard()
            self._dispatcher = self._uncached
            return self(*arguments)
        if len(dispatcher.overloads) > self._n_sealed:
            with self._lock, suppress(OSError):
                self._n_sealed = len(dispatcher.overloads)
                for file in self._files() if dispatcher.stats.cache_misses else ():
                    _seal_of(file).write_bytes(sha256(file.read_bytes()).digest())
        return result

    def _files(self) -> Iterator[Path]:
        if (folder := self._dispatcher.stats.cache_path) is not None:
            module = self._kernel.__module__.rpartition(".")[2]
            yield from Path(folder).glob(f"{module}.{self._kernel.__qualname__}-*.nb[ic]")

    def _discard(self) -> None:
        for file in list(self._files()):
            file.unlink(missing_ok=True)
            _seal_of(file).unlink(missing_ok=True)


def _seal_of(file: Path) -> Path:
    return file.with_name(f"{file.name}.sha256")


def _is_intact(file: Path) -> bool:
    seal = _seal_of(file)
    return seal.is_file() and seal.read_bytes() == sha256(file.read_bytes()).digest()
