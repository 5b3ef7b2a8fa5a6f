"""States that are the cells of a grid over named variables."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from math import floor, nextafter
from typing import Any, NamedTuple

from shieldc_runtime.core.errors import ModelMismatchError
from shieldc_runtime.core.states.keys import KeyFn, plain_key
from shieldc_runtime.core.states.maps import StateFn, StateMap
from shieldc_runtime.core.states.variables import Variable, values_by_name


class Axis(NamedTuple):
    """One variable of a grid. Its cell `i` has the values from `edges[i]` to below `edges[i + 1]`.

    A finite variable has `values` instead, one for each cell.
    """

    variable: Variable
    edges: tuple[float, ...] = ()
    values: tuple[Any, ...] = ()
    period: float = 0.0  # if it wraps
    turns: int = 0  # how many periods the simulator's own number may lie outside the range
    even: tuple[float, float, int] = (0.0, 0.0, 0)  # most edges are `[0] + i * [1]`, for `i < [2]`

    @property
    def size(self) -> int:
        """The number of cells."""
        return len(self.values) or len(self.edges) - 1

    def span(self, cell: int) -> tuple[float, float]:
        """Return the least and the greatest value in a cell."""
        return self.edges[cell], nextafter(self.edges[cell + 1], self.edges[cell])

    def cell_of(self, value: Any) -> int:
        """Return the cell that a value lies in, or raise `ModelMismatchError`."""
        edges = self.edges
        if edges:
            number = float(value)
            if self.turns and not edges[0] <= number < edges[-1]:
                turns = (number - edges[0]) / self.period
                if abs(turns) < self.turns:
                    number = min(
                        max(number - floor(turns) * self.period, edges[0]),
                        nextafter(edges[-1], edges[0]),
                    )
            if edges[0] <= number < edges[-1]:
                return bisect_right(edges, number) - 1
        elif (plain := plain_key(value)) in self.values:
            return self.values.index(plain)
        known = f"{edges[0]:.6g} to {edges[-1]:.6g}" if edges else f"{list(self.values)}"
        raise ModelMismatchError(f"`{self.variable.name}` is {value}, outside the grid's {known}.")

    def describe(self, cell: int) -> str:
        """Show a cell to a person."""
        if self.values:
            return f"{self.variable.name}={self.values[cell]!r}"
        low, high = (round(edge, 14) + 0.0 for edge in self.edges[cell : cell + 2])
        return f"{self.variable.name} {low:.6g} to {high:.6g}"


@dataclass(frozen=True, eq=False, repr=False)
class ByCells(StateMap):
    """The state is the cell that the variables lie in, numbered with the last axis fastest."""

    kind = "cells"
    has_users_numbers = False
    name_shows_labels = True  # They are comparisons of the variables.
    axes: tuple[Axis, ...]

    @cached_property
    def shape(self) -> tuple[int, ...]:
        """The number of cells on each axis."""
        return tuple(axis.size for axis in self.axes)

    @property
    def resolution(self) -> dict[str, int]:
        """The number of cells of each variable."""
        return {axis.variable.name: axis.size for axis in self.axes}

    @property
    def layout(self) -> object:
        """The cells of each axis."""
        return [(axis.edges, axis.values) for axis in self.axes]

    @property
    def variables(self) -> tuple[Variable, ...]:
        """The variable of each axis."""
        return tuple(axis.variable for axis in self.axes)

    @property
    def reads_observation(self) -> bool:
        """Whether any variable is in the observation."""
        return any(axis.variable.in_observation for axis in self.axes)

    @property
    def reads_simulator(self) -> bool:
        """Whether any variable is in the simulator."""
        return not all(axis.variable.in_observation for axis in self.axes)

    def reader(self, simulator: object, state_fn: StateFn | None, key_fn: KeyFn | None) -> StateFn:
        """Return a function that follows the variables' paths."""
        if super().reader(simulator, state_fn, key_fn) is not None:
            raise ModelMismatchError("The shield finds its cells by itself. Leave out state_fn=.")
        return partial(self._read, simulator)

    def state_of(self, key: object) -> int:
        """Return the cell in which the variables have these values, given by name."""
        return self._cell(values_by_name(self.variables, key))

    def coordinates(self, state: int) -> list[int]:
        """Return a state's cell on each axis."""
        cells: list[int] = []
        for size in reversed(self.shape):
            state, cell = divmod(state, size)
            cells.insert(0, cell)
        return cells

    def name(self, state: int) -> str:
        """Describe a cell in the variables' own units."""
        spans = map(Axis.describe, self.axes, self.coordinates(int(state)))
        return f"state {state} ({', '.join(spans)})"

    def _read(self, simulator: object, observation: object) -> int:
        return self._cell([axis.variable.read(simulator, observation) for axis in self.axes])

    def _cell(self, values: Sequence[Any]) -> int:
        state = 0
        for axis, size, value in zip(self.axes, self.shape, values, strict=True):
            state = state * size + axis.cell_of(value)
        return state
