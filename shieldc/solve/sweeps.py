"""Find losing states by sweeps, which are passes over the model's edges in their stored order.

One sweep finds what loses in one step. A monitor that fits a byte gets more for as long as
they pay, and they settle many games for less than reversing the edges would cost.
"""

from collections.abc import Callable
from functools import partial
from itertools import count
from typing import NamedTuple, cast

import numpy as np

from shieldc.kernels import INDEX, Runner, on_all_cores
from shieldc.solve.bit_sets import BitSets
from shieldc.solve.game import Game, Graph
from shieldc_runtime.core import rows
from shieldc_runtime.core.records import Ints

_BLOCK_BITS = 6  # A block has 64 states.
_NEIGHBOURS = 512  # blocks; one that reaches more than these is swept every time

# In whole sweeps: what pushing a loss from every state would cost, what even a sweep that skips all
# blocks costs, and how much may go on sweeps that do not pay, in the hope of ending the game.
_PUSHING, _OVERHEAD, _SPARE = 10, 0.03, 0.7


class _Word(NamedTuple):
    """Holds one word of every bit set, and the table by which a sweep updates it."""

    table: Ints  # [L * (ending + 1)]: where an outcome is unsafe, by its letter and column
    ending: int  # the column for an outcome that ends the episode
    everything: int  # the word with all of its monitor states
    columns: Ints  # uint8[S]: the column for an outcome that goes on to this state
    unsafe: Ints  # [S * A]
    lost: Ints  # [S]
    pending: Ints  # [S]: what the latest sweep added to `lost`


class _Blocks(NamedTuple):
    """Says which blocks of states a sweep may skip."""

    lowest: Ints  # the first block that a choice which may still be safe leads to
    highest: Ints  # the last
    changed: Ints  # the latest sweep that found a loss in the block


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
    everything, pending = bit_sets.everything, np.zeros_like(lost)
    columns = np.zeros(graph.n_states, np.uint8) if once else lost[0].view(np.uint8)
    n_blocks, n_edges = (graph.n_states - 1 >> _BLOCK_BITS) + 1, len(graph.targets)
    for w in range(bit_sets.n_words):
        table = tables[w].ravel()
        word = _Word(table, len(sets), int(everything[w]), columns, unsafe[w], lost[w], pending[w])
        blocks = _Blocks(*np.zeros((3, n_blocks), np.int32))
        share, spare = 1.0, _SPARE
        for number in count(1):
            sweep = partial(cast(Callable[..., int], run), _sweep, graph, word, blocks, number)
            found = sum(on_all_cores(sweep, n_blocks, int(share * n_edges)))
            if once or not found:
                break
            share = _share_due(blocks, number)
            spare -= max(share + _OVERHEAD - _PUSHING * found / graph.n_states, 0)
            if spare < 0:
                break
            pending.fill(0)
    return pending


def _share_due(blocks: _Blocks, number: int) -> float:
    """Return the share of the blocks that lead to one which changed in this sweep."""
    counts = rows.indptr_of((blocks.changed == number).view(np.uint8))
    is_due = counts.take(blocks.lowest, mode="clip") < counts[1:][blocks.highest]
    is_wide = blocks.highest - blocks.lowest >= _NEIGHBOURS
    return np.count_nonzero(is_due | is_wide) / len(is_due)


def _sweep(graph: Graph, word: _Word, blocks: _Blocks, number: int, first: int, stop: int) -> int:
    """Bring one word of the bit sets up to date, in some blocks. Even sweeps go backwards.

    Returns how many states gained a loss.

    Invariant: sets only grow, and hold only true losses. A block is skipped only if none that it
    leads to has changed in this sweep or the last. A state is written by one call alone, so
    several may run at once. Cost: linear in the outcomes of the blocks.
    """
    _, n_actions, indptr, targets, ends, state_letters, outcome_letters = graph
    table, ending, everything, columns, unsafe, lost, pending = word
    lowest, highest, changed = blocks
    has_ends, has_letters = len(ends) > 0, len(outcome_letters) > 0
    n_actions, ending, backwards = n_actions & INDEX, ending & INDEX, number % 2 == 0
    n_found = 0
    for turn in range(first, stop):
        block = (first + stop - 1 - turn if backwards else turn) & INDEX
        near, far = lowest[block] & INDEX, highest[block]
        if far - near < _NEIGHBOURS:
            while near <= far and changed[near] < number - 1:
                near += 1
            if near > far:
                continue
        begin, end = block << _BLOCK_BITS, min(block + 1 << _BLOCK_BITS, len(lost))
        low, high = INDEX, 0
        for index in range(begin, end):
            state = (begin + end - 1 - index if backwards else index) & INDEX
            if lost[state] == everything:
                continue
            in_every_choice = everything
            for choice in range(state * n_actions, (state + 1) * n_actions):
                edge, last = indptr[choice] & INDEX, indptr[choice + 1] & INDEX
                found = everything if edge == last else unsafe[choice]
                if found != everything:
                    low, high = (
                        min(low, targets[edge]),
                        max(high, targets[(last - 1) & INDEX]),
                    )
                    while edge < last:
                        target = targets[edge]
                        letter = outcome_letters[edge] if has_letters else state_letters[target]
                        column = ending if has_ends and ends[edge] else columns[target]
                        found |= table[letter * (ending + 1) + column]
                        edge += 1
                unsafe[choice] = found
                in_every_choice &= found
            if in_every_choice != lost[state]:
                pending[state], lost[state] = in_every_choice ^ lost[state], in_every_choice
                changed[block] = number
                n_found += 1
        lowest[block], highest[block] = low >> _BLOCK_BITS, high >> _BLOCK_BITS
    return n_found
