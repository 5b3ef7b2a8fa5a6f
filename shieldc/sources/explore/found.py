"""What a search has found, by whichever route, and the table that it makes."""

from typing import NamedTuple

import numpy as np

from shieldc.sources.classes import LabelClasses
from shieldc.tracing import Snapshot
from shieldc_runtime import Dynamics
from shieldc_runtime.core import rows
from shieldc_runtime.core.records import Array, Bools, Floats, Ints

Visit = tuple[int, Snapshot]  # a state, and a variant of it


class Standing(NamedTuple):
    """A variant, with all that another search needs to know of its state."""

    key: str
    labels: frozenset[str]
    snapshot: Snapshot


class Rows(NamedTuple):
    """The outcomes of each action of the expanded states, in the order of `expanded`."""

    width: int  # the number of actions
    expanded: Ints
    offsets: Ints
    targets: Ints
    chances: Floats
    signals: Floats | None  # if labels read any
    endings: Bools

    def with_rests(self, n_states: int) -> "Rows":
        """Let the last step repeat in each state that only a truncation reaches."""
        has_rows = np.zeros(n_states, bool)
        has_rows[self.expanded] = True
        arrivals = np.flatnonzero(~(has_rows[self.targets] | self.endings))[::-1]
        states, lasts = np.unique(self.targets[arrivals], return_index=True)
        if not len(states):
            return self
        again = np.repeat(arrivals[lasts], self.width)
        return Rows(
            self.width,
            np.append(self.expanded, states),
            np.append(self.offsets, self.offsets[-1] + 1 + np.arange(len(again))),
            np.append(self.targets, self.targets[again]),
            np.append(self.chances, np.ones(len(again))),
            None if self.signals is None else np.append(self.signals, self.signals[again]),
            np.append(self.endings, self.endings[again]),
        )

    def dynamics(self, numbers: Ints | None, size: int) -> Dynamics:
        """Use the rows up for a table of `size` states, in which state `i` is `numbers[i]`."""
        expanded, width = self.expanded if numbers is None else numbers[self.expanded], self.width
        lengths = np.zeros((size, width), np.int32)
        lengths[expanded] = np.diff(self.offsets).reshape(-1, width)
        targets = self.targets if numbers is None else numbers.astype(np.int32)[self.targets]
        columns = [targets, self.chances, self.signals, self.endings]
        if (expanded[1:] < expanded[:-1]).any():
            bounds, order = self.offsets[::width], np.argsort(expanded)
            for column in (each for each in columns if each is not None):
                _reorder(column, bounds[order], np.diff(bounds)[order])
        indptr = rows.indptr_of(lengths.ravel())
        return Dynamics(size, width, indptr, *columns, copy=False)  # type: ignore[arg-type]


def _reorder(column: Array, starts: Ints, lengths: Ints) -> None:
    """Put some runs of a column one after another, by blocks, to spare memory."""
    before, ends = column.copy(), rows.indptr_of(lengths)
    for first, stop in rows.blocks(ends):
        entries = rows.spans(starts[first:stop], lengths[first:stop])
        column[ends[first] : ends[stop]] = before[entries]


class Found(NamedTuple):
    """All the states in reach, by their numbers in the search."""

    keys: tuple[str, ...]
    labels: LabelClasses
    starts: list[int]
    rows: Rows
    after_resets: list[Visit]  # the variants that a reset gave, with their states
    visits: list[Visit]  # all variants, or of very many one for each frame
    changed: frozenset[str]  # the bare names under which some step wrote
