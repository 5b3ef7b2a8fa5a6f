"""Say what a search has assumed of a simulator, so that each real episode can be held to that."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from math import inf
from typing import Any

import numpy as np

from shieldc.program.distributions import anything
from shieldc.program.primitives import is_float
from shieldc.tracing.heap import kinds
from shieldc.tracing.heap.copies import Copy
from shieldc.tracing.heap.hiding import COLLECTIONS, Hidden
from shieldc.tracing.heap.snapshots import Shape, Snapshot
from shieldc.tracing.heap.snapshotter import EVERYTHING, Snapshotter
from shieldc.tracing.heap.symbols import Symbol
from shieldc_runtime import ModelError
from shieldc_runtime.ties.walk.tokens import AnyNumber, AnyNumbers

Visit = tuple[int | None, Snapshot]  # A state has a number only if it was explored.
Ranges = Mapping[str, tuple[float, float]]  # by attribute

_MAX_COPIES = 200
_ANYTHING = -inf, inf


class InertCopy(Copy):
    """A copy to look at and never to run, which has a range wherever a number is unknown."""

    def __init__(self, snapshot: Snapshot, snapshotter: Snapshotter, ranges: Ranges) -> None:
        self._ranges = ranges
        super().__init__(snapshot, snapshotter)

    def _live(self, at: int, leaf: object) -> object:
        if type(leaf) is Symbol:
            # The grid holds a variable to its own range.
            low, high = leaf.values.bounds if leaf.role == "hidden" else _ANYTHING
            if leaf.role == "hidden" and leaf.values == anything(not is_float(leaf.kind)):
                low, high = self._ranges.get(leaf.attribute, _ANYTHING)
            return AnyNumber(low, high, leaf.kind)
        if type(leaf) is not Hidden:
            return leaf
        if leaf.kind in COLLECTIONS:
            return []
        return AnyNumber(*self._ranges.get(self._places[at].name, _ANYTHING), leaf.kind)

    def _made(self, kind: kinds.Kind, details: tuple[Any, ...], items: Sequence[object]) -> object:
        if kind == "objects" and details[1]:
            return AnyNumbers(np.dtype(details[1]), details[0], items)
        return super()._made(kind, details, items)


@dataclass(frozen=True)
class Assumptions:
    """Each way in which a search has had the simulator stand, and what it has left open."""

    snapshotter: Snapshotter
    real: Snapshot  # of the real simulator, after a reset
    starts: Sequence[Visit]  # those that a reset gave
    later: Sequence[Visit]
    changed: frozenset[str]  # the bare names under which some step wrote
    ranges: Ranges = field(default_factory=dict)  # of the hidden numbers

    def check_aliases(self, stored_by_reset: frozenset[str]) -> None:
        """Raise `ModelError` if play changes an object that a pickled one holds too."""
        changed = {name.partition(".")[0] for name in self.changed}
        for name, holder in self.snapshotter.parted.items():
            edited = changed if holder in stored_by_reset else changed | stored_by_reset
            if name.partition(".")[0] in edited or (name == EVERYTHING and edited - {holder}):
                held = "the simulator" if name == EVERYTHING else f"`{name}`"
                raise ModelError(
                    f"`{holder}` holds on to {held}, which changes, and shieldc cannot copy the "
                    f"two together. Keep a position or a copy in `{holder}` instead."
                )

    def varying_names(self) -> tuple[frozenset[str], frozenset[str]]:
        """Return the bare names that change in play, and those whose content is of no account."""
        settings, first = self.snapshotter.settings, self.real.attributes()
        names, logs = {*self.changed, *settings.unknown}, set[str]()
        for snapshot in dict.fromkeys(snapshot for _, snapshot in self.starts):
            found = snapshot.attributes()
            names |= found.keys() ^ first.keys()
            names |= {name for name in found.keys() - names if found[name][1] != first[name][1]}
            logs |= {name for name in settings.unknown if _has_log(found.get(name, ("", []))[1])}
        return frozenset(filter(None, names)), frozenset(logs)

    def definitions(self) -> list[object]:
        """List the classes and the functions that any snapshot has had."""
        return [item for item in self.snapshotter.constants.items if callable(item)]

    def environments(self, visits: Iterable[Visit]) -> Iterator[tuple[int | None, Any]]:
        """Yield each state with an environment that stands so, until the next is asked for."""
        copies: dict[Shape, InertCopy] = {}
        for state, snapshot in visits:
            if snapshot.shape not in copies:
                copies = {} if len(copies) > _MAX_COPIES else copies
                copies[snapshot.shape] = InertCopy(snapshot, self.snapshotter, self.ranges)
            copies[snapshot.shape].load(snapshot)
            yield state, copies[snapshot.shape].root.env


def _has_log(values: list[object]) -> bool:
    return any(type(value) is Hidden and value.kind in COLLECTIONS for value in values)
