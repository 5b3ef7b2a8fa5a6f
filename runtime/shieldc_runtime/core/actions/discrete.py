"""Actions that are their own numbers, as in a zero-based `Discrete`."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from shieldc_runtime.core.actions.space import ActionSpace, InterveneInLanes, as_action
from shieldc_runtime.core.errors import ArgumentError
from shieldc_runtime.core.records import Array, Bools, Ints


@dataclass(frozen=True, eq=False, repr=False)
class DiscreteActions(ActionSpace):
    """The integers from 0 to below `size`."""

    is_numbered = True
    size: int

    @property
    def count(self) -> int:
        """The number of actions."""
        return self.size

    def action(self, number: int) -> int:
        """Return the number itself."""
        return number

    def number(self, action: object) -> int:
        """Return an action as a plain integer, or raise `ArgumentError`."""
        return as_action(action, self.size)

    def locate(self, action: ArrayLike, allowed: Bools | None = None) -> int:
        """Return a valid action as a plain integer."""
        return int(action)  # type: ignore[arg-type]

    def enforce_in_lanes(
        self,
        actions: ArrayLike,
        allowed: Bools,
        ignored: Bools,
        intervene: InterveneInLanes,
        takes_nearest: bool,
    ) -> tuple[Array, Ints, Array]:
        """Enforce each lane's mask. An ignored lane has the action -1, and the number 0."""
        given = np.asarray(actions)
        if given.shape != ignored.shape or given.dtype.kind not in "iu":
            raise ArgumentError(
                f"Actions are {len(ignored)} integers, not {given.dtype} of shape {given.shape}."
            )
        proposed = given.astype(np.int64)
        invalid = proposed.view(np.uint64) >= self.size  # Negatives wrap round.
        for lane in (invalid & ~ignored).nonzero()[0]:
            as_action(given[lane].item(), self.size)
        proposed[ignored] = -1
        executed = intervene(proposed, ignored)
        return proposed, np.maximum(executed, 0), executed
