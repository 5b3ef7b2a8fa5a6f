"""The model source that explores a simulator."""

from collections.abc import Sequence
from functools import partial
from itertools import zip_longest
from pathlib import Path

import gymnasium as gym
import numpy as np

from shieldc import limits
from shieldc.simulator import user_code
from shieldc.simulator.environment import Environment
from shieldc.simulator.reading import StepReader, check_variables, root_of, with_lazy_view
from shieldc.sources.classes import Classes
from shieldc.sources.explore.expansion import Expander
from shieldc.sources.explore.hidden import Advisor
from shieldc.sources.explore.moves import Moves
from shieldc.sources.explore.search import Search
from shieldc.sources.explore.starts import Starts
from shieldc.sources.explore.workers import Pool, open_pool
from shieldc.sources.observer import Observer
from shieldc.sources.source import Draft, Outcome, Source, Workers
from shieldc.spec import schema
from shieldc.spec.document import Spec
from shieldc.tracing import Assumptions, CannotFollow, Constants, Root, Settings, Tracer, retrying
from shieldc_runtime import ModelError, ModelMismatchError
from shieldc_runtime.core.model import classify, for_coalition
from shieldc_runtime.core.records import Ints
from shieldc_runtime.core.states import ByKey, ByKeyFunction, ByVariables, StateMap
from shieldc_runtime.core.ties import TableTie
from shieldc_runtime.envs.gate import Step
from shieldc_runtime.envs.spaces import discrete_size
from shieldc_runtime.tables import table_attributes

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
        self._seeds: Sequence[int] | None = None

    def labels_now(self, observation: object, state: int) -> frozenset[str]:
        """Call the label functions on the live simulator and its observation."""
        return self._reader.state(self._root, observation)[1]

    def draft(self, observer: Observer, workers: Workers) -> Draft:
        """Search, and begin again each time that the tracer has learnt to do better."""
        spec, env = self.spec, self.environment.env
        settings = Settings(needs_chances=spec.fields.risk is not None)
        spec.problems.raise_any()  # before a search that may take minutes
        self._skipped = observer.wrappers.untraced()
        modules = user_code.local_modules(spec.folder, Path.cwd())
        with (
            user_code.blamed_on(spec, "explore", doing="exploring"),
            open_pool(workers, modules) as pool,
        ):
            check_variables(spec, env)  # Gymnasium's checker also inspects that first reset.
            try:
                search_all = partial(retrying, partial(self._search_with, pool=pool), settings)
                notes, _ = with_lazy_view(env, spec.reads_observation, search_all)
            except CannotFollow as error:
                raise ModelError(
                    f"{error} Sampling would prove nothing. If the state is continuous, give its "
                    "variables a `range` and `cells`. Otherwise give a `model`."
                ) from None
            search, state_map = self._search, self._state_map()
            size = len(search.keys)
            self._states: Ints = np.arange(size)
            if state_map.identities is None:
                size, self._states = int(env.observation_space.n), np.array(search.keys, np.int64)  # type: ignore[attr-defined]
                if self._states.min() < 0 or self._states.max() >= size:
                    raise ModelError(f"an observation is outside {env.observation_space}.")
            signals = self._reader.signals
            dynamics = search.dynamics(self._states, size, spec.reads_reward or signals is not None)
            assumed = self._assumptions()
        answers = None
        if (team := self.environment.team) is not None:
            dynamics, answers = for_coalition(dynamics, team, None)
        labels = [frozenset[str]()] * size
        for state, found in zip(self._states.tolist(), search.labels, strict=True):
            labels[state] = found
        classes = Classes(*classify(labels))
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
        return self._states[list(self._search.starts)], self._resets is None

    def seeds(self, steps: int) -> Sequence[int]:
        """Return the seeds whose starts were explored."""
        return self._seeds or range(steps)

    def _search_with(self, settings: Settings, pool: Pool) -> dict[str, int]:
        spec, env = self.spec, self.environment.env
        constants = Constants(table_attributes(env.unwrapped))
        tracer = Tracer(self._root, settings, constants, self._ignored, self._skipped)
        moves = Moves(self.environment.actions)
        expander = Expander(tracer, self._reader, moves, spec.reads_observation)
        named_by = "state" if spec.variables else "key_fn" if self._options.key_fn else ""
        advisor = Advisor(env.unwrapped, named_by, self._ignored)
        self._search = search = Search(expander, advisor, self._max_states())
        starts = Starts(self._root, expander, search, advisor)
        first = starts.check_carried_over(plays=self._resets is not None)
        if self._resets is None:
            starts.follow(first)
        else:
            starts.sample(range(self._resets))
        constants.is_open = False
        with pool.expanding(expander, first) as expand_all:
            search.run(expand_all)
            notes = {} if self._resets is None else self._try_more_seeds(starts, self._resets)
            search.run(expand_all)
            if self._resets is None:
                starts.follow_later_resets(first, partial(search.run, expand_all))
            else:
                starts.hide_what_no_reset_assigns()
        tracer.check_shared()
        self._tracer, self._first = tracer, first
        return {"states": len(search.keys), **notes}

    def _try_more_seeds(self, starts: Starts, resets: int) -> dict[str, int]:
        """Look for variants of the starts that the first seeds did not show."""
        search = self._search
        # The runtime accepts any seed whose start is known, so such seeds are looked at too.
        accepted = []
        for seed in range(resets, resets + _FURTHER_RESETS):
            variant, labels = starts.real(seed)
            if search.numbers.get(variant.key) in search.first_variants:
                search.add_variant(variant, labels)
                accepted.append(seed)
        self._seeds = [
            s for pair in zip_longest(range(resets), accepted) for s in pair if s is not None
        ]
        unexplored = _FURTHER_RESETS - len(accepted)
        return {
            "resets": resets,
            "further_resets": _FURTHER_RESETS,
            "further_resets_unexplored": unexplored,
        }

    def _assumptions(self) -> Assumptions:
        search, states = self._search, self._states.tolist()
        starts = [(states[state], snapshot) for state, snapshot in search.after_resets]
        later = [(states[state], snapshot) for state, snapshot in search.visits]
        snapshotter, changed = self._tracer.snapshotter, frozenset(search.changed)
        ranges = self._tracer.settings.unknown
        assumed = Assumptions(snapshotter, self._first, starts, later, changed, ranges)
        assumed.check_aliases(self._tracer.stored_by_reset)
        return assumed

    def _max_states(self) -> int:
        space, options = self.environment.env.observation_space, self._options
        has_floats = isinstance(space, gym.spaces.Box) and np.dtype(space.dtype).kind == "f"
        is_chosen = self.spec.variables or options.model_fields_set & {"key_fn", "max_states"}
        # Such keys may never repeat.
        return limits.EXPLORED_FLOAT_STATES if has_floats and not is_chosen else options.max_states

    def _state_map(self) -> StateMap:
        keys = tuple(self._search.keys)
        if self.spec.variables:
            return ByVariables(keys, True, self.spec.variables)
        if self._options.key_fn is not None:
            return ByKeyFunction(keys, True)
        size = discrete_size(self.environment.env.observation_space)
        return StateMap() if size and size <= _MAX_OBSERVATIONS else ByKey(keys, True)

    def _state_of(self, root: Root, observation: object) -> int:
        key, labels = self._reader.state(root, observation)
        found, shown = self._search.numbers.get(key), partial(self._reader.describe_key, key)
        if found is None:
            raise ModelMismatchError(
                f"play reached {shown()}, which the search did not. {self.remedy}"
            )
        if labels != self._search.labels[found]:
            raise ModelMismatchError(
                f"the key hides state: {shown()} has had the labels "
                f"{sorted(self._search.labels[found])}, and in play {sorted(labels)}. {self.remedy}"
            )
        return int(self._states[found])
