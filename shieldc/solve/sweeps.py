"""Find losing states by sweeps, which are passes over the model's edges in their stored order.

One sweep finds what loses in one step. A monitor that fits a byte gets more for as long as
they pay, and they settle many games for less than reversing the edges would cost.
"""

from typing import NamedTuple

import numpy as np

from shieldc.solve.bit_sets import BitSets
from shieldc.solve.game import Game, Graph
from shieldc.solve.kernels import INDEX, Runner, on_all_cores
from shieldc_runtime.core.records import Ints

_BLOCK = 64  # states
_MAX_SWEEPS, _SPARE_SWEEPS = 30, 2
_STATES_PER_PUSH = 15  # can be swept in the time that the work list takes to push one loss


class _Word(NamedTuple):
    """Holds one word of every bit set, and the table by which a sweep updates it."""

    table: Ints  # [L * (ending + 1)]: where an outcome is unsafe, by its letter and column
    ending: int  # the column for an outcome that ends the episode
    everything: int  # the word with all of its monitor states
    columns: Ints  # uint8[S]: the column for an outcome that goes on to this state
    unsafe: Ints  # [S * A]
    lost: Ints  # [S]


def sweep_losses(
    game: Game, bit_sets: BitSets, unsafe: Ints, lost: Ints, run: Runner, *, once: bool
) -> Ints:
    """Add the losses that sweeps find to the bit sets `unsafe`, of choices, and `lost`, of states.

    Returns int[W, S]: the losses that their predecessors have yet to see.
    """
    graph, monitor, once = game.graph, game.monitor, once or bit_sets.dtype.itemsize > 1
    # A table has a column for each set of losses that a target can have, and one for an ending.
    sets = np.arange(1 if once else 1 << bit_sets.size)
    in_set = sets >> np.arange(bit_sets.size).clip(max=8)[:, None] & 1 > 0
    loses = (monitor.accepting[:, None] | in_set)[monitor.transitions]
    tables = bit_sets.pack(np.concatenate([loses, ~monitor.safe_endings[..., None]], axis=2))
    everything = bit_sets.pack(np.ones(bit_sets.size, bool))
    columns = np.zeros(graph.n_states, np.uint8) if once else lost[0].view(np.uint8)
    words = [
        _Word(tables[w].ravel(), len(sets), int(everything[w]), columns, unsafe[w], lost[w])
        for w in range(bit_sets.n_words)
    ]

    def sweep(blocks: Ints) -> None:
        for word in words:
            run(_sweep, graph, word, blocks, backwards)

    all_blocks = blocks = np.arange(0, graph.n_states, _BLOCK)
    ranges, spare, backwards, n_pending = None, _SPARE_SWEEPS, False, graph.n_states
    for _ in range(1 if once else _MAX_SWEEPS):
        before = lost.copy()
        on_all_cores(sweep, blocks, len(graph.targets) * len(blocks) // len(all_blocks))
        pending: Ints = lost ^ before
        n_earlier, n_pending = n_pending, int(np.count_nonzero(pending))
        if once or not n_pending:
            break
        backwards ^= blocks is all_blocks
        blocks, few = all_blocks, n_pending < len(all_blocks) // 8
        if few and n_pending < n_earlier:
            lowest, highest = ranges = ranges or _target_ranges(graph)
            changed = np.flatnonzero(pending[0] != 0)
            near = np.searchsorted(changed, lowest) < np.searchsorted(changed, highest, "right")
            blocks = all_blocks[near]
        live = np.count_nonzero(lost[0] != everything[0]) * len(blocks) / len(all_blocks)
        if n_pending * _STATES_PER_PUSH < live and len(blocks) > len(all_blocks) // 4:
            # A thin front may be a long chain, which a sweep in the other direction runs down.
            spare -= 1
            if not few or spare < 0:
                break
    return pending


def _target_ranges(graph: Graph) -> tuple[Ints, Ints]:
    """Return the lowest and the highest state that each block of states has an edge to."""
    firsts = graph.indptr[: -1 : _BLOCK * graph.n_actions].astype(np.intp)
    lowest, highest = np.zeros((2, len(firsts)), np.intp)
    firsts = firsts[firsts < len(graph.targets)]
    lowest[: len(firsts)] = np.minimum.reduceat(graph.targets, firsts)
    highest[: len(firsts)] = np.maximum.reduceat(graph.targets, firsts)
    return lowest, highest


def _sweep(graph: Graph, word: _Word, blocks: Ints, backwards: bool) -> None:
    """Bring one word of the bit sets up to date, in the blocks that begin at these states.

    Invariant: sets only grow, and hold only true losses. A state is written by one sweep alone,
    so two sweeps may run at once. Cost: linear in the outcomes of the blocks.
    """
    _, n_actions, indptr, targets, ends, state_letters, outcome_letters = graph
    table, ending, everything, columns, unsafe, lost = word
    has_ends, has_letters = len(ends) > 0, len(outcome_letters) > 0
    n_actions, ending = n_actions & INDEX, ending & INDEX
    for first in blocks[:: -1 if backwards else 1]:
        last = min(first + _BLOCK, len(lost)) - 1
        for index in range(last, first - 1, -1) if backwards else range(first, last + 1):
            state = index & INDEX
            if lost[state] == everything:
                continue
            in_every_choice = everything
            for choice in range(state * n_actions, (state + 1) * n_actions):
                begin, end = indptr[choice], indptr[choice + 1]
                found = everything if begin == end else unsafe[choice]
                if found != everything:
                    for edge in range(begin, end):
                        target = targets[edge]
                        letter = outcome_letters[edge] if has_letters else state_letters[target]
                        column = ending if has_ends and ends[edge] else columns[target]
                        found |= table[letter * (ending + 1) + column]
                unsafe[choice] = found
                in_every_choice &= found
            lost[state] = in_every_choice
