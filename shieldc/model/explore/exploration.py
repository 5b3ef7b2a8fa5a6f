"""From a spec's `explore` section to dynamics and labels."""

from collections import UserDict
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import zip_longest
from operator import methodcaller
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from shieldc import limits, progress
from shieldc.model import user_code
from shieldc.model.classes import Classes, LabelClasses
from shieldc.model.environment import Subject, is_method
from shieldc.model.explore.chance import Chance
from shieldc.model.explore.search import HIDES_STATE, Search, labels_differ
from shieldc.model.explore.simulator import Simulator, shown
from shieldc.model.explore.snapshots import Snapshots
from shieldc.model.explore.workers import Workers
from shieldc.spec import schema
from shieldc_runtime import Dynamics, ModelError, ModelMismatchError, minigrid, rows
from shieldc_runtime.attach import discrete_size
from shieldc_runtime.labelling import classify
from shieldc_runtime.records import Array

_FURTHER_RESETS = 100
_MAX_OBSERVATIONS = 1_000_000  # for states to be numbered by their observation
_INERT = (gym.wrappers.PassiveEnvChecker, gym.wrappers.OrderEnforcing, gym.wrappers.TimeLimit)


@dataclass(frozen=True)
class Exploration:
    dynamics: Dynamics
    labels: LabelClasses
    starts: Array
    keys: tuple[str, ...] | None  # None where a state's number is its observation
    notes: dict[str, int]
    seeds: list[int]  # for the probe
    _env: Any
    _simulator: Simulator
    _search: Search
    _states: Array  # by the search's numbers

    def read_state(self, observation: Any) -> int:
        """For the probe: the state that the live environment is in."""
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


def explore(subject: Subject, options: schema.Explore, workers: Workers) -> Exploration:
    env = subject.env
    simulator = Simulator(
        n_actions=subject.n_actions,
        key_fn=reader_of_copies(subject, "key_fn"),
        env_label_fn=reader_of_copies(subject, "label_fn"),
        observation_label_fn=subject.function("label_fn"),
        reads_reward=subject.spec.reads_reward,
        shared=[],
        spaces=[env.action_space, env.unwrapped.action_space],
    )
    max_states, space = options.max_states, env.observation_space
    is_continuous = isinstance(space, gym.spaces.Box) and np.dtype(space.dtype).kind == "f"
    if is_continuous and not options.model_fields_set & {"key_fn", "max_states"}:
        max_states = limits.EXPLORED_FLOAT_STATES  # Such keys may never repeat.
    search = Search(subject.n_actions, max_states)
    with subject.blamed_on("explore", doing="exploring"):
        _add_starts(env, simulator, search, options.resets)
        modules = user_code.local_modules(subject.spec.folder, Path.cwd())
        with workers.expanding(simulator, modules) as expand_all:
            search.run(expand_all)
        # The runtime accepts any seed whose start is known, so the probe tries such seeds too.
        accepted = [
            seed
            for seed in range(options.resets, options.resets + _FURTHER_RESETS)
            if search.numbers.get(simulator.read(env, env.reset(seed=seed)[0]).key) in search.rows
        ]
        pairs = zip_longest(range(options.resets), accepted)
        seeds = [seed for pair in pairs for seed in pair if seed is not None]

        size = discrete_size(env.observation_space) if options.key_fn is None else None
        if size is not None and size <= _MAX_OBSERVATIONS:
            keys, states = None, np.array(search.keys, np.int64)
            if states.min() < 0 or states.max() >= size:
                raise ModelError(f"an observation is outside {env.observation_space}.")
        else:
            keys, states, size = tuple(search.keys), np.arange(len(search.keys)), len(search.keys)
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
    return Exploration(
        dynamics, Classes(*classify(labels)), states[search.starts], keys, notes, seeds,
        env, simulator, search, states,
    )  # fmt: skip


def reader_of_copies(subject: Subject, key: str) -> Any:
    """`explore.key_fn` or `explore.label_fn`. A method is called on the copy that it is given."""
    if subject.spec.fields.explore is None:
        return None
    function = subject.function("explore", key)
    reference = getattr(subject.spec.fields.explore, key)
    if is_method(reference):
        return methodcaller(reference[4:])
    if getattr(function, "__self__", None) is subject.env.unwrapped:
        return methodcaller(function.__name__)  # type: ignore[union-attr]
    return function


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
