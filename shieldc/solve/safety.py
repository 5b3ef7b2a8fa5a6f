"""Solve the safety game on the model's own edges, with bit sets over monitor states.

`unsafe[w, c]` holds the monitor states in which choice `c` is known to be unsafe, and
`lost[w, s]` those in which state `s` is known to lose. The product is never built.
"""

import numpy as np

from shieldc.solve import kernels
from shieldc.solve.bit_sets import BitSets
from shieldc.solve.game import Game
from shieldc.solve.sweeps import sweep_losses
from shieldc.solve.work_list import push_losses
from shieldc_runtime.core.records import Array


def solve(game: Game) -> tuple[Array, Array]:
    """The winning region, bool[Q * S], and the safe actions, bool[Q * S, A]."""
    bit_sets = BitSets(len(game.accepting))
    lost, unsafe = _attract(game, bit_sets, np.zeros(0, np.int32))
    return bit_sets.clear_bits(lost), bit_sets.clear_bits(unsafe).reshape(-1, game.n_actions)


def steps_to_violation(game: Game) -> Array:
    """int32[Q * S]: for how many steps a losing state can hold out, the last included; else 0."""
    depths = np.zeros(len(game.accepting) * game.n_states, np.int32)
    _attract(game, BitSets(len(game.accepting)), depths)
    return depths


def _attract(game: Game, bit_sets: BitSets, depths: Array) -> tuple[Array, Array]:
    run = kernels.runner((len(game.targets) + len(game.indptr)) * (2 + bit_sets.size))
    violated = bit_sets.pack(game.accepting)
    unsafe = np.empty((bit_sets.count, game.n_states * game.n_actions), bit_sets.dtype)
    lost = np.empty((bit_sets.count, game.n_states), bit_sets.dtype)
    unsafe[:] = lost[:] = violated[:, None]
    # Further sweeps would find losses out of their order of depth.
    pending = sweep_losses(game, bit_sets, unsafe, lost, run, once=len(depths) > 0)
    if pending.any():
        push_losses(game, bit_sets, unsafe, lost, pending, depths, run)
    return lost, unsafe
