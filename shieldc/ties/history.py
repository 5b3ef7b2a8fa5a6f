"""Find the places that change as a simulator is played, for a model that was not traced from it."""

from collections.abc import Sequence

from shieldc_runtime.core.ties import Scope
from shieldc_runtime.ties.values import is_unfilled, opened
from shieldc_runtime.ties.walk.walker import Walk
from shieldc_runtime.ties.walk.watch import Sighting, Watch

Sightings = dict[str, Sighting]  # by path


class History:
    """Looks at an environment again and again, and keeps the paths at which it has differed."""

    def __init__(self, layers: Sequence[object], scope: Scope, wrappers: Sequence[str]) -> None:
        self._layers, self._scope, self._wrappers = layers, scope, wrappers
        self.changed: set[str] = set()
        self.filled: set[str] = set()  # These have changed only once, from nothing, as caches do.
        self._watch: Watch | None = None
        self._before: dict[str, Sightings] = {}  # by the path of the root
        self._at_first = self._hashes()

    def look(self, *, thoroughly: bool = False) -> None:
        """Compare the environment with how it was at the last look."""
        if self._watch is None:
            self._watch = self._new_watch(frozenset(self.changed))
            self._before.clear()
        count = len(self.changed)
        for sightings in filter(None, self._watch.look(thoroughly)):
            root, now = sightings[0].place.root.path, {s.place.path: s for s in sightings}
            before, self._before[root] = self._before.get(root, now), now
            for path in _differences(before, now):
                was_empty = path not in before or is_unfilled(before[path].place.value)
                (self.filled if was_empty and path not in self.filled else self.changed).add(path)
        if len(self.changed) > count:  # What changes need not be hashed again.
            self._watch = None
            self.look()

    def not_as_at_first(self) -> set[str]:
        """Return the paths of `changed` that hold something else than at the very first look."""
        differing = {path for path, _ in self._at_first.items() ^ self._hashes().items()}
        return {path for path in self.changed if any(is_within(each, path) for each in differing)}

    def _hashes(self) -> dict[str, str]:
        looks = self._new_watch(frozenset()).look()
        return {place.path: found.hash for sightings in looks for place, found in sightings}

    def _new_watch(self, left_out: frozenset[str]) -> Watch:
        walk = Walk(self._layers, self._scope._replace(state_paths=left_out), self._wrappers)
        walk.roots.add_attributes()
        return Watch(walk)


def is_within(path: str, outer: str) -> bool:
    """Tell whether a path is another, or leads on from it."""
    return f"{path}.".startswith(f"{outer}.")


def _differences(first: Sightings, now: Sightings) -> set[str]:
    """Return the outermost paths that differ. An object may gain a field and stay that object."""
    found = first.keys() ^ now.keys()
    for path in first.keys() & now.keys():
        (before, old), (after, new) = first[path], now[path]
        is_same_object = before.label and after.label and type(before.value) is type(after.value)
        if old.hash != new.hash and not (is_same_object and opened(after.value).style == "fields"):
            found.add(path)
    return {path for path in found if not any(path.startswith(f"{other}.") for other in found)}
