"""The dynamics of a grid, in which an outcome is a whole box of cells."""

from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any, SupportsFloat

import numpy as np

from shieldc_runtime.core import rows
from shieldc_runtime.core.cells import ByCells
from shieldc_runtime.core.dynamics import Dynamics
from shieldc_runtime.core.labelling import Letter
from shieldc_runtime.core.model import Model
from shieldc_runtime.core.records import Bools, Floats, Ints

UNBOUNDED = 128  # added to an exit where the variable has no useful bound


@dataclass(frozen=True, eq=False, repr=False, init=False)
class Boxes(Dynamics):
    """Outcome `e` can lead to any cell between the corners `targets[e]` and `lasts[e]`.

    A choice that may leave the grid has no outcome, and so is never safe.
    """

    shape: tuple[int, ...]
    lasts: Ints  # [E]
    exits: Ints  # uint8[S * A]: 1 + the axis on which a choice may leave the grid, or 0

    def corners(self, outcomes: Ints | slice) -> tuple[Ints, Ints]:
        """Return the first and the last cell of these boxes, each as int[axes, n]."""
        first, last = (
            np.array(np.unravel_index(ends[outcomes], self.shape))
            for ends in (self.targets, self.lasts)
        )
        return first, last

    def listed(self, outcomes: Ints) -> tuple[Ints, Ints]:
        """Return how many cells each of these boxes has, and all those cells."""
        first, last = self.corners(outcomes)
        counts = (last - first + 1).prod(axis=0)
        cells: Ints = np.zeros(len(outcomes), np.int64)
        owners: Ints = np.arange(len(outcomes))
        for size, low, high in zip(self.shape, first, last, strict=True):
            widths = (high - low + 1)[owners]
            cells, owners = rows.spans(cells * size + low[owners], widths), owners.repeat(widths)
        return counts, cells

    def sizes(self) -> Ints:
        """Return how many cells the actions of each state lead to, in all."""
        first, last = self.corners(slice(None))
        totals = rows.indptr_of((last - first + 1).prod(axis=0))
        return np.diff(totals[self.indptr[:: self.n_actions]])


@dataclass(frozen=True, eq=False, repr=False)
class GridModel(Model):
    """A model whose states are cells. A step matches any box that holds its target."""

    dynamics: Boxes
    states: ByCells

    def letters_at(self, outcomes: Ints, targets: Ints) -> Ints:
        """Return the letter that the monitor reads where these boxes lead to these cells."""
        labelling = self.labelling
        if labelling.of_outcome is None:
            return labelling.of_state[targets]
        return self.joined[labelling.of_outcome[outcomes], labelling.of_state[targets]]

    @cached_property
    def joined(self) -> Ints:
        """At `[i, j]`, the letter with the transition labels of `i` and the state labels of `j`."""
        letters = self.labelling.letters
        index = {letter: position for position, letter in enumerate(letters)}
        return np.array([[index[Letter(j.state, i.transition)] for j in letters] for i in letters])

    def match(
        self, choices: Ints, targets: Ints, rewards: Floats | None, terminated: Bools | None
    ) -> Ints:
        """Return a box that each observed step lies in, or -1. What is None is not compared."""
        boxes, found = self.dynamics, np.full(len(choices), -1)
        outcomes, stops = boxes.indptr[choices].astype(np.intp), boxes.indptr[choices + 1]
        cells = np.array(np.unravel_index(targets, boxes.shape))
        while len(pending := np.flatnonzero((found < 0) & (outcomes < stops))):
            first, last = boxes.corners(tried := outcomes[pending])
            fits = ((first <= cells[:, pending]) & (cells[:, pending] <= last)).all(axis=0)
            fits &= self._agree(
                tried,
                None if rewards is None else rewards[pending],
                None if terminated is None else terminated[pending],
            )
            found[pending[fits]] = tried[fits]
            outcomes += 1
        return found

    def letter_of_step(self, choice: int, state: int, signal: SupportsFloat, ended: bool) -> int:
        """Do as `match` and `letters_at` do, for one step and quickly. Return -1 for no match."""
        indptr, firsts, lasts, ends, signals, strides = self._views
        is_cell = 0 <= state < strides[0][0]
        for box in range(indptr[choice], indptr[choice + 1] * is_cell):
            if (ends is None or ends[box] is ended) and (signals is None or signals[box] == signal):
                first, last = firsts[box], lasts[box]
                for whole, stride in strides:
                    at = state % whole // stride
                    if at < first % whole // stride or at > last % whole // stride:
                        break
                else:
                    return int(self.letters_at(box, state))  # type: ignore[arg-type]
        return -1

    @cached_property
    def _views(self) -> tuple[Any, ...]:
        boxes = self.dynamics
        arrays = boxes.indptr, boxes.targets, boxes.lasts, boxes.terminated, boxes.rewards
        strides = [
            (prod(boxes.shape[at:]), prod(boxes.shape[at + 1 :])) for at in range(len(boxes.shape))
        ]
        return *(None if array is None else array.data for array in arrays), strides

    def _name_targets(self, outcome: int) -> str:
        first, last = (int(ends[outcome]) for ends in (self.dynamics.targets, self.dynamics.lasts))
        return f"the box from {self.states.name(first)} to {self.states.name(last)}"
