"""Guarantees: where an episode may start, what is allowed now, and what is remembered."""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from shieldc_runtime.core.model import Solution
from shieldc_runtime.core.records import Array, Bools, Floats, Ints, Record

# What a guarantee keeps from step to step: numbers, or arrays with a row for each episode.
Memory = tuple[Any, ...]


class PriceTables(NamedTuple):
    """A guarantee as tables, for a step that cannot call it. A mask is `prices <= allowance`."""

    prices: Floats  # [steps left less one (or just 0), Q * S, A]
    allowances: Floats  # [Q * S]: what an episode starts with; negative where none may start


@dataclass(frozen=True, eq=False, repr=False)
class Guarantee(Record):
    """The certain guarantee, and the base of the others: no episode violates.

    Its methods are pure, and take either one product state or an array of them.
    """

    # Whether it ever cuts an episode short. If not, it remembers nothing.
    ends_episodes: ClassVar[bool] = False

    @property
    def terms(self) -> tuple[float | None, int | None]:
        """The spec's `risk` and `horizon`."""
        return None, None

    @property
    def start_risks(self) -> Floats | None:
        """For each product state, an upper bound on the least risk from there, if one is known."""
        return None

    def promise(self) -> str:
        """Say what is guaranteed, as a clause."""
        return "no episode violates"

    def can_start(self, solution: Solution, product: int | Ints) -> Bools:
        """Tell whether the guarantee can be kept from these product states."""
        return solution.winning_region[product]

    def begin(self, solution: Solution, product: int | Ints) -> tuple[Bools, Memory]:
        """Return the mask and the memory of episodes that start here."""
        return solution.safe_actions.take(product, axis=0), ()

    def proceed(
        self, solution: Solution, memory: Memory, action: int | Ints, product: int | Ints
    ) -> tuple[Bools, Memory]:
        """Return the mask and the memory once `action` has led to `product`."""
        return self.begin(solution, product)

    def has_expired(self, memory: Memory) -> bool | Bools:
        """Tell whether episodes have had all the steps that the guarantee covers."""
        return False

    def info(self, memory: Memory, violated: bool | Bools) -> dict[str, float | Array]:
        """Return what the wrappers add to `info`."""
        return {}

    def prices(self, memory: Memory) -> Floats | None:
        """Return what each action would cost now, if actions have prices."""
        return None

    def price_tables(self, solution: Solution) -> PriceTables | None:
        """Work out every price, if actions have prices. If not, the masks are `safe_actions`."""
        return None

    def widest_masks(self, solution: Solution) -> Bools:
        """Return, for each product state, every action that some episode could be allowed."""
        return solution.safe_actions
