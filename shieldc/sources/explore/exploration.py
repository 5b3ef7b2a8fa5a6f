"""From a spec's `explore` section to dynamics and labels."""

from collections import UserDict
from functools import cached_property, partial
from itertools import zip_longest
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from shieldc import limits, progress
from shieldc.sources import user_code
from shieldc.sources.classes import Classes
from shieldc.sources.environment import Environment
from shieldc.sources.explore.chance import Chance
from shieldc.sources.explore.search import HIDES_STATE, Search, labels_differ
from shieldc.sources.explore.simulator import Simulator, shown
from shieldc.sources.explore.snapshots import Snapshots
from shieldc.sources.explore.workers import expanding
from shieldc.sources.observer import Observer
from shieldc.sources.source import Draft, Source, Workers
from shieldc.spec.document import Spec
from shieldc_runtime import Dynamics, ModelError, ModelMismatchError, minigrid
from shieldc_runtime.core import rows
from shieldc_runtime.core.labelling import classify
from shieldc_runtime.core.records import Array, Ints
from shieldc_runtime.core.states import ByKey, ByKeyFunction, StateMap
from shieldc_runtime.core.ties import TableTie
from shieldc_runtime.envs.comparisons import discrete_size

_FURTHER_RESETS = 100
_MAX_OBSERVATIONS = 1_000_000  # for states to be numbered by their observation
_INERT = (gym.wrappers.PassiveEnvChecker, gym.wrappers.OrderEnforcing, gym.wrappers.TimeLimit)


class Explored(Source):
    """The model that a search of the simulator finds."""

    remedy = "Either the key hides state, or the simulator is random."

    def __init__(self, spec: Spec, environment: Environment) -> None:
        super().__init__(spec, environment)
        self._env, functions = environment.env, environment.functions
        self._simulator = Simulator(
            n_actions=environment.n_actions,
            key_fn=functions.key_fn,
            env_label_fn=functions.simulator_label_fn,
            observation_label_fn=functions.label_fn,
            reads_reward=spec.reads_reward,
            shared=[],
            spaces=[self._env.action_space, self._env.unwrapped.action_space],
        )

    def labels_now(self, observation: object, state: int) -> frozenset[str]:
        """Call the label functions on the live simulator and its observation."""
        return self._simulator.read(self._env, observation).labels

    def starts(self, tie: TableTie) -> tuple[Ints, bool]:
        """Return the states that the searched resets gave. Other seeds may give more."""
        return self._states[self._search.starts], False

    def seeds(self, steps: int) -> list[int]:
        """Return only seeds whose starts were explored."""
        return self._seeds

    def read_state(self, observation: Any) -> int:
        """Look the simulator's key up among those that the search found."""
        arrival = self._simulator.read(self._env, observation)
        found = self._search.numbers.get(arrival.key)
        if found is None:
            raise ModelMismatchError(
                f"play reached the key {shown(arrival.key)}, which the search did not, so some key "
                f"hides state. {HIDES_STATE}"
            )
        if arrival.labels != self._search.labels[found]:
            raise ModelMismatchError(labels_differ(arrival, self._search.labels[found]))
        return int(self._states[found])

    def draft(self, observer: Observer, workers: Workers) -> Draft:
        """Search the simulator from its resets, and tabulate what was found."""
        env, simulator, options = self._env, self._simulator, self.spec.fields.explore
        assert options is not None
        self.spec.problems.raise_any()  # before a search that may take minutes
        max_states, space = options.max_states, env.observation_space
        is_continuous = isinstance(space, gym.spaces.Box) and np.dtype(space.dtype).kind == "f"
        if is_continuous and not options.model_fields_set & {"key_fn", "max_states"}:
            max_states = limits.EXPLORED_FLOAT_STATES  # Such keys may never repeat.
        search = Search(simulator.n_actions, max_states)
        with user_code.blamed_on(self.spec, "explore", doing="exploring"):
            _add_starts(env, simulator, search, options.resets)
            modules = user_code.local_modules(self.spec.folder, Path.cwd())
            with expanding(workers, simulator, modules) as expand_all:
                search.run(expand_all)
            # The runtime accepts any seed whose start is known, so the probe tries such seeds too.
            accepted = [
                seed
                for seed in range(options.resets, options.resets + _FURTHER_RESETS)
                if search.numbers.get(simulator.read(env, env.reset(seed=seed)[0]).key)
                in search.rows
            ]
            pairs = zip_longest(range(options.resets), accepted)
            self._seeds = [seed for pair in pairs for seed in pair if seed is not None]

            size = discrete_size(env.observation_space) if options.key_fn is None else None
            if size is not None and size <= _MAX_OBSERVATIONS:
                state_map, states = StateMap(), np.array(search.keys, np.int64)
                if states.min() < 0 or states.max() >= size:
                    raise ModelError(f"an observation is outside {env.observation_space}.")
            else:
                state_map = (ByKeyFunction if simulator.key_fn else ByKey)(tuple(search.keys))
                states, size = np.arange(len(search.keys)), len(search.keys)
            dynamics = _dynamics(search, states, size, simulator.reads_reward)
        labels = [frozenset[str]()] * size
        for state, found in zip(states.tolist(), search.labels, strict=True):
            labels[state] = found
        notes = {
            "states": len(search.keys),
            "resets": options.resets,
            "further_resets": _FURTHER_RESETS,
            "further_resets_unexplored": _FURTHER_RESETS - len(accepted),
        }
        self._search, self._states = search, states
        return Draft(dynamics, state_map, Classes(*classify(labels)), {"explored": notes})


class _LazyView(UserDict[str, Any]):
    """A MiniGrid observation that is drawn only if something looks at it."""

    def __init__(self, simulator: Any) -> None:
        self._simulator = simulator

    @cached_property
    def data(self) -> Any:  # type: ignore[override]
        return type(self._simulator).gen_obs(self._simulator)


def _add_starts(env: Any, simulator: Simulator, search: Search, resets: int) -> None:
    if isinstance(env.unwrapped, gym.utils.EzPickle):
        raise ModelError("the simulator uses EzPickle, so its copies would forget their state.")
    snapshots = Snapshots(simulator.shared, Chance([]).generators)
    core = env
    while type(core) in _INERT:
        core = core.env
    # Nearly all of MiniGrid's step goes on drawing an observation that is seldom read.
    blind = simulator.key_fn is minigrid.key and simulator.observation_label_fn is None
    blind = blind and core is env.unwrapped
    with progress.stage("Resetting", resets) as advance:
        for seed in range(resets):
            arrival = simulator.read(env, env.reset(seed=seed)[0])
            if search.is_new_start(arrival):
                snapshot = snapshots.take(core, discover=True)
                if blind:
                    copy = snapshots.restore(snapshot)
                    copy.unwrapped.gen_obs = partial(_LazyView, copy.unwrapped)
                    snapshot = snapshots.take(copy, discover=True)
                search.add_start(arrival, snapshot)
            advance(1)


def _dynamics(search: Search, states: Array, size: int, reads_reward: bool) -> Dynamics:
    width = search.n_actions
    expanded = states[list(search.rows)]
    entries = (np.argsort(expanded)[:, None] * width + np.arange(width)).ravel()
    lengths = np.zeros((size, width), np.int8)
    lengths[expanded] = 1
    return Dynamics(
        size,
        width,
        rows.indptr_of(lengths.ravel()),
        states[np.asarray(search.targets)[entries]],
        np.ones(len(entries), np.float32),
        np.asarray(search.rewards)[entries] if reads_reward else None,
        np.asarray(search.terminated)[entries],
    )
