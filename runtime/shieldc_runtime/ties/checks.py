"""Compare an environment with the code and the data that a shield's model was derived from."""

from collections.abc import Sequence
from functools import cached_property
from types import FunctionType
from typing import Any, Protocol

from shieldc_runtime.core.errors import ModelMismatchError
from shieldc_runtime.core.records import Ints
from shieldc_runtime.core.ties import Binding, Dependencies, shown_path
from shieldc_runtime.ties import starts
from shieldc_runtime.ties.code import members
from shieldc_runtime.ties.code.reach import Reach
from shieldc_runtime.ties.functions import function_hash, imported_function
from shieldc_runtime.ties.starts import Tokens
from shieldc_runtime.ties.values import ABSENT, ATOMS, held_by, is_editable, is_unfilled
from shieldc_runtime.ties.walk.fingerprints import NOT_SET, shown
from shieldc_runtime.ties.walk.memo import checksum
from shieldc_runtime.ties.walk.roots import Root
from shieldc_runtime.ties.walk.walker import Place, Walk
from shieldc_runtime.ties.walk.watch import Sighting, Watch

OTHER_ENVIRONMENT = "This is not the environment that the shield was compiled for"
_UNBOUND = Binding(NOT_SET.text, NOT_SET.hash, False, False)


class Check(Protocol):
    """Compares one environment with a shield. Each method raises `ModelMismatchError`."""

    def check_at_any_time(self, *, thoroughly: bool = False) -> None:
        """Compare what no reset and no step changes. Large values are read at once `thoroughly`."""

    def check_reset(self, has_options: bool) -> None:
        """Compare all that has one value after every reset."""

    def check_start(self, state: int, beside: Tokens) -> None:
        """Compare the rest, and what the reset gave `beside` its attributes, in this state."""

    def holders_of_state(self) -> list[object]:
        """List the objects, beside the environment itself, that play may edit."""

    def state_now(self) -> dict[str, object]:
        """Return a checksum, by name, of each value that only a reset or a step may change."""


def mismatch(message: str, names: Sequence[str]) -> ModelMismatchError:
    """Return an error that also has, as its `names`, those of the values at fault."""
    error = ModelMismatchError(message)
    error.names = tuple(names)
    return error


def differs(
    name: str, found: str, expected: str, waiver: str = "", note: str = ""
) -> ModelMismatchError:
    """Return the error for a value that is not the one that it was at synthesis."""
    what = f"is {found}, not {expected}" if found != expected else "has changed"
    if expected == NOT_SET.text:
        what = f"is {found}, and was not set then"
    return mismatch(
        f"{OTHER_ENVIRONMENT}: its `{name}` {what}.{note} Compile a shield for this one. Or, if "
        f"the model holds either way, add `may_vary: [{waiver or name}]` to the spec.",
        [name],
    )


class DependencyCheck:
    """Walks an environment as synthesis did, and compares each place."""

    def __init__(
        self,
        tied: Dependencies,
        layers: Sequence[Any],
        wrappers: Sequence[str],
        starts: Ints,
        *,
        is_partial: bool,
    ) -> None:
        """With `is_partial`, an attribute that the environment lacks does not count."""
        self._tied, self._layers, self._wrappers = tied, layers, wrappers
        self._starts, self._is_partial = starts, is_partial
        self._watches: dict[bool, Watch] = {}  # by whether it looks only after a reset
        self._start_roots: list[Root] = []

    def check_at_any_time(self, *, thoroughly: bool = False) -> None:
        """Compare what no reset and no step changes."""
        self._compare(after_reset=False, thoroughly=thoroughly)

    def check_reset(self, has_options: bool) -> None:
        """Compare all that has one value after every reset."""
        watch, edited = self._watches.get(True), frozenset[str]()
        if watch is not None and watch.has_large_values:
            edited = self._used_by_reset[has_options]
        self._compare(after_reset=True, thoroughly=edited)

    def check_start(self, state: int, beside: Tokens) -> None:
        """Compare what changes in play with the starts that synthesis followed."""
        tie = self._tied.starts
        if tie is None or self._is_partial:
            return
        walk = self._watches[True].walk
        places = starts.state_places(walk, self._start_roots)
        if tie.rule == "each":
            paths, beside = starts.paths_to_check(tie, state, self._starts), {}
            places = [place for place in places if place.path in paths]
        else:
            places = [place for place in places if place.path not in tie.paths]
        n_roots, tokens = len(walk.roots), starts.tokens_of(walk, places)
        if len(walk.roots) > n_roots:  # A class or a function that no earlier start had.
            self._compare(after_reset=True, thoroughly=False)
        if not (at_fault := starts.uncovered(tie, tokens | beside, state)):
            return
        if at_fault == list(beside):
            raise mismatch(
                "The shield was not compiled for the way in which this episode starts: other "
                "actions are legal. Compile a shield for the resets that you use.",
                [],
            )
        if self._tied.scope.code != "all" and any(place.value is ABSENT for place in places):
            return  # Other code keeps its state in other attributes.
        values = {self._name(p.path): shown(p.value) for p in places if p.path in at_fault}
        listed = " and ".join(f"`{name}` is {text}" for name, text in list(values.items())[:4])
        raise mismatch(
            f"The shield was not compiled for the way in which this episode starts: its {listed}, "
            "and `step` reads that. Compile a shield for the resets that you use. Or, if the model "
            f"holds either way, add `may_vary: [{', '.join(values)}]` to the spec.",
            list(values),
        )

    def state_now(self) -> dict[str, object]:
        """Return a checksum, by name, of each value that only a reset or a step may change."""
        closed = set(map(id, self._layers))
        return {
            self._name(path): value if type(value) in ATOMS else checksum(value, closed)
            for path, _, value, *_ in self._places_in_play()
        }

    def holders_of_state(self) -> list[object]:
        """List the objects, beside the environment itself, that play may edit."""
        places, layers = self._places_in_play(), self._layers
        inside = held_by((place.value for place in places if place.is_state), layers).values()
        held = [*inside, *(value for place in places for value in place.above)]
        roots = self._watches[False].walk.roots
        held += [root.read() for root in roots if root.path in self._deferred_roots]
        modules = [each for p in places if not p.root.is_attribute for each in p.root.holders()]
        return [*filter(is_editable, held), *modules]

    def _places_in_play(self) -> list[Place]:
        if False not in self._watches:
            self.check_at_any_time()
        walk = self._watches[False].walk
        return [
            place
            for root in walk.roots
            if root.path in self._tied.state_roots or root.path in self._deferred_roots
            for place in walk.places(root)
            if place.is_state or (not place.label and self._binding(place.path).is_deferred)
            if walk.may_be_read(place)
        ]

    def __getstate__(self) -> dict[str, object]:
        """Leave out what has been seen, which goes by the identities of objects."""
        return vars(self) | {"_watches": {}, "_start_roots": []}

    @cached_property
    def _deferred_roots(self) -> set[str]:
        deferred = (path for path, binding in self._tied.bindings.items() if binding.is_deferred)
        return {path.partition(".")[0] for path in deferred}

    @cached_property
    def _used_by_reset(self) -> dict[bool, frozenset[str]]:
        """Name what a reset may edit in place: without options, and with them."""
        reach = Reach(self._layers, ["reset"])
        edited = reach.union("stored") | reach.union("may_edit")
        return {False: edited, True: edited | reach.scope.names | reach.union("global_names")}

    def _compare(self, *, after_reset: bool, thoroughly: frozenset[str] | bool) -> None:
        watch = self._watches.pop(after_reset, None)  # An error leaves its look unfinished.
        is_new = watch is None
        if watch is None:
            watch = Watch(Walk(self._layers, self._tied.scope, self._wrappers))
            watch.walk.roots.add_attributes()
            self._compare_label_functions()
        for sightings in watch.look(thoroughly):
            wrong = [each for each in sightings if self._is_wrong(each, after_reset)]
            if wrong:
                raise self._error(wrong)
        self._watches[after_reset] = watch
        if after_reset and is_new:
            self._start_roots = [r for r in watch.walk.roots if r.path in self._tied.state_roots]

    def _is_wrong(self, sighting: Sighting, after_reset: bool) -> bool:
        place, found = sighting
        binding = self._binding(place.path)
        if found.hash == binding.hash or (binding.is_lazy and is_unfilled(place.value)):
            return False
        if not after_reset and self._awaits_reset(place.path):
            return False
        is_missing = binding is _UNBOUND or found is NOT_SET
        if self._is_partial and (is_missing or not binding.is_data):
            return False
        # Where other code is allowed, so are the other globals and closures that come with it.
        is_in_code = not place.root.is_attribute or any(map(callable, place.above[:1]))
        return not (is_missing and is_in_code and not place.root.has_code)

    def _awaits_reset(self, path: str) -> bool:
        """Tell whether a reset may yet set a place, or take away one that is unknown."""
        if path in self._tied.bindings:
            return self._binding(path).is_deferred
        is_attribute = path.startswith(("env:", "wrapper"))
        holders = (path.rsplit(".", count)[0] for count in range(1, path.count(".") + 1))
        return not is_attribute or any(self._binding(holder).is_deferred for holder in holders)

    def _error(self, wrong: list[Sighting]) -> ModelMismatchError:
        """Report the innermost difference, unless a whole object or function is another."""
        place, found = wrong[0]
        looks_the_same = found.text == self._binding(place.path).text and not callable(place.value)
        if wrong[1:] and (looks_the_same or isinstance(place.value, dict)):
            place, found = wrong[1]
        binding, name = self._binding(place.path), self._name(place.path).replace("'", "")
        is_code = type(place.value) is FunctionType or found.text.startswith("that of")
        note = ""
        if is_code and not members.has_source(place.value):
            note = " Its source cannot be read, or has been edited since it was imported."
        return differs(name, found.text, binding.text, "step" if is_code else name, note)

    def _compare_label_functions(self) -> None:
        for tie in self._tied.label_functions:
            function = imported_function(self._layers[0], tie.module, tie.name)
            if function is not None and function_hash(function, self._tied.scope) != tie.hash:
                raise differs(tie.name, "", "")

    def _binding(self, path: str) -> Binding:
        return self._tied.bindings.get(path, _UNBOUND)

    def _name(self, path: str) -> str:
        return shown_path(path, self._wrappers)
