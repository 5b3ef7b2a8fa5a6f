"""What all copies of a simulator share: its classes, its functions and its large constants."""

import pickle
from collections.abc import Callable, Collection
from copy import copy, deepcopy
from dataclasses import fields
from enum import Enum
from functools import partial
from hashlib import sha256
from io import BytesIO
from typing import Any, NoReturn

import gymnasium as gym
import numpy as np

from shieldc.tracing.paths.stops import SharedWrite
from shieldc.tracing.sets.unordered import UnorderedSet, members_of, unordered
from shieldc.tracing.values.generators import FORKING
from shieldc.tracing.values.records import is_frozen_record
from shieldc_runtime.ties.libraries import StandIn

_NUMPY_SCALARS = set(np.sctypeDict.values()) - {np.void, np.object_}
ATOMS = frozenset({int, float, bool, str, bytes, complex, range, type(None), *_NUMPY_SCALARS})
_LARGE_BYTES, _LARGE_ITEMS = 512, 64
_HUGE_BYTES = 1 << 24  # An array this large is neither copied nor hashed.


def is_atom(value: object) -> bool:
    """Tell whether a value is immutable data, all the way down."""
    kind: Any = type(value)
    if kind in ATOMS:
        return True
    if issubclass(kind, tuple | frozenset):
        is_compared_whole = kind.__eq__ in (tuple.__eq__, frozenset.__eq__)
        return is_compared_whole and all(map(is_atom, members_of(value)))
    if is_frozen_record(kind):
        return all(is_atom(getattr(value, field.name)) for field in fields(kind))
    return issubclass(kind, Enum)


def _read_only(kind: type, mutators: str) -> Any:
    def refuse(self: Any, *arguments: object, **options: object) -> NoReturn:
        raise SharedWrite(names=[self.attribute])

    def plain_copy(self: Any, protocol: object) -> tuple[Any, ...]:
        return kind, (kind(self),)

    members: dict[str, object] = {
        **dict.fromkeys(mutators.split(), refuse),
        "__reduce_ex__": plain_copy,
    }

    def plain(self: Any) -> object:
        if not hasattr(self, "plain"):
            self.plain = deepcopy(self)
        return self.plain

    members |= {"stands_for": property(plain), "__slots__": ("attribute", "plain")}
    bases = (UnorderedSet,) if kind is set else (kind, StandIn)
    return type(kind.__name__, bases, members)


_MUTATORS: dict[type, str] = {
    list: "__setitem__ __delitem__ __iadd__ __imul__ append extend insert remove reverse sort",
    dict: "__setitem__ __delitem__ __ior__ popitem setdefault update",
    set: "__ior__ __iand__ __isub__ __ixor__ add discard remove update difference_update "
    "intersection_update symmetric_difference_update",
}
_READ_ONLY = {kind: _read_only(kind, f"clear pop {names}") for kind, names in _MUTATORS.items()}


class Constants:
    """Numbers the shared objects, so that a snapshot can refer to them in any process.

    A large value is shared as a copy that refuses to be written to. If the code does write to
    it, the search begins again without sharing that attribute.
    """

    def __init__(self, tables: Collection[str], *, trusts_originals: bool = False) -> None:
        """Share the attributes in `tables` as they are.

        With `trusts_originals`, a large value is not read again to see whether the real simulator
        has edited it.
        """
        self.is_open = True  # whether more can be added
        self.items: list[Any] = list(FORKING.values())
        self.array_names: set[str] = set()
        self.tables, self._trusts_originals = tables, trusts_originals
        self._sources: list[tuple[object, str]] = []  # of the items that follow the generators
        self._numbers = {id(item): number for number, item in enumerate(self.items)}
        self._by_content: dict[tuple[bytes, int], int] = {}
        self._contents: dict[int, tuple[str, bytes]] = {}  # by number: of what must not change
        self._spaces: dict[int, tuple[str, object]] = {}  # by number: the name and the bounds
        self._originals: list[object] = []  # kept alive, so that their ids stay theirs

    def number_of(self, value: object) -> int | None:
        """Return the number of an object that is shared already."""
        return self._numbers.get(id(value))

    def share(self, value: object) -> int | None:
        """Share an object as it is, unless it is too late for that."""
        if self.is_open and id(value) not in self._numbers:
            self._add(value, "")
        return self._numbers.get(id(value))

    def share_unchanging(self, name: str, value: object) -> int | None:
        """Share an object that is not meant to change. A space can, so it is watched."""
        number = self.share(value)
        if number is not None and number not in self._spaces and isinstance(value, gym.Space):
            self._spaces[number] = name, _bounds(value)
        return number

    def edited_space(self) -> str | None:
        """Name a space that code has written to."""
        noted = self._spaces.items()
        return next((name for at, (name, was) in noted if _bounds(self.items[at]) != was), None)

    def share_watched(self, name: str, value: object) -> int | None:
        """Share some data as it is, and note its content, unless it is too late for that."""
        number = self.share(value)
        if number is not None and number not in self._contents and _size(value) >= 0:
            self._contents[number] = name, _content(value)
        return number

    def edited(self) -> set[str]:
        """Name the shared values that code has written to all the same, as `heapq` can."""
        noted = self._contents.items()
        return {name for number, (name, was) in noted if _content(self.items[number]) != was}

    def share_if_large(self, name: str, value: Any, met: dict[bytes, list[int]]) -> int | None:
        """Share the value of an attribute, if it is large, plain data.

        `met` has the ids of one snapshot's large values, by content, so that two stay two.
        """
        if not self.is_open or name in self.tables:
            return self.share(value) if name in self.tables else None
        if not is_large(value):
            return None
        is_huge = type(value) is np.ndarray and value.nbytes > _HUGE_BYTES
        content = id(value).to_bytes(8) if is_huge else _content(value)
        equals = met.setdefault(content, [])
        equals += [id(value)] if id(value) not in equals else []
        number = self._by_content.setdefault((content, equals.index(id(value))), len(self.items))
        if number == len(self.items):
            self._add(value, name)
        if is_huge or self._trusts_originals:
            self._originals.append(value)
            self._numbers[id(value)] = number
        return number

    def _add(self, value: object, name: str) -> None:
        item = self.frozen(value, name) if name else value
        self._numbers[id(item)] = len(self.items)
        self.items.append(item)
        self._sources.append((item, name))
        if name and not (type(item) is np.ndarray and item.nbytes > _HUGE_BYTES):
            self._contents[len(self.items) - 1] = name, _content(item)

    def frozen(self, value: object, name: str) -> object:
        """Return a read-only copy of an attribute's plain data."""
        return self._frozen(value, name, {})

    def _frozen(self, value: Any, name: str, done: dict[int, object]) -> Any:
        """An object that is met twice has one copy, which is in `done`."""
        if type(value) in ATOMS:
            return value
        if id(value) not in done:
            done[id(value)] = self._copied(value, name, partial(self._frozen, name=name, done=done))
        return done[id(value)]

    def _copied(self, value: Any, name: str, frozen: Callable[[object], object]) -> Any:
        kind = type(value)
        if kind is np.ndarray:
            self.array_names.add(name)
            view = value.view() if value.nbytes > _HUGE_BYTES else value.copy("K")
            view.flags.writeable = False
            return view
        if kind not in _READ_ONLY:
            is_deep = kind is tuple and not is_atom(value)
            return tuple(frozen(item) for item in value) if is_deep else unordered(value)
        items = (
            ((unordered(key), frozen(item)) for key, item in value.items())
            if kind is dict
            else value
            if ATOMS.issuperset(map(type, members_of(value)))
            else map(frozen, members_of(value))
        )
        read_only = _READ_ONLY[kind](items)
        read_only.attribute = name
        return read_only

    def __getstate__(self) -> object:
        watched = {number: name for number, (name, _) in self._contents.items()}
        return self._sources, watched, self._spaces

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        Constants.__init__(self, ())
        sources, watched, self._spaces = state
        for source in sources:
            self._add(*source)
        for number, name in watched.items():
            self.share_watched(name, self.items[number])
        self.is_open = False


def is_read_only(value: object) -> bool:
    """Tell whether a value is the shared copy of a list, a dictionary or a set."""
    return type(value) in _READ_ONLY.values()


def is_plain_data(value: object) -> bool:
    """Tell whether a value is numbers and texts in arrays, lists, tuples, dictionaries and sets."""
    return _size(value) >= 0


def is_large(value: object) -> bool:
    """Tell whether a value is plain data that is worth sharing."""
    return _size(value) > _LARGE_ITEMS


def _size(value: Any) -> float:
    """Count the items in plain data. Anything else counts as minus infinity."""
    kind = type(value)
    if kind is np.ndarray:
        return -np.inf if value.dtype.hasobject else value.nbytes * _LARGE_ITEMS / _LARGE_BYTES
    if kind is dict:
        return sum(map(_size, value)) + sum(map(_size, value.values()))
    if issubclass(kind, UnorderedSet):
        return _size(members_of(value))
    if kind in (list, tuple, set):
        return len(value) if set(map(type, value)) <= ATOMS else sum(map(_size, value))
    return 1 if is_atom(value) else -np.inf


def _bounds(space: Any) -> object:
    parts = getattr(space, "spaces", ())
    own = (each for name, each in vars(space).items() if name[0] != "_" and each is not parts)
    return (
        [each.tobytes() if type(each) is np.ndarray else copy(each) for each in own],
        [*map(_bounds, parts.values() if isinstance(parts, dict) else parts)],
    )


def _content(value: object) -> bytes:
    digest = sha256()
    pickler = pickle.Pickler(
        stream := BytesIO(), 5, buffer_callback=lambda b: digest.update(b.raw())
    )
    pickler.fast = True  # What is equal then gives equal bytes, whichever objects are the same.
    pickler.dump(value)
    digest.update(stream.getbuffer())
    return digest.digest()
