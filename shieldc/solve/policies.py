"""Policy iteration, for small components in which sweeps crawl."""

import numpy as np

from shieldc.solve.open_game import OpenGame
from shieldc_runtime import rows
from shieldc_runtime.records import Array

_ROUNDS = 50
# Each step is charged this share of its bound, which leaves the solution room for rounding.
_SLACK = 2e-14


def improved_by_policies(game: OpenGame, states: Array, values: Array) -> bool:
    """Lower `values` in one component to those of the best policy found, if they are inductive."""
    size, width = len(states), game.n_actions
    choices = (states.astype(np.int64)[:, None] * width + np.arange(width)).ravel()
    lengths = game.indptr[choices + 1] - game.indptr[choices]
    edges = rows.spans(game.indptr[choices], lengths)
    row, targets = np.repeat(np.arange(len(choices)), lengths), game.targets[edges]
    chances = game.weights[edges] / np.bincount(row, game.weights[edges])[row]
    by_number = np.argsort(states)
    local = by_number[np.searchsorted(states, targets, sorter=by_number) % size]
    inside = states[local] == targets
    leaving = np.bincount(row, chances * ~inside, len(choices))
    gained = np.bincount(row, chances * ~inside * values[targets], len(choices))

    def expectations(estimate: Array) -> Array:
        """float[size, A], rounded up."""
        total = gained + np.bincount(row, chances * inside * estimate[local], len(choices))
        rounded: Array = np.where(lengths, total * (1 + (lengths + 2) * 2.0**-52), np.inf)
        return rounded.reshape(size, width)

    estimate = values[states]
    policy = expectations(estimate).argmin(axis=1)
    for _ in range(_ROUNDS):
        chosen = np.arange(size) * width + policy
        taken = inside & (row == chosen[row // width])
        matrix = np.zeros((size, size))
        np.add.at(matrix, (row[taken] // width, local[taken]), chances[taken])
        estimate = _solved(matrix, leaving[chosen], gained[chosen] + _SLACK * estimate)
        expected = expectations(estimate)
        better = expected.min(axis=1) < expected.ravel()[chosen] * (1 - _SLACK)
        if not better.any():
            break
        policy[better] = expected.argmin(axis=1)[better]
    inductive = bool(((expected.min(axis=1) <= estimate) | (estimate == 1)).all())
    if inductive:  # The lesser of two inductive bounds is inductive.
        values[states] = np.minimum(values[states], estimate)
    return inductive


def _solved(matrix: Array, leaving: Array, gained: Array) -> Array:
    """x = matrix @ x + gained, capped at 1, by eliminating one state after another.

    Nothing is subtracted, so it stays accurate however rarely the chain is left. And unlike
    LAPACK it gives the same bits on every machine, as an artifact's bytes must be.
    """
    exits = np.empty(len(matrix))
    solution = np.empty(len(matrix))
    with np.errstate(all="ignore"):
        for state in reversed(range(len(matrix))):
            exits[state] = leaving[state] + matrix[state, :state].sum()
            sources = np.flatnonzero(matrix[:state, state])
            shares = matrix[sources, state] / exits[state]
            matrix[sources, :state] += shares[:, None] * matrix[state, :state]
            leaving[sources] += shares * leaving[state]
            gained[sources] += shares * gained[state]
        for state in range(len(matrix)):
            onward = (matrix[state, :state] * solution[:state]).sum()
            solution[state] = (gained[state] + onward) / exits[state]
    capped: Array = np.fmin(solution, 1.0)
    return capped
