"""All that a simulator holds at one moment, as a value: equal snapshots have equal futures."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import numpy as np

from shieldc.tracing import kinds
from shieldc.tracing.arrays import UnknownArray
from shieldc.tracing.constants import ATOMS, Constants, is_atom
from shieldc.tracing.expressions import Bounds, range_of
from shieldc.tracing.generators import note_fixed_seed, stand_in_for
from shieldc.tracing.hiding import COLLECTIONS, NUMBERS, Log, Retry, Settings, hidden
from shieldc.tracing.paths import current
from shieldc.tracing.signals import Untraceable
from shieldc.tracing.splitting import value_if_known
from shieldc.tracing.unknown import Unknown, has_unknown
from shieldc_runtime import ModelError

LEAF = -1  # In `Part.links`. Other parts are numbered from 0, and shared objects from -2 down.
NO_LEAF = object()
# These have the same value in every snapshot. The first is given a forking generator.
_FIXED = {"_np_random": np.random.default_rng(0), "_np_random_seed": 0, "render_mode": None}
_MAX_NAMED_KEYS = 64


class Shared(NamedTuple):
    """Among a part's details: a class or function, by its number among the constants."""

    number: int


class Part(NamedTuple):
    """One object of a snapshot."""

    kind: kinds.Kind
    details: tuple[Any, ...]
    keys: tuple[Any, ...] | None
    links: tuple[int, ...]  # for each item
    fixed: tuple[Any, ...]  # the items of an immutable object, with None where they are links
    name: str  # of the attribute that it lies in

    @property
    def has_names(self) -> bool:
        """Whether its items are attributes, or entries that count as such."""
        return _are_names(self.kind, self.keys)


class Shape:
    """Which objects there are, and which hold which. There is one for each list of parts."""

    def __init__(self, parts: tuple[Part, ...]) -> None:
        self.parts = parts

    def __reduce__(self) -> tuple[Any, ...]:
        return shape_of, (self.parts,)


_shapes: WeakValueDictionary[tuple[Part, ...], Shape] = WeakValueDictionary()


def shape_of(parts: tuple[Part, ...]) -> Shape:
    """Return the one shape that has these parts."""
    return _shapes.setdefault(parts, Shape(parts))


class Snapshot(NamedTuple):
    """A shape, and the data in it."""

    shape: Shape
    leaves: tuple[Any, ...]  # the items of the containers, with None where they are links
    blobs: tuple[Any, ...]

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

    def _link(self, link: int) -> object:
        part = self.shape.parts[link] if link >= 0 else None
        return Shared(link) if part is None else (part.kind, part.details[:1], part.name)


def _shown(part: Part, blob: Any) -> object:
    return np.frombuffer(blob, part.details[0]).tolist() if part.kind == "array" else blob


def _are_names(kind: kinds.Kind, keys: Any) -> bool:
    if kind != "dict":
        return kind == "object"
    return len(keys) <= _MAX_NAMED_KEYS and all(type(key) is str and key for key in keys)


def names_in(part: Part) -> Iterator[str]:
    """Yield the name of the attribute that each item of a part lies in."""
    return iter(_names(part.kind, part.keys, part.name, len(part.links)))


def _names(kind: kinds.Kind, keys: Any, holder: str, count: int) -> Sequence[str]:
    if not _are_names(kind, keys):
        return [holder] * count
    # Several dictionaries often have the same keys, such as the agents of a game.
    return keys if kind == "object" else [f"{holder}.{key}" for key in keys]


class Camera:
    """Takes snapshots, hiding and sharing as the settings say."""

    def __init__(
        self,
        settings: Settings,
        constants: Constants,
        read: frozenset[str],
        ignored: frozenset[str],
    ) -> None:
        """`read` names the attributes that the code reads, and `ignored` those that it may keep."""
        self.settings, self.constants, self._read, self.ignored = settings, constants, read, ignored
        self.special = {*settings.absent, *settings.unknown, *_FIXED}
        self.skipped: Collection[int] = ()  # the ids of the real wrappers that are left out
        self.spans: list[tuple[str, Bounds]] | None = None  # if wanted: of what was hidden
        self.lost_something = False  # whether a known value was hidden

    def take(
        self, root: object, *, without: frozenset[str] = frozenset(), exactly: bool = False
    ) -> Snapshot:
        """Take a snapshot, leaving out some attributes. `exactly` hides nothing."""
        objects, names, numbers = [root], [""], {id(root): 0}
        parts, leaves, blobs, hidden_ones = [], [], [], {}
        absent = without if exactly else without | self.settings.absent
        for value, name in zip(objects, names, strict=True):
            kind, details, keys, items = kinds.opened(value)
            if kind == "object" and keys is not None and not absent.isdisjoint(keys):
                self.lost_something = True
                items = [item for key, item in zip(keys, items, strict=True) if key not in absent]
                keys = [key for key in keys if key not in absent]
            is_named, links, own = _are_names(kind, keys), [], []
            for item_name, item in zip(_names(kind, keys, name, len(items)), items, strict=True):
                if type(item) in ATOMS and item_name not in self.special:
                    links.append(LEAF)
                    own.append(item)
                    continue
                if kind == "object" and item_name in _FIXED and not _is_harmless_mode(item):
                    item = _FIXED[item_name]
                leaf = _exactly(item) if exactly else self.leaf(item_name, item, is_named)
                if leaf is NO_LEAF:
                    while id(item) in self.skipped:
                        item = item.env
                    link = numbers.get(id(item))
                    if link is None and (link := self._shared(item_name, item, kind)) is None:
                        link = numbers[id(item)] = len(objects)
                        objects.append(item)
                        names.append(item_name)
                    leaf = item if link == LEAF else None
                else:
                    link = LEAF
                    if type(item) in COLLECTIONS:
                        base = getattr(item, "base", None)
                        hidden_ones[id(item if base is None else base)] = item_name
                links.append(link)
                own.append(leaf)
            if kind in kinds.BLOBS:
                blobs.append(self._blob(kind, value, name))
            elif kind in kinds.CONTAINERS:
                leaves += own
            fixed = () if kind in kinds.CONTAINERS else tuple(own)
            details = tuple(map(self._detail, details))
            parts.append(
                Part(
                    kind, details, None if keys is None else tuple(keys), tuple(links), fixed, name
                )
            )
        if aliased := frozenset(hidden_ones[at] for at in hidden_ones.keys() & numbers.keys()):
            raise Retry(self.settings.revealing(aliased))
        return Snapshot(shape_of(tuple(parts)), tuple(leaves), tuple(blobs))

    def leaf(self, name: str, value: Any, is_attribute: bool) -> object:
        """Return what a snapshot keeps of a value, or `NO_LEAF` if it is an object of its own."""
        kind = type(value)
        if is_attribute and name in self.settings.unknown:
            is_capped = kind in NUMBERS and name in self.settings.capped
            if is_capped and value < self.settings.unknown[name][0]:
                return value
            if kind is Unknown or kind in NUMBERS:
                self.lost_something |= kind is not Unknown
                if self.spans is not None:
                    self.spans.append((name, value.bounds() if kind is Unknown else (value, value)))
                return hidden(type(value.node.example) if kind is Unknown else kind)
            if kind is Log or kind in COLLECTIONS:
                self.lost_something |= kind is not Log
                plain = np.ndarray if kind is UnknownArray else kind
                return hidden(value.kind if kind is Log else plain)
        if kind is Unknown:
            known = value_if_known(current(), value.node)
            return self._needed(name, value).settle() if known is None else known
        if kind is Log:
            raise Untraceable("it keeps a hidden collection", [self._needed(name, value).name])
        if kind is tuple and has_unknown(value):
            value = tuple(self.leaf(name, item, False) for item in value)
        return value if is_atom(value) else NO_LEAF

    def is_ignored(self, name: str) -> bool:
        """Tell whether the spec ignores an attribute, or the dictionary that an entry lies in."""
        return not self.ignored.isdisjoint(name.split("."))

    def _needed(self, name: str, value: Any) -> Any:
        """Return a value that is not known if it must be kept exactly. Else try hiding it."""
        if name in self.settings.exact or self.is_ignored(name):
            return value
        if name in self.settings.unknown:
            raise Retry(self.settings.revealing(frozenset([name])))
        raise Retry(self.settings.hiding(frozenset([name]), self._read))

    def _shared(self, name: str, value: Any, holder: kinds.Kind) -> int | None:
        """Return the link to a shared object, `LEAF` for one that came too late, or None."""
        constants, number = self.constants, self.constants.number_of(value)
        if number is None:
            if (generator := stand_in_for(value)) is not None:
                if name != "_np_random":
                    note_fixed_seed()
                number = constants.number_of(generator)
            elif kinds.is_unchanging(value) or (self.is_ignored(name) and not _can_copy(value)):
                number = constants.share(value)
                return LEAF if number is None else -2 - number
            elif holder in ("object", "cell") and name not in self.settings.unshared:
                number = constants.share_if_large(name, value)
        return None if number is None else -2 - number

    def _detail(self, detail: object) -> object:
        number = self.constants.share(detail) if callable(detail) else None
        return detail if number is None else Shared(number)

    def _blob(self, kind: kinds.Kind, value: object, name: str) -> object:
        if kind != "pickle" or _can_copy(value):
            return kinds.blob_of(kind, value)
        if (
            name not in self.settings.unknown
            and name not in self.settings.exact | self.settings.absent
        ):
            raise Retry(replace(self.settings, absent=self.settings.absent | {name}))
        raise ModelError(
            f"`{name}` holds a {type(value).__name__}, which cannot be copied. If it decides "
            f"nothing, add `explore: {{ignore: [{name}]}}`. Otherwise give a `model`."
        )


def _is_harmless_mode(value: object) -> bool:
    return type(value) is str and value != "human"


def _can_copy(value: object) -> bool:
    try:
        kind = kinds.opened(value)[0]
        return kind != "pickle" or bool(kinds.blob_of(kind, value))
    except Exception:  # Each library refuses in its own way.
        return False


def _exactly(value: Any) -> object:
    if type(value) is Unknown:
        return value.node, *(range_of(v, current().ranges) for v in value.node.variables)
    if type(value) is Log:
        return hidden(value.kind)
    return value if is_atom(value) else NO_LEAF
