"""Name states and actions in words that their user knows."""

from functools import cached_property

import numpy as np

from shieldc.text import unknown
from shieldc_runtime import ArgumentError, Shield
from shieldc_runtime.core import rows

DIRECTIONS = {(0, -1): "left", (0, 1): "right", (-1, 0): "up", (1, 0): "down"}
_SAMPLED_STATES = 20_000


class Names:
    """Names a shield's states and actions, by row, column and direction if they are on a grid."""

    def __init__(self, shield: Shield, shape: tuple[int, int] | None = None) -> None:
        self.shield = shield
        self.shape = shape or shield.origin.get("grid")

    @cached_property
    def moves(self) -> dict[int, tuple[int, int]]:
        """Map each action that mostly moves one way on the grid to its (row, column) step."""
        if self.shape is None:
            return {}
        dynamics = self.shield.model.table
        indptr = dynamics.indptr[: _SAMPLED_STATES * dynamics.n_actions + 1]
        states, actions = np.divmod(rows.row_of_each_entry(indptr), dynamics.n_actions)
        targets = dynamics.targets[: len(states)]
        steps = np.subtract(np.divmod(targets, self.shape[1]), np.divmod(states, self.shape[1]))
        weights = (np.abs(steps).sum(axis=0) == 1).astype(float)
        if dynamics.probabilities is not None:
            weights *= dynamics.probabilities[: len(states)]
        totals = np.bincount(actions, weights)
        drifts = np.array([np.bincount(actions, weights * axis) for axis in steps]).T
        return {
            action: max(DIRECTIONS, key=lambda step: np.dot(step, drift))
            for action, drift in enumerate(drifts)
            if np.abs(drift).max() > 0.2 * totals[action] > 0.02 * totals.max()
        }

    def state(self, state: int) -> str:
        """Name a state of the model."""
        if self.shape is None:
            return self.shield.model.states.name(state)
        row, column = divmod(state, self.shape[1])
        return f"state {state} (row {row}, column {column})"

    def product_state(self, product: int) -> str:
        """Name a pair of a monitor state and a model state, given its number."""
        return self.shield.name_product_state(product, self.state)

    def action(self, action: int) -> str:
        """Name an action by its number, and by its own name or direction if it has one."""
        if not (actions := self.shield.model.actions).is_numbered:
            return actions.name(action)
        given = self.shield.origin.get("action_names")
        name = given[action] if given else DIRECTIONS.get(self.moves.get(action, (0, 0)))
        return f"action {action} ({name})" if name else f"action {action}"

    def outsiders(self, outcome: int) -> str:
        """Say what the outsiders of a game can do to cause an outcome, if there are any."""
        team, outsider_actions = self.shield.model.actions.team, self.shield.model.outsider_actions
        if outsider_actions is None or team is None:
            return ""
        values = np.unravel_index(
            outsider_actions[outcome], [team.sizes[at] for at in team.outsiders]
        )
        return f", against {team.describe(team.outsiders, values)},"

    def monitor_state(self, given: str | int) -> int:
        """Find a monitor state by name, or else by position. An integer is always a position."""
        names = self.shield.monitor.names
        if isinstance(given, str) and given in names:
            return names.index(given)
        if str(given).isdecimal() and int(given) < len(names):
            return int(given)
        raise ArgumentError(unknown("monitor state", str(given), names))
