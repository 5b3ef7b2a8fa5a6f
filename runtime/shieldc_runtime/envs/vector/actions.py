"""Check a batch of proposed actions, and replace those that are unsafe."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from shieldc_runtime.core.errors import ArgumentError, UnsafeActionError
from shieldc_runtime.core.records import Array, Bools, Ints
from shieldc_runtime.play.batch import Batch
from shieldc_runtime.play.faults import as_action, check_mode, in_lane, unsafe_action
from shieldc_runtime.play.replacements import Replacement, check_replacement, replace_action


class ActionFilter:
    """Turns the actions that a learner proposes into those that run."""

    def __init__(
        self, batch: Batch, mode: str, replacement: Replacement | Sequence[Replacement] | None
    ) -> None:
        check_mode(mode)
        if replacement is not None and mode != "postposed":
            raise ArgumentError("A replacement needs mode='postposed'.")
        count = len(batch.carry.state)
        self._batch = batch
        self._parts = batch.shield.action_parts
        if mode == "postposed" and replacement is None and self._parts is not None:
            replacement = self._parts.repair
        self._takes_lowest = mode == "postposed" and replacement is None
        self._replacements = None if replacement is None else _one_each(replacement, count)
        self._row_starts = np.arange(count) * batch.shield.n_actions

    def choose(self, actions: ArrayLike, ignored: Bools) -> tuple[Array, Array, Ints]:
        """Return the proposed actions, those to run, and the shield's numbers for the latter."""
        if (parts := self._parts) is not None:
            given: Any = actions
            if np.shape(given)[:1] != ignored.shape:
                raise ArgumentError(f"Give an action for each of the {len(ignored)} lanes.")
            lanes = zip(given, ignored, strict=True)
            asked = np.array([0 if is_idle else parts.number(own) for own, is_idle in lanes])
            numbers = self._executed(asked, ignored)
            return parts.action(asked), parts.action(numbers), numbers
        if (cut := self._batch.shield.model.action_cells) is None:
            proposed = self._proposals(actions, ignored)
            executed = self._executed(proposed, ignored)
            return proposed, executed, np.maximum(executed, 0)
        points, allowed = cut.checked(actions, ignored.shape), self._batch.carry.allowed
        cells, nearest = cut.nearest(points, allowed | ignored[:, None])
        moved = (nearest != points).reshape(len(points), -1).any(axis=1) & ~ignored
        if moved.any() and not self._takes_lowest:
            if not np.array_equal(points[moved], np.clip(points[moved], cut.low, cut.high)):
                raise ArgumentError("An action lies outside the action space.")
            asked = np.where(moved, cut.nearest(points)[0], cells)
            only = np.arange(allowed.shape[1]) == self._executed(asked, ignored)[:, None]
            cells, nearest = cut.nearest(points, only)
        return points, nearest, cells

    def _proposals(self, actions: ArrayLike, ignored: Bools) -> Ints:
        """Check one action for each lane, and return them with -1 in the `ignored` lanes."""
        given, n_actions = np.asarray(actions), self._batch.shield.n_actions
        if given.shape != ignored.shape or given.dtype.kind not in "iu":
            raise ArgumentError(
                f"Actions are {len(ignored)} integers, not {given.dtype} of shape {given.shape}."
            )
        proposed = given.astype(np.int64)
        invalid = proposed.view(np.uint64) >= n_actions  # Negatives wrap round.
        for lane in (invalid & ~ignored).nonzero()[0]:
            as_action(given[lane].item(), n_actions)
        proposed[ignored] = -1
        return proposed

    def _executed(self, proposed: Ints, ignored: Bools) -> Ints:
        """Return the actions to run: replace each unsafe one, or raise if preemptive."""
        shield, allowed, executed = self._batch.shield, self._batch.carry.allowed, proposed.copy()
        unsafe = (~(allowed.take(self._row_starts + proposed) | ignored)).nonzero()[0]
        if not len(unsafe):
            return executed
        if self._takes_lowest:
            executed[unsafe] = allowed.take(unsafe, axis=0).argmax(axis=1)
            return executed
        cases = (unsafe, self._batch.carry.product_state[unsafe], proposed[unsafe])
        for lane, product, action in zip(*(case.tolist() for case in cases), strict=True):
            try:
                if self._replacements is None:
                    raise unsafe_action(shield, product, action, allowed[lane])
                replacement = self._replacements[lane]
                executed[lane] = replace_action(replacement, shield, product, action, allowed[lane])
            except UnsafeActionError as error:
                raise in_lane(lane, error) from None
        return executed


def _one_each(replacement: Replacement | Sequence[Replacement], count: int) -> list[Replacement]:
    each = list(replacement) if isinstance(replacement, Sequence) else [replacement] * count
    if len(each) != count or None in each:
        raise ArgumentError(f"Give one replacement, or one for each of the {count} lanes.")
    for one in each:
        check_replacement(one)
    return each
