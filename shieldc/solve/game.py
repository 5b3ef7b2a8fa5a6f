"""The safety game, as the arrays that the solvers read."""

from typing import Any, NamedTuple

import numpy as np

from shieldc.solve.kernels import constant
from shieldc_runtime.core.model import Model
from shieldc_runtime.core.monitor import Monitor
from shieldc_runtime.core.records import Array


class Game(NamedTuple):
    n_states: int
    n_actions: int
    # Unsigned, so that compiled code need not check for negative indices.
    indptr: Array  # uint32[S * A + 1]
    targets: Array  # uint32[E]
    ends: Array  # bool[E], or empty if no outcome ends
    state_letters: Array  # uint[S]
    outcome_letters: Array  # uint[E], or empty if every outcome has its target's letter
    transitions: Array  # int32[Q, L]
    accepting: Array  # bool[Q]
    safe_endings: Array  # bool[Q, L]
    probabilities: Array  # float[E], or empty

    @classmethod
    def of(cls, model: Model, monitor: Monitor) -> "Game":
        dynamics, labelling = model.dynamics, model.labelling
        return cls(
            dynamics.n_states,
            dynamics.n_actions,
            constant(dynamics.indptr.view(np.uint32)),
            constant(dynamics.targets.view(np.uint32)),
            constant(model.ends, np.bool_),
            constant(labelling.of_state),
            constant(labelling.of_outcome, labelling.of_state.dtype),
            monitor.transitions,
            monitor.accepting,
            monitor.safe_endings,
            constant(dynamics.probabilities),
        )

    def product_arguments(self) -> tuple[Any, ...]:
        """The first arguments of a kernel that walks the product forwards."""
        return (
            self.n_states, self.n_actions, self.transitions.shape[1], self.indptr, self.targets,
            self.ends, self.state_letters, self.outcome_letters,
            constant(self.transitions), constant(self.safe_endings),
        )  # fmt: skip

    def count_outcomes(self, product_states: Array) -> int:
        states = product_states % self.n_states
        return int(np.diff(self.indptr[:: self.n_actions]).take(states).sum())
