"""Record what a model depends on in its environment: the ties, which attaching checks."""

from shieldc.sources.environment import is_method
from shieldc.sources.observer import Observer
from shieldc.sources.source import Source
from shieldc.spec.document import Spec, is_state_label
from shieldc.text import unknown
from shieldc_runtime import ModelMismatchError
from shieldc_runtime.core.records import Ints
from shieldc_runtime.core.states import StateMap
from shieldc_runtime.core.ties import LabelTie, Parameter, Ties, WrapperTie
from shieldc_runtime.envs import effects
from shieldc_runtime.envs.attachment import defining_class


def tie(
    source: Source, observer: Observer, states: StateMap, tiles: Ints | None
) -> tuple[Ties, list[str]]:
    """Return the ties, and the attributes that were read but are not plain data."""
    spec, fields, simulator = source.spec, source.spec.fields, observer.simulator
    observer.finish()
    for wrapper in observer.wrappers.changed_observations() if type(states) is StateMap else ():
        for name in (name for name, label in spec.labels.items() if label.tiles):
            spec.problems.add(
                ("labels", name, "tiles"),
                f"the wrapper {effects.name_of(wrapper)} changes observations, so the map need not "
                "number states as the model does. Use `states` or `label_fn`.",
            )
    modelled, acting = observer.wrappers.modelled(), observer.wrappers.acting()
    wrappers = WrapperTie(
        list(map(effects.name_of, modelled)),
        [effects.name_of(wrapper) for wrapper in acting if source.describes(wrapper)],
    )
    given_simulator = source.environment.functions.simulator_label_fn is not None
    by_method = is_method(fields.label_fn) and states.identities is None and not given_simulator
    declared = sorted(spec.labels.items())
    labels = LabelTie(
        [name for name, label in declared if is_state_label(label)],
        {name: "".join(sorted(set(label.tiles))) for name, label in declared if label.tiles},
        is_method(fields.label_fn) or given_simulator,
        str(fields.label_fn)[4:] if by_method else None,
    )
    # The map has its own rule, which is enough where a table shows all else that it decides.
    if tiles is not None and source.has_table and not is_method(fields.transition_label_fn):
        simulator.exempt.add("desc")
    may_vary = fields.may_vary or []
    named = (fields.model, fields.state_fn, fields.label_fn, fields.transition_label_fn)
    methods = simulator.methods() | {str(name)[4:] for name in named if is_method(name)}
    methods = set() if "step" in may_vary else methods.difference(may_vary)
    classes = {name: defining_class(simulator.owner, name) for name in sorted(methods)}
    parameters, not_plain = _parameters(observer, modelled, may_vary)
    _check_may_vary(spec, observer)
    table = source.table_tie(states, bool(modelled))
    return Ties(table, labels, tiles, wrappers, classes, tuple(parameters)), not_plain


def check_wrappers(source: Source, observer: Observer) -> None:
    """Note the wrappers that a model from this source cannot stand for."""
    problems, has_risk = source.spec.problems, source.spec.fields.risk is not None
    for wrapper in observer.wrappers.candidates:
        name, effect = effects.name_of(wrapper), effects.effect_of(wrapper)
        if effect == "autoreset":
            problems.add(("env",), f"the wrapper {name} resets by itself. Leave it out.")
        acts = wrapper in observer.wrappers.changed_actions() or (effect == "actions" and has_risk)
        if acts and not source.describes(wrapper):
            problems.add(
                ("env",),
                f"the wrapper {name} changes actions, so the table beneath it does not describe "
                "play. Give a `model` of the wrapped environment, or use `explore`.",
            )


def _parameters(
    observer: Observer, modelled: list[object], may_vary: list[str]
) -> tuple[list[Parameter], list[str]]:
    parameters, not_plain = [], []
    for position, owner in [(None, observer.simulator.owner), *enumerate(modelled)]:
        watch = next(watch for watch in observer.watches if watch.owner is owner)
        prefix = "" if position is None else f"{effects.name_of(owner)}."
        found = watch.findings([name.removeprefix(prefix) for name in may_vary])
        for path in found.unsteady:
            raise ModelMismatchError(
                f"the model or its labels were built from `{prefix}{path}`, which changes during "
                "play. They must depend on the state alone: make what varies a part of the state. "
                f"If it makes no difference to them, add `may_vary: [{path}]`."
            )
        not_plain += [prefix + path for path in found.not_plain]
        for path, value in found.constant.items():
            parameters.append(Parameter(position, path, *value, path in found.set_by_reset))
    return parameters, not_plain


def _check_may_vary(spec: Spec, observer: Observer) -> None:
    owners = {effects.name_of(watch.owner) for watch in observer.watches}
    for number, path in enumerate(spec.fields.may_vary or ()):
        name = next((part for part in path.split(".") if part not in owners), "step")
        if not any(watch.knows(name) for watch in observer.watches):
            known = sorted({key for watch in observer.watches for key in vars(watch.owner)})
            spec.problems.add(("may_vary", number), unknown("attribute", name, known))
