"""Find all remaining losing states, by pushing known losses back along the model's edges."""

from functools import reduce
from typing import NamedTuple, cast

import numpy as np

from shieldc.kernels import INDEX, Runner, on_all_cores
from shieldc.solve.bit_sets import BitSets
from shieldc.solve.game import Game, Graph
from shieldc_runtime.core import rows
from shieldc_runtime.core.records import Bools, Ints

_FEW_ACTIONS = 3
_MAX_COUNTERS = 4  # cores, since each takes memory for every state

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
    sources = _reversed(graph, _is_open(bit_sets, losses.unsafe), run)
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


def _is_open(bit_sets: BitSets, unsafe: Ints) -> Bools:
    """Tell which choices may still be safe in some monitor state."""
    words = unsafe.reshape(bit_sets.n_words, -1)
    return cast(Bools, reduce(np.logical_or, map(np.not_equal, words, bit_sets.everything)))


def _reversed(graph: Graph, is_open: Bools, run: Runner) -> _Sources:
    """List the open choices by the states that they can go on to, by a counting sort."""
    # Each core counts for itself, which pays only where states have several edges.
    n_edges, counts = len(graph.targets), dict[int, Ints]()
    steps = n_edges * (n_edges > 2 * graph.n_states)
    offsets: Ints = np.zeros(graph.n_states + 1, np.uint32)
    sources = _Sources(offsets, np.zeros(0, np.uint32), graph.outcome_letters[:0].copy())

    def sort(first: int, stop: int) -> None:
        slots = counts.setdefault(first, np.zeros(graph.n_states, np.uint32))
        run(_place, graph, is_open, first, stop, slots, sources.choices, sources.letters)

    on_all_cores(sort, len(is_open), steps, _MAX_COUNTERS)
    np.cumsum(reduce(np.add, counts.values()), out=offsets[1:])
    slots = offsets[:-1]
    for first in sorted(counts):
        counts[first], slots = slots.copy(), slots + counts[first]
    if size := int(offsets[-1]):
        letters = np.empty(size * bool(len(graph.outcome_letters)), graph.outcome_letters.dtype)
        sources = _Sources(offsets, np.empty(size, np.uint32), letters)
        on_all_cores(sort, len(is_open), steps, _MAX_COUNTERS)
    return sources


def _place(
    graph: Graph, is_open: Bools, first: int, stop: int, slots: Ints, choices: Ints, letters: Ints
) -> None:
    """Count some choices' outcomes by target in `slots` or, once there is room, list them there.

    Outcomes that end the episode are left out. Cost: linear in the outcomes of those choices.
    """
    _, _, indptr, targets, ends, _, outcome_letters = graph
    has_ends, has_letters, is_listing = len(ends) > 0, len(letters) > 0, len(choices) > 0
    for choice in range(first & INDEX, stop & INDEX):
        for edge in range(indptr[choice], indptr[choice + 1] if is_open[choice] else 0):
            if not (has_ends and ends[edge]):
                slot = slots[targets[edge]]
                slots[targets[edge]] = slot + 1
                if is_listing:
                    choices[slot] = choice
                    if has_letters:
                        letters[slot] = outcome_letters[edge]


def _push(
    graph: Graph, sources: _Sources, origins: _Origins, losses: Losses, work: _WorkList
) -> int:
    """Push losses backwards along the reversed edges, a step deeper each round.

    Invariant: every bit of `lost` has been pushed or is in `pending`, and the frontier lists
    the words of `pending` that are not zero.

    Cost: a bit is pending once, so the edges walked are at most those of the product. Bits that
    fall in the same round travel together, and a letter's preimage is made once for each visit
    to a state. The result means nothing: it makes each round's rows be fetched from memory
    together, not one after another.
    """
    offsets, choices, letters = sources
    origin_offsets, origin_words, origin_bits, n_monitor_states, bits_per_word, position = origins
    unsafe, lost, pending, depths = losses
    frontier, frontier_size, batch, batch_losses = work[:4]
    preimage, preimage_words, preimage_size, preimage_visit = work[4:]
    n_states, n_actions = graph.n_states & INDEX, graph.n_actions & INDEX
    n_words, n_choices = (len(lost) // n_states) & INDEX, (n_states * n_actions) & INDEX
    state_letters, has_letters = graph.state_letters, len(letters) > 0
    depth = visit = fetched = 0
    while frontier_size:
        depth += 1
        batch_size, frontier_size = frontier_size, 0
        for index in range(batch_size):
            batch[index], batch_losses[index] = frontier[index], pending[frontier[index]]
            pending[frontier[index]] = 0
            if n_words == 1 and offsets[frontier[index]] < len(choices):
                fetched |= choices[offsets[frontier[index]]]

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
                    if n_actions <= _FEW_ACTIONS:  # Reading them all is cheaper than a branch.
                        for other in range(first, first + n_actions):
                            fresh &= unsafe[other & INDEX]
                    else:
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
    return fetched
