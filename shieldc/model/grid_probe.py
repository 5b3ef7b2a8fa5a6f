"""Play the real simulator against a grid's boxes, also from the corners and edges of cells."""

from random import Random
from typing import Any

import numpy as np

from shieldc import progress
from shieldc.model.probe import UNPROBED, Probed
from shieldc.sources.observer import Observer
from shieldc.sources.source import Source
from shieldc.tracing import put
from shieldc_runtime import ModelMismatchError
from shieldc_runtime.core.model import Model
from shieldc_runtime.core.records import Floats
from shieldc_runtime.core.states import ByCells

_EPISODE_LIMITS = (20, 20, 100, 20, 20, 1000)
_JUMP_SHARE = 0.5  # of the steps of short episodes


class GridProbe:
    """Raises `ModelMismatchError` at a step that no box holds."""

    def __init__(
        self, model: Model, grid: ByCells, source: Source, observer: Observer, steps: int
    ) -> None:
        self._model, self._source, self._observer, self._steps = model, source, observer, steps
        self._axes = grid.axes
        self._random, self._tried = Random(0), set[int]()
        # With a `step` function, setting the variables may not move the real thing.
        self._can_jump = source.spec.fields.step is None

    def run(self) -> Probed:
        """Play until the steps are used up."""
        starts, left = list[int](), self._steps
        with progress.stage("Probing the simulator", left) as advance:
            while left > 0:
                starts.append(self._source.read_state(self._observer.reset(len(starts))))
                limit = _EPISODE_LIMITS[len(starts) % len(_EPISODE_LIMITS)]
                jumps = self._can_jump and limit == min(_EPISODE_LIMITS)
                advance(taken := self._play(starts[-1], min(limit, left), jumps))
                left -= taken
        coverage = len(self._tried) / max(int(self._model.dynamics.enabled().sum()), 1)
        return UNPROBED._replace(starts=np.array(starts), coverage=coverage)

    def _play(self, state: int, limit: int, jumps: bool) -> int:
        model, random = self._model, self._random
        taken = 0
        while taken < limit:
            taken += 1
            if jumps and random.random() < _JUMP_SHARE:
                state = self._jump()
            if not (actions := model.dynamics.enabled_in(state)):
                break
            action = random.choice(actions)
            sent = model.actions.sample(action, self._shares)
            observation, reward, terminated, truncated, info = self._observer.step(sent)
            self._tried.add(choice := state * model.dynamics.n_actions + action)
            try:
                state = self._source.read_state(observation)
            except ModelMismatchError as error:
                raise self._unsound(
                    f"from {model.states.name(state)}, action {action}: {error}"
                ) from None
            seen = state, model.signal(reward, info), bool(terminated)
            if not self._has_step(choice, *seen):
                raise self._unsound(model.mismatch("the simulator left its model", choice, *seen))
            if terminated or truncated:
                break
        return taken

    def _has_step(self, choice: int, state: int, signal: float, ended: bool) -> bool:
        boxes, ends, signals = self._model.dynamics, self._model.ends, self._model.compared_signals
        return any(
            (ends is None or ends.item(box) == ended)
            and (signals is None or signals.item(box) == signal)
            and boxes.leads_to(box, state)
            for box in range(boxes.indptr[choice], boxes.indptr[choice + 1])
        )

    def _shares(self, count: int) -> Floats:
        return np.array([self._share() for _ in range(count)])

    def _share(self) -> float:
        return self._random.choice((0.0, 1.0, self._random.random()))

    def _jump(self) -> int:
        """Put the real simulator somewhere in a random cell, unless rounding takes it outside."""
        simulator = self._source.environment.env.unwrapped
        for axis in self._axes:
            if axis.edges:
                low, high = axis.span(self._random.randrange(axis.size))
                kind = type(axis.variable.read(simulator, None))
                value: float | np.floating[Any] = min(low + self._share() * (high - low), high)
                value = (kind if issubclass(kind, np.floating) else float)(value)
                if axis.edges[0] <= float(value) < axis.edges[-1]:
                    put(simulator, axis.variable.path, value)
        return self._source.read_state(None)

    def _unsound(self, what: object) -> ModelMismatchError:
        return ModelMismatchError(
            f"{what} A shield for it would not be sound. {self._source.remedy}"
        )
