"""Find the states and actions from which an agent can be certain never to violate.

The solver works on the model's own edges, with bit sets over monitor states.
`unsafe[w, c]` holds the monitor states in which choice `c` is known to be unsafe, and
`lost[w, s]` those in which state `s` is known to lose. The product is never built.
"""

import numpy as np

from shieldc.kernels import runner
from shieldc.solve import boxes
from shieldc.solve.bit_sets import BitSets
from shieldc.solve.game import Game
from shieldc.solve.sweeps import sweep_losses
from shieldc.solve.work_list import Losses, push_losses
from shieldc_runtime.core.records import Bools, Ints
from shieldc_runtime.core.successors import Boxes


def solve(game: Game) -> tuple[Bools, Bools]:
    """Return the winning region, bool[Q * S], and the safe actions, bool[Q * S, A]."""
    if isinstance(game.model.dynamics, Boxes):
        return boxes.solve(game.model, game.model.dynamics, game.monitor)[:2]
    bit_sets = BitSets(len(game.monitor.accepting))
    winning, safe = map(bit_sets.unpack_complement, _losses(game, bit_sets, np.zeros(0, np.int32)))
    return winning, safe.reshape(-1, game.graph.n_actions)


def steps_to_violation(game: Game) -> Ints:
    """Count the steps for which each losing state can hold out, the violating step included.

    The result is int32[Q * S]. It is 0 where a state wins or has violated already.
    """
    if isinstance(game.model.dynamics, Boxes):
        return boxes.solve(game.model, game.model.dynamics, game.monitor)[2]
    bit_sets = BitSets(len(game.monitor.accepting))
    depths = np.zeros(bit_sets.size * game.graph.n_states, np.int32)
    _losses(game, bit_sets, depths)
    return depths


def _losses(game: Game, bit_sets: BitSets, depths: Ints) -> tuple[Ints, Ints]:
    """Compute the complete sets `lost` and `unsafe`, and fill `depths` unless it is empty."""
    graph, violated = game.graph, bit_sets.pack(game.monitor.accepting)
    run = runner((len(graph.targets) + len(graph.indptr)) * (2 + bit_sets.size))
    unsafe = np.empty((bit_sets.n_words, graph.n_states * graph.n_actions), bit_sets.dtype)
    lost = np.empty((bit_sets.n_words, graph.n_states), bit_sets.dtype)
    unsafe[:] = lost[:] = violated[:, None]
    # Further sweeps would find losses out of their order of depth.
    pending = sweep_losses(game, bit_sets, unsafe, lost, run, once=len(depths) > 0)
    if np.count_nonzero(pending):
        losses = Losses(unsafe.ravel(), lost.ravel(), pending.ravel(), depths)
        push_losses(game, bit_sets, losses, run)
    return lost, unsafe
