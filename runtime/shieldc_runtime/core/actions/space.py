"""The interface between an environment's actions and the numbers that a shield knows.

Masks, tables and solvers only ever see the numbers `0` to `count - 1`. An action space turns
those into what the environment takes, and back. For `MultiDiscrete([3, 2])`, number 5 is the
action `[2, 1]`. For a `Box` that is cut into cells, a number stands for every point of one cell.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from operator import index
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from shieldc_runtime.core.actions.team import Team
from shieldc_runtime.core.errors import ArgumentError
from shieldc_runtime.core.records import Array, Bools, Floats, Ints, Record

# As an environment takes it.
Action = int | Array
# (product state, proposed action, a copy of the mask) -> action
Replacement = Callable[[int, int, Bools], int]
# Given a number of dimensions: how far across a cell to go, from 0 to 1, in all or in each.
Shares = Callable[[int], float | Floats]
# Given the number of an unsafe proposal, returns that of a safe action, or raises.
Intervene = Callable[[int], int]
# The same for a proposal in each lane. It leaves those alone that are safe or ignored.
InterveneInLanes = Callable[[Ints, Bools], Ints]


@dataclass(frozen=True, eq=False, repr=False)
class ActionSpace(Record, ABC):
    """Numbers an environment's actions, and enforces a mask over those numbers."""

    # Whether an action is its own number, so that a wrapper's step can skip `enforce`.
    is_numbered: ClassVar[bool] = False
    # Whether a number stands for just one action.
    is_finite: ClassVar[bool] = True

    @property
    @abstractmethod
    def count(self) -> int:
        """How many numbers there are."""

    @property
    def team(self) -> Team | None:
        """The agents, if these are the actions of a coalition in a game."""
        return None

    @property
    def as_single_agent(self) -> "ActionSpace":
        """These actions as a Gymnasium environment takes them. A team's go there as numbers."""
        return self

    @property
    def parts(self) -> Mapping[str, Ints]:
        """For each named part of an action, its value under each number. Most kinds have none."""
        return {}

    @abstractmethod
    def action(self, number: int) -> Action:
        """Return a fresh action that has this number."""

    def sample(self, number: int, shares: Shares) -> Action:
        """Return an action that has this number. `shares` is called only if there are several."""
        return self.action(number)

    @abstractmethod
    def number(self, action: object) -> int:
        """Return the number of an action, or raise `ArgumentError` if it is none."""

    def locate(self, action: ArrayLike, allowed: Bools | None = None) -> int:
        """Return the number of an action known to be valid: an `allowed` one, if it has several."""
        return self.number(action)

    def parse(self, given: object) -> int:
        """Return the number that a person means, who may give the number itself."""
        return as_action(given, self.count)

    def checked(self, action: object) -> Action:
        """Return a proposal in the space's own type, or raise `ArgumentError` if it is none."""
        return self.action(self.number(action))

    def resolve(self, action: object) -> tuple[int, Action]:
        """Return the number of a proposal and the action to run for it, whether safe or not."""
        number = self.number(action)
        return number, self.action(number)

    def enforce(
        self, action: object, allowed: Bools, intervene: Intervene, takes_nearest: bool
    ) -> tuple[Action, int, Action]:
        """Return the checked proposal, the number of the safe action to run, and that action.

        With `takes_nearest`, a space that has distances finds the nearest safe action by itself.
        """
        proposed = self.number(action)
        executed = proposed if allowed[proposed] else intervene(proposed)
        return self.action(proposed), executed, self.action(executed)

    @abstractmethod
    def enforce_in_lanes(
        self,
        actions: ArrayLike,
        allowed: Bools,
        ignored: Bools,
        intervene: InterveneInLanes,
        takes_nearest: bool,
    ) -> tuple[Array, Ints, Array]:
        """Do as `enforce` does, for each lane of a vector environment that is not `ignored`."""

    @property
    def default_replacement(self) -> Replacement | None:
        """What a postposed shield uses if it is given none, where that is not the lowest action."""
        return None

    @property
    def learner_mask_size(self) -> int:
        """The length of a `learner_mask`."""
        return self.count

    def learner_mask(self, mask: Bools) -> Bools:
        """Return a fresh mask, or one for each lane, in the form that a learner takes."""
        return mask.copy()

    def describe(self, number: int) -> str:
        """Show a person what a number stands for. That is nothing, if it is the action itself."""
        return ""

    def name(self, number: int) -> str:
        """Name an action by its number and what that stands for, as in "action 5 ([2, 1])"."""
        meaning = self.describe(number)
        return f"action {number} ({meaning})" if meaning else f"action {number}"

    def name_all(self, numbers: list[int]) -> str:
        """List some actions for a message."""
        return str(numbers)

    def agrees_with(self, other: "ActionSpace") -> bool:
        """Tell whether, for all that this space knows, numbers mean the same in the other."""
        return self.count == other.count


def as_action(action: object, n_actions: int) -> int:
    """Return an action as a plain integer, or raise `ArgumentError`."""
    try:
        number = index(action)  # type: ignore[arg-type]
    except TypeError:
        number = -1
    if 0 <= number < n_actions and not isinstance(action, (bool, np.bool_)):
        return number
    raise ArgumentError(f"{action!r} is not an action. Actions are integers, 0 to {n_actions - 1}.")
