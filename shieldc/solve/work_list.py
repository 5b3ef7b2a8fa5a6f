"""Find all remaining losing states, by pushing known losses back along the model's edges."""

from typing import NamedTuple

import numpy as np

from shieldc.solve.bit_sets import BitSets
from shieldc.solve.game import Game, Graph
from shieldc.solve.kernels import INDEX, Runner
from shieldc_runtime.core import rows
from shieldc_runtime.core.records import Ints

# Powers of two differ modulo 67, so this finds the position of a lone bit.
_POSITION = np.zeros(67, np.int64)
_POSITION[[(1 << bit) % 67 for bit in range(63)]] = range(63)


class Losses(NamedTuple):
    """Holds what is known to lose, as flat bit sets over monitor states."""

    unsafe: Ints  # [W * S * A]: where each choice is unsafe
    lost: Ints  # [W * S]: where each state loses
    pending: Ints  # [W * S]: the part of `lost` that has yet to be pushed
    depths: Ints  # [Q * S]: the round in which each loss is pushed; empty if not wanted


class _Sources(NamedTuple):
    """Lists, in row `t`, the choices that can go on to state `t`."""

    offsets: Ints
    choices: Ints
    letters: Ints  # empty if every outcome has its target's letter


class _Origins(NamedTuple):
    """Lists, in row `letter * Q + q`, the monitor states that the letter takes to `q`."""

    offsets: Ints
    words: Ints  # each state is given by its word in a bit set
    bits: Ints  # and its bit in that word
    n_monitor_states: int
    bits_per_word: int
    position: Ints  # `_POSITION`


class _WorkList(NamedTuple):
    """Holds the losses of this round and the next, and their preimages under each letter.

    A letter's preimage is the set of monitor states that it takes into the losses being pushed.
    """

    frontier: Ints  # the indices at which `pending` is not zero
    frontier_size: int  # at the start
    batch: Ints  # the frontier of the round under way
    batch_losses: Ints  # what was pending there
    preimage: Ints  # [L * W]
    preimage_words: Ints  # [L * W]: which of its words are not zero
    preimage_size: Ints  # [L]: how many those are
    preimage_visit: Ints  # [L]: the visit for which it was made


def push_losses(game: Game, bit_sets: BitSets, losses: Losses, run: Runner) -> None:
    """Complete `losses` in place, with all that follows from those that are pending."""
    graph, transitions, pending = game.graph, game.monitor.transitions, losses.pending
    offsets, letters = np.zeros(graph.n_states + 2, np.uint32), np.empty_like(graph.outcome_letters)
    sources = _Sources(offsets, np.empty(len(graph.targets), np.uint32), letters)
    run(_reverse, graph, sources)

    n_letters, first_losses = transitions.shape[1], np.flatnonzero(pending != 0)
    frontier = np.empty(len(pending), np.uint32)
    frontier[: len(first_losses)] = first_losses
    work = _WorkList(
        frontier, len(first_losses), np.empty_like(frontier), np.empty_like(pending),
        np.zeros(n_letters * bit_sets.n_words, bit_sets.dtype),
        np.zeros(n_letters * bit_sets.n_words, np.uint32),
        np.zeros(n_letters, np.int64), np.zeros(n_letters, np.int64),
    )  # fmt: skip
    run(_push, graph, sources, _reverse_monitor(transitions, bit_sets), losses, work)


def _reverse_monitor(transitions: Ints, bit_sets: BitSets) -> _Origins:
    """Sort the monitor's transitions by their letter and the state that they go to."""
    arrivals = (transitions.T + np.arange(transitions.shape[1])[:, None] * bit_sets.size).ravel()
    states = np.argsort(arrivals, kind="stable") % bit_sets.size
    offsets = rows.indptr_of(np.bincount(arrivals, minlength=len(arrivals))).astype(np.uint32)
    words, bits = bit_sets.word_of[states].astype(np.uint32), bit_sets.bit_of[states]
    return _Origins(offsets, words, bits, bit_sets.size, bit_sets.bits, _POSITION)


def _reverse(graph: Graph, sources: _Sources) -> None:
    """Fill `sources` with the outcomes that do not end the episode, by a counting sort.

    Invariant: while rows are filled, `offsets[t + 1]` is the next free slot of row `t`, so it
    finishes as the start of row `t + 1`. Cost: linear in the states, choices and outcomes.
    """
    _, _, indptr, targets, ends, _, outcome_letters = graph
    offsets, choices, letters = sources
    has_ends, has_letters = len(ends) > 0, len(outcome_letters) > 0
    for edge in range(len(targets)):
        if not (has_ends and ends[edge]):
            offsets[targets[edge] + 2] += 1
    for state in range(2, len(offsets)):
        offsets[state] += offsets[state - 1]
    for choice in range(len(indptr) - 1):
        for edge in range(indptr[choice], indptr[choice + 1]):
            if not (has_ends and ends[edge]):
                slot = offsets[targets[edge] + 1]
                offsets[targets[edge] + 1] = slot + 1
                choices[slot] = choice
                if has_letters:
                    letters[slot] = outcome_letters[edge]


def _push(
    graph: Graph, sources: _Sources, origins: _Origins, losses: Losses, work: _WorkList
) -> None:
    """Push losses backwards along the reversed edges, a step deeper each round.

    Invariant: every bit of `lost` has been pushed or is in `pending`, and the frontier lists
    the words of `pending` that are not zero.

    Cost: a bit is pending once, so the edges walked are at most those of the product. Bits that
    fall in the same round travel together, and a letter's preimage is made once for each visit
    to a state.
    """
    offsets, choices, letters = sources
    origin_offsets, origin_words, origin_bits, n_monitor_states, bits_per_word, position = origins
    unsafe, lost, pending, depths = losses
    frontier, frontier_size, batch, batch_losses = work[:4]
    preimage, preimage_words, preimage_size, preimage_visit = work[4:]
    n_states, n_actions = graph.n_states & INDEX, graph.n_actions & INDEX
    n_words, n_choices = (len(lost) // n_states) & INDEX, (n_states * n_actions) & INDEX
    state_letters, has_letters = graph.state_letters, len(letters) > 0
    depth = visit = 0
    while frontier_size:
        depth += 1
        batch_size, frontier_size = frontier_size, 0
        for index in range(batch_size):
            batch[index], batch_losses[index] = frontier[index], pending[frontier[index]]
            pending[frontier[index]] = 0

        for index in range(batch_size):
            visit += 1
            target_word = batch[index] // n_states if n_words > 1 else 0
            target = (batch[index] - target_word * n_states) & INDEX
            rest = batch_losses[index] if len(depths) else 0
            while rest:
                q = target_word * bits_per_word + position[(rest & -rest) % 67]
                depths[q * n_states + target] = depth
                rest &= rest - 1

            letter = state_letters[target]
            for edge in range(offsets[target], offsets[target + 1]):
                if has_letters:
                    letter = letters[edge]
                base = letter * n_words
                if preimage_visit[letter] != visit:
                    preimage_visit[letter] = visit
                    for slot in range(base, base + preimage_size[letter]):
                        preimage[base + preimage_words[slot]] = 0
                    size, rest = 0, batch_losses[index]
                    while rest:
                        q = target_word * bits_per_word + position[(rest & -rest) % 67]
                        row = (letter * n_monitor_states + q) & INDEX
                        for origin in range(origin_offsets[row], origin_offsets[row + 1]):
                            if not preimage[base + origin_words[origin]]:
                                preimage_words[base + size] = origin_words[origin]
                                size += 1
                            preimage[base + origin_words[origin]] |= origin_bits[origin]
                        rest &= rest - 1
                    preimage_size[letter] = size

                choice = choices[edge]
                for slot in range(base, base + preimage_size[letter]):
                    word = preimage_words[slot]
                    at = word * n_choices + choice
                    fresh = preimage[base + word] & ~unsafe[at]
                    if not fresh:
                        continue
                    unsafe[at] |= fresh
                    # The state loses where its other choices were unsafe already. Choices tend
                    # to fall in order, so the next one is the likeliest to end the search.
                    state = (choice // n_actions) & INDEX
                    first = word * n_choices + state * n_actions
                    other = at
                    for _ in range(n_actions - 1):
                        other = other + 1 if other + 1 < first + n_actions else first
                        fresh &= unsafe[other & INDEX]
                        if not fresh:
                            break
                    if fresh:
                        item = word * n_states + state
                        lost[item] |= fresh
                        if not pending[item]:
                            frontier[frontier_size] = item
                            frontier_size += 1
                        pending[item] |= fresh
