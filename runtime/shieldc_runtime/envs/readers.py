"""Read the transition tables that environments expose."""

import struct
from collections.abc import Mapping, Sequence, Sized
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, product, repeat, starmap
from math import prod
from operator import eq
from typing import Any

import numpy as np

from shieldc_runtime.core import rows
from shieldc_runtime.core.dynamics import Dynamics, check_size
from shieldc_runtime.core.errors import ModelError
from shieldc_runtime.core.records import Array, Ints
from shieldc_runtime.envs.effects import Environment
from shieldc_runtime.envs.games import JointEnv
from shieldc_runtime.envs.spaces import parts_of

_P_FORM = "P[state][action] must be a list of (probability, next state, reward, terminated)"
# An entry of P, packed as C lays it out, and the same as NumPy reads it.
_FIELDS = {"probabilities": "f8", "targets": "i8", "rewards": "f8", "terminated": "?"}
_ENTRY, _ENTRY_TYPE = struct.Struct("dqd?0d"), np.dtype(list(_FIELDS.items()), align=True)
_CHOICES_AT_ONCE = 1024  # so that their objects are still in the cache for the second pass
_SCAN_ENTRIES = 1 << 19


def read_table(env: Environment, n_states: int | None = None) -> Dynamics | None:
    """Read the first table that the unwrapped environment exposes, or return None.

    Without `n_states`, the table itself says how many states there are.
    """
    if isinstance(env, JointEnv):
        table = (
            read_own_table(env.unwrapped, n_states, prod(env.team.sizes))
            if has_table(env)
            else None
        )
        return None if table is None else env.coalition_table(table)[0]
    base: Any = env.unwrapped
    space = getattr(base, "single_action_space", base.action_space)
    n_actions = parts.count if (parts := parts_of(space)) else getattr(space, "n", None)
    return None if n_actions is None else read_own_table(base, n_states, int(n_actions))


def read_own_table(base: Any, n_states: int | None, n_actions: int) -> Dynamics | None:
    """Read the first table that a simulator exposes, or return None."""
    if (table := _p_of(base)) is not None:
        return read_p(table, n_states, n_actions)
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


def read_p(table: Any, n_states: int | None, n_actions: int) -> Dynamics:
    """Read a table in the form of Gymnasium's `P`. A missing state or action is disabled."""
    try:
        states = _in_order(table, n_states, "state", n_actions)
        actions = list(range(n_actions))
        lengths, packed = [], bytearray()
        step = max(1, _CHOICES_AT_ONCE // n_actions)
        for first in range(0, len(states), step):
            choices: list[Any] = []
            for by_action in states[first : first + step]:
                if type(by_action) is dict and [*by_action] == actions:
                    choices += by_action.values()
                else:
                    choices += _in_order(by_action, n_actions, "action")
            lengths.append(_lengths(choices))
            packed += _packed(choices, first * n_actions, n_actions)
    except ModelError:
        raise
    except (TypeError, ValueError) as error:
        raise ModelError(f"{_P_FORM} ({error}).") from error
    entries, indptr = np.frombuffer(packed, _ENTRY_TYPE), rows.indptr_of(np.concatenate(lengths))
    return Dynamics(len(states), n_actions, indptr, **{name: entries[name] for name in _FIELDS})


def read_successors(
    successors: Any, probabilities: Any, n_states: int | None, n_actions: int
) -> Dynamics:
    """Read MASA's dictionaries, where `probabilities[s, a]` is a vector over `successors[s]`."""
    try:
        lists = _in_order(successors, n_states, "state", n_actions)
        widths = _lengths(lists)
        listed = np.array(list(chain.from_iterable(lists)))
        vectors = _by_choice(probabilities, len(lists), n_actions)
        lengths = _lengths(vectors)
        chances = _joined(vectors, int(lengths.sum()))
    except ModelError:
        raise
    except (TypeError, ValueError, AttributeError, struct.error) as error:
        raise ModelError(
            "successors[state] must be a list of states, and probabilities[state, action] "
            f"a vector over that list ({error})."
        ) from error
    wrong = (lengths != np.repeat(widths, n_actions)) & (lengths != 0)
    if wrong.any():
        state, action = divmod(int(wrong.argmax()), n_actions)
        raise ModelError(
            f"state {state}, action {action}: there are {widths[state]} successors "
            f"but {lengths[wrong][0]} probabilities."
        )
    # Most entries are zero, so they are dropped before anything else is spent on them.
    indptr = rows.indptr_of(lengths)
    entries = np.flatnonzero(chances != 0)
    choice = np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)[entries]
    shift = np.repeat(rows.indptr_of(widths)[:-1], n_actions) - indptr[:-1]
    kept = rows.indptr_of(np.bincount(choice, minlength=len(lengths)))
    return Dynamics(len(lists), n_actions, kept, listed[entries + shift[choice]], chances[entries])


def read_matrix(matrix: Array) -> Dynamics:
    """Read MASA's dense `[next state, state, action]` matrix, without copying it."""
    if matrix.ndim != 3 or matrix.shape[0] != matrix.shape[1] or not matrix.size:
        raise ModelError(
            f"The transition matrix must be [next state, state, action], not {matrix.shape}."
        )
    n_states, _, n_actions = matrix.shape
    n_choices = n_states * n_actions
    step = max(1, _SCAN_ENTRIES // n_choices)

    def scan(first: int) -> Ints:
        found: Ints = np.flatnonzero(matrix[first : first + step] != 0) + first * n_choices
        return found

    with ThreadPoolExecutor(2) as pool:
        entries = np.concatenate(list(pool.map(scan, range(0, n_states, step))))
    targets, choices = np.divmod(entries, n_choices)
    order = np.argsort(choices, kind="stable")
    indptr = rows.indptr_of(np.bincount(choices, minlength=n_choices))
    return Dynamics(n_states, n_actions, indptr, targets[order], matrix.flat[entries[order]])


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
    """Return the attribute `P`, unless it is a mere number, such as a payoff or a power."""
    table = getattr(simulator, "P", None)
    return None if np.isscalar(table) else table


def _in_order(table: Any, size: int | None, noun: str, n_actions: int = 1) -> list[Any]:
    """List the values of a mapping or sequence over `0..size-1`, with `()` for those missing."""
    if not isinstance(table, Mapping):
        if size in (None, len(table)):
            return list(table)
        table = dict(enumerate(table))
    if noun == "action" and len(table) == size and isinstance(next(iter(table)), tuple):
        return [table[key] for key in sorted(table)]  # Joint actions are numbered in this order.
    if size is None:
        size = int(max(table, default=-1)) + 1
    check_size(size, n_actions)
    values = list(map(table.get, range(size), repeat(())))
    if (table and max(table) >= size) or min(table, default=0) < 0:
        stray = next(key for key in table if not 0 <= key < size)
        raise ModelError(f"The table has {noun} {stray}, but {noun}s are 0 to {size - 1}.")
    return values


def _by_choice(table: Any, n_states: int, n_actions: int) -> list[Any]:
    choices = range(n_states), range(n_actions)
    # Walking a large dictionary is several times faster than looking up each of its keys.
    if len(table) == n_states * n_actions and all(map(eq, table, product(*choices))):
        return list(table.values())
    return list(map(table.get, product(*choices), repeat(())))


def _lengths(items: Sequence[Sized]) -> Ints:
    return np.fromiter(map(len, items), np.int64, len(items))


def _packed(choices: list[Any], first_choice: int, n_actions: int) -> bytes:
    try:
        return b"".join(starmap(_ENTRY.pack, chain.from_iterable(choices)))
    except (TypeError, struct.error):
        for choice, entries in enumerate(choices, first_choice):
            for entry in entries:
                try:
                    _ENTRY.pack(*entry)
                except (TypeError, struct.error):
                    where = "P[{}][{}]".format(*divmod(choice, n_actions))
                    raise ModelError(f"{_P_FORM}, but {where} has {entry!r}.") from None
        raise


def _joined(vectors: list[Any], size: int) -> Array:
    if isinstance(next((vector for vector in vectors if len(vector)), None), np.ndarray):
        return np.concatenate(vectors)
    return np.frombuffer(struct.pack(f"{size}d", *chain.from_iterable(vectors)))


def has_table(env: Environment) -> bool:
    """Tell whether the unwrapped environment exposes a table that `read_table` would read."""
    base = env.unwrapped
    if isinstance(env, JointEnv) and env.modelled():
        return False  # A game's table says nothing of its wrappers.
    if _p_of(base) is not None or getattr(base, "has_successor_states_dict", False):
        return True
    return getattr(base, "get_transition_matrix", lambda: None)() is not None
