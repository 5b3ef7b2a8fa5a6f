"""The agents of a game, and the coalition among them."""

from collections.abc import Iterable
from typing import NamedTuple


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
