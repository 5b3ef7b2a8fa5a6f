"""Encode and decode what is particular to format 1, which has no parameters or deadlines."""

from dataclasses import replace

from shieldc_runtime.artifact.datasets import Datasets, Reader, as_json
from shieldc_runtime.core.model import Model, Monitor
from shieldc_runtime.core.ties import LabelTie, Parameters, TableTie, Ties, WrapperTie


def encode(model: Model, monitor: Monitor, ties: Ties, names: dict[str, object]) -> Datasets:
    """Return this format's own datasets. `names` is what every format has in `about/names`."""
    binding = {
        "state_source": model.states.kind,
        "model_is_table": ties.table.rule == "own",
        "renumbered": not ties.table.shares_numbers,
        "table_hashes": ties.table.hashes,
        "wrappers": ties.wrappers.names,
        "declared_labels": ties.labels.declared,
        "tile_labels": ties.labels.tiles,
        "env_label_fn": ties.labels.read_environment,
        "label_method": ties.labels.method,
    }
    return {"environment/binding": as_json(binding), "about/names": as_json(names)}


def decode(reader: Reader, model: Model, monitor: Monitor) -> tuple[Model, Monitor, Ties]:
    """Read the ties to the environment, and add this format's fields to the model."""
    binding = reader.json("environment/binding")
    table = TableTie("own" if binding["model_is_table"] else "inside")
    if binding["renumbered"]:
        table = TableTie("same" if binding["table_hashes"] else "none", binding["table_hashes"])
    keys = "declared_labels", "tile_labels", "env_label_fn", "label_method"
    labels = LabelTie(*(binding[key] for key in keys))
    wrappers = WrapperTie(binding["wrappers"], binding["wrappers"])
    states = reader.state_map(binding["state_source"], model.dynamics.n_states, by_value=False)
    ties = Ties(table, labels, reader.tiles(model.dynamics.n_states), wrappers, Parameters({}, ()))
    return replace(model, states=states, claims_all_endings=False), monitor, ties
