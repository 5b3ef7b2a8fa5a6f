"""Read Gymnasium's spaces, and compare them with a shield's."""

import numpy as np
from gymnasium import spaces

from shieldc_runtime.core.errors import ModelMismatchError
from shieldc_runtime.core.model import Model
from shieldc_runtime.core.parts import ActionParts, Team


def discrete_size(space: object) -> int | None:
    """Return the size of a zero-based `Discrete`, or None for any other space."""
    return int(space.n) if isinstance(space, spaces.Discrete) and space.start == 0 else None


def parts_of(space: object) -> ActionParts | None:
    """Return the joint actions of a `MultiDiscrete` or a `MultiBinary`, or None for any other."""
    if isinstance(space, spaces.MultiDiscrete):
        return ActionParts(tuple(space.nvec.ravel().tolist()), space.start.astype(space.dtype))
    if isinstance(space, spaces.MultiBinary):
        least = np.zeros(space.shape, space.dtype)
        return ActionParts((2,) * least.size, least)
    return None


def check_spaces(model: Model, actions: object, observations: object, team: Team | None) -> None:
    """Raise unless the spaces and agents fit. `observations` is None if they are not states."""
    cut, parts, size = model.action_cells, model.action_parts, model.dynamics.n_states
    expected: object
    if team != (own := parts.team if parts else None):
        if team is None:
            raise ModelMismatchError("The shield is for a team of agents. Use CoalitionLTLShield.")
        raise ModelMismatchError(f"The shield is for {_agents(own)}, not {_agents(team)}.")
    if cut is not None:
        expected = spaces.Box(cut.low, cut.high, dtype=cut.low.dtype.type)
        fits = actions == expected
    elif parts is not None and team is None:
        expected, found = _shown(parts), parts_of(actions)
        fits = found is not None and _shown(found) == expected
    else:
        expected = spaces.Discrete(model.dynamics.n_actions)
        fits = discrete_size(actions) == model.dynamics.n_actions
    if not fits:
        raise ModelMismatchError(f"The shield is for the action space {expected}, not {actions}.")
    if observations is not None and discrete_size(observations) != size:
        raise ModelMismatchError(
            f"The shield is for the observation space Discrete({size}), not {observations}. Use "
            "the environment that it was compiled for, and put wrappers that change observations "
            "outside the shield."
        )


def _shown(parts: ActionParts) -> str:
    greatest = parts.least + np.reshape(parts.sizes, parts.least.shape) - 1
    return f"of {parts.least.dtype} from {parts.least.tolist()} to {greatest.tolist()}"


def _agents(team: Team | None) -> str:
    pairs = zip(team.agents, team.sizes, strict=True) if team else ()
    return ", ".join(f"{agent} ({size} actions)" for agent, size in pairs) or "one agent"
