"""What a shield allows, in figures."""

from dataclasses import dataclass

import numpy as np

from shieldc.solve.game import Game
from shieldc.solve.reach import BLOCKED_ACTION, ENDING, out_of_reach
from shieldc_runtime import Shield
from shieldc_runtime.risk import widest_masks


@dataclass(frozen=True)
class Summary:
    states: int
    actions: int
    outcomes: int
    monitor_states: int
    live_states: int  # product states that have not violated
    winning_states: int
    safe_actions: int
    blocked_actions: int  # enabled in a winning state, but not safe
    starts: int
    losing_starts: int
    risk: float | None
    horizon: int | None
    least_risk: float | None  # a bound, for the worst start
    digest: str
    warnings: list[str]

    def __str__(self) -> str:
        offered = self.safe_actions + self.blocked_actions
        at_zero = "" if self.risk is None else ", at zero risk"
        sizes = f"{self.states:,} states, {self.actions:,} actions, {self.outcomes:,} outcomes"
        lines = [
            f"model    {sizes}",
            f"monitor  {self.monitor_states:,} states",
            f"winning  {share(self.winning_states, self.live_states)} live product states{at_zero}",
            f"blocked  {share(self.blocked_actions, offered)} actions in those states{at_zero}",
        ]
        if self.risk is not None:
            within = f" of up to {self.horizon:,} steps" if self.horizon else ""
            needs = f"the worst start needs {self.least_risk:.6g}"
            lines.append(f"risk     at most {self.risk:g} an episode{within}; {needs}")
        lines.append(f"starts   {self.starts - self.losing_starts:,} of {self.starts:,} win")
        lines.append(f"digest   {self.digest}")
        return "\n".join([*lines, *(f"warning: {warning}" for warning in self.warnings)])


def summarize(shield: Shield) -> Summary:
    model, monitor = shield.model, shield.monitor
    winning = shield.winning_region.reshape(monitor.n_states, shield.n_states)
    offered = int(winning.sum(axis=0) @ model.dynamics.enabled().sum(axis=1))
    n_safe = int(np.count_nonzero(shield.safe_actions))
    starts = shield.product_at_start(model.starts)
    good_starts = starts[shield.can_start(starts)]

    warnings = []
    if len(good_starts) < len(starts):
        warnings.append("some start states lose. A reset into one of them raises.")
    explored = shield.origin.get("explored", {})
    n_states = explored.get("states", shield.n_states)  # Observations never met do not count.
    if explored.get("further_resets_unexplored"):
        warnings.append(
            "the last resets were still finding new layouts: {further_resets_unexplored} of "
            "{further_resets} further seeds start in a state that was not explored, where a reset "
            "will raise. Raise `explore.resets` above {resets:,}.".format(**explored)
        )
    can_end = model.ends is not None and model.ends.any() and shield.horizon is None
    sought = ENDING * can_end | BLOCKED_ACTION * (shield.risk is None)
    missing = 0
    if sought and len(good_starts):
        missing = out_of_reach(
            Game.of(model, monitor), widest_masks(shield), good_starts, int(sought)
        )
    if missing & BLOCKED_ACTION:
        warnings.append(
            "nothing is blocked in any state that play can reach. Check that the property says "
            "what you mean: a formula with no G speaks of the first steps only."
        )
    if missing & ENDING:
        warnings.append(
            "the shield leaves no ending in reach: it is safe only by never finishing an episode. "
            "A `risk`, or a larger one, lets the policy take chances."
        )
    return Summary(
        states=n_states,
        actions=shield.n_actions,
        outcomes=len(model.dynamics.targets),
        monitor_states=monitor.n_states,
        live_states=int(np.count_nonzero(~monitor.accepting)) * n_states,
        winning_states=int(np.count_nonzero(winning)),
        safe_actions=n_safe,
        blocked_actions=offered - n_safe,
        starts=len(starts),
        losing_starts=len(starts) - len(good_starts),
        risk=shield.risk,
        horizon=shield.horizon,
        least_risk=None if shield.risk_bound is None else float(shield.risk_bound[starts].max()),
        digest=shield.digest,
        warnings=warnings,
    )


def share(part: int, whole: int) -> str:
    return f"{part:,} of {whole:,}" + (f" ({part / whole:.1%})" if whole else "")
