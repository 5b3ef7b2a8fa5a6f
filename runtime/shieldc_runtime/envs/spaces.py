"""Read Gymnasium's spaces, and compare them with a shield's."""

import numpy as np
from gymnasium import spaces

from shieldc_runtime.core.actions import (
    ActionCells,
    ActionParts,
    ActionSpace,
    DiscreteActions,
    Team,
)
from shieldc_runtime.core.errors import ModelMismatchError
from shieldc_runtime.core.model import Model


def discrete_size(space: object) -> int | None:
    """Return the size of a zero-based `Discrete`, or None for any other space."""
    return int(space.n) if isinstance(space, spaces.Discrete) and space.start == 0 else None


def finite_actions(space: object) -> ActionSpace | None:
    """Number the actions of a zero-based `Discrete`, a `MultiDiscrete` or a `MultiBinary`."""
    if (size := discrete_size(space)) is not None:
        return DiscreteActions(size)
    if isinstance(space, spaces.MultiDiscrete):
        return ActionParts(tuple(space.nvec.ravel().tolist()), space.start.astype(space.dtype))
    if isinstance(space, spaces.MultiBinary):
        least = np.zeros(space.shape, space.dtype)
        return ActionParts((2,) * least.size, least)
    return None


def check_spaces(model: Model, actions: object, observations: object, team: Team | None) -> None:
    """Raise unless the spaces and agents fit. `observations` is None if they are not states."""
    size = model.dynamics.n_states
    if team != (own := model.actions.team):
        if team is None:
            raise ModelMismatchError("The shield is for a team of agents. Use CoalitionLTLShield.")
        raise ModelMismatchError(f"The shield is for {_agents(own)}, not {_agents(team)}.")
    _check_actions(model.actions.as_single_agent, actions)
    if observations is not None and discrete_size(observations) != size:
        raise ModelMismatchError(
            f"The shield is for the observation space Discrete({size}), not {observations}. Use "
            "the environment that it was compiled for, and put wrappers that change observations "
            "outside the shield."
        )


def _check_actions(actions: ActionSpace, space: object) -> None:
    expected: object
    if isinstance(actions, ActionCells):
        expected = spaces.Box(actions.low, actions.high, dtype=actions.low.dtype.type)
        fits = space == expected
    elif isinstance(actions, ActionParts):
        expected, found = _shown(actions), finite_actions(space)
        fits = isinstance(found, ActionParts) and _shown(found) == expected
    else:
        expected = spaces.Discrete(actions.count)
        fits = discrete_size(space) == actions.count
    if not fits:
        raise ModelMismatchError(f"The shield is for the action space {expected}, not {space}.")


def _shown(parts: ActionParts) -> str:
    greatest = parts.least + np.reshape(parts.sizes, parts.least.shape) - 1
    return f"of {parts.least.dtype} from {parts.least.tolist()} to {greatest.tolist()}"


def _agents(team: Team | None) -> str:
    pairs = zip(team.agents, team.sizes, strict=True) if team else ()
    return ", ".join(f"{agent} ({size} actions)" for agent, size in pairs) or "one agent"
