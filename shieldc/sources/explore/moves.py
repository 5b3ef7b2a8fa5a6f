"""The actions that a search tries, and how it gives them to the simulator."""

from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple, cast

from shieldc_runtime.core.actions import ActionParts, ActionSpace
from shieldc_runtime.envs.gate import Step


class Moves(NamedTuple):
    """Numbers the actions. In a game they are the joint actions of all agents, outsiders too."""

    actions: ActionSpace

    @property
    def is_game(self) -> bool:
        """Whether some moves may be illegal, and nothing can follow a truncation."""
        return self.actions.team is not None

    @property
    def size(self) -> int:
        """The number of moves."""
        return prod(team.sizes) if (team := self.actions.team) else self.actions.count

    def legal(self, env: Any) -> Sequence[int]:
        """List the moves that can be made now."""
        return env.legal_joint_actions() if self.is_game else range(self.actions.count)

    def make(self, env: Any, move: int) -> Step:
        """Step the environment."""
        if self.actions.team is None:
            return cast(Step, env.step(self.actions.action(move)))
        return cast(Step, env.step_all(move))

    def name(self, move: int) -> str:
        """Describe a move to a person."""
        actions = self.actions
        if (team := actions.team) is not None:
            actions = ActionParts.of_team(team._replace(members=tuple(range(len(team.sizes)))))
        return f"action {actions.describe(move) or move}"
