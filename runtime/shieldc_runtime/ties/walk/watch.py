"""Fingerprint an environment again and again, at a cost that follows what has changed.

For each root the watch remembers the very objects that it found in it. While those are the same
objects, and the mutable ones have the same checksum, the fingerprints still hold.
"""

import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from operator import call, is_
from types import FunctionType, MappingProxyType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from shieldc_runtime.ties.libraries import library_name, own_bases
from shieldc_runtime.ties.values import ABSENT, ATOMS, closure_of, content_of, fields_of
from shieldc_runtime.ties.walk.fingerprints import Fingerprint, fingerprint
from shieldc_runtime.ties.walk.memo import Memo
from shieldc_runtime.ties.walk.roots import Definition, Root
from shieldc_runtime.ties.walk.walker import Place, Walk

Getter = Callable[[], object]


class Sighting(NamedTuple):
    """A place that is no part of the state, with its fingerprint."""

    place: Place
    fingerprint: Fingerprint


class _Objects:
    """Some objects, and how to find them again."""

    def __init__(self, getters: list[Getter], views: list[Iterable[object]]) -> None:
        self.getters, self.views = getters, views
        self.found = self._now()

    def are_the_same(self) -> bool:
        now = self._now()
        return len(now) == len(self.found) and all(map(is_, now, self.found))

    def _now(self) -> list[object]:
        return [*map(call, self.getters), *chain.from_iterable(self.views)]


class _Watched(NamedTuple):
    """What was found in one root."""

    objects: _Objects
    memos: dict[str, tuple[Memo, Fingerprint]]  # by path, for the values that can be edited


class Watch:
    """Says which places of an environment may have changed since it last looked."""

    def __init__(self, walk: Walk) -> None:
        self.walk, self._layer_ids = walk, set(map(id, walk.layers))
        self._watched: list[_Watched] = []  # as `walk.roots`
        self._restless: set[int] = set()  # the roots that have been seen to change
        self._steady: _Objects | None = None  # of all the others together, which is quicker
        self._memos: list[
            tuple[int, list[str], Memo]
        ] = []  # with the root, and the names on the path
        self._classes = [vars(base) for layer in walk.layers for base in own_bases(type(layer))]
        self._shape = self._shape_now()

    def look(self, thoroughly: frozenset[str] | bool = False) -> Iterator[list[Sighting]]:
        """Yield the places of each root that is new or may have changed.

        Large values are read at intervals. Those under the names in `thoroughly` are read now.
        """
        walk, watched = self.walk, self._watched
        stale, n_roots = self._stale(thoroughly), len(watched)
        for at in stale:
            watched[at], sightings = self._walked(walk.roots[at], watched[at].memos)
            yield sightings
        while len(watched) < len(walk.roots):
            found, sightings = self._walked(walk.roots[len(watched)], {})
            watched.append(found)
            yield sightings
        if stale or n_roots < len(watched):
            self._shape = self._shape_now()
            self._memos = [
                (at, re.split("[:.]", path), memo)
                for at, each in enumerate(watched)
                for path, (memo, _) in each.memos.items()
            ]
        if n_roots < len(watched) or self._steady is None:
            steady = [w.objects for at, w in enumerate(watched) if at not in self._restless]
            self._steady = _Objects(
                [getter for each in steady for getter in each.getters],
                [view for each in steady for view in each.views],
            )

    @property
    def has_large_values(self) -> bool:
        """Whether any value is read only at intervals."""
        return any(memo.period > 1 for _, _, memo in self._memos)

    def _stale(self, thoroughly: frozenset[str] | bool) -> dict[int, None]:
        watched, roots = self._watched, self.walk.roots
        if (shape := self._shape_now()) != self._shape:
            self._shape, self._steady = shape, None
            if any(root.is_attribute for root in roots):
                roots.add_attributes()
            for module, has_code in list(roots.modules.items()):
                roots.add_module(module, has_code)
            return dict.fromkeys(range(len(watched)))
        is_steady = self._steady is not None and self._steady.are_the_same()
        suspects = self._restless if is_steady else range(len(watched))
        stale = dict.fromkeys(at for at in suspects if not watched[at].objects.are_the_same())
        for at, names, memo in self._memos:
            is_wanted = thoroughly is True or bool(thoroughly and thoroughly.intersection(names))
            if at not in stale and memo.may_differ(memo.value, thoroughly=is_wanted):
                stale[at] = None
        if not (is_steady and self._restless.issuperset(stale)):
            self._restless, self._steady = self._restless.union(stale), None
        return stale

    def _shape_now(self) -> list[object]:
        """Return what changes when a layer gets another class, or a class or a module grows."""
        layers = self.walk.layers
        shape = [*map(type, layers), *map(id, map(vars, layers)), *map(len, self._classes)]
        shape += map(len, map(vars, self.walk.roots.modules))
        return shape if self.walk.scope.unread is None else [*shape, *map(len, map(vars, layers))]

    def _walked(
        self, root: Root, before: dict[str, tuple[Memo, Fingerprint]]
    ) -> tuple[_Watched, list[Sighting]]:
        places, memos, sightings = self.walk.places(root), {}, []
        getters: list[Getter] = []
        views: list[Iterable[object]] = []
        if places and not places[0].is_state:
            getters += [partial(each.get, root.name.rstrip("'"), ABSENT) for each in root.holders()]
            getters += [] if getters else [root.read]
        for place in places:
            if place.is_state:
                continue
            memo, found = before.get(place.path, (None, None))
            if (
                memo is None
                or found is None
                or place.label
                or memo.may_differ(place.value, thoroughly=True)
            ):
                memo, found = None, fingerprint(self.walk, place)
            if place.label:
                _add_parts(place.value, getters, views)
            elif _can_be_edited(place.value):
                memos[place.path] = memo or Memo(place.value, closed=self._layer_ids), found
            sightings.append(Sighting(place, found))
        return _Watched(_Objects(getters, views), memos), sightings


def _can_be_edited(value: object) -> bool:
    is_fixed = type(value) in ATOMS or isinstance(value, np.generic | type | ModuleType)
    return not (is_fixed or value is ABSENT or library_name(value))


def _add_parts(value: Any, getters: list[Getter], views: list[Iterable[object]]) -> None:
    """Add what finds the parts of a value again."""
    if isinstance(value, Definition):
        views += [vars(base).values() for base in own_bases(value.kind)]
    elif isinstance(value, FunctionType):
        getters += [partial(getattr, value, name) for name in ("__code__", "__defaults__")]
        getters += [partial(content_of, cell) for cell in closure_of(value).values()]
        views += [vars(value).values(), (value.__kwdefaults__ or {}).values()]
    elif isinstance(value, dict | MappingProxyType):
        views += [value.keys(), value.values()]
    elif isinstance(value, list | tuple | deque):
        views.append(value)
    else:
        getters.append(partial(type, value))
        views.append(_Fields(value))


class _Fields:
    """A live view of an object's fields."""

    def __init__(self, holder: object) -> None:
        self._holder = holder

    def __iter__(self) -> Iterator[object]:
        return chain.from_iterable(fields_of(self._holder).items())
