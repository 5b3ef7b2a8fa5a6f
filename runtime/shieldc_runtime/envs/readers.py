"""Find which layer of an environment, or of a game, has the table that describes it."""

from math import prod
from typing import Any

from shieldc_runtime.core.successors import Dynamics
from shieldc_runtime.envs.effects import Environment, layers
from shieldc_runtime.envs.games import JointEnv
from shieldc_runtime.envs.spaces import finite_actions
from shieldc_runtime.tables import has_own_table, p_of, read_own_table


def table_holder(env: Environment) -> Any:
    """Return the outermost wrapper that has a `P` of its own, or else the simulator."""
    holder = env.unwrapped
    for wrapper in reversed(layers(env)):
        if p_of(wrapper) is not None and p_of(wrapper) is not p_of(holder):
            holder = wrapper
    return holder


def has_table(env: Environment) -> bool:
    """Tell whether the environment exposes a table that `read_table` would read."""
    base = table_holder(env)
    if isinstance(env, JointEnv) and env.modelled():
        return False  # A game's table says nothing of its wrappers.
    return has_own_table(base)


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
