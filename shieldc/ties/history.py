"""Find the places that change as a simulator is played, for a model that was not traced from it."""

from collections.abc import Sequence

from shieldc_runtime.core.ties import Scope
from shieldc_runtime.ties.values import opened
from shieldc_runtime.ties.walk import Walk
from shieldc_runtime.ties.watch import Sighting, Watch


class History:
    """Looks at an environment again and again, and keeps the paths at which it has differed."""

    def __init__(self, layers: Sequence[object], scope: Scope, wrappers: Sequence[str]) -> None:
        self._layers, self._scope, self._wrappers = layers, scope, wrappers
        self.changed: set[str] = set()
        self._watch: Watch | None = None
        self._first: dict[str, dict[str, Sighting]] = {}  # by the paths of the root and the place

    def look(self, *, thoroughly: bool = False) -> None:
        """Compare the environment with how it was at the first look."""
        if self._watch is None:
            scope = self._scope._replace(state_paths=frozenset(self.changed))
            self._watch = Watch(Walk(self._layers, scope, self._wrappers))
            self._watch.walk.roots.add_attributes()
            self._first.clear()
        count = len(self.changed)
        for sightings in filter(None, self._watch.look(thoroughly)):
            now = {each.place.path: each for each in sightings}
            self.changed |= _differences(
                self._first.setdefault(sightings[0].place.root.path, now), now
            )
        if len(self.changed) > count:  # What changes need not be hashed again.
            self._watch = None
            self.look()


def _differences(first: dict[str, Sighting], now: dict[str, Sighting]) -> set[str]:
    """Return the outermost paths that differ. An object may gain a field and stay that object."""
    found = first.keys() ^ now.keys()
    for path in first.keys() & now.keys():
        (before, old), (after, new) = first[path], now[path]
        is_same_object = before.label and after.label and type(before.value) is type(after.value)
        if old.hash != new.hash and not (is_same_object and opened(after.value).style == "fields"):
            found.add(path)
    return {path for path in found if not any(path.startswith(f"{other}.") for other in found)}
