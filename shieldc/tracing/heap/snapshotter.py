"""Take a snapshot of a simulator: walk its objects, hiding and sharing as the settings say.

An object that is met twice is one part, and a view of an array links to that array, so a copy has
the aliases of its original. There are three exceptions, and each is sound for its own reason:

- A large value is shared as a read-only copy, unless something else can reach into it.
- An object that a global holds too is shared as it is, and checked with the globals.
- An object that can only be pickled loses its aliases. Those are noted, and must never change.
"""

from collections.abc import Callable, Collection, Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import combinations
from math import inf
from typing import Any

import numpy as np

from shieldc.interpret.splitting import ends_of
from shieldc.program import Value
from shieldc.program.distributions import LARGEST_COUNT
from shieldc.program.primitives import Ends, is_float
from shieldc.tracing.heap import kinds
from shieldc.tracing.heap.aliases import editable_within
from shieldc.tracing.heap.constants import ATOMS, Constants, is_atom, is_large, is_read_only
from shieldc.tracing.heap.hiding import COLLECTIONS, NUMBERS, Log, hidden
from shieldc.tracing.heap.settings import Retry, Settings
from shieldc.tracing.heap.snapshots import (
    LEAF,
    Part,
    Shared,
    Snapshot,
    are_names,
    item_names,
    shape_of,
    types_of,
)
from shieldc.tracing.paths.run import current
from shieldc.tracing.paths.stops import Untraceable
from shieldc.tracing.sets.unordered import unordered
from shieldc.tracing.values.arrays import TracedArray, has_traced
from shieldc.tracing.values.generators import note_fixed_seed, stand_in_for
from shieldc.tracing.values.numbers import Traced, number_of
from shieldc_runtime import ModelError

NO_LEAF = object()
EVERYTHING = "*"  # for the name of an attribute: the simulator itself
# These have the same value in every snapshot. The first is given a forking generator.
_FIXED = {"_np_random": np.random.default_rng(0), "_np_random_seed": 0, "render_mode": None}


@dataclass
class Taking:
    """One snapshot in the making."""

    objects: list[object]  # one for each part
    absent: frozenset[str]
    is_exact: bool
    names: list[str] = field(default_factory=lambda: [""])  # of the attribute that each lies in
    numbers: dict[int, int] = field(default_factory=dict)  # of the parts, by their objects' ids
    # By id, with the name of its attribute: what has been hidden, and what has been shared.
    hidden: dict[int, str] = field(default_factory=dict)
    shared: dict[int, str] = field(default_factory=dict)
    large: dict[bytes, list[int]] = field(default_factory=dict)  # ids, by content
    parts: list[Part] = field(default_factory=list)
    leaves: list[object] = field(default_factory=list)
    blobs: list[object] = field(default_factory=list)


class Snapshotter:
    """Takes snapshots of one simulator, and of its copies."""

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
        self.outside: Mapping[int, object] = {}  # by id: the objects that globals hold
        self.parted: dict[str, str] = {}  # attributes, each with one whose pickle holds it too
        self.spans: list[tuple[str, Ends]] | None = None  # if wanted: of what was hidden
        self.lost_something = False  # whether a known value was hidden

    def take(self, root: object, *, without: frozenset[str] = frozenset()) -> Snapshot:
        """Take a snapshot, leaving out some attributes."""
        return self._finished(self._begun(root, without | self.settings.absent, exactly=False))

    def describer(self, first: object) -> Callable[[object], Hashable]:
        """Return what describes a root exactly, along with all objects that `first` holds now.

        A caller may keep any of those, so they count even once the root has let go of them.
        """
        known = self._begun(first, frozenset(), exactly=True)

        def describe(root: object) -> Hashable:
            taking = self._begun(root, frozenset(), exactly=True)
            for value, name in zip(known.objects, known.names, strict=True):
                if taking.numbers.setdefault(id(value), len(taking.objects)) == len(taking.objects):
                    taking.objects.append(value)
                    taking.names.append(name)
            self._add_parts(taking)
            return self._finished(taking), tuple(taking.numbers[id(o)] for o in known.objects)

        return describe

    def _begun(self, root: object, absent: frozenset[str], *, exactly: bool) -> Taking:
        taking = Taking([root], absent, exactly)
        taking.numbers[id(root)] = 0
        self._add_parts(taking)
        return taking

    def _add_parts(self, taking: Taking) -> None:
        while (at := len(taking.parts)) < len(taking.objects):
            self._add_part(taking, taking.objects[at], taking.names[at])

    def _finished(self, taking: Taking) -> Snapshot:
        self._check_aliases(taking)
        shape, leaves = shape_of(tuple(taking.parts)), tuple(taking.leaves)
        return Snapshot(shape, leaves, tuple(taking.blobs), types_of(leaves))

    def leaf(self, name: str, value: Any, is_attribute: bool, index: int | None = None) -> object:
        """Return what a snapshot keeps of a value, or `NO_LEAF` if it is an object of its own."""
        kind = type(value)
        if kind is tuple and ATOMS.issuperset(map(type, value)):  # the usual case, made quick
            return value
        if is_attribute and name in self.settings.unknown:
            is_capped = kind in NUMBERS and name in self.settings.capped
            if is_capped and value < self.settings.unknown[name][0]:
                return value
            if kind is Traced or kind in NUMBERS:
                self.lost_something |= kind is not Traced
                if kind is Traced:
                    self._check_count(name, value.value)
                if self.spans is not None:
                    ends = current().ends(value.value) if kind is Traced else (value, value)
                    self.spans.append((name, ends or (-inf, inf)))
                return hidden(value.__class__)
            if kind is Log or kind in COLLECTIONS:
                self.lost_something |= kind is not Log
                return hidden(value.__class__)
        if kind is Traced:
            known = current().known(value.value)
            return number_of(self._needed(name, value)) if known is None else known
        if kind is Log:
            raise Untraceable("it keeps a hidden collection", [self._needed(name, value).name])
        if kind is tuple and has_traced(value):
            value = tuple(self.leaf(name, item, False) for item in value)
        return unordered(value) if is_atom(value) else NO_LEAF

    def is_ignored(self, name: str) -> bool:
        """Tell whether the spec ignores an attribute, or the dictionary that an entry lies in."""
        return not self.ignored.isdisjoint(name.split("."))

    def _check_count(self, name: str, value: Value) -> None:
        """Stop hiding a whole number that multiplies itself, and so may pass any count."""
        if value.kind is int and _may_outgrow_counts(name, value):
            if name not in self.settings.unknown:
                raise ModelError(
                    f"`{name}` multiplies itself, and may pass any bound. Name it under `state`."
                )
            raise Retry(self.settings.revealing(frozenset([name])))

    def _stored(self, array: TracedArray, name: str) -> object:
        """Return what to take apart in place of a traced array: a plain one, once it is known."""
        items = [self.leaf(name, item, False) for item in array.items.flat]
        return np.array(items, array.dtype).reshape(array.items.shape)

    def _add_part(self, taking: Taking, value: object, name: str) -> None:
        if type(value) is TracedArray and not taking.is_exact:
            value = self._stored(value, name)
        kind, details, keys, items = kinds.opened(value, self.settings.orders_attributes)
        if kind == "view" and self._share_base(taking, name, *items):
            (value := np.array(value)).flags.writeable = False
            kind, details, keys, items = kinds.opened(value)
        if kind == "object" and keys is not None and not taking.absent.isdisjoint(keys):
            self.lost_something = True
            kept = {k: item for k, item in zip(keys, items, strict=True) if k not in taking.absent}
            keys, items = list(kept), kept.values()
        is_named, links, own = are_names(kind, keys), [], []
        names = item_names(kind, keys, name, len(items))
        for index, (item_name, item) in enumerate(zip(names, items, strict=True)):
            link, leaf = LEAF, item
            if type(item) not in ATOMS or item_name in self.special:
                link, leaf = self._item(taking, kind, item_name, item, None if is_named else index)
            links.append(link)
            own.append(leaf)
        if kind in kinds.BLOBS:
            taking.blobs.append(self._blob(kind, value, name))
        elif kind in kinds.CONTAINERS:
            taking.leaves += own
        fixed = () if kind in kinds.CONTAINERS else tuple(own)
        details, keys = tuple(map(self._detail, details)), None if keys is None else tuple(keys)
        types = types_of(fixed if is_named or keys is None else keys)
        taking.parts.append(Part(kind, details, keys, tuple(links), fixed, name, types))

    def _item(
        self, taking: Taking, holder: kinds.Kind, name: str, item: Any, index: int | None
    ) -> tuple[int, object]:
        """Return an item's link, and its leaf if that is `LEAF`. An attribute has no `index`."""
        if holder == "object" and name in _FIXED and not _is_harmless_mode(item):
            item = _FIXED[name]
        leaf = _exactly(item) if taking.is_exact else self.leaf(name, item, index is None, index)
        if leaf is not NO_LEAF:
            if type(item) in COLLECTIONS:
                base = item.base if type(item) is np.ndarray else None
                taking.hidden[id(item if base is None else base)] = name
            return LEAF, leaf
        while id(item) in self.skipped:
            item = item.env
        link = taking.numbers.get(id(item))
        if link is None and (link := self._shared(taking, name, item, holder)) is None:
            link = taking.numbers[id(item)] = len(taking.objects)
            taking.objects.append(item)
            taking.names.append(name)
        return link, item if link == LEAF else None

    def _check_aliases(self, taking: Taking) -> None:
        copied = taking.numbers.keys()
        if names := frozenset(taking.hidden[at] for at in taking.hidden.keys() & copied):
            raise Retry(self.settings.revealing(names))
        if names := frozenset(taking.shared[at] for at in taking.shared.keys() & copied):
            raise Retry(self.settings.unsharing(names))
        named = list(zip(taking.objects, taking.names, strict=True))
        for part, (value, name) in zip(taking.parts, named, strict=True):
            for at in editable_within([value]) & copied if part.kind == "pickle" else ():
                if at != id(value):
                    other = taking.names[taking.numbers[at]]
                    self.parted[EVERYTHING if other in ("", "env") else other] = name
        arrays = [(value.items, name) for value, name in named if type(value) is TracedArray]
        for (first, name), (second, other_name) in combinations(arrays, 2):
            if np.shares_memory(first, second):
                raise ModelError(f"`{other_name}` shares its data with `{name}`. Copy it.")

    def _needed(self, name: str, value: Any) -> Any:
        """Return a value that is not known if it must be kept exactly. Else try hiding it."""
        if name in self.settings.exact or self.is_ignored(name):
            return value
        if name in self.settings.unknown:
            raise Retry(self.settings.revealing(frozenset([name])))
        raise Retry(self.settings.hiding(frozenset([name]), self._read))

    def _shared(self, taking: Taking, name: str, value: Any, holder: kinds.Kind) -> int | None:
        """Return the link to a shared object, `LEAF` for one that came too late, or None."""
        constants, number = self.constants, self.constants.number_of(value)
        if number is not None:
            return -2 - number
        if (generator := stand_in_for(value)) is not None:
            if name != "_np_random":
                note_fixed_seed()
            number = constants.number_of(generator)
        elif kinds.is_unchanging(value) or (self.is_ignored(name) and not _can_copy(value)):
            number = constants.share_unchanging(name, value)
            return LEAF if number is None else -2 - number
        elif id(value) in self.outside:
            number = constants.share_watched(name, value)
        elif is_read_only(value):
            raise Retry(self.settings.unsharing([value.attribute]))
        elif holder in ("object", "cell") and name not in self.settings.unshared:
            number = constants.share_if_large(name, value, taking.large)
            if number is not None and name not in constants.tables:
                taking.shared |= dict.fromkeys(editable_within([value]), name)
        return None if number is None else -2 - number

    def _share_base(self, taking: Taking, name: str, base: object) -> bool:
        """Tell whether a view can be a read-only copy, since its base is too large to be copied."""
        if name in self.settings.unshared or id(base) in self.outside or not is_large(base):
            return False
        taking.shared[id(base)] = name
        self.constants.array_names.add(name)
        return True

    def _detail(self, detail: object) -> object:
        number = self.constants.share(detail) if callable(detail) else None
        return detail if number is None else Shared(number)

    def _blob(self, kind: kinds.Kind, value: object, name: str) -> object:
        if kind != "pickle" or _can_copy(value):
            return kinds.blob_of(kind, value)
        settings = self.settings
        if name not in settings.exact.union(settings.unknown, settings.absent):
            raise Retry(replace(settings, absent=settings.absent | {name}))
        raise ModelError(
            f"`{name}` holds a {type(value).__name__}, which cannot be copied. If it decides "
            f"nothing, add `explore: {{ignore: [{name}]}}`. Otherwise give a `model`."
        )


@lru_cache(4096)
def _may_outgrow_counts(name: str, value: Value) -> bool:
    if all(each.attribute != name for each in value.inputs):
        return False
    others = [each for each in value.inputs if each.attribute != name and not is_float(each.kind)]
    ends = ends_of(value, {each: (1, 1) for each in others if each.attribute})
    return ends is not None and max(-ends[0], ends[1]) > 1.001 * LARGEST_COUNT


def _is_harmless_mode(value: object) -> bool:
    return type(value) is str and value != "human"


def _can_copy(value: object) -> bool:
    try:
        kind = kinds.opened(value)[0]
        return kind != "pickle" or bool(kinds.blob_of(kind, value))
    except Exception:  # Each library refuses in its own way.
        return False


def _exactly(value: Any) -> object:
    if type(value) is Traced:
        return value.value, *map(current().ends, value.value.inputs)
    if type(value) is Log:
        return hidden(value.kind)
    return value if is_atom(value) else NO_LEAF
