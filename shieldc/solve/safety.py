"""Solve the safety game on the model's own edges, with bit sets over monitor states.

`unsafe[w, c]` holds the monitor states in which choice `c` is known to be unsafe, and
`lost[w, s]` those in which state `s` is known to lose. The product is never built.
"""

import numpy as np

from shieldc.solve import kernels
from shieldc.solve.game import Game
from shieldc.solve.sweeps import sweep_losses
from shieldc.solve.words import Words
from shieldc.solve.work_list import push_losses
from shieldc_runtime.records import Array


def solve(game: Game) -> tuple[Array, Array]:
    """The winning region, bool[Q * S], and the safe actions, bool[Q * S, A]."""
    words = Words(len(game.accepting))
    lost, unsafe = _attract(game, words, np.zeros(0, np.int32))
    return words.clear_bits(lost), words.clear_bits(unsafe).reshape(-1, game.n_actions)


def steps_to_violation(game: Game) -> Array:
    """int32[Q * S]: for how many steps a losing state can hold out, the last included; else 0."""
    depths = np.zeros(len(game.accepting) * game.n_states, np.int32)
    _attract(game, Words(len(game.accepting)), depths)
    return depths


def _attract(game: Game, words: Words, depths: Array) -> tuple[Array, Array]:
    run = kernels.runner((len(game.targets) + len(game.indptr)) * (2 + words.size))
    violated = words.pack(game.accepting)
    unsafe = np.empty((words.count, game.n_states * game.n_actions), words.dtype)
    lost = np.empty((words.count, game.n_states), words.dtype)
    unsafe[:] = lost[:] = violated[:, None]
    # Further sweeps would find losses out of their order of depth.
    pending = sweep_losses(game, words, unsafe, lost, run, once=len(depths) > 0)
    if pending.any():
        push_losses(game, words, unsafe, lost, pending, depths, run)
    return lost, unsafe
