"""Joint actions, which have several parts: the entries of a vector, or the agents of a team."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, reduce
from math import prod
from typing import cast

import numpy as np
from numpy.typing import ArrayLike

from shieldc_runtime.core.actions.discrete import DiscreteActions
from shieldc_runtime.core.actions.rectangles import largest_rectangle
from shieldc_runtime.core.actions.space import ActionSpace, InterveneInLanes, Replacement
from shieldc_runtime.core.actions.team import Team
from shieldc_runtime.core.errors import ArgumentError
from shieldc_runtime.core.records import Array, Bools, Ints

_RECTANGLES_KEPT = 1 << 16
_SHOWN = 8  # joint actions in a message


@dataclass(frozen=True, eq=False, repr=False)
class ActionParts(ActionSpace):
    """Numbers the joint actions, with the last part fastest. A mask has an entry for each."""

    sizes: tuple[int, ...]  # how many values each part has
    least: Array  # action 0, in the space's own shape and dtype
    team: Team | None = None

    @classmethod
    def of_team(cls, team: Team) -> "ActionParts":
        """Return the joint actions of a coalition.

        Args:
            team: The agents, and which are members.
        """
        sizes = tuple(team.sizes[at] for at in team.members)
        return cls(sizes, np.zeros(len(sizes), np.int64), team)

    @property
    def count(self) -> int:
        """The number of joint actions."""
        return prod(self.sizes)

    @property
    def names(self) -> list[str]:
        """What each part is called: by its agent, or else by its position."""
        if self.team is None:
            return list(map(str, range(len(self.sizes))))
        return [self.team.agents[at] for at in self.team.members]

    @property
    def as_single_agent(self) -> ActionSpace:
        """These actions as a Gymnasium environment takes them. A team's go there as numbers."""
        return self if self.team is None else DiscreteActions(self.count)

    @property
    def parts(self) -> Mapping[str, Ints]:
        """For each part, by name, its value in each joint action."""
        return dict(zip(self.names, self.values.T, strict=True))

    @cached_property
    def values(self) -> Ints:
        """The value of each part in each joint action, as int[A, parts]."""
        values: Ints = np.indices(self.sizes).reshape(len(self.sizes), -1).T + self.least.ravel()
        return values

    def action(self, number: int | Ints) -> Array:
        """Return a joint action as a fresh array of the action space.

        Args:
            number: Its number, or an array of them.
        """
        shape = (*np.shape(number), *self.least.shape)
        return self.values[number].astype(self.least.dtype).reshape(shape)

    def number(self, action: object) -> int:
        """Return the number of a joint action.

        Args:
            action: A value for each part, in order or, for a team, by agent.

        Raises:
            ArgumentError: This is not a joint action.
        """
        given = action
        if isinstance(action, Mapping) and sorted(map(str, action)) == sorted(self.names):
            by_name = {str(name): value for name, value in action.items()}
            given = [by_name[name] for name in self.names]
        try:
            values = np.asarray(given)
            if values.shape in (self.least.shape, (self.least.size,)):
                return self._numbers[tuple(values.ravel().tolist())]
        except (KeyError, TypeError, ValueError):
            pass
        raise ArgumentError(
            f"{action!r} is not an action. Actions have a whole number for each part, from "
            f"{self.describe(0)} to {self.describe(self.count - 1)}."
        )

    def parse(self, given: object) -> int:
        """Return the number of a joint action that a person gives by its parts, or by number."""
        return self.number(given) if np.iterable(given) else super().parse(given)

    def enforce_in_lanes(
        self,
        actions: ArrayLike,
        allowed: Bools,
        ignored: Bools,
        intervene: InterveneInLanes,
        takes_nearest: bool,
    ) -> tuple[Array, Ints, Array]:
        """Enforce each lane's mask. What an ignored lane proposes is not read."""
        if np.shape(actions)[:1] != ignored.shape:
            raise ArgumentError(f"Give an action for each of the {len(ignored)} lanes.")
        lanes = zip(cast(Iterable[object], actions), ignored, strict=True)
        proposed = np.array([0 if is_idle else self.number(own) for own, is_idle in lanes])
        executed = intervene(proposed, ignored)
        return self.action(proposed), executed, self.action(executed)

    def agrees_with(self, other: ActionSpace) -> bool:
        """Tell whether the other space has the same parts, or else just as many actions."""
        if isinstance(other, ActionParts):
            return (self.names, self.sizes) == (other.names, other.sizes)
        return super().agrees_with(other)

    def name_all(self, numbers: list[int]) -> str:
        """List the first few of some joint actions, by their parts."""
        text = "; ".join(map(self.describe, numbers[:_SHOWN]))
        return f"{text}; ..." if len(numbers) > _SHOWN else text

    def describe(self, number: int) -> str:
        """Show a joint action to a person.

        Args:
            number: Its number.
        """
        values = self.values[number].tolist()
        return str(values) if self.team is None else self.team.describe(self.team.members, values)

    @property
    def default_replacement(self) -> Replacement:
        """The replacement that changes the fewest parts."""
        return self.repair

    def repair(self, product_state: int, proposed: int, mask: Bools) -> int:
        """Return the lowest of the safe actions that change the fewest parts of a proposal.

        Args:
            product_state: Not used. It makes this method a `replacement`.
            proposed: The number of the proposal.
            mask: Which joint actions are safe.
        """
        safe = mask.nonzero()[0]
        return int(safe[(self.values[safe] != self.values[proposed]).sum(axis=1).argmin()])

    def sides(self, mask: Bools) -> Bools:
        """Return a mask for each part, joined, such that every mix of what they allow is safe.

        Args:
            mask: Which joint actions are safe, or a row of such masks for each lane.
        """
        if mask.ndim > 1:
            return np.array([self._sides(row) for row in mask])
        return self._sides(mask).copy()

    learner_mask = sides

    @property
    def learner_mask_size(self) -> int:
        """The length of what `sides` returns."""
        return sum(self.sizes)

    def split(self, sides: Bools) -> list[Bools]:
        """Return each part's own mask.

        Args:
            sides: What `sides` returned.
        """
        return [sides[span] for span in self._spans]

    def rectangle(self, mask: Bools) -> Bools:
        """Return which joint actions the `sides` of a mask allow.

        Args:
            mask: Which joint actions are safe.
        """
        return np.ravel(reduce(np.logical_and.outer, self.split(self.sides(mask))))

    def _sides(self, mask: Bools) -> Bools:
        key, kept = mask.tobytes(), self._kept_sides
        if key not in kept:
            if len(kept) * len(key) >= _RECTANGLES_KEPT << 10 or len(kept) >= _RECTANGLES_KEPT:
                kept.clear()
            joined = np.zeros(sum(self.sizes), bool)
            for own, side in zip(
                self.split(joined), largest_rectangle(mask, self.sizes), strict=True
            ):
                own[list(side)] = True
            kept[key] = joined
        return kept[key]

    @cached_property
    def _kept_sides(self) -> dict[bytes, Bools]:
        return {}

    @cached_property
    def _spans(self) -> list[slice]:
        ends = np.cumsum(self.sizes).tolist()
        return [slice(end - size, end) for end, size in zip(ends, self.sizes, strict=True)]

    @cached_property
    def _numbers(self) -> dict[tuple[int, ...], int]:
        return {tuple(values): number for number, values in enumerate(self.values.tolist())}
