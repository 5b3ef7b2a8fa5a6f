"""Policy iteration, for small components in which sweeps crawl."""

import numpy as np

from shieldc.solve.open_game import OpenGame
from shieldc_runtime.core import rows
from shieldc_runtime.core.records import Array
from shieldc_runtime.core.risk import SMALLEST

_ROUNDS = 50


def improved_by_policies(game: OpenGame, begin: int, end: int, values: Array) -> bool:
    """Lower one component's `values` to those of the best policy found, if they are inductive."""
    size, width = end - begin, game.n_actions
    choices = slice(begin * width, end * width)
    indptr = game.indptr[choices.start : choices.stop + 1]
    row, edges = rows.row_of_each_entry(indptr), slice(indptr[0], indptr[-1])
    targets, chances = game.targets[edges], game.chances[edges]
    inside = targets >= begin  # Components come successors first.
    leaving = (
        game.failing[choices]
        + game.escaping[choices]
        + np.bincount(row, chances * ~inside, size * width)
    )
    gained = game.failing[choices] + np.bincount(
        row, chances * ~inside * values[targets], size * width
    )
    row, targets, chances = row[inside], targets[inside] - begin, chances[inside]
    # Each step is charged this share of its bound, which leaves the solution room for rounding.
    slack = 1e-14 + 5e-16 * np.diff(indptr).max()

    def expectations(estimate: Array) -> Array:
        total: Array = gained + np.bincount(row, chances * estimate[targets], size * width)
        return total.reshape(size, width)

    estimate = values[begin:end]
    policy = expectations(estimate).argmin(axis=1)
    for _ in range(_ROUNDS):
        chosen = np.arange(size) * width + policy
        taken = row == chosen[row // width]
        matrix = np.zeros((size, size))
        np.add.at(matrix, (row[taken] // width, targets[taken]), chances[taken])
        estimate = _solved(matrix, leaving[chosen], gained[chosen] + slack * estimate)
        estimate = np.maximum(estimate, SMALLEST)
        expected = expectations(estimate)
        better = expected.min(axis=1) < expected.ravel()[chosen] * (1 - slack)
        if not better.any():
            break
        policy[better] = expected.argmin(axis=1)[better]
    inductive = bool((np.minimum(expected.min(axis=1), 1) <= estimate).all())
    if inductive:  # The lesser of two inductive bounds is inductive.
        np.minimum(values[begin:end], estimate, out=values[begin:end])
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
