"""Continuous actions, cut into cells that a shield allows or blocks."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from shieldc_runtime.core.errors import ArgumentError
from shieldc_runtime.core.records import Array, Bools, Record

_FAR = 1e6  # times the largest action
_LARGEST = np.finfo(float).max


@dataclass(frozen=True, eq=False, repr=False)
class ActionCells(Record):
    """Cuts each dimension of a `Box` into equal, closed intervals. The last is numbered fastest."""

    low: Array  # in the space's own shape and dtype
    high: Array
    cells: int  # in each dimension

    @cached_property
    def corners(self) -> tuple[Array, Array]:
        """The least and the greatest action of each cell, as [A, dimensions]."""
        ends = self.low.ravel().astype(float), self.high.ravel().astype(float)
        edges = np.linspace(*ends, self.cells + 1).astype(self.low.dtype)
        dimensions = np.arange(self.low.size)
        cells = np.indices([self.cells] * self.low.size).reshape(self.low.size, -1).T
        return edges[cells, dimensions], edges[cells + 1, dimensions]

    def checked(self, actions: Any, lanes: tuple[int, ...] = ()) -> Array:
        """Return an action, or one for each lane, in the space's dtype. Raise if it is none."""
        given = np.asarray(actions)
        shape = (*lanes, *self.low.shape)
        if given.shape == shape and given.dtype.kind in "fiu":
            if abs(given).max() < self._far:
                return given.astype(self.low.dtype)
            if np.isfinite(given).all():
                nearer: Array = np.clip(given.astype(float), -self._far, self._far)
                return nearer.astype(self.low.dtype)
        raise ArgumentError(f"{actions!r} is not an action: finite numbers of shape {shape}.")

    @cached_property
    def _far(self) -> np.float64:
        """From beyond this, the distances to the cells would round alike, or overflow."""
        reach = float(max(abs(self.low).max(), abs(self.high).max()))
        return np.float64(min(_FAR * (reach or 1), float(np.finfo(self.low.dtype).max)))

    def nearest(self, actions: Array, allowed: Bools | None = None) -> tuple[Any, Array]:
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

    def point(self, cell: int, share: float | Array = 0.5) -> Array:
        """Return the action that lies this share of the way across a cell."""
        low, high = (corner[cell] for corner in self.corners)
        point: Array = np.clip(low + share * (high - low), low, high).astype(low.dtype)
        return point.reshape(self.low.shape)

    def describe(self, cell: int) -> str:
        """Show a cell to a person."""
        spans = zip(self.corners[0][cell], self.corners[1][cell], strict=True)
        return ", ".join(f"{low:.4g} to {high:.4g}" for low, high in spans)
