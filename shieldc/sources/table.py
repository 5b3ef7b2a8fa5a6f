"""Read a model from a table: the environment's own, or one that the user has written."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import cast

import numpy as np

from shieldc import progress
from shieldc.simulator.reading import root_of
from shieldc.simulator.user_code import blamed_on
from shieldc.sources.classes import Classes, unlabelled
from shieldc.sources.observer import Observer
from shieldc.sources.source import Draft, Outcome, Source, Workers
from shieldc.tracing import Root
from shieldc_runtime import Dynamics, ModelError, ModelMismatchError
from shieldc_runtime.core.model import LabelFn, classify, label_set
from shieldc_runtime.core.records import Ints
from shieldc_runtime.core.states import ByFunction, StateMap
from shieldc_runtime.core.ties import TableTie
from shieldc_runtime.envs.effects import layers
from shieldc_runtime.envs.gate import Step
from shieldc_runtime.envs.readers import read_table, table_holder
from shieldc_runtime.envs.spaces import discrete_size
from shieldc_runtime.play.faults import as_state
from shieldc_runtime.tables import NoTarget, read_p

# Reads a table, given the state that stands in where an ending has no target.
StepReader = Callable[[int | None], Dynamics]

FIXED_LABELS = "Labels must depend on the state alone: make what varies a part of the state."


class WrittenTable(Source):
    """The table that the spec's `model` function returns."""

    def labels_now(self, observation: object, state: int) -> frozenset[str]:
        """Call `label_fn` on the state's number."""
        return frozenset() if self._label_fn is None else label_set(self._label_fn(state))

    def draft(self, observer: Observer, workers: Workers) -> Draft:
        """Read the table, check its size against the spaces, and label its states."""
        env, functions = self.environment.env, self.environment.functions
        states, n_states = self._state_map()
        place = "model" if functions.model else "env"
        with (
            progress.stage("Reading the model"),
            blamed_on(self.spec, place, doing="reading the model"),
        ):
            read, ending_in = self._reader(observer, n_states), None
            try:
                table = read(None)
            except NoTarget:
                table, ending_in = read(0), read
            states_agree = n_states in (None, table.n_states)
            if not states_agree or table.n_actions != self.environment.n_actions:
                raise ModelError(
                    f"it has {table.n_states} states and {table.n_actions} actions, but the spaces "
                    f"are {env.observation_space} and {env.action_space}."
                )
        self._labels = unlabelled(table.n_states)
        if self._label_fn is not None:
            with (
                blamed_on(self.spec, "label_fn"),
                progress.stage("Labelling states"),
                observer.building(),
            ):
                self._labels = Classes(*classify(map(self._label_fn, range(table.n_states))))
        if self.spec.fields.initial is not None:
            self.starts(TableTie("none"))  # so that a mistake in them shows before the probe
        return Draft(table, states, self._labels, {}, ending_in=ending_in)

    def read_state(self, observation: object) -> int:
        """Take the observation as the state, after `state_fn` if the spec has one."""
        labels, observation = self._labels, self._state_in(self._root, observation)
        if self.environment.functions.state_fn and not hasattr(observation, "__index__"):
            message = f"state_fn returned {observation!r}. It must return a state, an integer."
            raise self.spec.problems.fatal(("state_fn",), message)
        state = as_state(observation)
        if self.environment.functions.label_fn is not None and 0 <= state < len(labels.codes):
            now, before = self.labels_now(observation, state), labels.values[labels.codes[state]]
            if now != before:
                raise ModelMismatchError(
                    f"label_fn gave {sorted(before)} for state {state}, and during play "
                    f"{sorted(now)}. {FIXED_LABELS}"
                )
        return state

    def read_outcome(self, root: Root, step: Step) -> Outcome:
        """Read a copy's observation, through its own `state_fn` if there is one."""
        observation, reward, terminated, _, _ = step
        state = as_state(self._state_in(root, observation))
        return Outcome(state, float(reward) if self.spec.reads_reward else 0.0, bool(terminated))

    def starts(self, tie: TableTie) -> tuple[Ints, bool]:
        """Return the spec's `initial`, or else the starts that the environment declares."""
        base, starts = self._declares_starts, self.spec.fields.initial
        n_states = len(self._labels.codes)
        place = "env" if starts is None else "initial"
        with blamed_on(self.spec, place, doing="reading the starts"):
            if starts is not None or not tie.shares_numbers:
                found = np.array(starts or (), np.int64)
            elif (weights := getattr(base, "initial_state_distrib", None)) is not None:
                found = np.flatnonzero(weights)
            else:
                given = (getattr(base, name, None) for name in ("_start_states", "_start_state"))
                value = next((value for value in given if value is not None), ())
                found = np.array(list(value) if np.iterable(value) else [value], np.int64)
            stray = found[(found < 0) | (found >= n_states)]
            if stray.size:
                raise ModelError(f"there is no state {stray[0]}. States are 0 to {n_states - 1}.")
        return found, True

    @property
    def _declares_starts(self) -> object:
        return self.environment.env.unwrapped

    @cached_property
    def _root(self) -> Root:
        return root_of(self.environment)

    @property
    def _label_fn(self) -> LabelFn | None:
        """The function from a state's number to its labels."""
        return self.environment.functions.label_fn

    def _state_map(self) -> tuple[StateMap, int | None]:
        """Return how states are found, and their number if the environment says."""
        if self.environment.functions.state_fn is not None:
            return ByFunction(), None
        space = getattr(self.environment.env, "observation_space", None)
        if (n_states := discrete_size(space)) is None:
            raise self.spec.problems.fatal(
                ("env",),
                f"the observation space is a {type(space).__name__}, not a zero-based Discrete. "
                "Add `state_fn` to turn an observation into a state, or name variables with "
                "`state`.",
            )
        return StateMap(), n_states

    def _state_in(self, root: Root, observation: object) -> object:
        state_fn = root.state_fn
        return observation if state_fn is None else state_fn(observation)

    def _reader(self, observer: Observer, n_states: int | None) -> StepReader:
        return self._written(observer, self.environment.env, n_states, self.environment.n_actions)

    def _written(
        self, observer: Observer, env: object, n_states: int | None, n_actions: int
    ) -> StepReader:
        assert self.environment.functions.model is not None
        with observer.building():
            table = self.environment.functions.model(env)
        is_table = isinstance(table, Dynamics | Mapping | Sequence | np.ndarray)
        if not is_table or isinstance(table, str):
            raise ModelError(f"got a {type(table).__name__}, not a P-style table or a Dynamics.")
        return partial(read_p, table, n_states, n_actions)


class OwnTable(WrittenTable):
    """The table that the environment exposes, or a wrapper around it."""

    has_table = is_own_table = True

    def table_tie(self, states: StateMap, has_wrappers: bool) -> TableTie:
        """Say that the model is the environment's own table."""
        return TableTie("own")

    def describes(self, wrapper: object) -> bool:
        """Tell whether a wrapper has the table, or lies inside one that does."""
        return wrapper in layers(table_holder(self.environment.env))

    @property
    def _declares_starts(self) -> object:
        return table_holder(self.environment.env)

    def _reader(self, observer: Observer, n_states: int | None) -> StepReader:
        return cast(StepReader, partial(read_table, self.environment.env, n_states))
