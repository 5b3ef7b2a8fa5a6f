"""The labelled model of an environment, and what ties it to that environment."""

from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from shieldc import progress
from shieldc.model import labels, tables
from shieldc.model.classes import LabelClasses
from shieldc.model.environment import Subject, is_method
from shieldc.spec.document import is_state_label
from shieldc_runtime import ModelError
from shieldc_runtime.binding import Binding, StateSource
from shieldc_runtime.effects import altering_wrappers
from shieldc_runtime.hashing import dynamics_hashes
from shieldc_runtime.model import Model
from shieldc_runtime.readers import read_table, read_tiles
from shieldc_runtime.records import Array

if TYPE_CHECKING:
    from shieldc.model.explore.exploration import Exploration


@dataclass(frozen=True)
class Draft:
    """A model, and what was learnt in making it."""

    model: Model
    binding: Binding
    exploration: "Exploration | None"
    function_labels: LabelClasses  # of states, as functions gave them
    undeclared_endings: tuple[int, ...] = ()  # states where the simulator ended an episode

    @property
    def notes(self) -> dict[str, Any]:
        notes = {
            "explored": self.exploration and self.exploration.notes,
            "undeclared_endings": list(self.undeclared_endings),
        }
        return {key: value for key, value in notes.items() if value}


def build_model(subject: Subject, jobs: int, scheduler: str | None) -> Draft:
    """Mistakes that do not stop the work wait in the spec's problems."""
    spec, explored = subject.spec, None
    if spec.fields.explore is None:
        with progress.stage("Reading the model"):
            dynamics = tables.read_dynamics(subject)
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
    labelling, terminal = labels.label_model(subject, dynamics, state_labels, tiles, bool(keys))
    reads_reward = spec.reads_reward and dynamics.rewards is not None
    binding = _bind(subject, keys is not None, reads_reward, tiles)
    if explored is None:
        starts = tables.declared_starts(subject, dynamics.n_states, binding.renumbered)
    else:
        starts = explored.starts
    model = Model(dynamics, labelling, state_set(starts), terminal, reads_reward, keys)
    return Draft(model, binding, explored, state_labels)


def state_set(states: Array) -> Array:
    return np.flatnonzero(np.bincount(states)).astype(np.int32)


def _refuse_numbered_states(subject: Subject) -> None:
    problems = subject.spec.problems
    reason = "here the search numbers the states, in an order of its own. Use explore.label_fn."
    for name, label in subject.spec.labels.items():
        for key in sorted(label.model_fields_set & {"tiles", "states", "from_states", "to_states"}):
            problems.add(("labels", name, key), f"{key} cannot be used: {reason}")
    problems.raise_any()


def _bind(subject: Subject, keyed: bool, reads_reward: bool, tiles: Array | None) -> Binding:
    spec, fields = subject.spec, subject.spec.fields
    source: StateSource = "observation" if fields.state_fn is None else "state_fn"
    if keyed and fields.explore is not None:
        source = "key" if fields.explore.key_fn is None else "key_fn"
    wrappers = altering_wrappers(subject.env, source, reads_reward)
    for name, effect in wrappers:
        if effect == "autoreset":
            spec.problems.add(("env",), f"the wrapper {name} resets by itself. Leave it out.")
        if effect == "actions" and fields.risk is not None and not (fields.model or fields.explore):
            spec.problems.add(
                ("risk",),
                f"the wrapper {name} changes actions, so the probabilities in the table beneath it "
                "are not those of play. Give a `model` of the wrapped environment.",
            )
    model_is_table = fields.model is None and fields.explore is None
    renumbered = not model_is_table and (source != "observation" or bool(wrappers))
    table = None
    if renumbered:
        # A malformed table may be the very reason for a model of one's own.
        with subject.blamed_on("env", doing="reading its table"), suppress(ModelError):
            table = read_table(subject.env)
    reads_copies = fields.explore is not None and fields.explore.label_fn is not None
    by_method = is_method(fields.label_fn) and not (keyed or reads_copies)
    return Binding(
        state_source=source,
        model_is_table=model_is_table,
        renumbered=renumbered,
        table_hashes=None if table is None else dynamics_hashes(table),
        wrappers=[name for name, _ in wrappers],
        declared_labels=sorted(
            name for name, label in spec.labels.items() if is_state_label(label)
        ),
        tile_labels={
            name: "".join(sorted(set(label.tiles)))
            for name, label in sorted(spec.labels.items())
            if label.tiles
        },
        env_label_fn=is_method(fields.label_fn) or reads_copies,
        label_method=str(fields.label_fn)[4:] if by_method else None,
        tiles=tiles,
    )
