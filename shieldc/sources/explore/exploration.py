"""The model source that explores a simulator."""

from collections.abc import Sequence
from functools import partial
from itertools import count, zip_longest
from pathlib import Path

import gymnasium as gym
import numpy as np

from shieldc import limits
from shieldc.simulator import user_code
from shieldc.simulator.environment import Environment
from shieldc.simulator.reading import StepReader, check_variables, root_of, with_lazy_view
from shieldc.sources.classes import Classes, LabelClasses, united, unlabelled
from shieldc.sources.explore.expansion import Expander
from shieldc.sources.explore.found import Found
from shieldc.sources.explore.growth import Growth
from shieldc.sources.explore.hidden import Advisor
from shieldc.sources.explore.moves import Moves
from shieldc.sources.explore.routes import Routes
from shieldc.sources.explore.search import Search
from shieldc.sources.explore.starts import Starts
from shieldc.sources.explore.workers import Pool, open_pool
from shieldc.sources.observer import Observer
from shieldc.sources.source import Draft, Outcome, Source, Workers
from shieldc.spec import schema
from shieldc.spec.document import Spec
from shieldc.tracing import (
    Assumptions,
    CannotFollow,
    Constants,
    Root,
    Settings,
    Survey,
    Tracer,
    retrying,
)
from shieldc_runtime import Dynamics, ModelError, ModelMismatchError
from shieldc_runtime.core.model import for_coalition
from shieldc_runtime.core.records import Ints
from shieldc_runtime.core.states import ByKey, ByKeyFunction, ByVariables, StateMap
from shieldc_runtime.core.ties import TableTie
from shieldc_runtime.envs.gate import Step
from shieldc_runtime.envs.spaces import discrete_size
from shieldc_runtime.tables import table_attributes

_Searched = tuple[Found, dict[str, object]]  # with the notes for the shield's origin

_FURTHER_RESETS = 100
_MAX_OBSERVATIONS = 1_000_000  # for states to be numbered by their observation


class Explored(Source):
    """The model that following the simulator's own code gives."""

    remedy = (
        "The simulator depends on something that a copy of it lacks, such as a global or the time."
    )

    is_traced = True

    def __init__(self, spec: Spec, environment: Environment) -> None:
        super().__init__(spec, environment)
        self._options, self._root = spec.fields.explore or schema.Explore(), root_of(environment)
        self._reader = StepReader(
            spec.variables,
            spec.comparisons,
            spec.reads_reward,
            spec.signals,
            bool(environment.team),
        )
        self._resets = self._options.resets
        self._ignored = spec.ignored
        self.is_worth_tracing = bool(self._ignored) or (
            self._resets is not None and spec.fields.risk is not None
        )
        self._numbers: dict[str, int] = {}
        self._seeds: Sequence[int] | None = None

    def labels_now(self, observation: object, state: int) -> frozenset[str]:
        """Call the label functions on the live simulator and its observation."""
        return self._reader.state(self._root, observation)[1]

    def draft(self, observer: Observer, workers: Workers) -> Draft:
        """Search, and begin again each time that the tracer has learnt to do better."""
        spec, env = self.spec, self.environment.env
        settings = Settings(needs_chances=spec.fields.risk is not None)
        spec.problems.raise_any()  # before a search that may take minutes
        self._numbers = {}
        modules = user_code.local_modules(spec.folder, Path.cwd()) if workers != Workers() else []
        with (
            user_code.blamed_on(spec, "explore", doing="exploring"),
            open_pool(workers, modules) as pool,
        ):
            check_variables(spec, env)  # Gymnasium's checker also inspects that first reset.
            try:
                search_all = partial(self._search, settings, pool, observer.wrappers.untraced())
                found, notes = with_lazy_view(env, spec.reads_observation, search_all)
            except CannotFollow as error:
                raise ModelError(
                    f"{error} Sampling would prove nothing. If the state is continuous, give its "
                    "variables a `range` and `cells`. Otherwise give a `model`."
                ) from None
            self._keys, self._labels, self._starts = found.keys, found.labels, found.starts
            state_map = self._state_map()
            dynamics, classes = self._numbered(found, state_map)
            assumed = self._assumptions(found)
        answers = None
        if (team := self.environment.team) is not None:
            dynamics, answers = for_coalition(dynamics, team, None)
        signals = self._reader.signals
        draft = Draft(dynamics, state_map, classes, {"explored": notes}, signals, answers)
        return draft._replace(assumptions=assumed)

    def read_state(self, observation: object) -> int:
        """Find the live simulator's state among those that were explored."""
        return self._state_of(self._root, observation)

    def read_outcome(self, root: Root, step: Step) -> Outcome:
        """Find where a copy's step has led."""
        observation, reward, terminated, _, info = step
        try:
            state = self._state_of(root, observation)
        except ModelMismatchError:
            state = -1
        return Outcome(state, self._reader.signal(reward, info), bool(terminated))

    def starts(self, tie: TableTie) -> tuple[Ints, bool]:
        """Return the starts that the search began from, which are all unless seeds were tried."""
        return self._states[self._starts], self._resets is None

    def seeds(self, steps: int) -> Sequence[int]:
        """Return the seeds whose starts were explored."""
        return self._seeds or range(steps)

    def _search(self, settings: Settings, pool: Pool, skipped: set[int]) -> _Searched:
        tables = table_attributes(self.environment.env.unwrapped)
        survey = Survey(self._root, tables, self._ignored, skipped)
        return retrying(partial(self._search_with, survey, pool), settings)[0]

    def _search_with(self, survey: Survey, pool: Pool, settings: Settings) -> _Searched:
        spec, env, resets = self.spec, self.environment.env, self._resets
        constants = Constants(table_attributes(env.unwrapped))
        tracer = Tracer(survey, settings, constants)
        moves = Moves(self.environment.actions)
        expander = Expander(tracer, self._reader, moves, spec.reads_observation)
        named_by = "state" if spec.variables else "key_fn" if self._options.key_fn else ""
        advisor = Advisor(env.unwrapped, named_by, self._ignored)
        search = Search(expander, advisor, self._growth(limits.REPLAYED_STATES))
        starts = Starts(self._root, expander, search, advisor)
        first = starts.check_carried_over(plays=resets is not None)
        if resets is None:
            starts.follow_first(first)
        else:
            starts.sample(range(resets))
        constants.is_open = False
        starts.try_further(range(resets, resets + _FURTHER_RESETS) if resets else range(0))
        found, notes = Routes(search, expander, starts, first).explore(
            self._growth(limits.EXPLORED_STATES), partial(pool.expanding, expander, first)
        )
        if resets is not None:
            starts.hide_what_no_reset_assigns(found.changed)
            pairs = zip_longest(range(resets), starts.accepted)
            self._seeds = [seed for pair in pairs for seed in pair if seed is not None]
            notes |= {
                "resets": resets,
                "further_resets": _FURTHER_RESETS,
                "further_resets_unexplored": _FURTHER_RESETS - len(starts.accepted),
            }
        tracer.check_shared()
        self._tracer, self._first = tracer, first
        return found, {"states": len(found.keys), **notes}

    def _numbered(self, found: Found, state_map: StateMap) -> tuple[Dynamics, LabelClasses]:
        """Return the table and the labels, by the search's numbers or by the observation's."""
        size, rows = len(found.keys), found.rows
        if self.environment.team is not None:
            rows = rows.with_rests(size)
        self._states: Ints = np.arange(size)
        if state_map.identities is not None:
            return rows.dynamics(None, size), found.labels
        space = self.environment.env.observation_space
        size, self._states = int(space.n), np.array(found.keys, np.int64)  # type: ignore[attr-defined]
        if self._states.min() < 0 or self._states.max() >= size:
            raise ModelError(f"an observation is outside {space}.")
        values = [*found.labels.values, frozenset[str]()]
        codes = np.full(size, len(values) - 1, np.min_scalar_type(len(values)))
        codes[self._states] = found.labels.codes
        return rows.dynamics(self._states, size), united([Classes(codes, values), unlabelled(size)])

    def _assumptions(self, found: Found) -> Assumptions:
        starts = [(int(self._states[state]), snapshot) for state, snapshot in found.after_resets]
        later = [(int(self._states[state]), snapshot) for state, snapshot in found.visits]
        snapshotter, ranges = self._tracer.snapshotter, self._tracer.settings.unknown
        assumed = Assumptions(snapshotter, self._first, starts, later, found.changed, ranges)
        assumed.check_aliases(self._tracer.survey.stored_by_reset)
        return assumed

    def _growth(self, default: int) -> Growth:
        space, options = self.environment.env.observation_space, self._options
        if "max_states" in options.model_fields_set:
            return Growth(self._reader, options.max_states, is_default=False)
        has_floats = isinstance(space, gym.spaces.Box) and np.dtype(space.dtype).kind == "f"
        if has_floats and not (self.spec.variables or options.key_fn):
            default = limits.EXPLORED_FLOAT_STATES  # Such keys may never repeat.
        return Growth(self._reader, default, is_default=True)

    def _state_map(self) -> StateMap:
        keys = self._keys
        if self.spec.variables:
            return ByVariables(keys, True, self.spec.variables)
        if self._options.key_fn is not None:
            return ByKeyFunction(keys, True)
        size = discrete_size(self.environment.env.observation_space)
        return StateMap() if size and size <= _MAX_OBSERVATIONS else ByKey(keys, True)

    def _number_of(self, key: str) -> int | None:
        """Look a key up. Most that play meets were found early, so the index grows on demand."""
        while key not in self._numbers and (done := len(self._numbers)) < len(self._keys):
            self._numbers |= zip(self._keys[done : 2 * done + 1000], count(done))
        return self._numbers.get(key)

    def _state_of(self, root: Root, observation: object) -> int:
        key, labels = self._reader.state(root, observation)
        found, shown = self._number_of(key), partial(self._reader.describe_key, key)
        if found is None:
            raise ModelMismatchError(
                f"play reached {shown()}, which the search did not. {self.remedy}"
            )
        known = self._labels.values[self._labels.codes[found]]
        if labels != known:
            raise ModelMismatchError(
                f"the key hides state: {shown()} has had the labels "
                f"{sorted(known)}, and in play {sorted(labels)}. {self.remedy}"
            )
        return int(self._states[found])
