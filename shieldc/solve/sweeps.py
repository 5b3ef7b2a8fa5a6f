"""Find losses by reading the model's edges forwards, which needs no reversing.

One sweep finds what loses in one step. A monitor that fits a byte gets more for as long as
they pay, and they settle many games for less than reversing the edges would cost.
"""

from typing import Any

import numpy as np

from shieldc.solve import kernels
from shieldc.solve.bit_sets import BitSets
from shieldc.solve.game import Game
from shieldc.solve.kernels import INDEX
from shieldc_runtime.core.records import Array

_BLOCK = 64  # states
_MAX_SWEEPS, _SPARE_SWEEPS = 30, 2
_STATES_PER_PUSH = 15  # can be swept in the time that the work list takes to push one loss


def sweep_losses(
    game: Game, bit_sets: BitSets, unsafe: Array, lost: Array, run: kernels.Runner, *, once: bool
) -> Array:
    """Add to the sets. Returns word[W, S]: the losses that their predecessors have yet to see."""
    once = once or bit_sets.dtype.itemsize > 1
    # For each letter and each set of losses at the target, the monitor states that are unsafe.
    # The last column is for an ending.
    sets = np.arange(1 if once else 1 << bit_sets.size)
    members = game.accepting[:, None] | (
        sets >> np.arange(bit_sets.size).clip(max=8)[:, None] & 1 > 0
    )
    columns = np.concatenate([members[game.transitions], ~game.safe_endings[..., None]], axis=2)
    tables = bit_sets.pack(columns).reshape(bit_sets.count, -1)
    everything = bit_sets.pack(np.ones(bit_sets.size, bool))
    known = np.zeros(game.n_states, np.uint8) if once else lost[0].view(np.uint8)

    def sweep(blocks: Array, backwards: bool) -> None:
        for word in range(bit_sets.count):
            run(
                _sweep, blocks, backwards, game.n_actions, game.indptr, game.targets, game.ends,
                game.state_letters, game.outcome_letters, np.ascontiguousarray(tables[word]),
                len(sets), int(everything[word]), known, unsafe[word], lost[word],
            )  # fmt: skip

    all_blocks = blocks = np.arange(0, game.n_states, _BLOCK)
    reach, spare, backwards, n_pending = None, _SPARE_SWEEPS, False, game.n_states
    for _ in range(1 if once else _MAX_SWEEPS):
        before = lost.copy()
        steps = len(game.targets) * len(blocks) // len(all_blocks)
        kernels.on_both_cores(sweep, blocks, steps, backwards)
        pending: Array = lost ^ before
        n_earlier, n_pending = n_pending, int(np.count_nonzero(pending))
        if once or not n_pending:
            break
        backwards ^= blocks is all_blocks
        blocks, few = all_blocks, n_pending < len(all_blocks) // 8
        if few and n_pending < n_earlier:
            reach = reach or _reach(game)
            changed = np.flatnonzero(pending[0] != 0)
            near = np.searchsorted(changed, reach[0]) < np.searchsorted(changed, reach[1], "right")
            blocks = all_blocks[near]
        live = np.count_nonzero(lost[0] != everything[0]) * len(blocks) / len(all_blocks)
        if n_pending * _STATES_PER_PUSH < live and len(blocks) > len(all_blocks) // 4:
            # A thin front may be a long chain, which a sweep in the other direction runs down.
            spare -= 1
            if not few or spare < 0:
                break
    return pending


def _reach(game: Game) -> tuple[Array, Array]:
    """For each block, a range of states that holds all of its targets."""
    firsts = game.indptr[: -1 : _BLOCK * game.n_actions].astype(np.intp)
    lowest, highest = np.zeros((2, len(firsts)), np.intp)
    firsts = firsts[firsts < len(game.targets)]
    lowest[: len(firsts)] = np.minimum.reduceat(game.targets, firsts)
    highest[: len(firsts)] = np.maximum.reduceat(game.targets, firsts)
    return lowest, highest


def _sweep(
    blocks: Any, backwards: bool, n_actions: int, indptr: Any, targets: Any, ends: Any,
    state_letters: Any, outcome_letters: Any, table: Any, ending: int, everything: int,
    known: Any, unsafe: Any, lost: Any,
) -> None:  # fmt: skip
    """Bring one word of the sets up to date in these blocks. Linear in their outcomes.

    Sets only grow and a state is written by one sweep alone, so two sweeps may run at once.
    """
    has_ends, has_letters = len(ends) > 0, len(outcome_letters) > 0
    n_actions, ending = n_actions & INDEX, ending & INDEX
    for index in range(len(blocks)):
        first = blocks[len(blocks) - 1 - index if backwards else index]
        size = min(_BLOCK, len(lost) - first)
        for offset in range(size):
            state = (first + (size - 1 - offset if backwards else offset)) & INDEX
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
                        column = ending if has_ends and ends[edge] else known[target]
                        found |= table[letter * (ending + 1) + column]
                unsafe[choice] = found
                in_every_choice &= found
            lost[state] = in_every_choice
