"""Copies of a simulator, as small pickles that leave out what never changes."""

import io
import pickle
from types import FunctionType
from typing import Any

import cloudpickle
import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec

from shieldc.sources.explore.chance import KINDS


class Snapshots:
    """Unpickling one takes a fraction of the time of a deep copy.

    A snapshot refers by position to `shared`, and to `generators` in place of its own.
    """

    def __init__(self, shared: list[Any], generators: list[Any]) -> None:
        self.shared = shared
        self._positions = {id(item): len(KINDS) + at for at, item in enumerate(shared)}
        self._lookup = generators + shared

    def take(self, env: Any, *, discover: bool = False) -> bytes:
        """With `discover`, what can be shared and is not yet is added to `shared`."""
        file = io.BytesIO()
        _Pickler(file, self._discover if discover else self._position).dump(env)
        return file.getvalue()

    def restore(self, snapshot: bytes) -> Any:
        """Make a new copy of the simulator from a snapshot."""
        return _Unpickler(snapshot, self._lookup).load()

    def share(self, item: Any) -> None:
        """Leave an object out of later snapshots, so that all copies use the same one."""
        self._positions[id(item)] = len(self._lookup)
        self.shared.append(item)
        self._lookup.append(item)

    def _position(self, item: Any) -> int | None:
        return _GENERATOR_POSITIONS.get(type(item), self._positions.get(id(item)))

    def _discover(self, item: Any) -> int | None:
        if self._position(item) is None and _is_constant(item):
            self.share(item)
        return self._position(item)


_GENERATOR_POSITIONS: dict[type, int] = {kind: at for at, kind in enumerate(KINDS)}


def _is_constant(item: Any) -> bool:
    if isinstance(item, FunctionType):
        return item.__closure__ is None  # A closure may hold the simulator itself.
    if isinstance(item, np.ndarray):
        return not item.flags.writeable and item.base is None
    return isinstance(item, type | gym.Space | EnvSpec)


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO, persistent_id: Any) -> None:
        self._persistent_id = persistent_id
        super().__init__(file, pickle.HIGHEST_PROTOCOL)

    @property
    def persistent_id(self) -> Any:
        """A property hands pickle the function itself, which saves a call for each object."""
        return self._persistent_id


class _Unpickler(pickle.Unpickler):
    def __init__(self, snapshot: bytes, lookup: list[Any]) -> None:
        self._lookup = lookup
        super().__init__(io.BytesIO(snapshot))

    @property
    def persistent_load(self) -> Any:
        return self._lookup.__getitem__
