"""The actions that a search tries, and how it gives them to the simulator."""

from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple, cast

from shieldc_runtime.core.parts import ActionParts
from shieldc_runtime.envs.gate import Step


class Moves(NamedTuple):
    """Numbers the actions. In a game they are the joint actions of all agents, outsiders too."""

    n_actions: int
    parts: ActionParts | None

    @property
    def is_game(self) -> bool:
        """Whether some moves may be illegal, and nothing can follow a truncation."""
        return self.parts is not None and self.parts.team is not None

    @property
    def size(self) -> int:
        """The number of moves."""
        return prod(self.parts.team.sizes) if self.parts and self.parts.team else self.n_actions

    def legal(self, env: Any) -> Sequence[int]:
        """List the moves that can be made now."""
        return env.legal_joint_actions() if self.is_game else range(self.n_actions)

    def make(self, env: Any, move: int) -> Step:
        """Step the environment."""
        parts = self.parts
        if parts is None or parts.team is None:
            return cast(Step, env.step(move if parts is None else parts.action(move)))
        return cast(Step, env.step_all(move))

    def name(self, move: int) -> str:
        """Describe a move to a person."""
        parts = self.parts
        if parts is not None and (team := parts.team) is not None:
            parts = ActionParts.of_team(team._replace(members=tuple(range(len(team.sizes)))))
        return f"action {move if parts is None else parts.describe(move)}"
