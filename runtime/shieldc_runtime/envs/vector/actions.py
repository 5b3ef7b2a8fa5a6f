"""Check a batch of proposed actions, and replace those that are unsafe."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from shieldc_runtime.core.actions import Replacement
from shieldc_runtime.core.errors import ArgumentError, UnsafeActionError
from shieldc_runtime.core.records import Array, Bools, Ints
from shieldc_runtime.play.batch import Batch
from shieldc_runtime.play.faults import check_mode, in_lane, unsafe_action
from shieldc_runtime.play.replacements import check_replacement, replace_action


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
        self._actions = batch.shield.model.actions
        if mode == "postposed" and replacement is None:
            replacement = self._actions.default_replacement
        self._takes_lowest = mode == "postposed" and replacement is None
        self._replacements = None if replacement is None else _one_each(replacement, count)
        self._row_starts = np.arange(count) * batch.shield.n_actions

    def choose(self, actions: ArrayLike, ignored: Bools) -> tuple[Array, Ints, Array]:
        """Return the proposed actions, the numbers of those to run, and those actions."""
        return self._actions.enforce_in_lanes(
            actions, self._batch.carry.allowed, ignored, self._executed, self._takes_lowest
        )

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
