"""All that a simulator holds at one moment, as a value: equal snapshots have equal futures."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields, is_dataclass
from functools import cache, lru_cache
from math import copysign
from typing import Any, NamedTuple
from weakref import WeakValueDictionary
from zlib import crc32

import numpy as np

from shieldc.tracing.heap import kinds
from shieldc.tracing.heap.constants import ATOMS
from shieldc.tracing.heap.hiding import Hidden
from shieldc.tracing.sets.unordered import members_of

LEAF = -1  # In `Part.links`. Other parts are numbered from 0, and shared objects from -2 down.
_MAX_NAMED_KEYS = 64


Keys = Sequence[Any] | None


class Shared(NamedTuple):
    """Among a part's details: a class or function, by its number among the constants."""

    number: int


class Part(NamedTuple):
    """One object of a snapshot."""

    kind: kinds.Kind
    details: tuple[Any, ...]
    keys: tuple[Any, ...] | None
    links: tuple[int, ...]  # for each item
    fixed: tuple[object, ...]  # the items of an immutable object, with None where they are links
    name: str  # of the attribute that it lies in
    types: int  # of `fixed` or of the keys, as in a snapshot

    @property
    def has_names(self) -> bool:
        """Whether its items are attributes, or entries that count as such."""
        return are_names(self.kind, self.keys)


class Shape:
    """Which objects there are, and which hold which. There is one for each list of parts."""

    def __init__(self, parts: tuple[Part, ...]) -> None:
        self.parts = parts

    def __reduce__(self) -> tuple[object, ...]:
        return shape_of, (self.parts,)


_shapes: WeakValueDictionary[tuple[Part, ...], Shape] = WeakValueDictionary()


def shape_of(parts: tuple[Part, ...]) -> Shape:
    """Return the one shape that has these parts."""
    return _shapes.setdefault(parts, Shape(parts))


class Snapshot(NamedTuple):
    """A shape, and the data in it."""

    shape: Shape
    leaves: tuple[object, ...]  # the items of the containers, with None where they are links
    blobs: tuple[Any, ...]
    types: int  # a hash of the leaves' types, which `==` does not see: 0 is also 0.0 and False

    def attributes(self) -> dict[str, tuple[str, list[object]]]:
        """Return, for each attribute's name, a path to it and all that is kept under that name."""
        found: dict[str, list[object]] = defaultdict(list)
        paths, places = {0: ""}, dict[str, str]()
        leaves, blobs = iter(self.leaves), iter(self.blobs)
        for number, part in enumerate(self.shape.parts):
            if part.kind in kinds.BLOBS:
                found[part.name].append(_shown(part, next(blobs)))
            elif part.kind == "dict" and not part.has_names:
                found[part.name].append(part.keys)
            for at, (name, link) in enumerate(zip(names_in(part), part.links, strict=True)):
                leaf = next(leaves) if part.kind in kinds.CONTAINERS else part.fixed[at]
                key = at if part.keys is None else part.keys[at]
                path = paths[number] + (f".{key}" if part.kind == "object" else f"[{key!r}]")
                paths.setdefault(link, path)
                if part.has_names:
                    places.setdefault(name, path)
                found[name].append(leaf if link == LEAF else self._link(link))
        return {name: (places.get(name, ""), values) for name, values in found.items()}

    def differences(self, other: "Snapshot") -> frozenset[str]:
        """Name the attributes in which two snapshots differ."""
        own, others = ({n: v for n, (_, v) in each.attributes().items()} for each in (self, other))
        names = own.keys() | others.keys()
        return frozenset(
            name for name in names if name and own.get(name, []) != others.get(name, [])
        )

    def covers(self, other: "Snapshot") -> bool:
        """Tell whether another snapshot is the same, but for what this one hides."""
        if self.shape is not other.shape or self.blobs != other.blobs:
            return False
        pairs = zip(self.leaves, other.leaves, strict=True)
        shown = tuple(own if type(own) is Hidden else theirs for own, theirs in pairs)
        return shown == self.leaves and types_of(shown) == self.types

    def _link(self, link: int) -> object:
        part = self.shape.parts[link] if link >= 0 else None
        return Shared(link) if part is None else (part.kind, part.details[:1], part.name)


def types_of(leaves: Iterable[object]) -> int:
    """Hash the types of some leaves, in the same way in every process."""
    return sum(itertools.starmap(type_at, enumerate(leaves)))


def type_at(position: int, leaf: Any) -> int:
    """Return one leaf's share in the hash of types."""
    kind: type = type(leaf)
    inner = 0
    if kind in ATOMS or kind is Hidden:
        inner = int(copysign(1, leaf)) if kind in (float, np.float64) and not leaf else 0
    elif issubclass(kind, tuple):
        inner = _of_whole_numbers(*map(type, leaf)) or types_of(leaf)
    elif issubclass(kind, frozenset):
        inner = sum(type_at(0, item) for item in members_of(leaf))
    elif is_dataclass(kind):
        inner = types_of(getattr(leaf, field.name) for field in fields(kind))
    return hash((position, _code_of(kind), inner))


@lru_cache(1024)
def _of_whole_numbers(*kinds: type) -> int:
    """Hash the types of a tuple's items, or return 0 if their values may count too."""
    are_whole = all(issubclass(kind, int | np.integer) for kind in kinds)
    return hash(tuple(map(_code_of, kinds))) if are_whole else 0


@cache
def _code_of(kind: type) -> int:
    return crc32(kind.__name__.encode())


def _shown(part: Part, blob: Any) -> object:
    if part.kind == "set":
        return f"{{{', '.join(sorted(text for text, _ in blob))}}}"
    return np.frombuffer(blob, part.details[0]).tolist() if _is_bytes(part, blob) else blob


def _is_bytes(part: Part, blob: object) -> bool:
    return part.kind == "array" and type(blob) is bytes  # In a frame it may be slots.


def are_names(kind: kinds.Kind, keys: Keys) -> bool:
    """Tell whether the items of an object are attributes, or entries that count as such."""
    if kind != "dict" or keys is None:
        return kind == "object"
    return len(keys) <= _MAX_NAMED_KEYS and all(type(key) is str and key for key in keys)


def names_in(part: Part) -> Iterator[str]:
    """Yield the name of the attribute that each item of a part lies in."""
    return iter(item_names(part.kind, part.keys, part.name, len(part.links)))


def item_names(kind: kinds.Kind, keys: Keys, holder: str, count: int) -> Sequence[str]:
    """Name the attribute that each item of an object lies in. The object lies in `holder`."""
    if keys is None or not are_names(kind, keys):
        return [holder] * count
    # Several dictionaries often have the same keys, such as the agents of a game.
    return keys if kind == "object" else [f"{holder}.{key}" for key in keys]
