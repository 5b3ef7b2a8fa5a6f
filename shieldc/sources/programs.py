"""Trace a spec's simulator, or its written `step`, into a program over its variables."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

from shieldc.program import distributions, input_of
from shieldc.simulator import user_code
from shieldc.simulator.environment import Environment
from shieldc.spec.document import Spec
from shieldc.tracing import (
    CannotFollow,
    Quantity,
    Root,
    Settings,
    Snapshot,
    SymbolicTracer,
    VariantSearch,
    retrying,
    traced_array,
)
from shieldc_runtime import ModelError
from shieldc_runtime.core.actions import ActionCells
from shieldc_runtime.core.states import Variable
from shieldc_runtime.envs.gate import Step

_SAMPLED_RESETS = 20


class _Written(gym.Env[Any, Any]):
    """Stands in for the simulator, with the spec's `step` function."""

    def __init__(self, function: Callable[..., object]) -> None:
        self.function, self.values = function, dict[str, object]()
        self.np_random = np.random.default_rng(0)

    def step(self, action: object) -> Step:
        after = self.function(dict(self.values), action, self.np_random)
        if not isinstance(after, Mapping) or after.keys() != self.values.keys():
            raise ModelError(f"`step` must return a dictionary of {', '.join(self.values)}.")
        self.values = {name: after[name] for name in self.values}
        return None, 0.0, False, False, {}


class ProgramTracing:
    """Traces one simulator, as often as it is asked to, and keeps what it has learnt."""

    def __init__(self, spec: Spec, environment: Environment) -> None:
        self._spec, self._environment, self._written = spec, environment, None
        if spec.fields.step is not None:
            with user_code.blamed_on(spec, "step"):
                self._written = _Written(user_code.resolve(spec.fields.step, spec.folder))
        self.root = Root(self._written or environment.env)
        self.is_written = self.starts_are_sampled = self._written is not None
        self.skipped: Collection[int] = ()  # the ids of the wrappers that are no part of the model
        self.names_values = False  # whether to keep the simulator's own names, for a reader
        self.first_values: list[tuple[str, float]] = []  # of the real simulator's hidden numbers
        self._settings = Settings(has_stand_ins=True)

    def search(self, quantities: Sequence[Quantity], finite: Sequence[Variable]) -> VariantSearch:
        """Trace the reset, and the step from all that it leads to."""
        quantities = [each._replace(variable=self._traced(each.variable)) for each in quantities]
        attempt = partial(self._attempt, quantities, list(map(self._traced, finite)))
        search, self._settings = retrying(attempt, self._settings)
        return search

    def _attempt(
        self, quantities: Sequence[Quantity], finite: Sequence[Variable], settings: Settings
    ) -> VariantSearch:
        tracer = SymbolicTracer(
            self.root, settings, self._spec.ignored, self.skipped, quantities, finite
        )
        tracer.names, self.first_values = {} if self.names_values else None, []
        steps = [partial(self._step, action) for action in range(self._environment.n_actions)]
        search = VariantSearch(tracer, steps)
        if self.starts_are_sampled:
            for seed in range(_SAMPLED_RESETS):
                search.start(self._after_real_reset(tracer, seed), lambda env: (False, 0.0))
            search.run()
        else:
            first = self._after_real_reset(tracer, 0)
            with tracer.swapped():
                self.starts_are_sampled = not self._follow_resets(search, first)
            if self.starts_are_sampled:
                return self._attempt(quantities, finite, settings)
        tracer.check_shared()
        return search

    def _follow_resets(self, search: VariantSearch, first: Snapshot) -> bool:
        """Trace `reset` and `step` by turns. Return False if the starts must be sampled instead."""
        snapshots, done = [first], 0
        while snapshots:  # A reset may keep something of the last episode.
            try:
                for snapshot in snapshots:
                    search.start(snapshot, lambda env: (not env.reset(), 0.0))
            except CannotFollow as error:
                if self._spec.initial_ranges is None and self._spec.continuous:
                    raise ModelError(
                        f"{error} Give a range for each variable under `initial`."
                    ) from None
                return False
            search.run()
            snapshots, done = list(search.left_behind)[done:], len(search.left_behind)
        return True

    def _after_real_reset(self, tracer: SymbolicTracer, seed: int) -> Snapshot:
        spec, env = self._spec, self._environment.env
        observation = env.reset(seed=seed)[0]
        if self._written is not None:
            values = {v.name: v.read(env.unwrapped, observation) for v in spec.variables}
            self._written.values = {
                name: float(value) if name in spec.continuous else value
                for name, value in values.items()
            }
        snapshot = tracer.snapshotter.take(self.root)
        self.first_values += tracer.snapshotter.hidden_constants()
        return snapshot

    def _step(self, action: int, env: gym.Env[Any, Any]) -> tuple[bool, float]:
        """Take a step with an action, or with any point of a cell of actions."""
        actions, signals = self._environment.actions, self._spec.signals
        given: object = self._environment.sent(action)
        if isinstance(actions, ActionCells):
            dtype, spans = (
                actions.low.dtype,
                zip(*(c[action].tolist() for c in actions.corners), strict=True),
            )
            parts = (
                input_of(
                    "action", f"action[{at}]", dtype.type, distributions.anything(False, *span)
                )
                for at, span in enumerate(spans)
            )
            given = traced_array(parts, actions.low.shape, dtype)
        _, reward, terminated, _, info = env.step(given)
        return bool(terminated), 0.0 if signals is None else signals.code(reward, info)

    def _traced(self, variable: Variable) -> Variable:
        if self._written is None:
            return variable
        return Variable(variable.name, False, ((True, "values"), (False, variable.name)))
