"""Joint actions, which have several parts: the entries of a vector, or the agents of a team."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, reduce
from math import prod
from typing import Any, NamedTuple

import numpy as np

from shieldc_runtime.core.errors import ArgumentError
from shieldc_runtime.core.records import Array, Bools, Ints, Record
from shieldc_runtime.core.rectangles import largest_rectangle

_RECTANGLES_KEPT = 1 << 16


class Team(NamedTuple):
    """The agents of a game, and those among them that the shield controls."""

    agents: tuple[str, ...]
    sizes: tuple[int, ...]  # how many actions each has
    members: tuple[int, ...]  # the coalition, by position

    @property
    def outsiders(self) -> tuple[int, ...]:
        """The positions of the agents that may do anything legal."""
        return tuple(at for at in range(len(self.agents)) if at not in self.members)

    def describe(self, positions: Iterable[int], values: Iterable[object]) -> str:
        """Show some agents' actions, as in `player_0=1, player_1=0`."""
        return ", ".join(f"{self.agents[at]}={v}" for at, v in zip(positions, values, strict=True))


@dataclass(frozen=True, eq=False, repr=False)
class ActionParts(Record):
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

    def number(self, action: Any) -> int:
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
            if (given := np.asarray(given)).shape in (self.least.shape, (self.least.size,)):
                return self._numbers[tuple(given.ravel().tolist())]
        except (KeyError, TypeError, ValueError):
            pass
        raise ArgumentError(
            f"{action!r} is not an action. Actions have a whole number for each part, from "
            f"{self.describe(0)} to {self.describe(self.count - 1)}."
        )

    def describe(self, number: int) -> str:
        """Show a joint action to a person.

        Args:
            number: Its number.
        """
        values = self.values[number].tolist()
        return str(values) if self.team is None else self.team.describe(self.team.members, values)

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
