"""Push losses backwards along the model's own reversed edges, however deep the game is."""

from typing import Any

import numpy as np

from shieldc.solve import kernels
from shieldc.solve.bit_sets import BitSets
from shieldc.solve.game import Game
from shieldc.solve.kernels import INDEX, constant
from shieldc_runtime.core import rows
from shieldc_runtime.core.records import Array

# Powers of two differ modulo 67, so this finds the position of a lone bit.
_POSITION = np.zeros(67, np.int64)
_POSITION[[(1 << bit) % 67 for bit in range(63)]] = range(63)


def push_losses(
    game: Game,
    bit_sets: BitSets,
    unsafe: Array,
    lost: Array,
    pending: Array,
    depths: Array,
    run: kernels.Runner,
) -> None:
    """Complete the sets. `depths`, unless empty, gets the round of each loss."""
    n_states, n_actions, indptr, targets, ends, state_letters, outcome_letters = game[:7]
    n_letters, pending = game.transitions.shape[1], pending.reshape(-1)
    first_losses = np.flatnonzero(pending != 0)
    offsets = np.zeros(n_states + 2, np.uint32)
    sources = np.empty(len(targets), np.uint32)
    source_letters = np.empty_like(outcome_letters)
    run(_reverse, indptr, targets, ends, outcome_letters, offsets, sources, source_letters)

    # The monitor's own reversed edges: row `letter * Q + q` lists the states that go to `q`.
    arrivals = (game.transitions.T + np.arange(n_letters)[:, None] * bit_sets.size).reshape(-1)
    origins = np.argsort(arrivals, kind="stable") % bit_sets.size
    origin_offsets = rows.indptr_of(np.bincount(arrivals, minlength=len(arrivals)))
    frontier = np.empty(len(pending), np.uint32)
    frontier[: len(first_losses)] = first_losses
    run(
        _push_losses, offsets, sources, source_letters, state_letters,
        origin_offsets.astype(np.uint32), bit_sets.word_of[origins].astype(np.uint32),
        bit_sets.bit_of[origins], constant(_POSITION),
        n_states, n_actions, bit_sets.size, bit_sets.count, bit_sets.bits,
        unsafe.reshape(-1), lost.reshape(-1), pending, depths,
        frontier, len(first_losses), np.empty_like(frontier), np.empty_like(pending),
        np.zeros(n_letters * bit_sets.count, bit_sets.dtype),
        np.zeros(n_letters * bit_sets.count, np.uint32),
        np.zeros(n_letters, np.int64), np.zeros(n_letters, np.int64),
    )  # fmt: skip


def _reverse(
    indptr: Any, targets: Any, ends: Any, outcome_letters: Any,
    offsets: Any, sources: Any, source_letters: Any,
) -> None:  # fmt: skip
    """List, in row `t`, the choices that go on to state `t`. A counting sort, O(E + S)."""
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
                sources[slot] = choice
                if has_letters:
                    source_letters[slot] = outcome_letters[edge]


def _push_losses(
    offsets: Any, sources: Any, source_letters: Any, state_letters: Any,
    origin_offsets: Any, origin_words: Any, origin_bits: Any, position: Any,
    n_states: int, n_actions: int, n_monitor_states: int, n_words: int, bits: int,
    unsafe: Any, lost: Any, pending: Any, depths: Any,
    frontier: Any, frontier_size: int, batch: Any, batch_losses: Any,
    image: Any, image_words: Any, image_size: Any, image_visit: Any,
) -> None:  # fmt: skip
    """Push losses backwards along the reversed edges, a step deeper each round.

    Invariant: every bit of `lost` has been pushed or is in `pending`, and the frontier lists
    the words of `pending` that are not zero. A bit is pending once, so the edges walked are at
    most those of the product; bits that fall in the same round travel together.

    `image[letter]` is the set of monitor states which that letter takes into the losses being
    pushed. It is made once a visit, and `image_words` lists its words that are not zero.
    """
    n_states, n_actions, n_words = n_states & INDEX, n_actions & INDEX, n_words & INDEX
    has_letters, n_choices = len(source_letters) > 0, (n_states * n_actions) & INDEX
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
            losses = batch_losses[index] if len(depths) else 0
            while losses:
                q = target_word * bits + position[(losses & -losses) % 67]
                depths[q * n_states + target] = depth
                losses &= losses - 1

            letter = state_letters[target]
            for edge in range(offsets[target], offsets[target + 1]):
                if has_letters:
                    letter = source_letters[edge]
                base = letter * n_words
                if image_visit[letter] != visit:
                    image_visit[letter] = visit
                    for slot in range(base, base + image_size[letter]):
                        image[base + image_words[slot]] = 0
                    size, losses = 0, batch_losses[index]
                    while losses:
                        q = target_word * bits + position[(losses & -losses) % 67]
                        row = (letter * n_monitor_states + q) & INDEX
                        for origin in range(origin_offsets[row], origin_offsets[row + 1]):
                            if not image[base + origin_words[origin]]:
                                image_words[base + size] = origin_words[origin]
                                size += 1
                            image[base + origin_words[origin]] |= origin_bits[origin]
                        losses &= losses - 1
                    image_size[letter] = size

                choice = sources[edge]
                for slot in range(base, base + image_size[letter]):
                    word = image_words[slot]
                    at = word * n_choices + choice
                    fresh = image[base + word] & ~unsafe[at]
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
