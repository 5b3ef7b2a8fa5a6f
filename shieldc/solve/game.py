"""The safety game, as the arrays that the solvers read."""

from typing import NamedTuple

import numpy as np

from shieldc.solve.kernels import constant
from shieldc_runtime.model import Model
from shieldc_runtime.monitor import Monitor
from shieldc_runtime.records import Array


class Game(NamedTuple):
    n_states: int
    n_actions: int
    indptr: Array  # int32[S * A + 1]
    targets: Array  # int32[E]
    ends: Array  # bool[E], or empty if no outcome ends
    state_letters: Array  # uint[S]
    outcome_letters: Array  # uint[E], or empty if every outcome has its target's letter
    transitions: Array  # int32[Q, L]
    accepting: Array  # bool[Q]
    safe_endings: Array  # bool[Q, L]

    @classmethod
    def of(cls, model: Model, monitor: Monitor) -> "Game":
        dynamics, labelling = model.dynamics, model.labelling
        return cls(
            dynamics.n_states,
            dynamics.n_actions,
            constant(dynamics.indptr),
            constant(dynamics.targets),
            constant(model.ends, np.bool_),
            constant(labelling.of_state),
            constant(labelling.of_outcome, labelling.of_state.dtype),
            monitor.transitions,
            monitor.accepting,
            monitor.safe_endings,
        )
