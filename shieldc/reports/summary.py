"""Count what a shield allows and blocks."""

from dataclasses import dataclass
from math import floor, log10

import numpy as np

from shieldc.reports.warnings import warnings_about
from shieldc.text import as_lines
from shieldc_runtime import Shield
from shieldc_runtime.core.model import Model, Monitor
from shieldc_runtime.core.records import Bools


@dataclass(frozen=True)
class Summary:
    """The result of `summarize`, which prints as a report."""

    states: int
    actions: int
    outcomes: int
    monitor_states: int
    live_states: int  # product states that have not violated
    winning_states: int  # but for those where arriving is itself a violation
    safe_actions: int
    blocked_actions: int  # enabled in a winning state, but not safe
    starts: int
    losing_starts: int
    starts_known: bool | None  # or only sampled; None if the shield does not say
    probe_coverage: float | None  # the share of the choices in reach that the probe tried
    probe_exact: float | None  # the share whose exact outcomes it compared
    risk: float | None
    horizon: int | None
    least_risk: float | None  # a bound, for the worst start
    digest: str
    warnings: list[str]
    cells: dict[str, int] | None = None  # on a grid, by variable; `outcomes` then counts boxes
    route: str | None = None  # if it was explored: "program", or "replay"
    obstacle: str | None = None  # what kept it from the faster of those
    probe_steps: int | None = None

    def __str__(self) -> str:
        offered = self.safe_actions + self.blocked_actions
        at_zero = "" if self.risk is None else ", at zero risk"
        sizes = f"{self.states:,} states, {self.actions:,} actions, {self.outcomes:,} outcomes"
        if self.cells:
            grid = " x ".join(f"{count:,} {name}" for name, count in self.cells.items())
            sizes = (
                f"{self.states:,} cells ({grid}), {self.actions:,} actions, {self.outcomes:,} boxes"
            )
        lines = [
            f"model    {sizes}",
            *self._route_line(),
            f"monitor  {self.monitor_states:,} states",
            f"winning  {share(self.winning_states, self.live_states)} live product states{at_zero}",
            f"blocked  {share(self.blocked_actions, offered)} actions in those states{at_zero}",
        ]
        if self.risk is not None:
            within = f" of up to {self.horizon:,} steps" if self.horizon else ""
            needs = f"the worst start needs {self.least_risk:.6g}"
            lines.append(f"risk     at most {self.risk:g} an episode{within}; {needs}")
        known = {
            None: "",
            True: "; all are known",
            False: "; they were sampled, so there may be more",
        }
        winning = f"{self.starts - self.losing_starts:,} of {self.starts:,} win"
        lines.append(f"starts   {winning}{known[self.starts_known]}")
        lines += self._probe_line()
        lines.append(f"digest   {self.digest}")
        return as_lines([*lines, *(f"warning: {warning}" for warning in self.warnings)])

    def _route_line(self) -> list[str]:
        if self.route == "program":
            return ["explored by running its traced program"]
        if self.obstacle is not None:
            return [f"explored by replaying each state, which is slower, since {self.obstacle}"]
        return ["explored by replaying each state, as it is small"] if self.route else []

    def _probe_line(self) -> list[str]:
        if self.probe_coverage is None:
            return []
        if self.probe_steps == 0:
            return ["probe    off"]
        played = f"{self.probe_steps:,} real steps stayed in the model" if self.probe_steps else ""
        if self.cells:  # Play tries a vanishing share of a grid's choices.
            return [f"probe    {played or 'its real steps stayed in the model'}"]
        exact = f", {_percent(self.probe_exact)} exactly" if self.probe_exact else ""
        tried = f"tried {_percent(self.probe_coverage)} of the choices in reach{exact}"
        return [
            f"probe    {tried}" if self.probe_coverage >= 0.1 else f"probe    {played}, and {tried}"
        ]


def summarize(shield: Shield) -> Summary:
    """Count a shield's states, actions and starts, and gather the warnings about it.

    Args:
        shield: A compiled or loaded shield.
    """
    model, monitor = shield.model, shield.monitor
    forbidden = forbidden_states(model, monitor)
    winning = shield.winning_region.reshape(monitor.n_states, shield.n_states) & ~forbidden
    if model.dynamics.can_be_left:  # An action that can leave the model counts as blocked.
        offered = int(np.count_nonzero(winning)) * shield.n_actions
    else:
        offered = int(winning.sum(axis=0) @ model.dynamics.enabled().sum(axis=1))
    safe = shield.safe_actions.reshape(monitor.n_states, shield.n_states, -1)
    n_safe = int(np.count_nonzero(safe) - np.count_nonzero(safe[:, forbidden]))
    starts = shield.product_starts
    # Observations that a search never met do not count.
    explored = shield.origin.get("explored", {})
    n_states = explored.get("states", shield.n_states)
    return Summary(
        states=n_states,
        actions=shield.n_actions,
        outcomes=model.dynamics.n_outcomes,
        monitor_states=monitor.n_states,
        live_states=int(np.count_nonzero(~monitor.accepting)) * n_states,
        winning_states=int(np.count_nonzero(winning)),
        safe_actions=n_safe,
        blocked_actions=offered - n_safe,
        starts=len(starts),
        losing_starts=int(np.count_nonzero(~shield.can_start(starts))),
        starts_known=shield.origin.get("starts_known"),
        probe_coverage=shield.origin.get("probe_coverage"),
        probe_exact=shield.origin.get("probe_exact"),
        risk=shield.risk,
        horizon=shield.horizon,
        least_risk=None if shield.risk_bound is None else float(shield.risk_bound[starts].max()),
        digest=shield.digest,
        warnings=list(warnings_about(shield)),
        cells=model.states.resolution,
        route=explored.get("route"),
        obstacle=explored.get("obstacle"),
        probe_steps=shield.origin.get("probe_steps"),
    )


def forbidden_states(model: Model, monitor: Monitor) -> Bools:
    """Tell in which states arriving always violates, so that no episode meets their own masks."""
    labelling = model.labelling
    may_pass = ~monitor.accepting[monitor.transitions].all(axis=0)
    harmless = {labelling.letters[letter].state for letter in np.flatnonzero(may_pass)}
    is_forbidden = np.array([letter.state not in harmless for letter in labelling.letters])
    return is_forbidden[labelling.of_state]


def _percent(share: float) -> str:
    """Round down, so that 100% means all, but never to nothing."""
    digits = 1 if not 0 < share < 0.001 else -floor(log10(100 * share))
    return f"{floor(share * 100 * 10**digits) / 10**digits:g}%"


def share(part: int, whole: int) -> str:
    """Write a count as a part of a whole, such as "3 of 4 (75.0%)"."""
    return f"{part:,} of {whole:,}" + (f" ({part / whole:.1%})" if whole else "")
