"""Strongly connected components, so that each can be settled once and for all."""

from typing import Any

import numpy as np

from shieldc.solve import kernels
from shieldc.solve.open_game import OpenGame
from shieldc_runtime.records import Array


def components(game: OpenGame, run: kernels.Runner) -> tuple[Array, Array]:
    """The states that can reach safety, successors first; and the offsets of their components."""
    size = game.size
    order, offsets = np.empty(size, np.int32), np.zeros(size + 1, np.int64)
    hopeful = np.arange(size + 2) == size
    visit, low = np.zeros(size + 2, np.int32), np.zeros(size + 2, np.int32)
    visit[size:] = low[size:] = size + 1
    path, finished = np.empty(size, np.int32), np.empty(size, np.int32)
    edges = np.ascontiguousarray(game.indptr[:: game.n_actions])
    count = run(
        _tarjan,
        edges,
        game.targets,
        edges.copy(),
        visit,
        low,
        hopeful,
        path,
        finished,
        order,
        offsets,
    )
    return order[: offsets[count]], offsets[: count + 1]


def _tarjan(
    edges: Any, targets: Any, next_edge: Any, visit: Any, low: Any, hopeful: Any,
    path: Any, finished: Any, order: Any, offsets: Any,
) -> int:  # fmt: skip
    """Depth first, O(n + m). `finished` holds the states whose component is not yet whole.

    A state in a whole component has `low` past every visit number, and `hopeful` final.
    """
    size = len(path)
    clock = count = waiting = 0
    for root in range(size):
        if visit[root]:
            continue
        path[0], depth = root, 1
        while depth:
            state = path[depth - 1]
            if not visit[state]:
                clock += 1
                visit[state] = low[state] = clock
            edge, stop = next_edge[state], edges[state + 1]
            while edge < stop and visit[targets[edge]]:
                low[state] = min(low[state], low[targets[edge]])
                hopeful[state] |= hopeful[targets[edge]]
                edge += 1
            next_edge[state] = edge
            if edge < stop:
                path[depth] = targets[edge]
                depth += 1
                continue
            depth -= 1
            finished[waiting] = state
            waiting += 1
            if low[state] == visit[state]:
                first = waiting - 1
                while first and visit[finished[first - 1]] > visit[state]:
                    first -= 1
                for index in range(first, waiting):
                    low[finished[index]], hopeful[finished[index]] = size + 1, hopeful[state]
                    order[offsets[count] + index - first] = finished[index]
                if hopeful[state]:
                    offsets[count + 1] = offsets[count] + waiting - first
                    count += 1
                waiting = first
    return count
