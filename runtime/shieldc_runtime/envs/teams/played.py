"""Show a game to the single wrapper while real agents, and no sampler, play its outsiders."""

from collections.abc import Mapping

from shieldc_runtime.core.actions import as_action
from shieldc_runtime.core.errors import ArgumentError
from shieldc_runtime.envs.games import ByAgent, JointEnv


class PlayedGame(JointEnv):
    """Takes the outsiders' actions as they are given, and keeps what the game returned."""

    proposed: list[int]  # by agent
    returned: tuple[ByAgent, ...]

    def proposals(self, actions: ByAgent) -> list[int]:
        """Return the action of each agent, or 0 if it does not act. Raise if one is none."""
        if not isinstance(actions, Mapping):
            raise ArgumentError(f"Give a dictionary of actions by agent, not {actions!r}.")
        values = []
        for at, (agent, legal) in enumerate(zip(self._ids, self._legal, strict=True)):
            if legal is not None and agent not in actions:
                raise ArgumentError(f"There is no action for {agent}.")
            values.append(0 if legal is None else as_action(actions[agent], self.team.sizes[at]))
            if legal is not None and values[at] not in legal and at not in self.team.members:
                raise ArgumentError(
                    f"{agent}={values[at]} is not legal now, and the shield covers legal play "
                    f"alone. Legal actions: {list(legal)}."
                )
        return values

    def _outsider(self, at: int) -> int:
        return self.proposed[at]

    def _reset_game(self, seed: int | None, options: object) -> tuple[ByAgent, ...]:
        self.returned = super()._reset_game(seed, options)
        return self.returned

    def _step_game(self, moves: ByAgent) -> tuple[ByAgent, ...]:
        self.returned = super()._step_game(moves)
        return self.returned
