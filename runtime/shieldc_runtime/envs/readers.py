"""Find the transition table and the map that an environment exposes."""

from math import prod
from typing import Any

import numpy as np

from shieldc_runtime.core.records import Ints
from shieldc_runtime.core.successors import Dynamics
from shieldc_runtime.envs.effects import Environment, layers
from shieldc_runtime.envs.games import JointEnv
from shieldc_runtime.envs.spaces import finite_actions
from shieldc_runtime.envs.tables import read_matrix, read_p, read_successors


def table_holder(env: Environment) -> Any:
    """Return the outermost wrapper that has a `P` of its own, or else the simulator."""
    holder = env.unwrapped
    for wrapper in reversed(layers(env)):
        if _p_of(wrapper) is not None and _p_of(wrapper) is not _p_of(holder):
            holder = wrapper
    return holder


def has_table(env: Environment) -> bool:
    """Tell whether the environment exposes a table that `read_table` would read."""
    base = table_holder(env)
    if isinstance(env, JointEnv) and env.modelled():
        return False  # A game's table says nothing of its wrappers.
    if _p_of(base) is not None or getattr(base, "has_successor_states_dict", False):
        return True
    return getattr(base, "get_transition_matrix", lambda: None)() is not None


def read_table(
    env: Environment, n_states: int | None = None, blank: int | None = None
) -> Dynamics | None:
    """Read the first table that the environment exposes, or return None.

    Without `n_states`, the table itself says how many states there are. `blank` is the state
    that stands in where an ending has no target.
    """
    if isinstance(env, JointEnv):
        table = (
            read_own_table(env.unwrapped, n_states, prod(env.team.sizes))
            if has_table(env)
            else None
        )
        return None if table is None else env.coalition_table(table)[0]
    base = table_holder(env)
    space = getattr(base, "single_action_space", base.action_space)
    n_actions = actions.count if (actions := finite_actions(space)) else getattr(space, "n", None)
    return None if n_actions is None else read_own_table(base, n_states, int(n_actions), blank)


def read_own_table(
    base: Any, n_states: int | None, n_actions: int, blank: int | None = None
) -> Dynamics | None:
    """Read the first table that a simulator exposes, or return None."""
    if (table := _p_of(base)) is not None:
        return read_p(table, n_states, n_actions, blank)
    if getattr(base, "has_successor_states_dict", False):
        successors, probabilities = base.get_successor_states_dict()
        return read_successors(successors, probabilities, n_states, n_actions)
    if hasattr(base, "get_transition_matrix"):
        matrix = base.get_transition_matrix()
        return None if matrix is None else read_matrix(np.asarray(matrix))
    return None


def table_attributes(simulator: Any) -> list[str]:
    """Name the attributes in which a simulator keeps the table that `read_table` reads."""
    if _p_of(simulator) is not None:
        names, tables = {"P"}, [simulator.P]
    elif getattr(simulator, "has_successor_states_dict", False):
        names, tables = set(), list(simulator.get_successor_states_dict())
    else:
        names, tables = set(), [getattr(simulator, "get_transition_matrix", lambda: None)()]
    kept = {id(table) for table in tables if table is not None}
    return sorted(names | {name for name, value in vars(simulator).items() if id(value) in kept})


def read_tiles(env: Environment, n_states: int) -> Ints | None:
    """Return the map `env.desc` as rows of code points, if it has one tile for each state."""
    desc = getattr(env.unwrapped, "desc", None)
    if desc is None:
        return None
    try:
        tiles = np.asarray(desc)
        if tiles.dtype == "S1" and tiles.ndim == 2:
            codes = tiles.view(np.uint8).astype(np.uint32)
        else:
            text = np.ascontiguousarray(tiles.astype(str))
            codes = text.astype(f"U{np.strings.str_len(text).max()}").view(np.uint32)
            codes = codes.reshape(len(tiles), -1)
    except (TypeError, ValueError):
        return None
    return codes if codes.size == n_states else None


def _p_of(simulator: object) -> Any:
    """Return `P`, unless it is too flat for a table, as a payoff or a covariance is."""
    table = getattr(simulator, "P", None)
    is_flat = isinstance(table, np.ndarray) and table.ndim < 3 and not table.dtype.hasobject
    return None if np.isscalar(table) or is_flat else table
