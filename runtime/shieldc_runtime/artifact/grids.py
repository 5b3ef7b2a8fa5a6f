"""Encode and decode what a grid adds to a model."""

from dataclasses import replace
from math import prod

import numpy as np

from shieldc_runtime.artifact.datasets import Datasets, Reader, as_json, require
from shieldc_runtime.core import rows
from shieldc_runtime.core.model import Model
from shieldc_runtime.core.states import Axis, ByCells, Variable
from shieldc_runtime.core.successors import UNBOUNDED, Boxes

_AXES = "grid/axes"


def encode(boxes: Boxes) -> Datasets:
    """Return the datasets of a grid."""
    axes = [
        {
            "edges": axis.edges,
            "values": axis.values,
            "period": axis.period,
            "turns": axis.turns,
            "even": axis.even,
        }
        for axis in boxes.grid.axes
    ]
    return {_AXES: as_json(axes), "grid/lasts": boxes.lasts, "grid/exits": boxes.exits}


def decode(reader: Reader, model: Model, variables: tuple[Variable, ...]) -> Model:
    """Turn a model that was read as a table into the grid that it is."""
    axes = tuple(
        Axis(
            v,
            tuple(map(float, a["edges"])),
            tuple(a["values"]),
            float(a["period"]),
            int(a["turns"]),
            (float(a["even"][0]), float(a["even"][1]), int(a["even"][2])),
        )
        for v, a in zip(variables, reader.json(_AXES), strict=True)
    )
    states, table = ByCells(axes), model.table
    require(min(states.shape) > 0 and prod(states.shape) == table.n_states, _AXES)
    require(all((np.diff(axis.edges) > 0).all() for axis in axes), _AXES)
    boxes = Boxes(
        table.n_states,
        table.n_actions,
        table.indptr,
        table.probabilities,
        table.rewards,
        table.terminated,
        states,
        firsts=table.targets,
        lasts=reader.array("grid/lasts", table.n_outcomes, below=table.n_states),
        exits=reader.array("grid/exits", len(table.indptr) - 1),
    )
    require((boxes.exits % UNBOUNDED).max() <= len(axes), "grid/exits")
    for at in range(0, len(boxes.lasts), rows.BLOCK_ENTRIES):
        first, last = boxes.corners(slice(at, at + rows.BLOCK_ENTRIES))
        require((first <= last).all(), "grid/lasts")
    require(model.labelling.of_outcome is None or model.labelling.joined.size, "labels/letters")
    return replace(model, dynamics=boxes, states=states)
