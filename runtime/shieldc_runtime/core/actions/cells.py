"""Continuous actions, cut into cells that a shield allows or blocks."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from shieldc_runtime.core.actions.space import ActionSpace, Intervene, InterveneInLanes, Shares
from shieldc_runtime.core.errors import ArgumentError
from shieldc_runtime.core.records import Array, Bools, Ints

_FAR = 1e6  # times the largest action
_LARGEST = np.finfo(float).max


@dataclass(frozen=True, eq=False, repr=False)
class ActionCells(ActionSpace):
    """Cuts each dimension of a `Box` into equal, closed intervals. The last is numbered fastest."""

    is_finite = False
    low: Array  # in the space's own shape and dtype
    high: Array
    cells: int  # in each dimension

    @property
    def count(self) -> int:
        """The number of cells."""
        return int(self.cells**self.low.size)

    @cached_property
    def corners(self) -> tuple[Array, Array]:
        """The least and the greatest action of each cell, as [A, dimensions]."""
        ends = self.low.ravel().astype(float), self.high.ravel().astype(float)
        edges = np.linspace(*ends, self.cells + 1).astype(self.low.dtype)
        dimensions = np.arange(self.low.size)
        cells = np.indices([self.cells] * self.low.size).reshape(self.low.size, -1).T
        return edges[cells, dimensions], edges[cells + 1, dimensions]

    def action(self, number: int) -> Array:
        """Return the middle of a cell."""
        return self.sample(number, lambda _: 0.5)

    def sample(self, number: int, shares: Shares) -> Array:
        """Return the action that lies some share of the way across a cell."""
        lows, highs = self.corners
        low, high = lows[number], highs[number]
        point: Array = np.minimum(low + shares(low.size) * (high - low), high)  # It may round up.
        return point.astype(low.dtype).reshape(self.low.shape)

    def number(self, action: object) -> int:
        """Return the cell that is nearest to an action, or raise `ArgumentError`."""
        return self.resolve(action)[0]

    def locate(self, action: ArrayLike, allowed: Bools | None = None) -> int:
        """Return the allowed cell that is nearest to a valid action. On an edge, two hold it."""
        return int(self.nearest(np.asarray(action), allowed)[0])

    def resolve(self, action: object) -> tuple[int, Array]:
        """Return the cell that is nearest to a proposal, and its nearest point."""
        cell, point = self.nearest(self.checked(action))
        return int(cell), point

    def enforce(
        self, action: object, allowed: Bools, intervene: Intervene, takes_nearest: bool
    ) -> tuple[Array, int, Array]:
        """Return the checked proposal, a safe cell, and the point of it that is nearest."""
        proposed = self.checked(action)
        cell, point = self.nearest(proposed, allowed)
        if not takes_nearest and (point != proposed).any():
            if not self._is_inside(proposed):
                raise ArgumentError(f"{proposed!r} lies outside the action space.")
            chosen = intervene(self.locate(proposed))
            cell, point = self.nearest(proposed, np.arange(len(allowed)) == chosen)
        return proposed, int(cell), point

    def enforce_in_lanes(
        self,
        actions: ArrayLike,
        allowed: Bools,
        ignored: Bools,
        intervene: InterveneInLanes,
        takes_nearest: bool,
    ) -> tuple[Array, Ints, Array]:
        """Enforce each lane's mask. An ignored lane may take any cell."""
        proposed = self.checked(actions, ignored.shape)
        cells, points = self.nearest(proposed, allowed | ignored[:, None])
        moved = (points != proposed).reshape(len(proposed), -1).any(axis=1) & ~ignored
        if moved.any() and not takes_nearest:
            if not self._is_inside(proposed[moved]):
                raise ArgumentError("An action lies outside the action space.")
            chosen = intervene(np.where(moved, self.nearest(proposed)[0], cells), ignored)
            cells, points = self.nearest(proposed, np.arange(allowed.shape[1]) == chosen[:, None])
        return proposed, cells, points

    def _is_inside(self, actions: Array) -> bool:
        return np.array_equal(actions, np.clip(actions, self.low, self.high))

    def checked(self, action: object, lanes: tuple[int, ...] = ()) -> Array:
        """Return an action, or one for each lane, in the space's dtype. Raise if it is none."""
        given = np.asarray(action)
        shape = (*lanes, *self.low.shape)
        if given.shape == shape and given.dtype.kind in "fiu":
            if abs(given).max() < self._far:
                return given.astype(self.low.dtype)
            if np.isfinite(given).all():
                nearer: Array = np.clip(given.astype(float), -self._far, self._far)
                return nearer.astype(self.low.dtype)
        raise ArgumentError(f"{action!r} is not an action: finite numbers of shape {shape}.")

    @cached_property
    def _far(self) -> np.float64:
        """From beyond this, the distances to the cells would round alike, or overflow."""
        reach = float(max(abs(self.low).max(), abs(self.high).max()))
        return np.float64(min(_FAR * (reach or 1), float(np.finfo(self.low.dtype).max)))

    def nearest(self, actions: Array, allowed: Bools | None = None) -> tuple[Ints, Array]:
        """Return the allowed cell that is nearest to each action, and its nearest point.

        `allowed` is [..., A], and by default every cell. An action that lies in an allowed cell is
        its own nearest point.
        """
        if allowed is None:
            lanes = actions.shape[: actions.ndim - self.low.ndim]
            allowed = np.ones((*lanes, len(self.corners[0])), bool)
        flat = actions.reshape(*allowed.shape[:-1], 1, -1)
        points = np.minimum(np.maximum(flat, self.corners[0]), self.corners[1])
        distances = np.square(np.subtract(points, flat, dtype=float)).sum(axis=-1)
        cells = np.where(allowed, np.fmin(distances, _LARGEST), np.inf).argmin(axis=-1)
        chosen = points[np.arange(len(cells)), cells] if allowed.ndim > 1 else points[cells]
        return cells, chosen.reshape(actions.shape)

    def agrees_with(self, other: ActionSpace) -> bool:
        """Tell whether the other space has the very same cells."""
        return isinstance(other, ActionCells) and np.array_equal(self.corners, other.corners)

    def describe(self, number: int) -> str:
        """Show a cell to a person."""
        spans = zip(self.corners[0][number], self.corners[1][number], strict=True)
        return ", ".join(f"{low:.4g} to {high:.4g}" for low, high in spans)
