"""Find a `risk` or a `horizon` that would let every start win."""

from decimal import ROUND_CEILING, Context
from itertools import islice, takewhile

from shieldc.reports.warnings import can_violate_within
from shieldc.solve import risk
from shieldc.solve.game import Game
from shieldc.solve.open_game import open_states
from shieldc_runtime import Shield
from shieldc_runtime.core.records import Ints

# Advice is a courtesy, so it gets a second or two.
_TRANSITIONS, _WORK, _STEPS = 10_000_000, 200_000_000, 10_000
_USUAL_RISK = 0.01


def advise_on_risk(shield: Shield, starts: Ints) -> list[str]:
    """Suggest a `risk` or a `horizon` with which the product states `starts` would win."""
    if shield.model.dynamics.probabilities is None:
        return []
    game, region = Game.of(shield.model, shield.monitor), shield.winning_region
    size = game.count_outcomes(open_states(game, region))
    if size > _TRANSITIONS:
        if shield.risk_bound is None:
            return ["Set `risk` to bound the probability of a violation in place of ruling it out."]
        loose = " This bound may still be loose." if shield.horizon is None else ""
        return [_suggest_risk(shield.risk_bound[starts].max()) + loose]

    if shield.risk_bound is None:
        needed = risk.upper_bound(game, region, _WORK)[starts].max()
    else:
        needed = shield.risk_bound[starts].max()
    advice = [_suggest_risk(needed)] if needed < 1 - 1e-9 else []
    if shield.risk is not None and shield.horizon is None:
        least = risk.lower_bound(game, region, _WORK)[starts].max()
        if least <= shield.risk:
            advice.append(
                f"The bound may still be loose: the least risk lies between {least:.3g} and "
                f"{needed:.3g}, and only the upper end is proven to be enough."
            )
    wanted = _USUAL_RISK if shield.risk is None else shield.risk
    if needed > wanted:
        bounds = islice(risk.by_horizon(game, region), min(_STEPS, _WORK // (size + 1)) + 1)
        longest = sum(1 for _ in takewhile(lambda bound: bound[starts].max() <= wanted, bounds)) - 1
        alone = "Failure is all but certain in the end, so it takes a horizon"
        lead = "Or bound the episode" if advice else alone
        due = shield.monitor.deadline.step if shield.monitor.deadline else 1
        if longest >= due and can_violate_within(shield, longest):
            advice.append(f"{lead}: `risk: {wanted:g}` works with `horizon: {longest}`.")
        elif not advice:
            advice.append("No `risk` would work, and no `horizon` at a small risk.")
    return advice


def _suggest_risk(needed: float) -> str:
    for digits in range(3, 17):
        rounded = Context(digits, ROUND_CEILING).create_decimal_from_float(float(needed))
        if rounded < 1:
            return f"`risk: {float(rounded)}` would work. More than that gives the policy room."
    return "Failure is all but certain, so it takes a `horizon`, or a shorter one."
