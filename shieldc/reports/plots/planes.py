"""Lay a shield's states out over two of their variables."""

import re
from ast import literal_eval
from typing import NamedTuple

import numpy as np

from shieldc_runtime import Shield
from shieldc_runtime.core.records import Array, Ints
from shieldc_runtime.core.states import ByCells, ByVariables

_MAX_CELLS = 4_000_000
_WHOLE = re.compile(r"\(-?\d{1,9},( -?\d{1,9})?\)")


class Plane(NamedTuple):
    """Says which state lies in each cell of a picture."""

    variables: list[str]  # the one across and, if there are two, the one upwards
    edges: list[Array]  # of the cells, across and upwards
    states: Ints  # [across, upwards]; -1 where the model has none
    others: list[str]  # the values at which further variables are held


def plane_of(shield: Shield) -> Plane | None:
    """Return the plane of a grid, or of explored states that are one or two whole numbers."""
    states, starts = shield.model.states, shield.model.starts
    if isinstance(states, ByCells):
        return _cut_through(states, int(starts[len(starts) // 2]))
    keys = states.identities or ()
    if not keys or not all(map(_WHOLE.fullmatch, keys)):
        return None
    values = list(map(literal_eval, keys))
    pairs = np.array([(*each, 0)[:2] for each in values])
    least, sides = pairs.min(axis=0), np.ptp(pairs, axis=0) + 1
    if sides.prod() > _MAX_CELLS or len(set(map(len, values))) > 1:
        return None
    cells = np.full(sides, -1)
    cells[tuple((pairs - least).T)] = range(len(pairs))
    variables = states.variables if isinstance(states, ByVariables) else ()
    names = [variable.name for variable in variables] or ["key[0]", "key[1]"][: len(values[0])]
    edges = [first - 0.5 + np.arange(side + 1) for first, side in zip(least, sides, strict=True)]
    return Plane(names, edges, cells, [])


def _cut_through(grid: ByCells, state: int) -> Plane:
    """Return the plane of the first two continuous variables, with the others as in `state`."""
    shown = [at for at, axis in enumerate(grid.axes) if axis.edges][:2]
    held = grid.coordinates(state)
    cut = [range(side) if at in shown else [held[at]] for at, side in enumerate(grid.shape)]
    return Plane(
        [grid.axes[at].variable.name for at in shown],
        [np.array(grid.axes[at].edges) for at in shown] + [np.arange(2)] * (2 - len(shown)),
        np.ravel_multi_index(np.ix_(*cut), grid.shape).reshape(grid.shape[shown[0]], -1),
        [axis.describe(held[at]) for at, axis in enumerate(grid.axes) if at not in shown],
    )
