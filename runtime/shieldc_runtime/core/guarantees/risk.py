"""The risk-bounded guarantee: actions have prices, which are paid from an allowance.

docs/risk.md has the proof.
"""

from dataclasses import dataclass
from functools import cached_property
from math import prod

import numpy as np

from shieldc_runtime.core import rows
from shieldc_runtime.core.errors import ArgumentError
from shieldc_runtime.core.guarantees.guarantee import Guarantee, Memory, PriceTables
from shieldc_runtime.core.model import Solution
from shieldc_runtime.core.model import product as products
from shieldc_runtime.core.records import Array, Bools, Floats, Ints

# Positive probabilities and bounds are raised to this, so that no product of two rounds to zero.
SMALLEST = 1e-150
MAX_PRICES = 100_000_000
_PRICES_KEPT = 1 << 16


@dataclass(frozen=True, eq=False, repr=False)
class RiskBounded(Guarantee):
    """An episode violates with probability at most `risk`.

    It remembers the allowance, the steps left (-1 with no horizon) and the actions' prices.
    """

    ends_episodes = True
    risk: float
    horizon: int | None
    bounds: Floats  # [horizon + 1, Q * S] by steps left; or one row

    @property
    def terms(self) -> tuple[float, int | None]:
        """The spec's `risk`, which is never None here, and its `horizon`."""
        return self.risk, self.horizon

    @property
    def start_risks(self) -> Floats:
        """The bound for each product state with all steps left."""
        last: Floats = self.bounds[-1]
        return last

    def promise(self) -> str:
        """State the risk, and the horizon if there is one, as a clause."""
        cut = f", cut off at {self.horizon:,} steps," if self.horizon else ""
        return f"an episode{cut} violates with probability at most {self.risk:g}"

    def can_start(self, solution: Solution, product: int | Ints) -> Bools:
        """Tell whether the bounds of these product states are within `risk`."""
        wins: Bools = self.bounds[-1, product] <= self.risk
        return wins

    def begin(self, solution: Solution, product: int | Ints) -> tuple[Bools, Memory]:
        """Begin with an allowance of `risk` less the start's own bound."""
        allowance, steps = np.maximum(self.risk - self.bounds[-1, product], 0.0), self.horizon or -1
        if isinstance(product, np.ndarray):
            return self._look_ahead(solution, product, allowance, np.full(len(product), steps))
        return self._look_ahead(solution, product, float(allowance), steps)

    def proceed(
        self, solution: Solution, memory: Memory, action: int | Ints, product: int | Ints
    ) -> tuple[Bools, Memory]:
        """Pay the action's price from the allowance, and count the step."""
        allowance, steps_left, prices = memory
        if isinstance(action, np.ndarray):
            price = np.minimum(prices[np.arange(len(action)), action], allowance)
        else:  # Only a policy that is merely watched can overspend.
            price = min(prices.item(action), allowance)
        # Rounded down, so that no price is too small to count.
        allowance = (allowance - price) * (1 - (price > 0) * 2.0**-52)
        return self._look_ahead(solution, product, allowance, steps_left - (steps_left > 0))

    def has_expired(self, memory: Memory) -> bool | Bools:
        """Tell whether episodes have reached the horizon."""
        expired: bool | Bools = memory[1] == 0
        return expired

    def info(self, memory: Memory, violated: bool | Bools) -> dict[str, float | Array]:
        """Report whether the step violated, and the allowance that is left."""
        return {"shield_violated": violated, "shield_risk_allowance": memory[0]}

    def prices(self, memory: Memory) -> Floats:
        """Return what each action would take from the allowance now."""
        prices: Floats = memory[2]
        return prices

    def widest_masks(self, solution: Solution) -> Bools:
        """Return the actions that the largest starting allowance pays for."""
        allowance = max(self.risk - self.start_risks[solution.product_starts].min(), 0.0)
        masks = np.zeros_like(solution.safe_actions)
        for batch in products.batches(solution.model, np.flatnonzero(self.start_risks < 1)):
            masks[batch] = self._work_out_prices(solution, batch, self.horizon or -1) <= allowance
        return masks

    def price_tables(self, solution: Solution) -> PriceTables:
        """Work out every price, or raise `ArgumentError` if there are too many."""
        shape = self.horizon or 1, *solution.safe_actions.shape
        if prod(shape) > MAX_PRICES:
            raise ArgumentError(
                f"This shield has {prod(shape):,} prices (steps x product states x actions), over "
                f"the limit of {MAX_PRICES:,} for a table of them. Use a shorter horizon."
            )
        prices = np.empty(shape)
        for batch in products.batches(solution.model, np.arange(shape[1])):
            for layer in range(shape[0]):
                prices[layer, batch] = self._work_out_prices(solution, batch, layer + 1)
        return PriceTables(prices, self.risk - self.start_risks)

    def _look_ahead(
        self,
        solution: Solution,
        product: int | Ints,
        allowance: float | Floats,
        steps_left: int | Ints,
    ) -> tuple[Bools, Memory]:
        if isinstance(product, np.ndarray):
            prices = self._work_out_prices(solution, product, steps_left)
            return prices <= np.asarray(allowance)[:, None], (allowance, steps_left, prices)
        kept = self._kept_prices.get((product, steps_left))
        if kept is None:
            if len(self._kept_prices) >= _PRICES_KEPT:
                self._kept_prices.clear()
            kept = self._work_out_prices(solution, np.array([product]), steps_left)[0].copy()
            self._kept_prices[product, steps_left] = kept
        return kept <= allowance, (allowance, steps_left, kept)

    @cached_property
    def _kept_prices(self) -> dict[tuple[int, object], Floats]:
        return {}

    def _work_out_prices(self, solution: Solution, product: Ints, steps_left: int | Ints) -> Floats:
        """Return what each action costs in each state; infinite if disabled or all is lost."""
        expected = self._expectations(solution, product, steps_left)
        layer = 0 if self.horizon is None else np.maximum(steps_left, 1)
        # The cheapest action is free by definition, so that rounding never empties a mask.
        free = np.maximum(self.bounds[layer, product], expected.min(axis=1))
        costs: Floats = np.maximum(expected - np.minimum(free, 1.0)[:, None], 0.0)
        costs[solution.monitor.accepting[product // solution.n_states]] = np.inf
        return costs

    def _expectations(self, solution: Solution, product: Ints, steps_left: int | Ints) -> Floats:
        """Return the expected bound after each action in each state; infinite if disabled."""
        found = products.successors(solution.model, solution.monitor, product)
        row, places = rows.row_of_each_entry(found.indptr), found.targets
        if self.horizon is not None:
            layers = np.broadcast_to(np.maximum(steps_left, 1) - 1, len(product))
            places = places + layers[row // solution.n_actions] * len(solution.winning_region)
        after = np.where(found.violates | found.ends, found.violates, self.bounds.take(places))
        chances = np.maximum(products.chances(solution.model, found), SMALLEST)
        expected: Floats = np.minimum(np.bincount(row, chances * after, len(found.indptr) - 1), 1.0)
        expected[found.indptr[1:] == found.indptr[:-1]] = np.inf
        return expected.reshape(-1, solution.n_actions)
