"""Episodes under a risk-bounded shield: actions have prices, paid from an allowance.

docs/risk.md has the proof.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from shieldc_runtime import product, rows
from shieldc_runtime.episode import Episode
from shieldc_runtime.records import Array

if TYPE_CHECKING:
    from shieldc_runtime.shield import Shield

# Positive probabilities and bounds are raised to this, so that no product of two rounds to zero.
SMALLEST = 1e-150


def risks(shield: Shield, product_states: Array, steps_left: Any) -> Array:
    """float[n, A]: the expected bound after each action; infinite where it is disabled.

    `steps_left` is one number or one for each state. It counts only if there is a horizon.
    """
    assert shield.risk_bounds is not None
    found = product.successors(shield.model, shield.monitor, product_states)
    row, places = rows.row_of_each_entry(found.indptr), found.targets
    if shield.horizon is not None:
        layers = np.broadcast_to(np.maximum(steps_left, 1) - 1, len(product_states))
        places = places + layers[row // shield.n_actions] * len(shield.winning_region)
    after = np.where(found.violates | found.ends, found.violates, shield.risk_bounds.take(places))
    chances = np.maximum(product.chances(shield.model, found), SMALLEST)
    expected = np.minimum(np.bincount(row, chances * after, len(found.indptr) - 1), 1.0)
    expected[found.indptr[1:] == found.indptr[:-1]] = np.inf
    return expected.reshape(-1, shield.n_actions)


def prices(shield: Shield, product_states: Array, steps_left: Any) -> Array:
    """float[n, A]: what each action costs; infinite where it is disabled or all is lost."""
    assert shield.risk_bounds is not None
    expected = risks(shield, product_states, steps_left)
    layer = 0 if shield.horizon is None else np.maximum(steps_left, 1)
    # The cheapest action is free by definition, so that rounding never empties a mask.
    free = np.maximum(shield.risk_bounds[layer, product_states], expected.min(axis=1))
    costs: Array = np.maximum(expected - np.minimum(free, 1.0)[:, None], 0.0)
    costs[shield.monitor.accepting[product_states // shield.n_states]] = np.inf
    return costs


def paid(allowance: Any, price: Any) -> Any:
    """Rounded down, so that no price is too small to count."""
    return (allowance - price) * (1 - (price > 0) * 2.0**-52)


def widest_masks(shield: Shield) -> Array:
    """bool[Q * S, A]: what is allowed with the most allowance that an episode can start with."""
    if shield.risk is None or shield.risk_bound is None:
        return shield.safe_actions
    allowance = shield.risk - shield.risk_bound[shield.product_starts].min()
    in_reach = np.flatnonzero(shield.risk_bound < 1)
    masks = np.zeros_like(shield.safe_actions)
    for batch in product.batches(shield.model, in_reach):
        masks[batch] = prices(shield, batch, shield.horizon) <= max(allowance, 0.0)
    return masks


class RiskEpisode(Episode):
    """It is over, as if truncated, at a violation, in a dead end and at the horizon."""

    allowance: float
    violated: bool
    steps_left: int | None

    def __init__(self, shield: Shield, state: int) -> None:
        super().__init__(shield, state)
        assert shield.risk is not None and shield.risk_bound is not None
        self.allowance = shield.risk - shield.risk_bound.item(self.product_state)
        self.violated = False
        self.steps_left = shield.horizon
        self._look_ahead()

    def follow(self, action: int, observed: Any, reward: Any, terminated: Any) -> None:
        before = self.automaton_state
        super().follow(action, observed, reward, terminated)
        self.allowance = paid(self.allowance, self._prices.item(action))
        self.violated = self.violates(before, terminated)
        if self.steps_left is not None:
            self.steps_left -= 1
        if not terminated:
            self._look_ahead()
            self.over = self.cut_short = self.steps_left == 0 or 1 not in self.allowed.tobytes()

    def _look_ahead(self) -> None:
        self._prices = self.shield.prices_in(self.product_state, self.steps_left)
        self.allowed = self._prices <= self.allowance


class WatchedRiskEpisode(RiskEpisode):
    """Shows the masks of a risk-bounded shield to a policy that is free to ignore them.

    It goes on wherever the environment does, and an allowance that is overspent counts as none.
    """

    def follow(self, action: int, observed: Any, reward: Any, terminated: Any) -> None:
        super().follow(action, observed, reward, terminated)
        self.over, self.cut_short = bool(terminated), False

    def _look_ahead(self) -> None:
        self.allowance = max(self.allowance, 0.0)
        if self.steps_left is not None:
            self.steps_left = max(self.steps_left, 0)
        super()._look_ahead()
