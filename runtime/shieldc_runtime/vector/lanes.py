"""Many episodes side by side: `Episode`, in array operations."""

from typing import Any

import numpy as np

from shieldc_runtime import risk
from shieldc_runtime.episode import (
    LEFT_THE_MODEL,
    leaves_debt,
    losing_start,
    undeclared_ending,
    unknown_start,
)
from shieldc_runtime.records import Array
from shieldc_runtime.shield import Shield

Selection = Array | slice  # of lanes; a slice costs nothing, and most steps move all lanes


class Lanes:
    """Methods take some lanes, and values for those lanes alone."""

    def __init__(self, shield: Shield, count: int) -> None:
        self.shield = shield
        self.states = np.zeros(count, np.int64)
        self.automaton_states = np.zeros(count, np.int64)
        self.letters = np.zeros(count, np.int64)
        self.terminated = np.zeros(count, bool)
        self.cut_short = np.zeros(count, bool)  # ended by the shield itself
        self.allowed = np.zeros((count, shield.n_actions), bool)
        self._label_sets = np.fromiter(shield.model.labelling.sets, object)

    @property
    def product_states(self) -> Array:
        return self.automaton_states * self.shield.n_states + self.states

    def start(self, lanes: Array, states: Array) -> None:
        shield = self.shield
        unknown = (states < 0) | (states >= shield.n_states)
        if unknown.any():
            raise in_lane(lanes[unknown][0], unknown_start(shield, states[unknown][0]))
        product = shield.product_at_start(states)
        loses = ~shield.can_start(product)
        if loses.any():
            raise in_lane(lanes[loses][0], losing_start(shield, product[loses][0]))
        self.states[lanes] = states
        self.automaton_states[lanes] = product // shield.n_states
        self.letters[lanes] = shield.model.labelling.of_state[states]
        self.terminated[lanes] = self.cut_short[lanes] = False

    def follow(
        self, lanes: Selection, actions: Array, states: Array, rewards: Array, terminated: Array
    ) -> None:
        model, transitions = self.shield.model, self.shield.monitor.transitions
        choices = self.states[lanes] * self.shield.n_actions + actions
        outcomes = model.match(choices, states, rewards, terminated)
        if outcomes.min(initial=0) < 0:
            at = outcomes.argmin()
            seen = choices[at], states[at], rewards[at], terminated[at]
            raise in_lane(
                np.arange(len(self.states))[lanes][at], model.mismatch(LEFT_THE_MODEL, *seen)
            )
        of_state, of_outcome = model.labelling.of_state, model.labelling.of_outcome
        letters = of_state.take(states) if of_outcome is None else of_outcome.take(outcomes)
        self.letters[lanes] = letters
        before = self.automaton_states[lanes]
        after = transitions.take(before * transitions.shape[1] + letters)
        if model.dynamics.terminated is None and terminated.any():
            owing = terminated & ~model.absorbs(states, terminated)
            for at in np.flatnonzero(owing & leaves_debt(self.shield, before, letters)):
                error = undeclared_ending(
                    self.shield, after[at] * self.shield.n_states + states[at]
                )
                raise in_lane(np.arange(len(self.states))[lanes][at], error)
        self.automaton_states[lanes] = after
        self.states[lanes] = states
        self.terminated[lanes] = terminated

    def update_masks(self) -> None:
        self.allowed = self.shield.safe_actions.take(self.product_states, axis=0)
        self.allowed[self.terminated.nonzero()[0]] = False

    def info(self) -> dict[str, Array]:
        return {
            "labels": self._label_sets.take(self.letters),
            "automaton_state": self.automaton_states.copy(),
        }


class RiskLanes(Lanes):
    """`RiskEpisode`, in array operations."""

    def __init__(self, shield: Shield, count: int) -> None:
        super().__init__(shield, count)
        self.allowances = np.zeros(count)
        self.violated = np.zeros(count, bool)
        self.steps_left = np.zeros(count, np.int64)
        self._prices = np.zeros((count, shield.n_actions))
        self._dead_ends = shield.model.dynamics.dead_ends()

    def start(self, lanes: Array, states: Array) -> None:
        super().start(lanes, states)
        assert self.shield.risk is not None and self.shield.risk_bound is not None
        self.allowances[lanes] = (
            self.shield.risk - self.shield.risk_bound[self.product_states[lanes]]
        )
        self.violated[lanes] = False
        self.steps_left[lanes] = self.shield.horizon or -1  # -1 never counts down to 0

    def follow(
        self, lanes: Selection, actions: Array, states: Array, rewards: Array, terminated: Array
    ) -> None:
        monitor, before = self.shield.monitor, self.automaton_states[lanes].copy()
        super().follow(lanes, actions, states, rewards, terminated)
        prices = self._prices[lanes][np.arange(len(actions)), actions]
        self.allowances[lanes] = risk.paid(self.allowances[lanes], prices)
        self.violated[lanes] = violated = np.where(
            self.shield.model.absorbs(states, terminated),
            ~monitor.safe_endings[before, self.letters[lanes]],
            monitor.accepting[self.automaton_states[lanes]],
        )
        self.steps_left[lanes] -= 1
        over = violated | self._dead_ends[states] | (self.steps_left[lanes] == 0)
        self.cut_short[lanes] = over & ~terminated

    def update_masks(self) -> None:
        self._prices = risk.prices(self.shield, self.product_states, self.steps_left)
        self.allowed = (self._prices <= self.allowances[:, None]) & ~self.terminated[:, None]

    def info(self) -> dict[str, Array]:
        return super().info() | {
            "shield_violated": self.violated.copy(),
            "shield_risk_allowance": self.allowances.copy(),
        }


def in_lane(lane: Any, error: Exception) -> Exception:
    return type(error)(f"Lane {lane}: {error}")
