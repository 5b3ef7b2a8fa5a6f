"""The labelled model of an environment, and what ties it to that environment."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from shieldc import progress
from shieldc.model import labels, tables
from shieldc.model.environment import Subject, is_method
from shieldc.model.probe import probe
from shieldc.spec.document import is_state_label
from shieldc_runtime import ModelError, ModelMismatchError
from shieldc_runtime.attach import check_table
from shieldc_runtime.binding import Binding, StateSource, altering_wrappers
from shieldc_runtime.hashing import dynamics_hashes
from shieldc_runtime.model import Model
from shieldc_runtime.readers import read_table, read_tiles
from shieldc_runtime.records import Array


def build_model(subject: Subject) -> tuple[Model, Binding]:
    """The model as declared. Mistakes that do not stop the work wait in the spec's problems."""
    with progress.stage("Reading the model"):
        dynamics = tables.read_dynamics(subject)
    state_labels = labels.call_label_fn(subject, dynamics.n_states)
    tiles = read_tiles(subject.env, dynamics.n_states)
    labelling, terminal = labels.label_model(subject, dynamics, state_labels, tiles)
    reads_reward = subject.spec.reads_reward and dynamics.rewards is not None
    binding = _bind(subject, reads_reward, tiles)
    starts = tables.declared_starts(subject, dynamics.n_states, binding.renumbered)
    return Model(dynamics, labelling, _start_set(starts), terminal, reads_reward), binding


def confirm_model(subject: Subject, model: Model, binding: Binding, probe_steps: int) -> Model:
    """Hold the model against the real environment, and add the starts that this shows."""
    problems = subject.spec.problems
    if probe_steps:
        if not binding.model_is_table and not binding.renumbered:
            try:
                with subject.blamed_on("env", doing="reading the environment's table"):
                    check_table(model, binding, subject.env, probabilities=False)
            except ModelMismatchError as error:
                raise ModelMismatchError(f"{problems.source}: {error}") from None
        shown = probe(subject, model, subject.function("state_fn"), probe_steps)
        model = replace(model, starts=_start_set(np.append(model.starts, shown)))
    if not len(model.starts):
        raise problems.fatal(
            ("initial",), "no start state is known. Add `initial`, or leave the probe on."
        )
    return model


def _start_set(states: Array) -> Array:
    return np.unique(states).astype(np.int32)


def _bind(subject: Subject, reads_reward: bool, tiles: Array | None) -> Binding:
    spec, fields = subject.spec, subject.spec.fields
    source: StateSource = "observation" if fields.state_fn is None else "state_fn"
    wrappers = altering_wrappers(subject.env, source, reads_reward)
    for name, effect in wrappers:
        if effect == "autoreset":
            spec.problems.add(("env",), f"the wrapper {name} resets by itself. Leave it out.")
    model_is_table = fields.model is None
    renumbered = not model_is_table and (source != "observation" or bool(wrappers))
    table = None
    if renumbered:
        # A malformed table may be the very reason for a model of one's own.
        with subject.blamed_on("env", doing="reading its table"), suppress(ModelError):
            table = read_table(subject.env)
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
        env_label_fn=is_method(fields.label_fn),
        tiles=tiles,
    )
