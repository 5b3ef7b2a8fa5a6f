"""Find the transition table that a simulator exposes, in whichever form it has."""

from typing import Any

import numpy as np

from shieldc_runtime.core.successors import Dynamics
from shieldc_runtime.tables.forms import read_matrix, read_p, read_successors


def has_own_table(base: object) -> bool:
    """Tell whether a simulator exposes a table that `read_own_table` would read."""
    if p_of(base) is not None or getattr(base, "has_successor_states_dict", False):
        return True
    return getattr(base, "get_transition_matrix", lambda: None)() is not None


def read_own_table(
    base: Any, n_states: int | None, n_actions: int, blank: int | None = None
) -> Dynamics | None:
    """Read the first table that a simulator exposes, or return None."""
    if (table := p_of(base)) is not None:
        return read_p(table, n_states, n_actions, blank)
    if getattr(base, "has_successor_states_dict", False):
        successors, probabilities = base.get_successor_states_dict()
        return read_successors(successors, probabilities, n_states, n_actions)
    if hasattr(base, "get_transition_matrix"):
        matrix = base.get_transition_matrix()
        return None if matrix is None else read_matrix(np.asarray(matrix))
    return None


def table_attributes(simulator: Any) -> list[str]:
    """Name the attributes in which a simulator keeps the table that `read_own_table` reads."""
    if p_of(simulator) is not None:
        names, tables = {"P"}, [simulator.P]
    elif getattr(simulator, "has_successor_states_dict", False):
        names, tables = set(), list(simulator.get_successor_states_dict())
    else:
        names, tables = set(), [getattr(simulator, "get_transition_matrix", lambda: None)()]
    kept = {id(table) for table in tables if table is not None}
    return sorted(names | {name for name, value in vars(simulator).items() if id(value) in kept})


def p_of(simulator: object) -> object:
    """Return `P`, unless it is too flat for a table, as a payoff or a covariance is."""
    table = getattr(simulator, "P", None)
    is_flat = isinstance(table, np.ndarray) and table.ndim < 3 and not table.dtype.hasobject
    return None if np.isscalar(table) or is_flat else table
