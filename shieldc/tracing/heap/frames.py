"""Split a snapshot into the numbers that vary in play, and a **frame**: all the rest.

States with one frame can share the code of a step, which takes their numbers as its inputs.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from shieldc.interpret.splitting import hidden_in
from shieldc.program.primitives import Number, is_truth
from shieldc.program.primitives.registry import KINDS
from shieldc.tracing.heap import kinds
from shieldc.tracing.heap.constants import is_atom
from shieldc.tracing.heap.copies import Copy
from shieldc.tracing.heap.snapshots import LEAF, Shape, Snapshot, names_in, types_of
from shieldc.tracing.heap.snapshotter import NO_LEAF, Snapshotter, Taking
from shieldc.tracing.sets.unordered import UnorderedSet, members_of, unordered
from shieldc.tracing.values.arrays import Selected, TracedArray, from_items, has_traced, settled
from shieldc.tracing.values.numbers import Traced, number_of
from shieldc.tracing.values.positions import Positions
from shieldc.tracing.values.records import mapped
from shieldc.tracing.values.shaping import writable

_MANY = 64  # numbers in one attribute. More stay in the frame, unless they are traced.


class Slot:
    """In a frame, the place of a number. There is one for each type."""


_SLOTS = {kind: Slot() for kind in KINDS}


class _Plan(NamedTuple):
    """For each leaf and each blob of a shape: its attribute's name, and whether it varies."""

    leaves: list[tuple[str, bool]]
    blobs: list[tuple[str, bool, Any]]  # also its dtype, if it is an array


class Split(NamedTuple):
    """A snapshot, taken apart."""

    frame: Snapshot
    numbers: list[Number]
    names: list[str]  # of the attribute that each lies in


class Framing:
    """Splits the snapshots of one simulator."""

    def __init__(self, varying: frozenset[str], *, keeps_truths: bool) -> None:
        """`varying` has bare names. With `keeps_truths`, those stay in the frame."""
        self._varying, self._plan = varying, cache(self._plan_of)
        self._kinds = {kind for kind in KINDS if not (keeps_truths and is_truth(kind))}

    def split(self, snapshot: Snapshot) -> Split:
        """Take the numbers out of a snapshot, in which some may be traced."""
        numbers, names, plan = list[Number](), list[str](), self._plan(snapshot.shape)

        def lifted(value: object, name: str, varies: bool) -> object:
            def slot(item: object) -> object:
                if type(item) is not Traced and not (varies and type(item) in self._kinds):
                    return item
                numbers.append(item)
                names.append(name)
                return _SLOTS[item.__class__]

            return value if value is None else mapped(value, slot)

        leaves = [lifted(leaf, *at) for leaf, at in zip(snapshot.leaves, plan.leaves, strict=True)]
        blobs = []
        for blob, (name, varies, dtype) in zip(snapshot.blobs, plan.blobs, strict=True):
            items = tuple(np.frombuffer(blob, dtype)) if varies and type(blob) is bytes else blob
            blobs.append(lifted(items, name, True) if type(items) is tuple else blob)
        frame = Snapshot(snapshot.shape, tuple(leaves), tuple(blobs), types_of(leaves))
        return Split(frame, numbers, names)

    def filled(self, frame: Snapshot, numbers: Iterable[Number]) -> Snapshot:
        """Undo `split`."""
        given = iter(numbers)

        def number(item: object) -> object:
            return next(given) if type(item) is Slot else item

        leaves = tuple([leaf if leaf is None else mapped(leaf, number) for leaf in frame.leaves])
        blobs = []
        for blob, (_, _, dtype) in zip(frame.blobs, self._plan(frame.shape).blobs, strict=True):
            items = mapped(blob, number) if type(blob) is tuple else None
            is_known = items is not None and not has_traced(items)
            blobs.append(np.array(items, dtype).tobytes() if is_known else items or blob)
        return Snapshot(frame.shape, leaves, tuple(blobs), types_of(leaves))

    def varies(self, name: str) -> bool:
        """Tell whether an attribute, or the dictionary that an entry lies in, may vary."""
        return name.partition(".")[0] in self._varying

    def _plan_of(self, shape: Shape) -> _Plan:
        containers = (part for part in shape.parts if part.kind in kinds.CONTAINERS)
        places = [
            each for part in containers for each in zip(names_in(part), part.links, strict=True)
        ]
        counts = Counter(name for name, link in places if link == LEAF)
        bases, blobs = {part.links[0] for part in shape.parts if part.kind == "view"}, []
        for number, part in enumerate(shape.parts):
            if part.kind == "array":
                dtype, sizes, _, is_writable = part.details
                is_small = dtype.type in KINDS and dtype.isnative and 0 < np.prod(sizes) <= _MANY
                is_free = is_small and is_writable and number not in bases
                blobs.append((part.name, bool(is_free and self.varies(part.name)), dtype))
            elif part.kind in kinds.BLOBS:
                blobs.append((part.name, False, None))
        return _Plan([(n, self.varies(n) and counts[n] <= _MANY) for n, _ in places], blobs)


class FrameSnapshotter(Snapshotter):
    """Keeps traced numbers as they are, wherever a frame can have a slot."""

    originals: dict[int, object]  # by the id of the table that stands in for each

    def _begun(self, root: object, absent: frozenset[str], *, exactly: bool) -> Taking:
        self._items: dict[int, tuple[object, tuple[Number, ...]]] = {}
        return super()._begun(root, absent, exactly=exactly)

    def leaf(self, name: str, value: Any, is_attribute: bool, index: int | None = None) -> object:
        """Return a traced number, or a record with some, and else what any snapshot keeps."""
        is_hidden = is_attribute and name in self.settings.unknown
        if type(value) is Traced and not is_hidden:
            return value
        if type(value) is Traced and name in self.settings.capped and not hidden_in(value.value):
            value = number_of(value)
        found = super().leaf(name, value, is_attribute) if not _is_record(value) else NO_LEAF
        return unordered(value) if found is NO_LEAF and _is_record(value) else found

    def _item(
        self, taking: Taking, holder: kinds.Kind, name: str, item: Any, index: int | None
    ) -> tuple[int, object]:
        item = (
            self.originals.get(id(item)) if id(item) in self.originals else Selected.unwrapped(item)
        )
        if holder not in kinds.CONTAINERS and (type(item) is Traced or _is_record(item)):
            item = mapped(item, number_of)
        return super()._item(taking, holder, name, item, index)

    def _stored(self, array: TracedArray, name: str) -> object:
        if array.items.base is not None and not kinds.stands_alone(array.items):
            raise ValueError(f"`{name}` is a view of another array")
        items = tuple(array.items.flat)
        example = np.zeros_like(array.items, array.dtype) if has_traced(items) else array.plain()
        example = example.copy("K")
        example.flags.writeable = array.items.flags.writeable
        if has_traced(items):
            self._items[id(example)] = example, items
        return example

    def _blob(self, kind: kinds.Kind, value: object, name: str) -> object:
        found = self._items.get(id(value))
        return super()._blob(kind, value, name) if found is None else found[1]


def _is_record(value: object) -> bool:
    """Tell whether a value is immutable data with a traced number somewhere in it."""
    parts: list[object] = []
    mapped(value, lambda part: parts.append(part) or part)  # type: ignore[func-returns-value]
    are_data = all(type(part) is Traced or is_atom(part) for part in parts)
    return are_data and type(value) is not Traced and Traced in map(type, parts)


class _SearchableSet(UnorderedSet):
    """A set of the state's, in which a traced member is looked for with one branch."""

    def __contains__(self, item: object) -> bool:
        if not self:
            return False
        at = Positions(members_of(self)).of(item) if has_traced(item) else None
        return set.__contains__(self, settled(item)) if at is None else bool(at >= 0)

    def discard(self, item: object) -> None:
        if item in self:
            set.discard(self, settled(item))


class FrameCopy(Copy):
    """A copy of a snapshot that has traced numbers. There are few runs, so each starts anew."""

    def load(self, snapshot: Snapshot) -> None:
        """Build the copy again."""
        self.snapshot = snapshot
        self._build()

    def _made(self, kind: kinds.Kind, details: tuple[Any, ...], items: Sequence[Any]) -> Any:
        if kind == "array" and type(items[0]) is tuple:
            array = writable(np.zeros(details[1], details[0], details[2]))
            array.items[...] = from_items(items[0], details[1])
            return array
        made = super()._made(kind, details, items)
        return _SearchableSet(made) if kind == "set" else made

    def unaliased_attributes(self) -> Iterator[tuple[int, Any, str]]:
        """Yield the position, holder and name of each attribute whose data nothing else holds."""
        parts = self.snapshot.shape.parts
        holders = Counter(link for part in parts for link in part.links)
        views = [number for number, part in enumerate(parts) if part.kind == "view"]
        shared = [*views, *(parts[number].links[0] for number in views)]
        shared += [number for number in range(len(parts)) if holders[number] > 1]
        aliased = {parts[number].name.partition(".")[0] for number in shared}
        links = ((p, link) for p in parts if p.kind in kinds.CONTAINERS for link in p.links)
        for at, ((part, link), place) in enumerate(zip(links, self._places, strict=True)):
            names = {place.name, parts[link].name if link >= 0 else place.name}
            if part.kind == "object" and aliased.isdisjoint(names):
                yield at, place.container, place.name
