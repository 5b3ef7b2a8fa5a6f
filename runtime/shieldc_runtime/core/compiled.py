"""The record of all that a compiled shield holds."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from shieldc_runtime.core.actions import ActionParts
from shieldc_runtime.core.guarantees import Guarantee
from shieldc_runtime.core.model import Solution
from shieldc_runtime.core.records import Bools, Floats, Ints
from shieldc_runtime.core.step_tables import StepTables
from shieldc_runtime.core.ties import Ties

FORMAT_VERSION = 3


@dataclass(frozen=True, eq=False, repr=False)
class Compiled(Solution):
    """A solution, with what it guarantees and the environment that it guarantees it for."""

    guarantee: Guarantee
    ties: Ties
    spec: str  # as written
    origin: dict[str, Any]  # for display only
    format_version: int = FORMAT_VERSION

    @property
    def risk(self) -> float | None:
        """The greatest probability that an episode violates; None for a certain shield."""
        return self.guarantee.terms[0]

    @property
    def horizon(self) -> int | None:
        """The number of steps after which the shield cuts an episode short, if it does."""
        return self.guarantee.terms[1]

    @property
    def risk_bound(self) -> Floats | None:
        """For each product state, an upper bound on the least risk from there; None if certain."""
        return self.guarantee.start_risks

    @property
    def action_parts(self) -> ActionParts | None:
        """How joint actions are numbered, if actions have several parts."""
        actions = self.model.actions
        return actions if isinstance(actions, ActionParts) else None

    @cached_property
    def step_tables(self) -> StepTables:
        """The tables that every implementation of the step reads."""
        return StepTables.of(self, self.guarantee)

    def can_start(self, product: int | Ints) -> Bools:
        """Tell whether the guarantee can be kept from these product states.

        Args:
            product: One product state, or an array of them.
        """
        return self.guarantee.can_start(self, product)

    def widest_masks(self) -> Bools:
        """Return the actions that each product state allows under the largest risk allowance."""
        return self.guarantee.widest_masks(self)
