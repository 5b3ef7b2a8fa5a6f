"""Bound the risk by policy iteration, where value iteration converges too slowly."""

import numpy as np

from shieldc.solve.chains import SMALL, Chain, solve_chain
from shieldc.solve.open_game import OpenGame
from shieldc_runtime.core import rows
from shieldc_runtime.core.guarantees import SMALLEST
from shieldc_runtime.core.records import Floats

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
        edges_taken = row[taken] // width, targets[taken], chances[taken]
        chain = Chain(*edges_taken, leaving[chosen], gained[chosen] + slack * estimate)
        before, estimate = estimate, np.maximum(solve_chain(chain), SMALLEST)
        expected = expectations(estimate)
        better = expected.min(axis=1) < expected.ravel()[chosen] * (1 - slack)
        # A large chain takes so many steps that the slack of a poor estimate would add up.
        if not better.any() and (size <= SMALL or (before <= 2 * estimate).all()):
            break
        policy[better] = expected.argmin(axis=1)[better]
    inductive = bool((np.minimum(expected.min(axis=1), 1) <= estimate).all())
    if inductive:  # The lesser of two inductive bounds is inductive.
        np.minimum(values[begin:end], estimate, out=values[begin:end])
    return inductive
