"""Say what a search has assumed of a simulator, so that each real episode can be held to that."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from math import inf
from typing import Any

import numpy as np

from shieldc.tracing import kinds
from shieldc.tracing.copies import Copy
from shieldc.tracing.hiding import COLLECTIONS, Hidden
from shieldc.tracing.snapshots import Camera, Shape, Snapshot
from shieldc_runtime.ties.walk.tokens import AnyNumber, AnyNumbers

Visit = tuple[int | None, Snapshot]  # A state has a number only if it was explored.


class InertCopy(Copy):
    """A copy to look at and never to run, which has a range wherever a number is unknown."""

    def _live(self, at: int, leaf: object) -> object:
        if type(leaf) is not Hidden:
            return leaf
        if leaf.kind in COLLECTIONS:
            return []
        low, high = self._camera.settings.unknown.get(self._places[at][2], (-inf, inf))
        return AnyNumber(low, high, leaf.kind)

    def _made(self, kind: kinds.Kind, details: tuple[Any, ...], items: Sequence[Any]) -> Any:
        if kind == "objects" and details[1]:
            return AnyNumbers(np.dtype(details[1]), details[0], items)
        return super()._made(kind, details, items)


@dataclass(frozen=True)
class Assumptions:
    """Each way in which a search has had the simulator stand, and what it has left open."""

    camera: Camera
    real: Snapshot  # of the real simulator, after a reset
    starts: Sequence[Visit]  # those that a reset gave
    later: Sequence[Visit]
    changed: frozenset[str]  # the bare names under which some step wrote
    copy_type: type[InertCopy] = InertCopy

    def varying_names(self) -> tuple[frozenset[str], frozenset[str]]:
        """Return the bare names that change in play, and those whose content is of no account."""
        settings, first = self.camera.settings, self.real.attributes()
        names, logs = {*self.changed, *settings.unknown}, set[str]()
        for snapshot in dict.fromkeys(snapshot for _, snapshot in self.starts):
            found = snapshot.attributes()
            names |= found.keys() ^ first.keys()
            names |= {name for name in found.keys() - names if found[name][1] != first[name][1]}
            logs |= {name for name in settings.unknown if _has_log(found.get(name, ("", []))[1])}
        return frozenset(filter(None, names)), frozenset(logs)

    def definitions(self) -> list[object]:
        """List the classes and the functions that any snapshot has had."""
        return [item for item in self.camera.constants.items if callable(item)]

    def environments(self, visits: Iterable[Visit]) -> Iterator[tuple[int | None, Any]]:
        """Yield each state with an environment that stands so, until the next is asked for."""
        copies: dict[Shape, InertCopy] = {}
        for state, snapshot in visits:
            if snapshot.shape not in copies:
                copies = {} if len(copies) > _MAX_COPIES else copies
                copies[snapshot.shape] = self.copy_type(snapshot, self.camera)
            copies[snapshot.shape].load(snapshot)
            yield state, copies[snapshot.shape].root[0]


_MAX_COPIES = 200


def _has_log(values: list[object]) -> bool:
    return any(type(value) is Hidden and value.kind in COLLECTIONS for value in values)
