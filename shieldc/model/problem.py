"""Pose the safety game: label a source's model, compile the monitor, and probe the simulator."""

from dataclasses import dataclass, replace

import numpy as np

from shieldc import progress
from shieldc.model import labels, sizes, ties
from shieldc.model.frequencies import check_frequencies
from shieldc.model.grid_probe import GridProbe
from shieldc.model.probe import UNPROBED, Probe, Probed
from shieldc.sources.observer import Observer
from shieldc.sources.source import Source, Workers
from shieldc.sources.user_code import blamed_on
from shieldc.spec.document import Spec
from shieldc_runtime import ModelMismatchError
from shieldc_runtime.core.boxes import GridModel
from shieldc_runtime.core.model import Model
from shieldc_runtime.core.monitor import Monitor
from shieldc_runtime.core.records import Ints
from shieldc_runtime.core.ties import Ties
from shieldc_runtime.envs.comparisons import check_table
from shieldc_runtime.envs.effects import time_limit
from shieldc_runtime.envs.readers import read_tiles, table_attributes, table_holder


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
    spec, env = source.spec, source.environment.env
    observer = Observer(source.environment, spec)
    draft = source.draft(observer, workers)
    tiles = (
        None
        if draft.states.identities or spec.continuous
        else read_tiles(env, draft.dynamics.n_states)
    )
    with observer.watching("build"):
        model = labels.label_model(spec, source.environment, draft, tiles)
    with blamed_on(spec, "env", doing="reading its attributes"):
        if source.has_table and table_holder(env) is env.unwrapped:
            observer.simulator.exempt.update(table_attributes(env.unwrapped))
        for watch in observer.watches:
            watch.look_before_play()
    ties.check_wrappers(source, observer)
    with progress.stage("Compiling the monitor"):
        monitor = spec.monitor(model.labelling)
    sizes.check_solvable(spec, model, monitor)
    _check_deadline(spec, monitor, spec.fields.horizon, "`horizon`")
    _check_deadline(spec, monitor, time_limit(env), "`max_episode_steps`")
    spec.problems.raise_any()

    try:
        probed, found, not_plain = _probe_and_tie(source, observer, model, tiles, probe_steps)
    except ModelMismatchError as error:
        ties.check_wrappers(source, observer)  # One of them may be the cause.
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
    notes = {
        "probe_steps": probe_steps,
        "probe_coverage": probed.coverage,
        "probe_exact": probed.exact,
        "starts_known": may_be_all,
        "not_plain_data": not_plain,
    }
    if len(known) and len(added):
        notes["starts_added"] = added.tolist()
    formulas = [formula for rule in spec.properties for _, formula in rule.formulas]
    if outside := [guard.text() for formula in formulas for guard in formula.left_behind()]:
        notes["read_only_at_reset"] = outside
    return Problem(model, monitor, found, probed, notes | draft.notes)


def _probe_and_tie(
    source: Source, observer: Observer, model: Model, tiles: Ints | None, steps: int
) -> tuple[Probed, Ties, list[str]]:
    """Check the model against the real environment, and record what it depends on there."""
    spec, env, probed = source.spec, source.environment.env, UNPROBED
    has_risk = spec.fields.risk is not None
    if steps:
        check_map = labels.map_checker(spec, env.unwrapped, tiles)
        probe = (
            GridProbe(model, source, observer, steps)
            if isinstance(model, GridModel)
            else Probe(model, source, observer, check_map, steps)
        )
        with blamed_on(spec, "env", doing="playing the environment"), observer.watching("step"):
            probed = probe.run()
        ties.check_wrappers(source, observer)
    found, not_plain = ties.tie(source, observer, model.states, tiles)
    spec.problems.raise_any()
    if steps and found.table.rule == "inside":
        check_table(model, found.table, env, probabilities=has_risk)
    if steps and has_risk:
        check_frequencies(model, probed.choices, probed.outcomes)
    return probed, found, not_plain


def _check_deadline(spec: Spec, monitor: Monitor, limit: int | None, cause: str) -> None:
    deadline = monitor.deadline
    if deadline is not None and limit is not None and limit < deadline.step:
        place = next(p.place for p in spec.properties if p.name == deadline.culprit)
        spec.problems.add(place, deadline.refusal(limit, cause))
