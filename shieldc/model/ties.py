"""Record what a model depends on in its environment: the ties, which attaching checks."""

from shieldc.simulator.environment import is_method
from shieldc.sources.observer import Observer
from shieldc.sources.source import Source
from shieldc.spec.document import is_state_label
from shieldc_runtime.core.records import Ints
from shieldc_runtime.core.states import StateMap
from shieldc_runtime.core.ties import Dependencies, LabelTie, Ties, WrapperTie
from shieldc_runtime.envs import effects


def tie(
    source: Source,
    observer: Observer,
    states: StateMap,
    tiles: Ints | None,
    dependencies: Dependencies,
) -> Ties:
    """Return all the ties: the `dependencies`, with those of the table, labels and wrappers."""
    spec, fields = source.spec, source.spec.fields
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
    return Ties(source.table_tie(states, bool(modelled)), labels, tiles, wrappers, dependencies)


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
