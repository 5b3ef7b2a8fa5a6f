"""Turn a survey of an environment into its record, or refuse what cannot be recorded."""

from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from types import FunctionType

from shieldc.model.dependencies.surveyor import Surveyor
from shieldc.simulator.user_code import FILE_PREFIX
from shieldc.text import listed, unknown
from shieldc.ties import bindings
from shieldc.ties.bindings import Survey
from shieldc_runtime import ModelMismatchError
from shieldc_runtime.core.ties import (
    Dependencies,
    FunctionTie,
    KnownCode,
    Scope,
    StartTie,
    shown_path,
)
from shieldc_runtime.envs.effects import name_of
from shieldc_runtime.ties.code.hashes import instruction_hash
from shieldc_runtime.ties.code.reach import Reach
from shieldc_runtime.ties.functions import function_hash, imported_function
from shieldc_runtime.ties.libraries import own_bases
from shieldc_runtime.ties.walk.fingerprints import Fingerprint
from shieldc_runtime.ties.walk.walker import Place, Walk


def recorded(
    surveyor: Surveyor,
    found: Survey,
    reach: Reach,
    starts: StartTie | None,
    state_roots: Collection[str],
) -> Dependencies:
    """Bind each place that a survey found, after a reset, to be no part of the state."""
    bindings.finish(found)
    scope, wrappers = found.walk.scope, found.walk.layers[1:]
    untouched, is_set = surveyor.untouched(wrappers), _set_by_reset(surveyor, wrappers)

    def has_changed(place: Place, value: Fingerprint) -> bool:
        if_unseen = "" if place.root.is_attribute else value.hash
        return untouched is not None and untouched.get(place.path, if_unseen) != value.hash

    unsteady = list(found.state)
    if not surveyor.source.is_traced:
        unsteady += [p for p, value in found.fixed if value.is_data and has_changed(p, value)]
    _check_built_from(surveyor, unsteady, found.walk)
    _check_comparable(surveyor, found.walk)
    _check_may_vary(surveyor, reach)
    label_functions = _label_functions(surveyor, scope)
    return Dependencies(
        scope._replace(known_code=_known_code(reach, label_functions)),
        bindings.bindings_of(
            found, lambda place, value: is_set(place) or has_changed(place, value)
        ),
        starts,
        frozenset(state_roots),
        tuple(sorted(label_functions)),
        reach.draws_globally,
    )


def _set_by_reset(surveyor: Surveyor, wrappers: Sequence[object]) -> Callable[[Place], bool]:
    """Return a test of whether the resets that have run assign a place."""
    if not surveyor.observer.episodes:
        return lambda place: False
    assigned = surveyor.observer.in_reset.assigned
    stored = surveyor.reach(wrappers, ["reset"]).union("stored")

    def is_set(place: Place) -> bool:
        # Only assignments to the layers themselves were watched. Further in, the code must tell.
        is_set_inside = not stored.isdisjoint(place.path.split(".")[1:])
        return place.root.is_attribute and (place.root.name in assigned or is_set_inside)

    return is_set


def _check_built_from(surveyor: Surveyor, unsteady: list[Place], walk: Walk) -> None:
    """Raise if a table or its labels were computed from a value that does not last."""
    for place in unsteady:
        if place.root.is_attribute and not place.above and place.name in surveyor.built_from:
            name = shown_path(place.path, walk.wrappers)
            raise ModelMismatchError(
                f"the model or its labels were built from `{name}`, which changes during play. "
                "They must depend on the state alone: make what varies a part of the state. "
                f"If it makes no difference to them, add `may_vary: [{place.name}]`."
            )


def _check_comparable(surveyor: Surveyor, walk: Walk) -> None:
    opaque = {shown_path(path, walk.wrappers): what for path, what in walk.opaque.items()}
    if opaque:
        shown = listed([f"`{name}` ({what})" for name, what in opaque.items()])
        surveyor.spec.problems.add(
            ("env",),
            f"the model may depend on {shown}, which cannot be compared with another "
            "environment's. If the model holds whatever that is, add "
            f"`may_vary: [{', '.join(opaque)}]`.",
        )


def _check_may_vary(surveyor: Surveyor, reach: Reach) -> None:
    """Note each name under `may_vary` that stands for nothing, as a slip of the pen would."""
    layers, wrappers = surveyor.observer.layers, set(map(name_of, surveyor.candidates))
    own = {name for layer in layers for name in vars(layer)}
    known = own | reach.scope.names | reach.union("global_names") | reach.union("variables")
    named = (*reach.classes, *reach.uses, *surveyor.source.environment.functions)
    known |= {getattr(each, "__name__", "") for each in named}
    for number, path in enumerate(surveyor.spec.fields.may_vary or ()):
        name = next((step for step in path.split(".") if step not in wrappers), "step")
        if name not in known and not any(hasattr(layer, name) for layer in layers):
            surveyor.spec.problems.add(
                ("may_vary", number), unknown("attribute", name, sorted(own))
            )


def _label_functions(surveyor: Surveyor, scope: Scope) -> dict[FunctionTie, FunctionType]:
    """Tie the label functions that can be found again by their module and their name."""
    given, simulator, ties = surveyor.source.environment.functions, surveyor.simulator, {}
    own_modules = {base.__module__ for base in own_bases(type(simulator))}
    for function in (given.label_fn, given.transition_label_fn, given.simulator_label_fn):
        if type(function) is not FunctionType or scope.code == "none":
            continue
        module, name = function.__module__, function.__name__
        if name in scope.may_vary or imported_function(simulator, module, name) is not function:
            continue
        if module in own_modules:
            module = ""
        elif module.startswith(FILE_PREFIX):
            module = Path(function.__code__.co_filename).stem
        if module != "__main__":  # That is another program when the shield is used.
            ties[FunctionTie(module, name, function_hash(function, scope))] = function
    return ties


def _known_code(reach: Reach, label_functions: dict[FunctionTie, FunctionType]) -> KnownCode:
    """Keep what the source has shown of each function, for a process that has none."""
    found = reach.uses | Reach([], [], label_functions.values()).uses
    known = {instruction_hash(each.__code__): uses.as_data() for each, uses in found.items()}
    return dict(sorted(known.items()))
