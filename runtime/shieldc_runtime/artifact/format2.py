"""Encode and decode what is particular to format 2, and what later formats have kept of it."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from shieldc_runtime.artifact import actions, grids
from shieldc_runtime.artifact.datasets import Datasets, Reader, as_json, require
from shieldc_runtime.core.model import Deadline, Model, Monitor, Signals
from shieldc_runtime.core.states import ByVariables, Variable
from shieldc_runtime.core.successors import Boxes
from shieldc_runtime.core.ties import (
    Dependencies,
    LabelTie,
    Parameter,
    Parameters,
    TableTie,
    Ties,
    WrapperTie,
)


def encode(model: Model, monitor: Monitor, ties: Ties, names: dict[str, object]) -> Datasets:
    """Return this format's own datasets. `names` is what every format has in `about/names`."""
    tied = ties.dependencies
    assert isinstance(tied, Parameters)
    own = {"methods": tied.methods, "parameters": tied.values}
    return encode_shared(model, monitor, ties, names, own)


def decode(reader: Reader, model: Model, monitor: Monitor) -> tuple[Model, Monitor, Ties]:
    """Read the ties to the environment, and add this format's fields to the model and monitor."""
    stored = reader.json("environment/ties")
    values = tuple(Parameter(*parameter) for parameter in stored["parameters"])
    owners = (None, *range(len(stored["wrappers"]["names"])))
    require(all(parameter.wrapper in owners for parameter in values), "environment/ties")
    return decode_shared(reader, model, monitor, Parameters(dict(stored["methods"]), values))


def encode_shared(
    model: Model, monitor: Monitor, ties: Ties, names: dict[str, object], own: Mapping[str, object]
) -> Datasets:
    """Return the datasets of this format and later ones. `own` goes into `environment/ties`."""
    stored: dict[str, object] = {
        "states": model.states.kind,
        "table": {"rule": ties.table.rule, "hashes": ties.table.hashes},
        "labels": ties.labels._asdict(),
        "wrappers": {"names": ties.wrappers.names, "change_actions": ties.wrappers.change_actions},
        **own,
    }
    if variables := getattr(model.states, "variables", None):
        stored["variables"] = [[v.name, v.in_observation, v.path] for v in variables]
    due = monitor.deadline
    names = names | {"deadline": due and due.culprit}
    datasets = {"environment/ties": as_json(stored), "about/names": as_json(names)}
    if isinstance(model.dynamics, Boxes):
        datasets |= grids.encode(model.dynamics)
    if model.unlabelled_states is not None:
        datasets["model/placeless"] = model.unlabelled_states
    datasets |= actions.encode(model)
    if model.signals is not None:
        datasets["labels/signals"] = as_json(
            {"rewards": model.signals.rewards, "info": model.signals.info}
        )
    return datasets | ({} if due is None else {"monitor/deadline": np.array(due.step, np.int64)})


def decode_shared(
    reader: Reader, model: Model, monitor: Monitor, dependencies: Dependencies | Parameters
) -> tuple[Model, Monitor, Ties]:
    """Read what `encode_shared` wrote."""
    stored, n_states = reader.json("environment/ties"), model.dynamics.n_states
    ties = Ties(
        TableTie(stored["table"]["rule"], stored["table"]["hashes"]),
        LabelTie(*(stored["labels"][key] for key in LabelTie._fields)),
        reader.tiles(n_states),
        WrapperTie(stored["wrappers"]["names"], stored["wrappers"]["change_actions"]),
        dependencies,
    )
    if (due := reader.optional("monitor/deadline")) is not None:
        culprit = str(reader.json("about/names")["deadline"])
        monitor = replace(monitor, deadline=Deadline(int(due), culprit))
    if "labels/signals" in reader.datasets:
        signals = reader.json("labels/signals")
        require(model.dynamics.rewards is not None, "labels/signals")
        model = replace(
            model,
            signals=Signals(
                tuple(map(float, signals["rewards"])), tuple(map(str, signals["info"]))
            ),
        )
    model = replace(model, unlabelled_states=reader.optional("model/placeless", n_states))
    model = actions.decode(reader, model)
    if "variables" not in stored:
        return (
            replace(model, states=reader.state_map(stored["states"], n_states, by_value=True)),
            monitor,
            ties,
        )
    variables = tuple(
        Variable(str(name), bool(in_observation), tuple((bool(kind), key) for kind, key in path))
        for name, in_observation, path in stored["variables"]
    )
    steps = (step for variable in variables for step in variable.path)
    require(not any(kind and str(key).startswith("__") for kind, key in steps), "environment/ties")
    if stored["states"] == "cells":
        return grids.decode(reader, model, variables), monitor, ties
    keys = reader.state_map("key", n_states, by_value=True).identities or ()
    return replace(model, states=ByVariables(keys, True, variables)), monitor, ties
