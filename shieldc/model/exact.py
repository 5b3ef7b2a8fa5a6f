"""Compare the model's outcomes with the simulator's exact ones, at each state that play visits."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from shieldc.sources.live import LiveTracer
from shieldc_runtime import ModelMismatchError
from shieldc_runtime.core.model import Model

# An outcome this rare comes from rounding, as when probabilities sum to a little under 1.
_ROUNDING = 1e-15
_TOLERANCE = 2e-6  # relative, as for the sum of a table's row


class ExactCheck:
    """Notes a `mismatch` for an outcome that the model lacks, however rare it is."""

    def __init__(
        self, model: Model, tracer: LiveTracer, remedy: str, *, probabilities: bool
    ) -> None:
        """With `probabilities`, those must be the simulator's too."""
        self._model, self._tracer, self._remedy = model, tracer, remedy
        self._probabilities = probabilities
        self.choices: set[int] = set()  # that have been compared
        self.mismatch: ModelMismatchError | None = None

    def visit(self, state: int, actions: list[int]) -> None:
        """Compare these actions in `state`, which the real simulator is in now."""
        if self.mismatch is None and self._difference(state, actions):
            self._tracer.forget()  # Its copy of a large value may be out of date.
            self.mismatch = self._difference(state, actions)

    def _difference(self, state: int, actions: list[int]) -> ModelMismatchError | None:
        try:
            self._compare(state, actions)
        except ModelMismatchError as error:
            return error
        return None

    def _compare(self, state: int, actions: list[int]) -> None:
        model, found = self._model, self._tracer.outcomes(actions)
        choices = [state * model.dynamics.n_actions + action for action in actions]
        steps: list[tuple[Any, ...]] = [
            (choice, *outcome, chance)
            for choice, runs in zip(choices, found or (), strict=False)
            for chance, outcome in runs
            if chance > _ROUNDING
        ]
        if not steps:
            return
        *seen, chances = map(np.array, zip(*steps, strict=True))
        outcomes = model.match(*seen)
        if outcomes.min() < 0:
            *step, chance = steps[outcomes.argmin()]
            error = model.mismatch(
                f"the simulator left its model, with probability {chance:.3g}", *step
            )
            raise ModelMismatchError(f"{error} A shield for it would not be sound. {self._remedy}")
        if self._probabilities:
            self._compare_chances(choices, zip(outcomes.tolist(), chances.tolist(), strict=True))
        self.choices.update(choices)

    def _compare_chances(self, choices: list[int], real: Iterable[tuple[int, float]]) -> None:
        model, dynamics = self._model, self._model.table
        assert dynamics.probabilities is not None
        block = dynamics.block(choices[0], choices[-1] + 1)
        _, targets, rewards, _ = dynamics.steps_in(block)
        ends = None if model.ends is None else model.ends[block.outcomes]
        # Outcomes that play cannot tell apart all count as the first of them.
        firsts = model.match(block.choices, targets, rewards, ends) - block.outcomes.start
        modelled = np.bincount(firsts, dynamics.probabilities[block.outcomes], len(firsts))
        exact = np.zeros(len(firsts))
        for outcome, chance in real:
            exact[outcome - block.outcomes.start] += chance
        for at in np.flatnonzero(np.abs(exact - modelled) > _TOLERANCE * modelled + 10 * _ROUNDING):
            state, action = divmod(int(block.choices[at]), dynamics.n_actions)
            raise ModelMismatchError(
                "the simulator does not follow the model's probabilities: in "
                f"{model.states.name(state)}, {model.actions.name(action)} leads to "
                f"{model.states.name(int(targets[at]))} with probability {exact[at]:.9g}, not "
                f"{modelled[at]:.9g}. A risk bound for this model would not be sound."
            )
