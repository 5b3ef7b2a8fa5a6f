"""Bound the risk by policy iteration, where value iteration converges too slowly."""

import numpy as np

from shieldc.solve.open_game import OpenGame
from shieldc_runtime.core import rows
from shieldc_runtime.core.records import Floats
from shieldc_runtime.core.risk import SMALLEST

_ROUNDS = 50


def improve_by_policies(game: OpenGame, begin: int, end: int, values: Floats) -> bool:
    """Lower `values[begin:end]` to the risks of the best policy found; tell whether that worked.

    The states must be one strongly connected component. The risks are kept only if they are
    inductive: every state has an action whose expected risk is at most the state's own.
    """
    size, width = end - begin, game.n_actions
    choices = slice(begin * width, end * width)
    indptr = game.indptr[choices.start : choices.stop + 1]
    row, edges = rows.row_of_each_entry(indptr), slice(indptr[0], indptr[-1])
    targets, chances = game.targets[edges], game.chances[edges]
    inside = targets >= begin  # Components come successors first.
    outward = chances * ~inside
    failing = game.failing[choices]
    leaving = failing + game.escaping[choices] + np.bincount(row, outward, size * width)
    gained = failing + np.bincount(row, outward * values[targets], size * width)
    row, targets, chances = row[inside], targets[inside] - begin, chances[inside]
    # Each step is charged this share of its bound, which leaves the solution room for rounding.
    slack = 1e-14 + 5e-16 * np.diff(indptr).max()

    def expectations(estimate: Floats) -> Floats:
        total: Floats = gained + np.bincount(row, chances * estimate[targets], size * width)
        return total.reshape(size, width)

    estimate = values[begin:end]
    policy = expectations(estimate).argmin(axis=1)
    for _ in range(_ROUNDS):
        chosen = np.arange(size) * width + policy
        taken = row == chosen[row // width]
        matrix = np.zeros((size, size))
        np.add.at(matrix, (row[taken] // width, targets[taken]), chances[taken])
        estimate = _solve_chain(matrix, leaving[chosen], gained[chosen] + slack * estimate)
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


def _solve_chain(matrix: Floats, leaving: Floats, gained: Floats) -> Floats:
    """Solve x = matrix @ x + gained, capped at 1, by eliminating one state after another.

    Nothing is subtracted, so it stays accurate however rarely the chain is left. And unlike
    LAPACK it gives the same bits on every machine, as an artifact's bytes must be.
    """
    exits, solution = np.empty(len(matrix)), np.empty(len(matrix))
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
    return np.fmin(solution, 1.0)
