"""A live copy of a simulator, which is set to a snapshot and read back by what has changed."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import chain, compress, count
from math import inf
from operator import is_not
from typing import Any, NamedTuple

import numpy as np

from shieldc.program import distributions, input_of
from shieldc.program.primitives import is_float, is_truth
from shieldc.tracing.heap import kinds
from shieldc.tracing.heap.constants import ATOMS, is_atom
from shieldc.tracing.heap.hiding import COLLECTIONS, Hidden, Log
from shieldc.tracing.heap.root import Root
from shieldc.tracing.heap.snapshots import LEAF, Shared, Snapshot, names_in, type_at
from shieldc.tracing.heap.snapshotter import NO_LEAF, Snapshotter
from shieldc.tracing.values.numbers import traced


class _Place(NamedTuple):
    """Where one item lies."""

    container: Any  # a list, a dictionary, or the attributes of an object
    key: object
    name: str  # of the attribute that it lies in
    is_attribute: bool  # whether it is that attribute itself


class Copy:
    """A live simulator that can be set to any snapshot of one shape.

    A run that leaves the shape alone costs one pass over the items, at the speed of C, and then
    only as much as it has changed.
    """

    def __init__(self, snapshot: Snapshot, snapshotter: Snapshotter) -> None:
        self._snapshotter, self.snapshot = snapshotter, snapshot
        self._hidden: dict[tuple[int, Hidden], object] = {}
        self._changed: list[int] | None = None  # as of the last reading, if nothing ran since
        self._build()

    def load(self, snapshot: Snapshot) -> None:
        """Undo the last run, and take on a snapshot of the same shape."""
        objects, places = self._objects, self._places
        changed = self._scan() if self._changed is None else self._changed
        if changed is _RESHAPED or (changed and changed[-1] >= len(places)):
            self._refill()
        else:
            for at in changed:
                container, key, _, _ = places[at]
                container[key] = objects[at]
        before, self.snapshot, self._changed = self.snapshot, snapshot, None
        if snapshot is not before:
            for at in compress(count(), map(is_not, snapshot.leaves, before.leaves)):
                container, key, _, _ = places[at]
                container[key] = objects[at] = self._live(at, snapshot.leaves[at])
        if self._has_reshaped_array():
            self._build()
            return
        for (kind, blob), content in zip(self._blobs, snapshot.blobs, strict=True):
            if kind == "array" and blob.flags.writeable:
                if blob.tobytes() != content:
                    blob.flat = np.frombuffer(content, blob.dtype)
            elif kinds.blob_of(kind, blob) != content:
                self._build()
                return

    def touch(self) -> None:
        """Note that code has run on the copy since it was last read."""
        self._changed = None

    def read(self) -> Snapshot:
        """Return a snapshot of the copy as it is now."""
        self._changed = changed = self._scan()
        snapshot, snapshotter, places = self.snapshot, self._snapshotter, self._places
        if changed is _RESHAPED or (changed and changed[-1] >= len(places)):
            return snapshotter.take(self.root)
        if self._has_reshaped_array():
            return snapshotter.take(self.root)
        leaves, types, new_arrays = snapshot.leaves, snapshot.types, dict[int, Any]()
        for at in changed:
            container, key, name, is_attribute = places[at]
            value = leaf = container[key]
            if at in self._links:
                blob = self._links[at]
                if blob is None or not self._takes_over(value, blob, new_arrays):
                    return snapshotter.take(self.root)
                new_arrays[blob] = value
                continue
            if type(value) not in ATOMS or name in snapshotter.special:
                leaf = snapshotter.leaf(name, value, is_attribute)
                if leaf is NO_LEAF or type(value) in COLLECTIONS:
                    return snapshotter.take(self.root)
            if leaf is not leaves[at]:
                if leaves is snapshot.leaves:
                    leaves = list(leaves)  # type: ignore[assignment]
                if type(leaf) is not int or type(leaves[at]) is not int:
                    types += type_at(at, leaf) - type_at(at, leaves[at])
                leaves[at] = leaf  # type: ignore[index]
        blobs = [
            new_arrays.get(at, blob).tobytes() if kind == "array" else kinds.blob_of(kind, blob)
            for at, (kind, blob) in enumerate(self._blobs)
        ]
        if blobs == [*snapshot.blobs]:
            return (
                snapshot
                if leaves is snapshot.leaves
                else Snapshot(snapshot.shape, tuple(leaves), snapshot.blobs, types)
            )
        if self._has_pickles:  # Such an object may have come to hold another.
            return snapshotter.take(self.root)
        # What has not changed stays one object, however many snapshots have it.
        kept = tuple(
            [old if old == new else new for old, new in zip(snapshot.blobs, blobs, strict=True)]
        )
        return Snapshot(snapshot.shape, tuple(leaves), kept, types)

    def note_changes(self, names: set[str], after: Snapshot | None) -> None:
        """Add the bare names under which the last run has left another value. It gave `after`."""
        changed = self._changed = self._scan() if self._changed is None else self._changed
        places = self._places
        if changed is _RESHAPED or (changed and changed[-1] >= len(places)):
            names |= self._names_in_reshaped()
        else:
            for at in changed:
                container, key, name, _ = places[at]
                if name not in names and not _is_same(container[key], self._objects[at]):
                    names.add(name)
        if after is None or after.blobs is not self.snapshot.blobs:
            for name, (kind, blob), content in zip(
                self._blob_names, self._blobs, self.snapshot.blobs, strict=True
            ):
                if name not in names and kinds.blob_of(kind, blob) != content:
                    names.add(name)

    def _has_reshaped_array(self) -> bool:
        """Tell whether code has assigned to an array's `shape` or `dtype`."""
        for array, shape, dtype in self._layouts:
            if array.shape != shape or array.dtype is not dtype:
                return True
        return False

    def _names_in_reshaped(self) -> set[str]:
        names, objects = set[str](), iter(self._objects)
        parts = (part for part in self.snapshot.shape.parts if part.kind in kinds.CONTAINERS)
        for part, container in zip(parts, self._containers, strict=True):
            keys = range(len(part.links)) if part.keys is None else part.keys
            now = range(len(container)) if part.keys is None else list(container)
            if part.kind == "object":
                names |= {*keys} ^ {*now}
            elif list(now) != list(keys):
                names.add(part.name)
            for key, name, before in zip(keys, names_in(part), objects, strict=False):
                if key in now and not _is_same(container[key], before):
                    names.add(name)
        return names - self._snapshotter.settings.absent

    def _takes_over(self, value: Any, blob: int, others: Mapping[int, object]) -> bool:
        """Tell whether a new array merely takes the place of an old one."""
        old = self._blobs[blob][1]
        return (
            type(value) is np.ndarray
            and kinds.stands_alone(value)
            and value.dtype == old.dtype
            and value.shape == old.shape
            and value.strides == old.strides
            and value.flags.writeable == old.flags.writeable
            and id(value) not in self._snapshotter.outside
            and id(value) not in self._ids
            and all(value is not other for other in others.values())
        )

    def _scan(self) -> list[int]:
        """Return the positions whose items are other objects now, or `_RESHAPED`."""
        if list(map(len, self._containers)) != self._lengths:
            for name in self._snapshotter.settings.absent:
                for attributes in self.attributes:
                    attributes.pop(name, None)
            self._snapshotter.lost_something = True
            if list(map(len, self._containers)) != self._lengths:
                return _RESHAPED
        changed = list(
            compress(count(), map(is_not, chain.from_iterable(self._views), self._objects))
        )
        # An attribute that is deleted and set again moves, and shifts those after it.
        for at in changed:
            if (
                at < len(self._places)
                and self._places[at].container[self._places[at].key] is self._objects[at]
            ):
                return _RESHAPED
        return changed

    def _refill(self) -> None:
        objects = iter(self._objects)
        for container, keys, length in zip(
            self._containers, self._keys, self._lengths, strict=True
        ):
            container.clear()
            for at in range(length):
                if keys is None:
                    container.append(next(objects))
                else:
                    container[keys[at]] = next(objects)

    def _live(self, at: int, leaf: object) -> object:
        """Return the object that a leaf stands for."""
        if type(leaf) is not Hidden:
            return leaf
        if (at, leaf) not in self._hidden:
            name, kind = self._places[at].name, leaf.kind
            if kind in COLLECTIONS:
                self._hidden[at, leaf] = Log(name, kind)
            else:
                span = self._snapshotter.settings.unknown.get(name, (-inf, inf))
                values = distributions.anything(
                    not is_float(kind), *((0, 1) if is_truth(kind) else span)
                )
                self._hidden[at, leaf] = traced(
                    input_of("hidden", f"{name}{at}", kind, values, name)
                )
        return self._hidden[at, leaf]

    def _made(self, kind: kinds.Kind, details: tuple[Any, ...], items: Sequence[Any]) -> Any:
        return kinds.made(kind, details, items)

    def _own_array(self, array: Any) -> object:
        """Return what the copy has for an array of which there is no view."""
        return array

    def _build(self) -> None:
        parts, shared = self.snapshot.shape.parts, self._snapshotter.constants.items
        numbers = [number for number, part in enumerate(parts) if part.kind in kinds.BLOBS]
        contents = dict(zip(numbers, self.snapshot.blobs, strict=True))
        built: dict[int, Any] = {}
        bases = {part.links[0] for part in parts if part.kind == "view"}

        def follow(link: int, leaf: object) -> Any:
            if link < 0:
                return leaf if link == LEAF else shared[-2 - link]
            if link not in built:
                kind, details, _, links, fixed, *_ = parts[link]
                details = tuple(shared[d.number] if type(d) is Shared else d for d in details)
                live = [self._live(-1, item) for item in fixed]
                items = [contents[link]] if link in contents else list(map(follow, links, live))
                built[link] = self._made(kind, details, items)
                if kind == "array" and link not in bases:
                    built[link] = self._own_array(built[link])
            return built[link]

        self.root: Root = follow(0, None)
        self.classes: set[type] = set()
        self._containers: list[Any] = []
        self._keys: list[tuple[Any, ...] | None] = []
        self.attributes: list[Any] = []
        self._lengths: list[int] = []
        self._places: list[_Place] = []
        self._objects: list[object] = []
        self._links: dict[int, int | None] = {}  # to the blob, for an array that has one holder
        holders = Counter(link for part in parts for link in part.links)
        lone = {
            n: at for at, n in enumerate(numbers) if parts[n].kind == "array" and holders[n] == 1
        }
        dictionaries = []
        for number, part in enumerate(parts):
            if part.kind not in kinds.CONTAINERS:
                continue
            container = follow(number, None)
            if part.kind == "dict":
                dictionaries.append(container)
            elif part.kind != "list":
                self.classes.add(type(container))
                self.attributes.append(container := kinds.attributes_of(container))
            self._containers.append(container)
            self._keys.append(part.keys)
            self._lengths.append(len(part.links))
            keys, is_named = part.keys or range(len(part.links)), part.has_names
            for key, name, link in zip(keys, names_in(part), part.links, strict=True):
                at = len(self._places)
                self._places.append(_Place(container, key, name, is_named))
                self._objects.append(follow(link, self._live(at, self.snapshot.leaves[at])))
                if link != LEAF:
                    self._links[at] = lone.get(link)
        self._refill()
        self._views = [
            c if keys is None else c.values()
            for c, keys in zip(self._containers, self._keys, strict=True)
        ]
        self._views += dictionaries  # for their keys
        self._objects += chain.from_iterable(dictionaries)
        self._blobs = [(parts[number].kind, follow(number, None)) for number in numbers]
        self._has_pickles = any(kind == "pickle" for kind, _ in self._blobs)
        self._layouts = [(a, a.shape, a.dtype) for _, a in self._blobs if type(a) is np.ndarray]
        self._blob_names = [parts[number].name for number in numbers]
        self._ids = {*map(id, built.values()), *map(id, shared)}
        self._changed = None


_RESHAPED: list[int] = [-1]


def _is_same(first: object, second: object) -> bool:
    """Compare data by value, since identities need not last on the way to another process."""
    is_data = type(first) is type(second) and is_atom(first) and is_atom(second)
    return first is second or (is_data and (first == second or repr(first) == repr(second)))
