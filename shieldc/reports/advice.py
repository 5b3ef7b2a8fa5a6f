"""Suggest changes that would make a losing state win. Each is tried before it is suggested."""

from contextlib import suppress
from dataclasses import replace
from fractions import Fraction

import numpy as np

from shieldc.errors import SpecError
from shieldc.names import Names
from shieldc.reports.risk_advice import advise_on_risk
from shieldc.solve import safety
from shieldc.solve.game import Game
from shieldc.spec.document import parse_spec
from shieldc.spec.frequency import FrequencyProperty
from shieldc_runtime import Dynamics, Shield
from shieldc_runtime.core import rows
from shieldc_runtime.core.model import Monitor
from shieldc_runtime.core.model.product import successors
from shieldc_runtime.core.successors import COLUMNS, ROUNDING

_BURST_DOUBLINGS = 7
_TRIAL_TRANSITIONS = 200_000_000  # in the product; advice must not cost minutes


def advise(shield: Shield, product: int, action: int | None, at_start: bool) -> list[str]:
    """Suggest how to make a product state win, or how to make one action in it safe."""
    if _wins(shield, product, action):
        return []
    advice = _other_specs(shield, product, action, at_start) if shield.risk is None else []
    starts = shield.product_starts
    wins = shield.can_start(starts)
    is_start = product in starts
    has_violated = shield.monitor.accepting[product // shield.n_states]
    if is_start and product % shield.n_states in shield.origin.get("starts_added", ()):
        advice.append(
            "This start is not in `initial`, or among those that the environment declares. The "
            "probe added it, because a real reset gave it. Have `reset` avoid it."
        )
    elif is_start and has_violated:
        advice.append("Check the property: it must say what is safe, as in `G !hole`.")
    if action is None and not has_violated:
        advice += advise_on_risk(shield, starts if is_start else np.array([product]))
    if action is None and is_start and wins.any():
        advice.append(
            f"{wins.sum():,} of the {len(starts):,} starts win. With --allow-losing-starts "
            "the shield serves those, and a reset into another raises."
        )
    return advice


def _other_specs(shield: Shield, product: int, action: int | None, at_start: bool) -> list[str]:
    advice = _without_rounding(shield, product, action)
    monitor = shield.monitor
    stopping = replace(monitor, safe_endings=~monitor.accepting[monitor.transitions])
    absorbing_matters = shield.model.ends is not None and not np.array_equal(
        stopping.safe_endings, monitor.safe_endings
    )
    if absorbing_matters and _wins(_solved_for(shield, stopping), product, action):
        advice.append(
            "Only if any ending, even a bad one, may leave the property unmet: with "
            "`on_termination: stop` it wins, by ending episodes before the violation."
        )
    with suppress(SpecError):  # The larger monitor may be over a limit.
        advice += _larger_burst(shield, product, action, at_start)
    return advice


def _without_rounding(shield: Shield, product: int, action: int | None) -> list[str]:
    """Point at an outcome whose probability looks like rounding, if it wins without all such."""
    model, table = shield.model, shield.model.dynamics
    if not isinstance(table, Dynamics) or table.probabilities is None:
        return []
    if (kept := table.probabilities > ROUNDING).all():
        return []
    columns = {n: c[kept] for n in COLUMNS if (c := getattr(table, n)) is not None}
    indptr = rows.indptr_of(kept.view(np.uint8))[table.indptr].astype(np.int32)
    letters = model.labelling.of_outcome
    cleaned = replace(
        model,
        dynamics=Dynamics.restore(vars(table) | columns | {"indptr": indptr}),
        labelling=replace(model.labelling, of_outcome=None if letters is None else letters[kept]),
    )
    trial = _solved_for(replace(shield, model=cleaned), shield.monitor)
    if not _wins(trial, product, action):
        return []
    # Play as the trial allows, until one of those outcomes leaves its region.
    seen, frontier, names = np.zeros_like(trial.winning_region), np.array([product]), Names(shield)
    while len(frontier):
        allowed = trial.safe_actions[frontier]
        if action is not None and not seen.any():
            allowed &= np.arange(shield.n_actions) == action
        seen[frontier], found = True, successors(model, shield.monitor, frontier)
        taken = np.repeat(allowed.ravel(), np.diff(found.indptr))
        loses = found.violates | ~(found.ends | trial.winning_region[found.targets])
        for outcome in found.outcomes[taken & loses][:1].tolist():
            state, taking = divmod(rows.row_of(table.indptr, outcome), shield.n_actions)
            return [
                f"It loses only through tiny probabilities: in {names.state(state)}, "
                f"{names.action(taking)} leads to {names.state(int(table.targets[outcome]))} with "
                f"probability {table.probabilities[outcome]:.2g}. If that is rounding, as in "
                "1 - p - q, make it 0."
            ]
        onward = found.targets[taken & ~found.ends]
        frontier = np.unique(onward[~seen[onward]])
    return []


def _wins(shield: Shield, product: int, action: int | None) -> bool:
    return bool(
        shield.can_start(product) if action is None else shield.safe_actions[product, action]
    )


def _solved_for(shield: Shield, monitor: Monitor) -> Shield:
    """Solve the shield's model again, for another monitor."""
    winning_region, safe_actions = safety.solve(Game.of(shield.model, monitor))
    return replace(
        shield, monitor=monitor, winning_region=winning_region, safe_actions=safe_actions
    )


def _larger_burst(shield: Shield, product: int, action: int | None, at_start: bool) -> list[str]:
    spec = parse_spec(shield.spec)
    rates = [rule for rule in spec.properties if isinstance(rule, FrequencyProperty)]
    monitor_state, state = divmod(product, shield.n_states)
    name = shield.monitor.names[monitor_state]
    for _ in range(_BURST_DOUBLINGS if rates else 0):
        for rule in rates:
            rule.burst = max(2 * rule.burst, Fraction(1))
        monitor = spec.monitor(shield.model.labelling)
        too_large = monitor.n_states * shield.model.dynamics.n_outcomes > _TRIAL_TRANSITIONS
        if too_large or not (at_start or name in monitor.names):
            break
        trial = _solved_for(shield, monitor)
        if at_start:
            same = int(trial.product_at_start(np.array(state)))
        else:
            same = monitor.names.index(name) * shield.n_states + state
        if _wins(trial, same, action):
            bursts = " and ".join(f"`burst: {rule.burst}`" for rule in rates)
            return [f"The cap on credit is what stands in the way. With {bursts} it wins."]
    return []
