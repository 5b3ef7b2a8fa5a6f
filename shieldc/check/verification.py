"""Check a shield's table against its model, with code that shares nothing with the solvers."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from shieldc.check.boxes import grid_faults, pairs
from shieldc.names import Names
from shieldc.text import as_lines
from shieldc_runtime import ArgumentError, Shield
from shieldc_runtime.core import rows
from shieldc_runtime.core.guarantees import RiskBounded
from shieldc_runtime.core.records import Bools, Floats, Ints
from shieldc_runtime.core.successors import Boxes
from shieldc_runtime.shield import Path, as_shield

if TYPE_CHECKING:
    from shieldc.simulator.environment import EnvSource
    from shieldc.spec.document import SpecSource


@dataclass(frozen=True)
class Verification:
    """The result of `verify`, which is `ok` if there are no faults and no stale parts."""

    ok: bool
    digest: str
    faults: list[str]  # ways in which the table breaks its guarantee
    stale: list[str] | None  # the parts that the spec now gives differently; None without a spec

    def __str__(self) -> str:
        lines = [f"digest     {self.digest} (intact)"]
        lines += [f"FAILED     {fault}" for fault in self.faults]
        if not self.faults:
            lines.append("guarantee  holds on the stored model")
        if self.stale:
            lines.append(f"STALE      changed: {', '.join(self.stale)}. Run `shieldc synth` again.")
        elif self.stale is not None:
            lines.append("spec       still gives this shield")
        return as_lines(lines)


def verify(
    shield: Shield | Path,
    spec: "SpecSource | None" = None,
    env: "EnvSource" = None,
    *,
    env_kwargs: Mapping[str, object] | None = None,
    allow_losing_starts: bool = False,
) -> Verification:
    """Check the guarantee on the stored model and, given `spec`, that the shield is current.

    Args:
        shield: A shield, or the path of its artifact.
        spec: A spec that should still give this shield.
        env: An environment or an entry point, in place of the spec's.
        env_kwargs: Arguments for the entry point, on top of the spec's.
        allow_losing_starts: Do not count a start that loses as a fault.

    Raises:
        ArgumentError: `env` or `env_kwargs` is given without `spec`.
        ArtifactError: The artifact cannot be read.
        SpecError: The spec, or the code that it names, is wrong.
        ModelMismatchError: The simulator left the spec's model.
    """
    if spec is None and (env is not None or env_kwargs):
        raise ArgumentError("An environment is compared through its spec. Give the spec too.")
    shield = as_shield(shield)
    first_of_each_kind, names = dict[str, str](), Names(shield)
    for fault, found in _faults(shield, allow_losing_starts):
        if len(found) and fault not in first_of_each_kind:
            product, *action = np.atleast_1d(found[0]).tolist()
            where = [*map(names.action, action), names.product_state(product)]
            first_of_each_kind[fault] = f"{fault}: {' in '.join(where)}"
    faults = list(first_of_each_kind.values())
    stale = None
    if spec is not None:
        from shieldc.check.staleness import changed_parts  # a plain check needs no compiler

        stale = changed_parts(shield, spec, env, env_kwargs)
    return Verification(not faults and not stale, shield.digest, faults, stale)


def _faults(shield: Shield, allow_losing_starts: bool) -> Iterator[tuple[str, Ints]]:
    """Yield each kind of fault, with the product states, or `pairs`, that have it."""
    model, monitor, winning = shield.model, shield.monitor, shield.winning_region
    size, width = shield.n_states, shield.n_actions
    accepting, transitions = monitor.accepting, monitor.transitions

    start_letters = model.labelling.of_state[model.starts]
    starts = transitions[monitor.initial, start_letters] * size + model.starts
    if not allow_losing_starts:
        yield "a start loses", starts[~shield.can_start(starts)]
    forgets = accepting & ~accepting[transitions].all(axis=1)
    yield "the monitor can leave a violation", np.flatnonzero(forgets) * size
    yield "a violation is winning", np.flatnonzero(winning & np.repeat(accepting, size))

    bounded = shield.guarantee if isinstance(shield.guarantee, RiskBounded) else None
    if bounded is not None:
        doomed = np.flatnonzero(accepting[:, None] | model.dynamics.dead_ends())
        too_low = bounded.bounds[:, doomed].min(axis=0) < 1
        yield "the risk bound is below 1 at a violation or a dead end", doomed[too_low]

    if isinstance(model.dynamics, Boxes):
        yield from grid_faults(shield, model.dynamics)
        return

    for first, stop in rows.blocks(model.dynamics.indptr[::width]):
        outcomes, choice = model.dynamics.block(first * width, stop * width)
        choice -= first * width
        disabled = np.diff(model.dynamics.indptr[first * width : stop * width + 1]) == 0
        targets = model.table.targets[outcomes].astype(np.intp)
        letters = model.letters_of(outcomes).astype(np.intp)
        ends = np.zeros(0, int) if model.ends is None else np.flatnonzero(model.ends[outcomes])
        for q in range(monitor.n_states):
            here = slice(q * size + first, q * size + stop)
            after = (transitions[q].astype(np.intp) * size).take(letters) + targets
            ends_safely = (monitor.safe_endings[q] & ~accepting[transitions[q]])[letters[ends]]
            if bounded is not None and not accepting[q]:
                found = _not_inductive(
                    shield, bounded.bounds, here, outcomes, choice, after, ends, ends_safely
                )
                yield "the risk bound is not inductive", here.start + found
            allowed = shield.safe_actions[here].ravel()
            has_action = np.zeros(stop - first, bool)
            has_action[np.flatnonzero(allowed) // width] = True
            disagreeing = np.flatnonzero(has_action != winning[here])
            yield "the region and the table disagree", here.start + disagreeing
            if not has_action.any():
                continue
            impossible = np.flatnonzero(allowed & disabled)
            yield "a disabled action is allowed", pairs(here.start * width + impossible, width)
            stays = winning.take(after)
            stays[ends] = ends_safely
            leaving = choice[~stays]
            unsafe = leaving[allowed[leaving]]
            yield (
                "an allowed action can leave the region",
                pairs(here.start * width + unsafe, width),
            )


def _not_inductive(
    shield: Shield,
    bounds: Floats,
    here: slice,
    outcomes: slice,
    choice: Ints,
    after: Ints,
    ends: Ints,
    ends_safely: Bools,
) -> Ints:
    """Return the states among `here` in which every action expects more than their bound."""
    probabilities = shield.model.dynamics.probabilities
    assert probabilities is not None
    n_choices = (here.stop - here.start) * shield.n_actions
    weights = probabilities[outcomes].astype(np.float64)
    mass, terms = np.bincount(choice, weights, n_choices), np.bincount(choice, minlength=n_choices)
    scale = (1 - 1e-15 * (terms + 8)) / np.where(terms, mass, 1)  # less what these sums round off
    fails = np.zeros(here.stop - here.start, bool)
    for now, later in zip(bounds[1:] if shield.horizon else bounds, bounds, strict=False):
        values = later.take(after)
        values[ends] = ~ends_safely
        expected = np.where(terms, np.bincount(choice, weights * values, n_choices) * scale, 1)
        fails |= expected.reshape(len(fails), -1).min(axis=1) > now[here]
    return np.flatnonzero(fails)
