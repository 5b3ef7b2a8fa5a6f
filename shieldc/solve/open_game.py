"""The part of the product where a risk is to be worked out, laid out for sweeping."""

from typing import Any, NamedTuple

import numpy as np

from shieldc.solve import kernels
from shieldc.solve.game import Game
from shieldc.solve.kernels import INDEX, constant
from shieldc_runtime.core.records import Array
from shieldc_runtime.core.risk import SMALLEST

_SAFE, _FAILED = -1, -2
_EPSILON = 2.0**-52


class OpenGame(NamedTuple):
    """An MDP over chosen product states, numbered in their order. All others are worth 0 or 1.

    Chances are normalised and then raised by what rounding could take from their sum, so
    `failing + chances @ values` is never below a choice's true expectation.
    """

    n_actions: int
    indptr: Array  # uint32[n * A + 1]
    targets: Array  # uint32[m]
    chances: Array  # float64[m]
    failing: Array  # float64[n * A]: the chance of reaching what is worth 1; 1 if disabled
    escaping: Array  # float64[n * A]: the chance of reaching what is worth 0

    @classmethod
    def of(
        cls, game: Game, winning_region: Array, states: Array, run: kernels.Runner, *, loops: bool
    ) -> "OpenGame":
        """Without `loops`, a choice is repeated until it leaves its state."""
        numbers = np.where(winning_region, np.int32(_SAFE), np.int32(_FAILED))
        numbers[states] = np.arange(len(states), dtype=np.int32)
        size, n_choices = game.count_outcomes(states), len(states) * game.n_actions
        result = cls(
            game.n_actions,
            np.zeros(n_choices + 1, np.uint32),
            np.empty(size, np.uint32),
            np.empty(size),
            np.empty(n_choices),
            np.empty(n_choices),
        )
        run(
            _fill, *game.product_arguments(), game.probabilities,
            constant(states, np.int32), numbers, loops, *result[1:],
        )  # fmt: skip
        return result


def open_states(game: Game, winning_region: Array) -> Array:
    """The product states that neither win nor have violated."""
    settled = winning_region.reshape(-1, game.n_states) | game.accepting[:, None]
    return np.flatnonzero(~settled).astype(np.int32)


def _fill(
    n_states: int, n_actions: int, n_letters: int, model_indptr: Any, model_targets: Any, ends: Any,
    state_letters: Any, outcome_letters: Any, transitions: Any, safe_endings: Any,
    probabilities: Any, states: Any, numbers: Any, loops: bool,
    indptr: Any, targets: Any, chances: Any, failing: Any, escaping: Any,
) -> None:  # fmt: skip
    """Linear in the outcomes of `states`."""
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
