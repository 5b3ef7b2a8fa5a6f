"""Read a coalition's model from the table of a game: its own, or one that the user has written."""

from functools import partial
from math import prod
from typing import Any

from shieldc.simulator.environment import Environment
from shieldc.sources.observer import Observer
from shieldc.sources.source import Draft, Workers
from shieldc.sources.table import FIXED_LABELS, StepReader, WrittenTable
from shieldc.spec.document import Spec
from shieldc.tracing import Root
from shieldc_runtime import ModelError, ModelMismatchError
from shieldc_runtime.core.model import LabelFn
from shieldc_runtime.core.states import ByFunction, ByStateId, StateMap
from shieldc_runtime.core.ties import TableTie
from shieldc_runtime.envs.games import JointEnv, joined_labels
from shieldc_runtime.tables import read_own_table


class TeamTable(WrittenTable):
    """A table over the joint actions of all agents, in which the outsiders' become outcomes."""

    def __init__(self, spec: Spec, environment: Environment) -> None:
        super().__init__(spec, environment)
        self.is_own_table = environment.functions.model is None

    def draft(self, observer: Observer, workers: Workers) -> Draft:
        """Read the table, and keep what the outsiders did to cause each outcome."""
        return super().draft(observer, workers)._replace(outsider_actions=self._outsider_actions)

    def read_state(self, observation: Any) -> int:
        """Ask the game for its state, and check that what the agents observe has its labels."""
        state, label_fn = super().read_state(observation), self.environment.functions.label_fn
        is_whole = len(observation) >= len(self._joint.team.agents)
        if label_fn and is_whole and hasattr(self._joint.unwrapped, "observations_from_state"):
            seen, stored = joined_labels(label_fn, observation), self.labels_now(None, state)
            if seen != stored:
                raise ModelMismatchError(
                    f"in state {state} the agents' observations have the labels {sorted(seen)}, "
                    f"but those of `observations_from_state` have {sorted(stored)}. {FIXED_LABELS}"
                )
        return state

    def table_tie(self, states: StateMap, has_wrappers: bool) -> TableTie:
        """Say that the model is the game's own table, unless the user wrote it."""
        if self.environment.functions.model is None:
            return TableTie("own")
        return super().table_tie(states, has_wrappers)

    @property
    def has_table(self) -> bool:
        """Tell whether the game exposes a table that attaching will compare."""
        return self.environment.functions.model is None or super().has_table

    @property
    def _joint(self) -> JointEnv:
        assert isinstance(self.environment.env, JointEnv)
        return self.environment.env

    @property
    def _label_fn(self) -> LabelFn | None:
        label_fn = self.environment.functions.label_fn
        return label_fn and partial(self._joint.labels_of_state, label_fn)

    def _state_map(self) -> tuple[StateMap, int | None]:
        game = self._joint.unwrapped
        if self.environment.functions.state_fn is not None:
            return ByFunction(), None
        if not hasattr(game, "get_state_id"):
            raise self.spec.problems.fatal(
                ("env",),
                "the game has no `get_state_id`. Add `state_fn` to turn the agents' observations "
                "into a state, or name variables with `state`.",
            )
        return ByStateId(), getattr(game, "n_states", None)

    def _state_in(self, root: Root, observation: object) -> object:
        is_own = self.environment.functions.state_fn is None
        return root.env.unwrapped.get_state_id() if is_own else super()._state_in(root, observation)

    def _reader(self, observer: Observer, n_states: int | None) -> StepReader:
        joint, n_actions = self._joint, prod(self._joint.team.sizes)
        if self.environment.functions.model is None:
            table = read_own_table(joint.unwrapped, n_states, n_actions)
        else:
            table = self._written(observer, joint.env, n_states, n_actions)(None)
        if table is None:
            raise ModelError("the game's table is empty.")
        table, self._outsider_actions = joint.coalition_table(table)
        return lambda _: table
