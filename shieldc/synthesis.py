"""The pipeline: spec, model, monitor, solve."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import gymnasium as gym
import numpy as np

import shieldc_runtime
from shieldc import limits, progress
from shieldc.analysis.explanation import explain
from shieldc.analysis.warnings import warnings_about
from shieldc.errors import ShieldWarning, SpecError
from shieldc.model.binding import Observer
from shieldc.model.build import build_model
from shieldc.model.confirm import Confirmed, confirm_model
from shieldc.model.endings import check_endings
from shieldc.model.environment import EnvSource, Subject, open_subject
from shieldc.solve import risk, safety
from shieldc.solve.game import Game
from shieldc.solve.open_game import open_states
from shieldc.spec.document import Spec, SpecSource, read_spec
from shieldc_runtime import LosingStateError, Shield
from shieldc_runtime.envs.effects import time_limit
from shieldc_runtime.model import Model
from shieldc_runtime.monitor import Monitor


def synthesize(
    spec: SpecSource,
    env: EnvSource = None,
    *,
    allow_losing_starts: bool = False,
    probe_steps: int = limits.PROBE_STEPS,
    env_kwargs: Mapping[str, Any] | None = None,
    jobs: int = 1,
    scheduler: str | None = None,
) -> Shield:
    """Compile a shield.

    Args:
        spec: A path, or a dictionary, in which functions may be given as callables.
        env: An environment or an entry point, in place of the spec's.
        allow_losing_starts: Compile even if some start state loses.
        probe_steps: How many steps of the real simulator to hold against the model.
        env_kwargs: Arguments for the entry point, on top of the spec's.
        jobs: How many processes explore, for a spec with `explore`.
        scheduler: The address of a Dask scheduler to explore on instead.

    Raises:
        SpecError: The spec, the model or the code that they name is wrong.
        ModelMismatchError: The simulator left its model.
        LosingStateError: A start state loses.

    Warns:
        ShieldWarning: The shield may not be the one that was meant.
    """
    shield = compile_shield(
        spec, env, allow_losing_starts, probe_steps, env_kwargs, jobs, scheduler
    )
    for message in warnings_about(shield):
        warnings.warn(message, ShieldWarning, stacklevel=2)
    return shield


def compile_shield(
    spec: SpecSource,
    env: EnvSource = None,
    allow_losing_starts: bool = False,
    probe_steps: int = limits.PROBE_STEPS,
    env_kwargs: Mapping[str, Any] | None = None,
    jobs: int = 1,
    scheduler: str | None = None,
) -> Shield:
    """Do as `synthesize` does, and leave the warnings to the caller."""
    if probe_steps < 0:
        raise SpecError(f"probe_steps must not be negative, but is {probe_steps}.")
    if jobs < 1 or (jobs > 1 and scheduler is not None):
        raise SpecError("jobs must be at least 1, and does not go with a scheduler.")
    document = read_spec(spec)
    with open_subject(document, env, env_kwargs) as subject:
        draft, monitor = pose_game(subject, probe_steps, jobs, scheduler)
        model, binding = draft.model, draft.binding
        origin = {**subject.origin, **subject.landmarks(model, binding), **draft.notes}
    with progress.stage("Solving"):
        winning_region, safe_actions = safety.solve(Game.of(model, monitor))
    origin |= {"probe_steps": probe_steps, "versions": _versions()}
    shield = Shield(model, monitor, binding, winning_region, safe_actions, document.text, origin)
    if document.fields.risk is not None:
        shield = _with_risk(shield, document)
    check_endings(shield, document, draft.ended, draft.went_on)
    if not allow_losing_starts and not shield.can_start(shield.product_starts).all():
        raise LosingStateError(f"{document.problems.source}: a start loses.\n{explain(shield)}")
    return shield


def pose_game(
    subject: Subject, probe_steps: int, jobs: int = 1, scheduler: str | None = None
) -> tuple[Confirmed, Monitor]:
    """All that a shield is solved from."""
    spec = subject.spec
    observer = Observer(subject)
    draft = build_model(subject, observer, jobs, scheduler)
    model = draft.model
    with progress.stage("Compiling the monitor"):
        monitor = spec.monitor(model.labelling)
    _check_solvable(spec, model, monitor)
    _check_deadline(spec, monitor, spec.fields.horizon, "`horizon`")
    _check_deadline(spec, monitor, time_limit(subject.env), "`max_episode_steps`")
    spec.problems.raise_any()
    confirmed = confirm_model(subject, draft, observer, probe_steps)
    _check_deadline(spec, monitor, confirmed.time_limit, "the simulator's own time limit")
    spec.problems.raise_any()
    return confirmed, monitor


def _check_deadline(spec: Spec, monitor: Monitor, limit: int | None, cause: str) -> None:
    deadline = monitor.deadline
    if deadline is not None and limit is not None and limit < deadline.step:
        place = next(p.place for p in spec.properties if p.name == deadline.culprit)
        spec.problems.add(place, deadline.refusal(limit, cause))


def _check_solvable(spec: Spec, model: Model, monitor: Monitor) -> None:
    sizes = monitor.n_states, model.dynamics.n_states, model.dynamics.n_actions
    if sizes[0] * sizes[1] * sizes[2] > limits.TABLE_ENTRIES:
        spec.problems.add(
            spec.properties[0].place,
            "{:,} monitor states x {:,} states x {:,} actions".format(*sizes)
            + f" are over the table's limit of {limits.TABLE_ENTRIES:,} entries. "
            "Use smaller bounds, or a coarser model.",
        )
    if spec.fields.risk is not None and model.dynamics.probabilities is None:
        spec.problems.add(("risk",), "risk needs probabilities, and the model gives none.")
    layers = (spec.fields.horizon or 0) + 1
    if spec.fields.risk is not None and layers * sizes[0] * sizes[1] > limits.RISK_BOUNDS:
        spec.problems.add(
            ("horizon",) if layers > 1 else ("risk",),
            f"{layers:,} x {sizes[0] * sizes[1]:,} bounds (steps x product states) are over the "
            f"limit of {limits.RISK_BOUNDS:,}. Use a shorter horizon, or a coarser model.",
        )


def _with_risk(shield: Shield, spec: Spec) -> Shield:
    game, horizon = Game.of(shield.model, shield.monitor), spec.fields.horizon
    size = game.count_outcomes(open_states(game, shield.winning_region))
    if size > limits.RISK_TRANSITIONS:
        raise spec.problems.fatal(
            ("risk",),
            f"the product has {size:,} transitions outside the winning region, over the limit of "
            f"{limits.RISK_TRANSITIONS:,} for risk. Use a smaller monitor or a coarser model.",
        )
    bounds = risk.solve(game, shield.winning_region, horizon)
    return replace(shield, risk=spec.fields.risk, horizon=horizon, risk_bounds=bounds)


def _versions() -> dict[str, str]:
    return {
        "shieldc": shieldc_runtime.__version__,
        "gymnasium": gym.__version__,
        "numpy": np.__version__,
    }
