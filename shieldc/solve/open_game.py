"""Build the part of the product whose risk has yet to be worked out.

A product state is open if it is not winning (risk 0) and has not violated (risk 1).
"""

from typing import NamedTuple

import numpy as np

from shieldc.kernels import INDEX, Runner, read_only
from shieldc.solve.game import FlatMonitor, Game, Graph
from shieldc_runtime.core.guarantees import SMALLEST
from shieldc_runtime.core.records import Bools, Floats, Ints

_SAFE, _FAILED = -1, -2
_EPSILON = 2.0**-52


class OpenGame(NamedTuple):
    """Holds an MDP over `n` product states, numbered from 0. All others have risk 0 or 1.

    Chances are normalised and then raised by what rounding could take from their sum, so
    `failing + chances @ values` is never below a choice's true expectation.
    """

    n_actions: int
    indptr: Ints  # uint32[n * A + 1]
    targets: Ints  # uint32[m]
    chances: Floats  # [m]
    failing: Floats  # [n * A]: the chance of a step to risk 1; 1 if the action is disabled
    escaping: Floats  # [n * A]: the chance of a step to risk 0

    @classmethod
    def of(
        cls, game: Game, winning_region: Bools, states: Ints, run: Runner, *, loops: bool
    ) -> "OpenGame":
        """Build the MDP over `states`, numbered in that order.

        Without `loops`, a choice is taken to be repeated until it leaves its state.
        """
        numbers = np.where(winning_region, np.int32(_SAFE), np.int32(_FAILED))
        numbers[states] = np.arange(len(states), dtype=np.int32)
        part = _Part(read_only(states, np.int32), numbers, loops)
        size, n_choices = game.count_outcomes(states), len(states) * game.graph.n_actions
        indptr, targets = np.zeros(n_choices + 1, np.uint32), np.empty(size, np.uint32)
        chances, failing, escaping = np.empty(size), np.empty(n_choices), np.empty(n_choices)
        result = cls(game.graph.n_actions, indptr, targets, chances, failing, escaping)
        run(_fill, game.graph, game.flat_monitor(), game.probabilities, part, result)
        return result


class _Part(NamedTuple):
    """Says which part of the product goes into an `OpenGame`."""

    states: Ints
    numbers: Ints  # [Q * S]: the place in `states`, or else `_SAFE` or `_FAILED`
    loops: bool  # whether to keep the outcomes that stay in their state


def open_states(game: Game, winning_region: Bools) -> Ints:
    """List the product states that neither win nor have violated."""
    settled = winning_region.reshape(-1, game.graph.n_states) | game.monitor.accepting[:, None]
    return np.flatnonzero(~settled).astype(np.int32)


def _fill(
    graph: Graph, monitor: FlatMonitor, probabilities: Floats, part: _Part, result: OpenGame
) -> None:
    """Write the choices of `part.states` into `result`.

    Invariant: the rows written so far take up the first `size` entries, and their chances are
    rounded up as `OpenGame` promises. Cost: linear in the outcomes of those states.
    """
    n_states, n_actions, model_indptr, model_targets, ends, state_letters, outcome_letters = graph
    n_letters, transitions, safe_endings = monitor
    states, numbers, loops = part
    _, indptr, targets, chances, failing, escaping = result
    has_ends, has_letters = len(ends) > 0, len(outcome_letters) > 0
    size = 0
    for number in range(len(states)):
        q, state = divmod(states[number], n_states)
        for action in range(n_actions):
            choice, begin = state * n_actions + action, size
            fails = escapes = stays = 0.0
            for edge in range(model_indptr[choice], model_indptr[choice + 1]):
                target, weight = model_targets[edge], max(float(probabilities[edge]), SMALLEST)
                letter = outcome_letters[edge] if has_letters else state_letters[target]
                move = (q * n_letters + letter) & INDEX
                if has_ends and ends[edge]:
                    successor = _SAFE if safe_endings[move] else _FAILED
                else:
                    successor = numbers[(transitions[move] * n_states + target) & INDEX]
                if successor == _SAFE:
                    escapes += weight
                elif successor == _FAILED:
                    fails += weight
                elif loops or successor != number:
                    targets[size], chances[size] = successor, weight
                    stays += weight
                    size += 1
            mass, row = fails + escapes + stays, number * n_actions + action
            terms = model_indptr[choice + 1] - model_indptr[choice]
            scale = (1 + (terms + 4) * _EPSILON) / mass if mass else 0.0
            for entry in range(begin, size):
                chances[entry] *= scale
            indptr[row + 1] = size
            failing[row], escaping[row] = fails * scale if mass else 1.0, escapes * scale
