"""Strongly connected components of the product, so that each is settled once and for all."""

from typing import Any

import numpy as np

from shieldc.solve import kernels
from shieldc.solve.game import Game
from shieldc.solve.kernels import INDEX
from shieldc_runtime.core.records import Array

_DONE = 2**31 - 1


def components(
    game: Game, winning_region: Array, states: Array, run: kernels.Runner
) -> tuple[Array, Array]:
    """Those of the open `states` that can reach safety, successors first; and the offsets of
    their components. From the others, failure is certain."""
    low = np.full(len(winning_region), _DONE, np.int32)
    low[states] = 0
    order, offsets = np.empty_like(states), np.zeros(len(states) + 1, np.int32)
    stacks = [np.empty_like(states) for _ in range(5)]
    count = run(
        _tarjan,
        *game.product_arguments(),
        states,
        low,
        winning_region.copy(),
        *stacks,
        order,
        offsets,
    )
    return order[: offsets[count]], offsets[: count + 1]


def _tarjan(
    n_states: int, n_actions: int, n_letters: int, indptr: Any, targets: Any, ends: Any,
    state_letters: Any, outcome_letters: Any, transitions: Any, safe_endings: Any,
    roots: Any, low: Any, reaches_safety: Any,
    path: Any, path_edge: Any, path_visit: Any, path_waiting: Any, finished: Any,
    order: Any, offsets: Any,
) -> int:  # fmt: skip
    """Depth first; linear in the outcomes of the open states.

    `low` is 0 before a state's visit, and `_DONE` once its component is whole, when
    `reaches_safety` is final too. `finished` holds those off the path and not yet done.
    """
    has_ends, has_letters = len(ends) > 0, len(outcome_letters) > 0
    clock = count = waiting = 0
    for root in roots:
        path[0], depth = root, -1 if low[root] else 0
        while depth >= 0:
            product = path[depth]
            q, state = divmod(product, n_states)
            if not low[product]:
                clock += 1
                low[product] = path_visit[depth] = clock
                path_edge[depth], path_waiting[depth] = indptr[state * n_actions], waiting
            edge, stop = path_edge[depth], indptr[(state + 1) * n_actions]
            least, can_be_safe = low[product], reaches_safety[product]
            while edge < stop:
                target = targets[edge & INDEX]
                letter = outcome_letters[edge] if has_letters else state_letters[target]
                move = (q * n_letters + letter) & INDEX
                if has_ends and ends[edge]:
                    can_be_safe |= safe_endings[move]
                else:
                    successor = (transitions[move] * n_states + target) & INDEX
                    if not low[successor]:
                        path[depth + 1] = successor
                        break
                    least, can_be_safe = (
                        min(least, low[successor]),
                        can_be_safe | reaches_safety[successor],
                    )
                edge += 1
            low[product], reaches_safety[product], path_edge[depth] = least, can_be_safe, edge
            if edge < stop:
                depth += 1
                continue
            finished[waiting] = product
            waiting += 1
            if least == path_visit[depth]:
                first = path_waiting[depth]
                for index in range(first, waiting):
                    low[finished[index]], reaches_safety[finished[index]] = _DONE, can_be_safe
                    order[offsets[count] + index - first] = finished[index]
                if can_be_safe:
                    offsets[count + 1] = offsets[count] + waiting - first
                    count += 1
                waiting = first
            depth -= 1
    return count
