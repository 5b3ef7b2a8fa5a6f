"""Lay out a model and a monitor as the arrays that the solvers read."""

from typing import NamedTuple

import numpy as np

from shieldc.kernels import read_only
from shieldc_runtime.core.model import Model, Monitor
from shieldc_runtime.core.records import Bools, Floats, Ints


class Graph(NamedTuple):
    """Lists a model's outcomes: those of choice `c` span `indptr[c]:indptr[c + 1]`.

    Indices are unsigned, so that compiled code need not check for negative ones.
    """

    n_states: int
    n_actions: int
    indptr: Ints  # uint32[S * A + 1]
    targets: Ints  # uint32[E]
    ends: Bools  # [E], or empty if no outcome ends the episode
    state_letters: Ints  # uint[S]
    outcome_letters: Ints  # uint[E], or empty if every outcome has its target's letter


class FlatMonitor(NamedTuple):
    """Tells, at index `q * n_letters + letter`, what a monitor in state `q` does on a letter."""

    n_letters: int
    transitions: Ints  # int32[Q * L]: the next monitor state
    safe_endings: Bools  # [Q * L]: whether an episode may end with this letter


class Game(NamedTuple):
    """Holds the game in which an agent picks actions so that the monitor sees no violation."""

    graph: Graph
    probabilities: Floats  # [E], or empty if the model has none
    monitor: Monitor
    model: Model  # if its outcomes have several targets, `graph` has just the first of each

    @classmethod
    def of(cls, model: Model, monitor: Monitor) -> "Game":
        """Make the game of a model and a monitor, sharing their arrays."""
        dynamics, labelling = model.dynamics, model.labelling
        graph = Graph(
            dynamics.n_states,
            dynamics.n_actions,
            read_only(dynamics.indptr.view(np.uint32)),
            read_only(dynamics.first_targets.view(np.uint32)),
            read_only(model.ends, np.bool_),
            read_only(labelling.of_state),
            read_only(labelling.of_outcome, labelling.of_state.dtype),
        )
        return cls(graph, read_only(dynamics.probabilities), monitor, model)

    def flat_monitor(self) -> FlatMonitor:
        """Return the monitor's tables in the form that a kernel can take."""
        transitions, safe_endings = self.monitor.transitions, self.monitor.safe_endings
        return FlatMonitor(transitions.shape[1], read_only(transitions), read_only(safe_endings))

    def count_outcomes(self, product_states: Ints) -> int:
        """Count the outcomes of all actions in these product states."""
        states = product_states % self.graph.n_states
        return int(np.diff(self.graph.indptr[:: self.graph.n_actions]).take(states).sum())
