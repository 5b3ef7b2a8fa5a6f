"""Pose the safety game: label a source's model, compile the monitor, and probe the simulator."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from shieldc import progress
from shieldc.model import labels, rehearsal, sizes, ties
from shieldc.model.dependencies import GivenModel, Surveyor, of_traced_model
from shieldc.model.frequencies import check_frequencies
from shieldc.model.grid_probe import GridProbe
from shieldc.model.probe import UNPROBED, Probe, Probed
from shieldc.program import Program
from shieldc.simulator.user_code import blamed_on
from shieldc.sources.observer import Observer
from shieldc.sources.source import Source, Workers
from shieldc.spec.document import Spec
from shieldc_runtime import ModelMismatchError
from shieldc_runtime.core.model import Model, Monitor
from shieldc_runtime.core.records import Ints
from shieldc_runtime.core.successors import Boxes
from shieldc_runtime.core.ties import Dependencies, Ties
from shieldc_runtime.envs.comparisons import check_table
from shieldc_runtime.envs.effects import time_limit
from shieldc_runtime.tables import read_tiles


@dataclass(frozen=True)
class Problem:
    """All that a shield is solved from, and what the probe saw on the way."""

    model: Model
    monitor: Monitor
    ties: Ties
    probed: Probed
    notes: dict[str, object]  # for the shield's origin


def pose(source: Source, probe_steps: int, workers: Workers) -> Problem:
    """Build the problem. With no `probe_steps`, the model is taken on trust.

    Raises:
        SpecError: The spec, the model or the code that they name is wrong.
        ModelMismatchError: The simulator left its model.
    """
    observer = Observer(source.environment, source.spec, is_traced=source.is_traced)
    if not probe_steps:
        observer.wrappers.assume_the_worst()
    elif source.is_traced:
        observer.wrappers.rehearse(partial(rehearsal.play_at_random, source.environment))
    while True:
        with suppress(_WrapperLeftOut):
            return _pose(source, observer, probe_steps, workers)


def traced_program(source: Source) -> Program:
    """Trace a source's simulator, inside the wrappers that are seen to act."""
    observer = Observer(source.environment, source.spec, is_traced=True)
    observer.wrappers.rehearse(partial(rehearsal.play_at_random, source.environment))
    return source.program(observer)


class _WrapperLeftOut(Exception):
    """The probe has seen a wrapper act that the traced model lacks."""


def _pose(source: Source, observer: Observer, probe_steps: int, workers: Workers) -> Problem:
    spec, env = source.spec, source.environment.env
    surveyor = Surveyor(source, observer)
    reading = partial(blamed_on, spec, "env", doing="reading its attributes")
    if source.is_traced:
        with reading():
            surveyor.leave_out_tables(None)
            surveyor.look_before_play()
    draft = source.draft(observer, workers)
    tiles = None
    if draft.states.has_users_numbers:
        tiles = read_tiles(env.unwrapped, draft.dynamics.n_states)
    with observer.building():
        model = labels.label_model(spec, source.environment, draft, tiles)
    ties.check_wrappers(source, observer)
    with progress.stage("Compiling the monitor"):
        monitor = spec.monitor(model.labelling)
    sizes.check_solvable(spec, model, monitor)
    _check_deadline(spec, monitor, spec.fields.horizon, "`horizon`")
    _check_deadline(spec, monitor, time_limit(env), "`max_episode_steps`")
    spec.problems.raise_any()

    try:
        with reading():
            surveyor.leave_out_tables(tiles)
            given = GivenModel(surveyor)
            tied = draft.assumptions and of_traced_model(surveyor, draft.assumptions)
            if probe_steps and tied is None:
                given.watch_play()
        probed = _probe(source, observer, model, tiles, probe_steps) if probe_steps else UNPROBED
        with reading():
            tied = tied or given.dependencies()
        found = ties.tie(source, observer, model.states, tiles, tied)
        spec.problems.raise_any()
        _check_in_play(source, observer, model, found, probed)
    except ModelMismatchError as error:
        spec.problems.raise_any()
        raise ModelMismatchError(f"{spec.problems.source}: {error}") from None
    known, may_be_all = source.starts(found.table)
    is_start = np.zeros(model.dynamics.n_states, bool)
    is_start[known] = True
    added = np.unique(probed.starts[~is_start[probed.starts]])
    may_be_all = may_be_all and not len(added)
    is_start[probed.starts] = True
    starts = np.flatnonzero(is_start).astype(np.int32)
    if not len(starts):
        message = "no start state is known. Add `initial`, or leave the probe on."
        raise spec.problems.fatal(("initial",), message)
    model = replace(model, starts=starts)
    labels.check_labels_occur(spec, model)
    _check_deadline(spec, monitor, probed.time_limit, "the simulator's own time limit")
    spec.problems.raise_any()
    notes: dict[str, object] = {
        "probe_steps": probe_steps,
        "probe_coverage": probed.coverage,
        "probe_exact": probed.exact,
        "starts_known": may_be_all,
    }
    if len(known) and len(added):
        notes["starts_added"] = added.tolist()
    formulas = [formula for rule in spec.properties for _, formula in rule.formulas]
    if outside := [guard.text() for formula in formulas for guard in formula.left_behind()]:
        notes["read_only_at_reset"] = outside
    return Problem(model, monitor, found, probed, notes | draft.notes)


def _probe(
    source: Source, observer: Observer, model: Model, tiles: Ints | None, steps: int
) -> Probed:
    """Play the real environment against the model."""
    spec, env, traced = source.spec, source.environment.env, observer.wrappers.modelled()
    probe = (
        GridProbe(model, model.dynamics.grid, source, observer, steps)
        if isinstance(model.dynamics, Boxes)
        else Probe(model, source, observer, labels.map_checker(spec, env.unwrapped, tiles), steps)
    )
    try:
        with blamed_on(spec, "env", doing="playing the environment"):
            return probe.run()
    finally:
        if source.is_traced and observer.wrappers.modelled() != traced:
            raise _WrapperLeftOut
        ties.check_wrappers(source, observer)  # It may also be the cause of an error.


def _check_in_play(
    source: Source, observer: Observer, model: Model, found: Ties, probed: Probed
) -> None:
    """Check what the probe's steps alone cannot show."""
    spec, tied, wrappers = source.spec, found.dependencies, observer.wrappers.modelled()
    assert isinstance(tied, Dependencies)
    has_risk, has_played = spec.fields.risk is not None, probed is not UNPROBED
    if has_played and found.table.rule == "inside":
        check_table(model, found.table, source.environment.env, probabilities=has_risk)
    with blamed_on(spec, "env", doing="resetting the environment"):
        if spec.fields.risk and (has_played or source.is_traced):
            rehearsal.check_seeding(source, tied, wrappers)
        if source.is_traced:
            rehearsal.check_resets(source, tied, wrappers)
    if has_played and has_risk:
        check_frequencies(model, probed.choices, probed.outcomes)


def _check_deadline(spec: Spec, monitor: Monitor, limit: int | None, cause: str) -> None:
    deadline = monitor.deadline
    if deadline is not None and limit is not None and limit < deadline.step:
        place = next(p.place for p in spec.properties if p.name == deadline.culprit)
        spec.problems.add(place, deadline.refusal(limit, cause))
