"""Find what one episode leaves behind for the next: attributes that `reset` reads or keeps."""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace

from shieldc.sources.explore.expansion import Expander
from shieldc.tracing import Copy, Hidden, Retry, Root, Snapshot, Tracer


class CarryOver:
    """Gives the snapshots from which `reset` may go in a way that it has not yet been seen to."""

    def __init__(self, root: Root, expander: Expander, first: Snapshot) -> None:
        self._root, self._expander, self._first = root, expander, first
        self._tracer = expander.tracer
        self._visited: set[Snapshot] = set()
        self._values: set[str] = set()
        self.names: frozenset[str] | None = None
        self._n_changed = 0

    def names_among(self, changed: Collection[str]) -> frozenset[str]:
        """Name what `reset` reads or keeps, of all that steps have `changed`."""
        if self.names is None or len(changed) > self._n_changed:
            holders = {name: name.partition(".")[0] for name in self._kept(changed)}
            left = self._not_overwritten(frozenset(holders.values()))
            self.names = frozenset(name for name, holder in holders.items() if holder in left)
            self._n_changed = len(changed)
            self._visited.clear()
            self._values.clear()
            self._is_new(self._first)
        return self.names

    def new_in(self, snapshots: list[Snapshot], changed: Collection[str]) -> list[Snapshot]:
        """Return, of those that a step from these can give, one for each new way to carry over."""
        if not self.names_among(changed):
            return []
        fresh = [snapshot for snapshot in snapshots if snapshot not in self._visited]
        self._visited.update(fresh)
        return [after for before in fresh for after in self._after(before) if self._is_new(after)]

    def _is_new(self, snapshot: Snapshot) -> bool:
        attributes, count = snapshot.attributes(), len(self._values)
        self._values.add(repr([attributes.get(name) for name in sorted(self.names or ())]))
        return len(self._values) > count

    def _after(self, snapshot: Snapshot) -> list[Snapshot]:
        return self._expander.after_each_step(snapshot, lambda copy, _: copy.read())

    def _kept(self, changed: Collection[str]) -> frozenset[str]:
        """Name what steps have written, with all that lies inside it, unless that is hidden."""
        settings, paths = self._tracer.settings, self._first.attributes()
        holders = tuple(paths[name][0] + sign for name in changed if name in paths for sign in ".[")
        names = {*changed, *(name for name, (path, _) in paths.items() if path.startswith(holders))}
        hidden = settings.absent | {
            name
            for name, (_, values) in paths.items()
            if name not in settings.capped and all(type(value) is Hidden for value in values)
        }
        return frozenset(names - hidden - self._tracer.snapshotter.ignored - {""})

    def _not_overwritten(self, changed: frozenset[str]) -> frozenset[str]:
        """Follow `reset` without these attributes, and name those it misses or leaves unset."""
        settings, snapshotter = self._tracer.settings, self._tracer.snapshotter
        objects = (part for part in self._first.shape.parts if part.kind == "object")
        expected = Counter(key for part in objects for key in part.keys or () if key in changed)
        absent = frozenset(() if settings.lists_attributes else expected)

        def run(copy: Copy) -> frozenset[str]:
            copy.root.env.reset()
            found = Counter(name for each in copy.attributes for name in each if name in absent)
            return frozenset(name for name in absent if found[name] < expected[name])

        while absent:
            trial = replace(settings, absent=settings.absent | absent)
            tracer = Tracer(self._tracer.survey, trial, snapshotter.constants)
            try:
                with tracer.swapped():
                    runs = tracer.follow(tracer.snapshotter.take(self._root), "reset", run)
                return (changed - absent).union(*(unset for _, unset in runs))
            except Retry as retry:
                kept = absent & retry.settings.absent
                absent = kept if kept != absent else frozenset()
        return changed
