"""Split the product into strongly connected components, which can be solved one at a time."""

from typing import NamedTuple

import numpy as np

from shieldc.kernels import INDEX, Runner
from shieldc.solve.game import FlatMonitor, Game, Graph
from shieldc_runtime.core.records import Bools, Ints

_DONE = 2**31 - 1


class Components(NamedTuple):
    """Lists product states by component, each component after those that it can reach."""

    order: Ints
    offsets: Ints  # component `c` is `order[offsets[c] : offsets[c + 1]]`


class _Search(NamedTuple):
    """Holds the working arrays of Tarjan's algorithm."""

    low: Ints  # [Q * S]: the earliest visit that a state is known to lead back to
    reaches_safety: Bools  # [Q * S]
    path: Ints  # the state at each depth
    path_edge: Ints  # its next outcome
    path_visit: Ints  # the time of its visit
    path_waiting: Ints  # the height of `finished` at that time
    finished: Ints  # the states that are off the path, but in no component yet


def find_components(game: Game, winning_region: Bools, states: Ints, run: Runner) -> Components:
    """Group into components those of `states` that can reach a winning state or a safe ending.

    The others are left out: from them, a violation is certain.
    """
    low = np.full(len(winning_region), _DONE, np.int32)
    low[states] = 0
    search = _Search(low, winning_region.copy(), *(np.empty_like(states) for _ in range(5)))
    found = Components(np.empty_like(states), np.zeros(len(states) + 1, np.int32))
    count = run(_tarjan, game.graph, game.flat_monitor(), states, search, found)
    return Components(found.order[: found.offsets[count]], found.offsets[: count + 1])


def _tarjan(
    graph: Graph, monitor: FlatMonitor, roots: Ints, search: _Search, found: Components
) -> int:
    """Fill `found` by Tarjan's depth-first search, and return the number of components.

    Invariant: `low` is 0 before a state's visit, and `_DONE` once its component is whole, when
    `reaches_safety` is final too. Cost: linear in the outcomes of `roots`.
    """
    n_states, n_actions, indptr, targets, ends, state_letters, outcome_letters = graph
    n_letters, transitions, safe_endings = monitor
    low, reaches_safety, path, path_edge, path_visit, path_waiting, finished = search
    order, offsets = found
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
                    least = min(least, low[successor])
                    can_be_safe |= reaches_safety[successor]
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
