"""Explain why a state or an action loses."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import SupportsIndex

import numpy as np

from shieldc.names import Names
from shieldc.reports.advice import advise
from shieldc.reports.grid_advice import advise_on_grid
from shieldc.solve.game import Game
from shieldc.solve.safety import steps_to_violation
from shieldc.spec.deadlines import NEVER
from shieldc.text import as_lines, listed
from shieldc_runtime import ArgumentError, Shield
from shieldc_runtime.core.model.product import Successors, successors
from shieldc_runtime.core.records import Ints
from shieldc_runtime.core.successors import Boxes
from shieldc_runtime.shield import Path, as_shield

_ACTIONS_SHOWN = 12
_FIRST_STEPS, _LAST_STEPS, _STEPS_WALKED = 8, 4, 2000


@dataclass(frozen=True)
class Move:
    """An action and, unless it is safe or disabled, the outcome that defeats it soonest."""

    action: int
    verdict: str  # safe, disabled or unsafe
    text: str
    next_state: int | None = None
    next_monitor_state: int | None = None
    steps_to_violation: int = 0  # this one included
    price: float | None = None  # under a risk-bounded shield


@dataclass(frozen=True)
class Explanation:
    """The result of `explain`, which prints as a report."""

    state: int
    monitor_state: int
    winning: bool  # whether an episode may start here
    risk_bound: float | None
    headline: str
    actions: list[Move]
    path: list[tuple[int, Move]]  # numbered steps; the middle of a long path is left out
    advice: list[str]

    def __str__(self) -> str:
        lines = [self.headline, *(f"  {move.text}" for move in self.actions[:_ACTIONS_SHOWN])]
        if len(self.actions) > _ACTIONS_SHOWN:
            lines.append(f"  and {len(self.actions) - _ACTIONS_SHOWN:,} more actions")
        if self.path and self.path[0][1].steps_to_violation > 1:
            lines.append("A shortest forced path, with the agent holding out as long as it can:")
            for index, (number, move) in enumerate(self.path):
                if index and number > self.path[index - 1][0] + 1:
                    lines.append("  ...")
                lines.append(f"  {number}. {move.text}")
            if (left := self.path[-1][1].steps_to_violation - 1) > 1:
                lines.append(f"  and {left:,} more steps")
        if self.advice:
            lines += ["What to try:", *(f"  - {line}" for line in self.advice)]
        return as_lines(lines)


def explain(
    shield: Shield | Path,
    state: int | Mapping[str, object] | None = None,
    monitor: str | int | None = None,
    action: object = None,
) -> Explanation:
    """Explain why a state, or one action in it, wins or loses.

    Args:
        shield: A shield, or the path of its artifact.
        state: A state's number, or the values of its variables by name. By default the first
            start that loses, or else the first start.
        monitor: A monitor state's name or position. By default, where an episode that starts in
            `state` would put the monitor.
        action: Explain this action alone: its number or, for a joint one, the value of each part.

    Raises:
        ArgumentError: There is no such state, monitor state or action.
        ArtifactError: The artifact cannot be read.
    """
    shield = as_shield(shield)
    explainer, starts = _Explainer(shield), shield.model.starts
    if state is None:
        state = int(starts[shield.can_start(shield.product_starts).argmin()])
    elif isinstance(state, Mapping):
        state = shield.state_of(state)
    if not 0 <= state < shield.n_states:
        raise ArgumentError(f"There is no state {state}. States are 0 to {shield.n_states - 1}.")
    if monitor is None:
        product = int(shield.product_at_start(np.array(state)))
    else:
        product = explainer.names.monitor_state(monitor) * shield.n_states + state
    monitor_state, winning = product // shield.n_states, bool(shield.can_start(product))
    number = None if action is None else shield.model.actions.parse(action)

    violated = bool(shield.monitor.accepting[monitor_state])
    moves = [] if violated else explainer.moves(product)
    bound = None if shield.risk_bound is None else float(shield.risk_bound[product])
    if bound is not None and winning:
        moves = explainer.priced(product, moves)
    if number is not None:
        moves = moves[number : number + 1]
    elif shield.model.actions.parts:  # Most joint actions are often illegal.
        moves = [move for move in moves if move.verdict != "disabled"]
    unsafe_moves = [move for move in moves if move.verdict == "unsafe"]
    path = []
    if unsafe_moves and (number is not None or not winning):
        path = explainer.path(max(unsafe_moves, key=lambda move: move.steps_to_violation))
    headline = explainer.headline(product, violated)
    advice = advise(shield, product, number, monitor is None)
    if isinstance(boxes := shield.model.dynamics, Boxes) and not (winning or violated):
        last = path[-1][1].next_state if path else None
        last = state if last is None else last
        advice = advise_on_grid(shield.model, boxes, shield.monitor, last) + advice
    return Explanation(state, monitor_state, winning, bound, headline, moves, path, advice)


def _steps(count: int) -> str:
    return "1 step" if count == 1 else f"{count:,} steps"


class _Explainer:
    def __init__(self, shield: Shield) -> None:
        self.shield = shield
        self.names, self.can_leave = Names(shield), shield.model.dynamics.can_be_left
        reason = "as any action can leave the grid" if self.can_leave else "with no enabled action"
        self.dead_end = f"a dead end, {reason}"

    @cached_property
    def depths(self) -> Ints:
        return steps_to_violation(Game.of(self.shield.model, self.shield.monitor))

    def headline(self, product: int, violated: bool) -> str:
        shield, state = self.shield, product % self.shield.n_states
        letter = shield.model.labelling.of_state[state]
        where = f"S{self.names.product_state(product)[1:]}{self.labels(letter)}"
        if violated:
            monitor = shield.monitor
            if product != shield.product_at_start(np.array(state)):
                return f"{where}, has violated already."
            culprit = monitor.culprits[monitor.blame[monitor.initial, letter]]
            return f"{where}, loses: at reset, the labels of this state violate {culprit}."
        if not shield.model.dynamics.enabled_in(state):
            return f"{where}, loses: it is {self.dead_end}."
        if shield.risk is not None and shield.risk_bound is not None:
            bound = shield.risk_bound[product]
            text = f"its least risk is bounded by {bound:.6g}, and `risk` is {shield.risk:g}"
            if bound > shield.risk:
                return f"{where}, loses: {text}."
            return f"{where}, wins: {text}. That leaves an allowance of {shield.risk - bound:.6g}."
        if shield.winning_region[product]:
            safe = np.count_nonzero(shield.safe_actions[product])
            return f"{where}, wins. Safe actions: {safe:,} of {shield.n_actions:,}."
        within = _steps(self.depths[product])
        return f"{where}, loses: no policy is safe, for a violation can be forced within {within}."

    def moves(self, product: int) -> list[Move]:
        found, delays = self.delays(product)
        return [self.move(product, a, found, delays) for a in range(self.shield.n_actions)]

    def priced(self, product: int, moves: list[Move]) -> list[Move]:
        """Add each action's price in risk, and whether an episode that starts here may take it."""
        allowed, memory = self.shield.guarantee.begin(self.shield, product)
        prices = np.asarray(self.shield.guarantee.prices(memory)).tolist()

        def with_price(move: Move) -> Move:
            price = prices[move.action]
            verdict = "allowed" if allowed[move.action] else "blocked"
            return replace(move, price=price, text=f"{move.text} (price {price:.3g}: {verdict})")

        return [move if move.verdict == "disabled" else with_price(move) for move in moves]

    def delays(self, product: int) -> tuple[Successors, Ints]:
        """Return the outcomes, and in how many steps each forces a violation, or `NEVER`."""
        found = successors(self.shield.model, self.shield.monitor, np.array([product]))
        delays = np.where(found.violates, 1, NEVER)
        losing = ~(found.violates | found.ends | self.shield.winning_region[found.targets])
        if losing.any():
            delays[losing] = 1 + self.depths[found.targets[losing]]
        return found, delays

    def move(self, product: int, action: int, found: Successors, delays: Ints) -> Move:
        shield, name = self.shield, self.names.action(action)
        first, stop = found.indptr[action : action + 2]
        if first == stop:
            choice = product % shield.n_states * shield.n_actions + action
            return Move(action, "disabled", f"{name} {shield.model.dynamics.why_empty(choice)}")
        worst = first + delays[first:stop].argmin()
        if delays[worst] == NEVER:
            return Move(action, "safe", f"{name} is safe")
        after, target = divmod(int(found.targets[worst]), shield.n_states)
        before, letter = product // shield.n_states, found.letters[worst]
        culprit = shield.monitor.culprits[shield.monitor.blame[before, letter]]
        text = f"{name}{self.names.outsiders(found.outcomes[worst])} "
        text += "leads to " if stop - first == 1 else "can lead to "
        text += self.names.state(target) + self.labels(letter)
        if shield.monitor.accepting[after]:
            text += f", which violates {culprit}"
        elif found.violates[worst]:
            text += f" and ends the episode there, which leaves {culprit} to be violated"
        elif not shield.model.dynamics.enabled_in(target):
            text += f", {self.dead_end}" if self.can_leave else ", a dead end"
        else:
            text += f", monitor {shield.monitor.names[after]!r}" if after != before else ""
            text += f", which loses in {_steps(delays[worst] - 1)}"
        return Move(action, "unsafe", text, target, after, int(delays[worst]))

    def path(self, first: Move) -> list[tuple[int, Move]]:
        length = first.steps_to_violation
        walked = length if length <= _STEPS_WALKED else _FIRST_STEPS
        steps = list(enumerate(islice(self.walk(first), walked), 1))
        return steps[:_FIRST_STEPS] + steps[_FIRST_STEPS:][-_LAST_STEPS:]

    def walk(self, move: Move) -> Iterator[Move]:
        yield move
        while move.steps_to_violation > 1:
            product = (move.next_monitor_state or 0) * self.shield.n_states + (move.next_state or 0)
            found, delays = self.delays(product)
            enabled = np.flatnonzero(np.diff(found.indptr))
            if not len(enabled):
                return
            longest = enabled[np.minimum.reduceat(delays, found.indptr[enabled]).argmax()]
            yield (move := self.move(product, int(longest), found, delays))

    def labels(self, letter: SupportsIndex) -> str:
        labelling = self.shield.model.labelling
        is_shown = self.shield.model.states.name_shows_labels
        labels = sorted(
            labelling.letters[letter].transition if is_shown else labelling.sets[letter]
        )
        return f" {{{listed(labels)}}}" if labels else ""
