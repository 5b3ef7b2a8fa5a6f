"""The successor sets of a grid, in which an outcome is a whole box of cells."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from math import prod

import numpy as np

from shieldc_runtime.core import rows
from shieldc_runtime.core.records import Ints
from shieldc_runtime.core.states import ByCells
from shieldc_runtime.core.successors.sets import Agree, Search, SuccessorSets, Tensor

UNBOUNDED = 128  # added to an exit where the variable has no useful bound


@dataclass(frozen=True, eq=False, repr=False)
class Boxes(SuccessorSets):
    """Outcome `e` can lead to any cell between the corners `firsts[e]` and `lasts[e]`.

    A choice that may leave the grid has no outcome, and so is never safe.
    """

    has_single_targets = False
    can_be_left = True
    grid: ByCells
    firsts: Ints  # [E]
    lasts: Ints  # [E]
    exits: Ints  # uint8[S * A]: 1 + the axis on which a choice may leave the grid, or 0

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of cells on each axis."""
        return self.grid.shape

    @property
    def first_targets(self) -> Ints:
        """The first corner of each box."""
        return self.firsts

    def corners(self, outcomes: Ints | slice) -> tuple[Ints, Ints]:
        """Return the first and the last cell of these boxes, each as int[axes, n]."""
        first, last = (
            np.array(np.unravel_index(ends[outcomes], self.shape))
            for ends in (self.firsts, self.lasts)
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

    def leads_to(self, outcome: int, state: int) -> bool:
        """Tell whether a box holds a cell."""
        first, last = self.firsts.item(outcome), self.lasts.item(outcome)
        if not first <= state <= last:
            return False
        for whole, stride in self._strides:
            at = state % whole // stride
            if at < first % whole // stride or at > last % whole // stride:
                return False
        return True

    @cached_property
    def _strides(self) -> list[tuple[int, int]]:
        """For each axis: how many states a whole run along it spans, and how many one cell does."""
        return [
            (prod(self.shape[at:]), prod(self.shape[at + 1 :])) for at in range(len(self.shape))
        ]

    def find(self, choices: Ints, targets: Ints, agree: Agree) -> Ints:
        """Return the first box of each choice that holds its target and agrees, or -1."""
        found = np.full(len(choices), -1)
        outcomes, stops = self.indptr[choices].astype(np.intp), self.indptr[choices + 1]
        cells = np.array(np.unravel_index(targets, self.shape))
        while len(pending := np.flatnonzero((found < 0) & (outcomes < stops))):
            first, last = self.corners(tried := outcomes[pending])
            fits = ((first <= cells[:, pending]) & (cells[:, pending] <= last)).all(axis=0)
            fits &= agree(tried, pending)
            found[pending[fits]] = tried[fits]
            outcomes += 1
        return found

    def search(self) -> Search:
        """Try every box of a choice, since they may overlap."""
        return Search(0, int(np.diff(self.indptr).max()))

    @property
    def arrays(self) -> dict[str, Ints]:
        """Both corners of each box."""
        return super().arrays | {"last_targets": self.lasts}

    def contain(self, arrays: Mapping[str, Tensor], outcomes: Tensor, states: Tensor) -> Tensor:
        """Tell whether boxes hold cells."""
        first, last = arrays["first_targets"][outcomes], arrays["last_targets"][outcomes]
        is_inside = True
        for whole, stride in self._strides:
            low, cell, high = (each % whole // stride for each in (first, states, last))
            is_inside = (low <= cell) & (cell <= high) & is_inside
        return is_inside

    def why_empty(self, choice: int) -> str:
        """Name the variable whose range the choice may leave, if there is one."""
        if axis := int(self.exits[choice]) % UNBOUNDED:
            return f"can leave the range of `{self.grid.axes[axis - 1].variable.name}`"
        return "is never taken in this state"

    def name_targets(self, outcome: int, name: Callable[[int], str]) -> str:
        """Describe a box by its corners."""
        return f"the box from {name(self.firsts.item(outcome))} to {name(self.lasts.item(outcome))}"
