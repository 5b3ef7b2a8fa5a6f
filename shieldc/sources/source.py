"""Define what every model source provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from math import inf
from typing import NamedTuple

import numpy as np

from shieldc.program import Program
from shieldc.simulator.environment import Environment
from shieldc.simulator.reading import check_variables
from shieldc.simulator.user_code import blamed_on
from shieldc.sources.classes import LabelClasses
from shieldc.sources.observer import Observer
from shieldc.sources.programs import ProgramTracing
from shieldc.spec.document import Spec
from shieldc.tracing import Assumptions, Quantity, Root
from shieldc_runtime import Dynamics, ModelError
from shieldc_runtime.artifact.hashing import dynamics_hashes
from shieldc_runtime.core.model import Signals
from shieldc_runtime.core.records import Ints
from shieldc_runtime.core.states import StateMap
from shieldc_runtime.core.successors import SuccessorSets
from shieldc_runtime.core.ties import TableTie
from shieldc_runtime.envs.gate import Step
from shieldc_runtime.envs.readers import read_table


class Workers(NamedTuple):
    """Where a source may do its work: in `jobs` local processes, or on a Dask cluster."""

    jobs: int = 1
    scheduler: str | None = None


class Draft(NamedTuple):
    """A model as its source gives it, before the spec's own labels and the probe."""

    dynamics: SuccessorSets
    states: StateMap
    labels: LabelClasses  # of states, as functions gave them
    notes: dict[str, object]  # for the shield's origin
    signals: Signals | None = None  # if the dynamics have their codes in place of rewards
    outsider_actions: Ints | None = None  # as in `Model`
    # If some endings have no target: a function that reads the table with this one for them.
    ending_in: Callable[[int], Dynamics] | None = None
    assumptions: Assumptions | None = None  # if it was traced


class Outcome(NamedTuple):
    """One way in which a step can end, in the model's terms."""

    state: int
    signal: float
    terminated: bool


class Source(ABC):
    """One way to get a model of an environment. Call `draft` before `read_state` or `starts`."""

    remedy = "Give a `model` that has every outcome, or correct the table."  # if the probe fails
    is_worth_tracing = True  # whether exact outcomes would tell the probe anything new
    is_traced = False  # whether the model is derived from the simulator's own code
    is_own_table = False

    def __init__(self, spec: Spec, environment: Environment) -> None:
        self.spec, self.environment = spec, environment

    @abstractmethod
    def labels_now(self, observation: object, state: int) -> frozenset[str]:
        """Call the spec's functions for the labels of the state that the environment is in."""

    @abstractmethod
    def draft(self, observer: Observer, workers: Workers) -> Draft:
        """Build the model."""

    @abstractmethod
    def read_state(self, observation: object) -> int:
        """Tell the probe which state the environment is in. Raise if its labels have changed."""

    def program(self, observer: Observer) -> Program:
        """Trace the step over all values of the variables that are whole numbers."""
        spec, env = self.spec, self.environment.env
        tracing = ProgramTracing(spec, self.environment)
        tracing.skipped, tracing.names_values = observer.wrappers.untraced(), True
        with blamed_on(spec, "env", doing="tracing"):
            check_variables(spec, env)
            values = {
                v: v.read(env.unwrapped, None) for v in spec.variables if not v.in_observation
            }
            whole = [v for v, value in values.items() if np.issubdtype(type(value), np.integer)]
            finite = [v for v, value in values.items() if v not in whole and np.isscalar(value)]
            try:
                search = tracing.search([Quantity(v, -inf, inf) for v in whole], finite)
            except ModelError as error:
                raise ModelError(
                    f"it is no one program over its state: {error} `synth` does not need it to be."
                ) from None
        return search.program(starts_are_sampled=tracing.starts_are_sampled)

    def read_outcome(self, root: Root, step: Step) -> Outcome:
        """Tell the probe where the step of a traced copy has led. A grid's probe never asks."""
        raise NotImplementedError

    @abstractmethod
    def starts(self, tie: TableTie) -> tuple[Ints, bool]:
        """Return the starts that are known without the probe, and whether they may be all."""

    def describes(self, wrapper: object) -> bool:
        """Tell whether the model takes in what this wrapper does."""
        return True

    def seeds(self, steps: int) -> Sequence[int]:
        """Return the seeds with which the probe may reset."""
        return range(steps)

    def table_tie(self, states: StateMap, has_wrappers: bool) -> TableTie:
        """Say how the environment's own table, if it has one, relates to this model."""
        if type(states) is StateMap and not has_wrappers:
            return TableTie("inside")
        return TableTie("same" if self.has_table else "none", self._table_hashes)

    @property
    def has_table(self) -> bool:
        """Tell whether the environment exposes a table that attaching will compare."""
        return self._table_hashes is not None

    @cached_property
    def _table_hashes(self) -> dict[str, str] | None:
        table = None
        # A malformed table may be the very reason for a model of one's own.
        with blamed_on(self.spec, "env", doing="reading its table"), suppress(ModelError):
            table = read_table(self.environment.env)
        return None if table is None else dynamics_hashes(table)
