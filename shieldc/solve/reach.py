"""What play under a shield can come upon."""

from typing import Any

import numpy as np

from shieldc.solve import kernels
from shieldc.solve.game import Game
from shieldc.solve.kernels import constant
from shieldc_runtime.core.records import Array

ENDING, BLOCKED_ACTION = 1, 2


def out_of_reach(game: Game, allowed: Array, starts: Array, sought: int) -> int:
    """Those of the `sought` flags that allowed actions, bool[Q * S, A], never lead to."""
    seen = np.zeros(len(allowed), bool)
    seen[starts] = True
    stack = np.empty(len(allowed), np.int32)
    stack[: len(starts)] = starts
    run = kernels.runner(len(game.targets) * len(game.accepting))
    return int(
        run(_search, *game.product_arguments(), constant(allowed), seen, stack, len(starts), sought)
    )


def _search(
    n_states: int, n_actions: int, n_letters: int, indptr: Any, targets: Any, ends: Any,
    state_letters: Any, outcome_letters: Any, transitions: Any, safe_endings: Any,
    allowed: Any, seen: Any, stack: Any, height: int, sought: int,
) -> int:  # fmt: skip
    """Depth first; every seen state is on the stack or done. Linear in what is in reach."""
    while height and sought:
        height -= 1
        product = stack[height]
        q, state = divmod(product, n_states)
        for action in range(n_actions):
            choice = state * n_actions + action
            if not allowed[product * n_actions + action]:
                if indptr[choice] < indptr[choice + 1]:
                    sought &= ~BLOCKED_ACTION
                continue
            for edge in range(indptr[choice], indptr[choice + 1]):
                target = targets[edge]
                letter = outcome_letters[edge] if len(outcome_letters) else state_letters[target]
                if len(ends) and ends[edge]:
                    if safe_endings[q * n_letters + letter]:
                        sought &= ~ENDING
                    continue
                successor = transitions[q * n_letters + letter] * n_states + target
                if not seen[successor]:
                    seen[successor] = True
                    stack[height] = successor
                    height += 1
    return sought
