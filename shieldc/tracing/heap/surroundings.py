"""Notice when a simulator's code changes data that lies outside it, and so is in no snapshot."""

from collections.abc import Sequence
from types import FunctionType, MethodType

from shieldc.tracing.heap.kinds import is_unchanging
from shieldc_runtime import ModelError
from shieldc_runtime.core.ties import Scope
from shieldc_runtime.ties.code.reach import Reach
from shieldc_runtime.ties.libraries import own_bases
from shieldc_runtime.ties.values import held_by, is_editable
from shieldc_runtime.ties.walk.roots import Definition
from shieldc_runtime.ties.walk.walker import Walk
from shieldc_runtime.ties.walk.watch import Watch


class Surroundings:
    """Watches the globals, class attributes, defaults and closures that some code can reach."""

    def __init__(self, layers: Sequence[object], reach: Reach, ignored: frozenset[str]) -> None:
        scope: Scope = reach.scope._replace(ignored=ignored, types="all")
        walk = Walk(layers, scope, ["wrapper"] * (len(layers) - 1))
        for kind in (*reach.classes, *map(type, layers)):
            if own_bases(kind):
                walk.roots.add_class(kind, True, is_value=reach.classes.get(kind, False))
        for number, function in enumerate(reach.uses):
            walk.roots.add_globals(function, True)
            if is_unchanging(function):  # Any other is copied with the simulator, or is a member.
                walk.roots.add_value(f"function{number}:{function.__name__}", function)
        self._watch = Watch(walk)
        sightings = [each for of_root in self._watch.look() for each in of_root]
        self._before = {(id(place.root), place.path): found.hash for place, found in sightings}
        held = held_by((place.value for place, _ in sightings if _is_data(place.value)), layers)
        closed = set(map(id, layers))
        # By id: all that can be edited. The simulator may hold some of it too.
        self.objects = {
            at: each for at, each in held.items() if is_editable(each) and at not in closed
        }

    def check(self, *, thoroughly: bool = False) -> None:
        """Raise `ModelError` if any of it has changed. Large values are read only `thoroughly`."""
        for sightings in self._watch.look(thoroughly):
            changed = [
                place
                for place, found in sightings
                if self._before.get((id(place.root), place.path)) != found.hash
            ]
            if changed:
                owner, _, steps = changed[-1].path.partition(":")
                names = steps.split(".")
                raise outside(names[0] if owner.startswith("global") else names[-1])


def _is_data(value: object) -> bool:
    return not isinstance(value, Definition | FunctionType | MethodType)


class ChangesAGlobal(ModelError):
    """The simulator keeps state outside itself. Each change is reported only once."""


def outside(name: str) -> ChangesAGlobal:
    """Return the error for state that is kept outside the simulator."""
    return ChangesAGlobal(
        f"the simulator changes `{name}`, a global or the like, which its copies would share. Keep "
        f"it in an attribute. If it decides nothing, add `explore: {{ignore: [{name}]}}`."
    )
