"""Find out whether an agent under a shield can ever meet an ending, or a blocked action."""

from typing import NamedTuple

import numpy as np

from shieldc.kernels import read_only, runner
from shieldc.solve.game import FlatMonitor, Game, Graph
from shieldc_runtime.core.records import Bools, Ints

ENDING, BLOCKED_ACTION = 1, 2


class _Visits(NamedTuple):
    """Holds the product states that a search has seen, and those it has yet to expand."""

    seen: Bools  # [Q * S]
    stack: Ints
    height: int  # of the stack, at the start


def out_of_reach(game: Game, allowed: Bools, starts: Ints, sought: int) -> int:
    """Return the flags in `sought` for what `allowed` actions never lead to from `starts`.

    The flags are `ENDING`, for a safe end of the episode, and `BLOCKED_ACTION`. `allowed` is
    bool[Q * S, A], and `starts` are product states.
    """
    visits = _Visits(np.zeros(len(allowed), bool), np.empty(len(allowed), np.int32), len(starts))
    visits.seen[starts], visits.stack[: len(starts)] = True, starts
    run = runner(len(game.graph.targets) * len(game.monitor.accepting))
    return run(_search, game.graph, game.flat_monitor(), read_only(allowed), visits, sought)


def _search(
    graph: Graph, monitor: FlatMonitor, allowed: Bools, visits: _Visits, sought: int
) -> int:
    """Search depth first, and return the flags in `sought` that were not met.

    Invariant: every seen state is on the stack or has been expanded.
    Cost: linear in the outcomes that can be reached.
    """
    n_states, n_actions, indptr, targets, ends, state_letters, outcome_letters = graph
    n_letters, transitions, safe_endings = monitor
    seen, stack, height = visits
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
