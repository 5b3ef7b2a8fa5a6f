"""Bind each place that a model depends on, and that play does not change, to its value."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from shieldc_runtime.core.ties import Binding, Scope
from shieldc_runtime.ties.walk.fingerprints import NOT_SET, Fingerprint, fingerprint
from shieldc_runtime.ties.walk.walker import Place, Walk


class Survey(NamedTuple):
    """Every place of an environment, at one moment."""

    walk: Walk
    fixed: list[tuple[Place, Fingerprint]]
    state: list[Place]

    def hashes(self) -> dict[str, str]:
        """Return the hash of each place that is no part of the state, by path."""
        return {place.path: found.hash for place, found in self.fixed}


def survey(layers: Sequence[object], scope: Scope, wrappers: Sequence[str]) -> Survey:
    """Fingerprint an environment.

    A value that is hashed whole, and has a part of the state in it, becomes a part of the state.
    """
    found, holders = Survey(Walk(layers, scope, wrappers), [], []), set[str]()
    walk = found.walk
    walk.roots.add_attributes()
    for root in walk.roots:
        for place in walk.places(root):
            if place.is_state:
                found.state.append(place)
                continue
            walk.names_met.clear()
            found.fixed.append((place, fingerprint(walk, place)))
            if root.is_attribute and not walk.names_met.isdisjoint(scope.state_names):
                holders.add(place.path)
    if holders:
        return survey(layers, scope._replace(state_paths=scope.state_paths | holders), wrappers)
    return found


def finish(found: Survey) -> None:
    """Fingerprint the classes and functions that the walk has met since, as in other starts."""
    walk, done = found.walk, {id(place.root) for place, _ in found.fixed}
    for root in walk.roots:
        if not root.is_attribute and id(root) not in done:
            places = (place for place in walk.places(root) if not place.is_state)
            found.fixed.extend((place, fingerprint(walk, place)) for place in places)


def bindings_of(
    found: Survey, is_deferred: Callable[[Place, Fingerprint], bool]
) -> dict[str, Binding]:
    """Bind each place. One that holds nothing needs no entry, unless a reset may empty it."""
    bindings = {
        place.path: Binding(value.text, value.hash, is_deferred(place, value), value.is_data)
        for place, value in found.fixed
    }
    return {
        path: binding
        for path, binding in sorted(bindings.items())
        if binding.hash != NOT_SET.hash or binding.is_deferred
    }
