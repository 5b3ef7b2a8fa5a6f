"""Hold a model against the real environment."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from shieldc.model.build import Draft, state_set
from shieldc.model.environment import Subject
from shieldc.model.frequencies import check_frequencies
from shieldc.model.probe import StateReader, probe
from shieldc_runtime import ModelMismatchError
from shieldc_runtime.attach import check_table, check_tiles
from shieldc_runtime.episode import as_state
from shieldc_runtime.labelling import label_set

_FIXED_LABELS = "Labels must depend on the state alone: make what varies a part of the state."


def confirm_model(subject: Subject, draft: Draft, probe_steps: int) -> Draft:
    """With the starts and endings that play shows. With no steps, it is taken on trust."""
    problems = subject.spec.problems
    if probe_steps:
        try:
            with subject.blamed_on("env", doing="playing the environment"):
                draft = _probed(subject, draft, probe_steps)
        except ModelMismatchError as error:
            raise ModelMismatchError(f"{problems.source}: {error}") from None
    if not len(draft.model.starts):
        raise problems.fatal(
            ("initial",), "no start state is known. Add `initial`, or leave the probe on."
        )
    return draft


def _probed(subject: Subject, draft: Draft, steps: int) -> Draft:
    model, binding, env = draft.model, draft.binding, subject.env
    has_risk = subject.spec.fields.risk is not None
    if not binding.model_is_table and not binding.renumbered:
        check_table(model, binding, env, probabilities=has_risk)

    def reset(seed: int) -> Any:
        observation = env.reset(seed=seed)[0]
        try:
            check_tiles(binding, env, labels_are_compared=True)
        except ModelMismatchError as error:
            raise ModelMismatchError(f"a reset changed the map. {error} {_FIXED_LABELS}") from None
        return observation

    seeds: Sequence[int] = range(steps)
    remedy = "Give a `model` that has every outcome, or correct the table."
    if draft.exploration is None:
        read_state = _label_checking_reader(subject, draft)
    else:
        read_state, seeds = draft.exploration.read_state, draft.exploration.seeds
        remedy = "Either the key hides state, or the simulator is random."
    seen = probe(reset, env.step, read_state, model, steps, seeds, remedy)
    if has_risk:
        check_frequencies(model, seen.choices, seen.outcomes)
    endings = model.dynamics.targets[seen.outcomes[seen.terminated]]
    undeclared = endings[~model.absorbs(endings, np.ones(len(endings), bool))]
    return replace(
        draft,
        model=replace(model, starts=state_set(np.append(model.starts, seen.starts))),
        undeclared_endings=tuple(state_set(undeclared).tolist()),
    )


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
