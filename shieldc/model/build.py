"""The labelled model of an environment."""

from contextlib import nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from shieldc import progress
from shieldc.model import labels, tables
from shieldc.model.binding import Observer
from shieldc.model.classes import LabelClasses
from shieldc.model.environment import Subject
from shieldc_runtime.model import Model
from shieldc_runtime.readers import read_tiles
from shieldc_runtime.records import Array

if TYPE_CHECKING:
    from shieldc.model.explore.exploration import Exploration


@dataclass(frozen=True)
class Draft:
    """A model, and what was learnt in making it."""

    model: Model
    tiles: Array | None
    exploration: "Exploration | None"
    function_labels: LabelClasses  # of states, as functions gave them


def build_model(subject: Subject, observer: Observer, jobs: int, scheduler: str | None) -> Draft:
    """Mistakes that do not stop the work wait in the spec's problems."""
    spec, explored = subject.spec, None
    if spec.fields.explore is None:
        by_function = observer.watching("build") if spec.fields.model else nullcontext()
        with progress.stage("Reading the model"), by_function:
            dynamics = tables.read_dynamics(subject)
        with observer.watching("build"):
            state_labels = labels.call_label_fn(subject, dynamics.n_states)
    else:
        from shieldc.model.explore.exploration import explore  # few specs need these
        from shieldc.model.explore.workers import Workers

        spec.problems.raise_any()  # before a search that may take minutes
        explored = explore(subject, spec.fields.explore, Workers(jobs, scheduler))
        dynamics, state_labels = explored.dynamics, explored.labels
    keys = None if explored is None else explored.keys
    if keys is not None:
        _refuse_numbered_states(subject)
    tiles = None if keys else read_tiles(subject.env, dynamics.n_states)
    with observer.watching("build"):
        labelling, terminal = labels.label_model(subject, dynamics, state_labels, tiles, bool(keys))
    reads_reward = spec.reads_reward and dynamics.rewards is not None
    observer.model_is_built()
    observer.check_wrappers()
    starts = np.zeros(0, np.int64) if explored is None else explored.starts
    if spec.fields.initial is not None:
        starts = tables.declared_starts(subject, dynamics.n_states, renumbered=False)
    model = Model(dynamics, labelling, state_set(starts), terminal, reads_reward, keys)
    return Draft(model, tiles, explored, state_labels)


def state_set(states: Array) -> Array:
    return np.flatnonzero(np.bincount(states)).astype(np.int32)


def _refuse_numbered_states(subject: Subject) -> None:
    problems = subject.spec.problems
    reason = "here the search numbers the states, in an order of its own. Use explore.label_fn."
    for name, label in subject.spec.labels.items():
        for key in sorted(label.model_fields_set & {"tiles", "states", "from_states", "to_states"}):
            problems.add(("labels", name, key), f"{key} cannot be used: {reason}")
    problems.raise_any()
