"""The part of the product where a risk is to be worked out: what neither wins nor has violated."""

from typing import NamedTuple

import numpy as np

from shieldc_runtime import product, rows
from shieldc_runtime.model import Model
from shieldc_runtime.monitor import Monitor
from shieldc_runtime.records import Array
from shieldc_runtime.risk import SMALLEST


class OpenGame(NamedTuple):
    """An MDP over n open states and two sinks: `n` is safety, and `n + 1` is violation."""

    n_actions: int
    indptr: Array  # int64[n * A + 1]
    targets: Array  # int32[m]
    weights: Array  # float64[m]: probabilities, not yet normalised
    numbers: Array  # int32[Q * S]: the open state or sink that each product state is

    @property
    def size(self) -> int:
        return (len(self.indptr) - 1) // self.n_actions

    @classmethod
    def of(cls, model: Model, monitor: Monitor, winning_region: Array) -> "OpenGame":
        probabilities = model.dynamics.probabilities
        assert probabilities is not None
        states = np.flatnonzero(_is_open(monitor, winning_region))
        size = len(states)
        numbers = np.where(winning_region, np.int32(size), np.int32(size + 1))
        numbers[states] = np.arange(size)
        count = open_transitions(model, monitor, winning_region)
        targets, weights, lengths = np.empty(count, np.int32), np.empty(count), [np.zeros(0, int)]
        filled = 0
        for batch in product.batches(model, states):
            found = product.successors(model, monitor, batch)
            span = slice(filled, filled := filled + len(found.outcomes))
            targets[span] = np.where(found.ends, size + found.violates, numbers.take(found.targets))
            weights[span] = probabilities.take(found.outcomes)
            lengths.append(np.diff(found.indptr))
        indptr = rows.indptr_of(np.concatenate(lengths))
        np.maximum(weights, SMALLEST, out=weights)
        return cls(model.dynamics.n_actions, indptr, targets, weights, numbers)


def open_transitions(model: Model, monitor: Monitor, winning_region: Array) -> int:
    outcomes = np.diff(model.dynamics.indptr[:: model.dynamics.n_actions])
    return int(_is_open(monitor, winning_region).sum(axis=0) @ outcomes)


def _is_open(monitor: Monitor, winning_region: Array) -> Array:
    is_open: Array = ~(winning_region.reshape(monitor.n_states, -1) | monitor.accepting[:, None])
    return is_open
