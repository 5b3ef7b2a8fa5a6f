"""Find where actions lead from product states, the pairs of a monitor state and a state."""

from typing import NamedTuple

import numpy as np

from shieldc_runtime.core import rows
from shieldc_runtime.core.model.model import Model
from shieldc_runtime.core.model.monitor import Monitor
from shieldc_runtime.core.records import Bools, Floats, Ints


class Successors(NamedTuple):
    """Row `i * A + a` has the outcomes of action `a` in the `i`-th product state asked for."""

    indptr: Ints  # [n * A + 1]
    outcomes: Ints  # [m]: into the model's outcomes
    letters: Ints  # [m]
    targets: Ints  # [m]: product states
    violates: Bools  # [m]: the monitor accepts, or the ending is unsafe
    ends: Bools  # [m]


def successors(model: Model, monitor: Monitor, product_states: Ints) -> Successors:
    """Return the outcomes of every action in each of these product states."""
    dynamics = model.dynamics
    monitor_states, states = np.divmod(product_states, dynamics.n_states)
    choices = ((states * dynamics.n_actions)[:, None] + np.arange(dynamics.n_actions)).ravel()
    firsts = dynamics.indptr.take(choices)
    lengths = dynamics.indptr.take(choices + 1) - firsts
    indptr, outcomes = rows.indptr_of(lengths), rows.spans(firsts, lengths)
    counts, arrivals = dynamics.listed(outcomes)
    if counts is not None:
        indptr, outcomes = rows.indptr_of(counts)[indptr], outcomes.repeat(counts)
    letters = model.letters_at(outcomes, arrivals)
    # Positions in the monitor's tables.
    moves = np.repeat(
        monitor_states * monitor.transitions.shape[1], np.diff(indptr[:: dynamics.n_actions])
    )
    moves += letters
    after = monitor.transitions.take(moves)
    violates = monitor.accepting.take(after)
    ends = np.zeros(len(outcomes), bool)
    if model.ends is not None:
        ends = model.ends.take(outcomes)
        violates |= ends & ~monitor.safe_endings.take(moves)
    targets = after * dynamics.n_states + arrivals
    return Successors(indptr, outcomes, letters, targets, violates, ends)


def batches(model: Model, product_states: Ints) -> list[Ints]:
    """Split product states into runs whose successors are few enough to hold at once."""
    dynamics = model.dynamics
    sizes = dynamics.sizes() + dynamics.n_actions
    indptr = rows.indptr_of(sizes[product_states % dynamics.n_states])
    return [product_states[first:stop] for first, stop in rows.blocks(indptr)]


def chances(model: Model, found: Successors) -> Floats:
    """Return each successor's probability. A row sums to 1, evenly if the model gives none."""
    given = model.dynamics.probabilities
    weights = np.ones(len(found.outcomes)) if given is None else given.take(found.outcomes)
    row = rows.row_of_each_entry(found.indptr)
    return weights / np.bincount(row, weights).take(row)
