"""Hold a model against the real environment, and tie it to that environment."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from shieldc.model import labels, tables
from shieldc.model.binding import Observer
from shieldc.model.build import Draft, state_set
from shieldc.model.environment import Subject
from shieldc.model.frequencies import check_frequencies
from shieldc.model.probe import Probe, Probed, StateReader
from shieldc_runtime import ModelMismatchError
from shieldc_runtime.attach import check_table
from shieldc_runtime.binding import Binding
from shieldc_runtime.envs.values import Memo
from shieldc_runtime.episode import as_state
from shieldc_runtime.labelling import label_set
from shieldc_runtime.model import Model
from shieldc_runtime.readers import read_tiles
from shieldc_runtime.records import Array

_FIXED_LABELS = "Labels must depend on the state alone: make what varies a part of the state."


@dataclass(frozen=True)
class Confirmed:
    """A model with all of its starts, and what playing the environment has shown."""

    model: Model
    binding: Binding
    notes: dict[str, Any]  # for the shield's origin
    time_limit: int | None
    ended: Array  # the outcomes on which the simulator ended, and the model did not say so
    went_on: Array


def confirm_model(subject: Subject, draft: Draft, observer: Observer, steps: int) -> Confirmed:
    """Probe the simulator for this many steps. With none, the model is taken on trust."""
    try:
        return _confirmed(subject, draft, observer, steps)
    except ModelMismatchError as error:
        observer.check_wrappers()  # One of them may be the cause.
        subject.spec.problems.raise_any()
        raise ModelMismatchError(f"{subject.spec.problems.source}: {error}") from None


def _confirmed(subject: Subject, draft: Draft, observer: Observer, steps: int) -> Confirmed:
    model, spec, has_risk = draft.model, subject.spec, subject.spec.fields.risk is not None
    none = np.zeros(0, np.int64)
    seen = Probed(none, none, none, none > 0, 0.0, None)
    if steps:
        with subject.blamed_on("env", doing="playing the environment"), observer.watching("step"):
            seen = _probed(subject, draft, observer, steps)
        observer.check_wrappers()
    binding = observer.bind(model.keys is not None, draft.tiles)
    spec.problems.raise_any()
    if steps and not binding.model_is_table and not binding.renumbered:
        check_table(model, binding, subject.env, probabilities=has_risk)
    if steps and has_risk:
        check_frequencies(model, seen.choices, seen.outcomes)

    declared = model.starts
    if draft.exploration is None and spec.fields.initial is None:
        declared = tables.declared_starts(subject, model.dynamics.n_states, binding.renumbered)
    model = replace(model, starts=state_set(np.append(declared, seen.starts)))
    if not len(model.starts):
        message = "no start state is known. Add `initial`, or leave the probe on."
        raise spec.problems.fatal(("initial",), message)
    labels.check_labels_occur(spec, model)
    spec.problems.raise_any()

    notes: dict[str, Any] = {
        "probe_coverage": seen.coverage,
        "starts_known": draft.exploration is None and len(model.starts) == len(set(declared)),
        "not_plain_data": observer.not_plain,
    }
    if draft.exploration is not None:
        notes["explored"] = draft.exploration.notes
    undeclared = seen.terminated & ~model.absorbs(
        model.dynamics.targets[seen.outcomes], seen.terminated
    )
    ended, went_on = (np.unique(seen.outcomes[at]) for at in (undeclared, ~seen.terminated))
    return Confirmed(model, binding, notes, seen.time_limit, ended, went_on)


def _probed(subject: Subject, draft: Draft, observer: Observer, steps: int) -> Probed:
    seeds: Sequence[int] = range(steps)
    remedy = "Give a `model` that has every outcome, or correct the table."
    if draft.exploration is None:
        read_state = _label_checking_reader(subject, draft)
    else:
        read_state, seeds = draft.exploration.read_state, draft.exploration.seeds
        remedy = "Either the key hides state, or the simulator is random."
    tiles = draft.tiles
    read = [ord(tile) for label in subject.spec.labels.values() for tile in label.tiles or ()]
    maps = Memo(getattr(subject.env.unwrapped, "desc", None)) if read else None

    def reset(seed: int) -> Any:
        observation = observer.reset(seed)
        if (
            tiles is not None
            and maps
            and maps.may_differ(getattr(subject.env.unwrapped, "desc", None))
        ):
            now = read_tiles(subject.env, tiles.size)
            if now is None or any(((now.ravel() == t) != (tiles.ravel() == t)).any() for t in read):
                raise ModelMismatchError(
                    f"a reset changed the labelled tiles of the map. {_FIXED_LABELS}"
                )
        return observation

    return Probe(draft.model, reset, observer.step, read_state, remedy).run(steps, seeds)


def _label_checking_reader(subject: Subject, draft: Draft) -> StateReader:
    state_fn, label_fn = subject.function("state_fn"), subject.function("label_fn")
    codes, values = draft.function_labels.codes, draft.function_labels.values

    def read_state(observation: Any) -> int:
        if state_fn is not None and not hasattr(observation := state_fn(observation), "__index__"):
            message = f"state_fn returned {observation!r}. It must return a state, an integer."
            raise subject.spec.problems.fatal(("state_fn",), message)
        state = as_state(observation)
        if label_fn is not None and 0 <= state < len(codes):
            now, before = label_set(label_fn(state)), values[codes[state]]
            if now != before:
                raise ModelMismatchError(
                    f"label_fn gave {sorted(before)} for state {state}, and during play "
                    f"{sorted(now)}. {_FIXED_LABELS}"
                )
        return state

    return read_state
