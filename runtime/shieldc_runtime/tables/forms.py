"""Read a transition table in each of the forms that people keep one in."""

import struct
from collections.abc import Mapping, Sequence, Sized
from contextlib import suppress
from itertools import chain, product, repeat, starmap
from operator import eq
from typing import Any

import numpy as np

from shieldc_runtime.core import rows
from shieldc_runtime.core.cores import map_on_cores
from shieldc_runtime.core.errors import ModelError
from shieldc_runtime.core.records import Array, Ints
from shieldc_runtime.core.successors import COLUMNS, Dynamics, check_size
from shieldc_runtime.tables.marshalled import unmarshalled

_P_FORM = "P[state][action] must be a list of (probability, next state, reward, terminated)"
_NOT_A_TABLE = "If `P` is no transition table, add `explore: {}`."
_NOWHERE = -1
# An entry of P, packed as C lays it out, and the same as NumPy reads it.
_FIELDS = {"probabilities": "f8", "targets": "i8", "rewards": "f8", "terminated": "?"}
_ENTRY, _ENTRY_TYPE = struct.Struct("dqd?0d"), np.dtype(list(_FIELDS.items()), align=True)
# These are few enough that what is made of them stays in the processor's cache.
_CHOICES_AT_ONCE, _VECTORS_AT_ONCE = 16_384, 2048
_SCAN_ENTRIES = 1 << 19


class NoTarget(ModelError):
    """A table has an ending whose target is a placeholder, and no state was given to stand in."""


def read_p(table: Any, n_states: int | None, n_actions: int, blank: int | None = None) -> Dynamics:
    """Read a `P` in Gymnasium's form, or one of matrices. A missing state or action is disabled.

    `blank` is the state that stands in where an ending has no target.
    """
    if isinstance(table, Dynamics):
        return table
    try:
        if (matrices := _as_matrices(table)) is not None:
            return _read_matrices(matrices, n_states, n_actions)
        states = _in_order(table, n_states, "state", n_actions)
        step = max(1, _CHOICES_AT_ONCE // n_actions)
        is_common = len(states) > step and unmarshalled(states[:100], n_actions) is not None

        def read(first: int) -> tuple[Ints, list[Array]]:
            block = unmarshalled(states[first : first + step], n_actions) if is_common else None
            return block or _unpacked(states[first : first + step], first, n_actions)

        blocks = list(map_on_cores(read, range(0, len(states), step), is_large=is_common))
    except ModelError:
        raise
    except (TypeError, ValueError, LookupError, AttributeError) as error:
        raise ModelError(f"{_P_FORM} ({error}). {_NOT_A_TABLE}") from error
    indptr = rows.indptr_of(np.concatenate([lengths for lengths, _ in blocks]))
    targets, *columns = map(np.concatenate, zip(*(block for _, block in blocks), strict=True))
    del blocks
    nowhere = np.flatnonzero(targets == _NOWHERE)
    if len(nowhere := nowhere[columns[-1][nowhere]]):
        if blank is None:
            raise NoTarget("an ending has a placeholder for its target. Give it a real state.")
        targets[nowhere] = blank
    return Dynamics(len(states), n_actions, indptr, targets, *columns, copy=False)


def _unpacked(states: list[Any], first: int, n_actions: int) -> tuple[Ints, list[Array]]:
    """Do as `unmarshalled` does, for any mappings, sequences and numbers."""
    actions, choices = list(range(n_actions)), list[Any]()
    for by_action in states:
        if type(by_action) is dict and [*by_action] == actions:
            choices += by_action.values()
        else:
            choices += _in_order(by_action, n_actions, "action")
    entries = np.frombuffer(_packed(choices, first * n_actions, n_actions), _ENTRY_TYPE)
    return _lengths(choices), [entries[name] for name in COLUMNS]


def read_successors(
    successors: Any, probabilities: Any, n_states: int | None, n_actions: int
) -> Dynamics:
    """Read MASA's dictionaries, where `probabilities[s, a]` is a vector over `successors[s]`."""
    try:
        lists = _in_order(successors, n_states, "state", n_actions)
        vectors = _by_choice(probabilities, len(lists), n_actions)
        step = max(1, _VECTORS_AT_ONCE // n_actions)
        blocks = [
            _possible(lists[at : at + step], vectors[at * n_actions : (at + step) * n_actions], at)
            for at in range(0, len(lists), step)
        ]
    except ModelError:
        raise
    except (TypeError, ValueError, AttributeError, struct.error) as error:
        raise ModelError(
            "successors[state] must be a list of states, and probabilities[state, action] "
            f"a vector over that list ({error})."
        ) from error
    lengths, targets, chances = map(np.concatenate, zip(*blocks, strict=True))
    return Dynamics(len(lists), n_actions, rows.indptr_of(lengths), targets, chances, copy=False)


def _possible(lists: list[Any], vectors: list[Any], first: int) -> tuple[Ints, Array, Array]:
    """Return how many outcomes of some choices are possible, their targets and their chances."""
    widths, lengths, n_actions = _lengths(lists), _lengths(vectors), len(vectors) // len(lists)
    wrong = (lengths != np.repeat(widths, n_actions)) & (lengths != 0)
    if wrong.any():
        state, action = divmod(int(wrong.argmax()), n_actions)
        raise ModelError(
            f"state {first + state}, action {action}: there are {widths[state]} successors "
            f"but {lengths[wrong][0]} probabilities."
        )
    indptr, listed = rows.indptr_of(lengths), _numbers(lists, int(widths.sum()))
    chances = _numbers(vectors, int(indptr[-1]))
    entries = np.flatnonzero(chances != 0)
    kept = np.bincount(rows.row_of_each_entry(indptr)[entries], minlength=len(lengths))
    shift = np.repeat(rows.indptr_of(widths)[:-1], n_actions) - indptr[:-1]
    return kept, listed[entries + np.repeat(shift, kept)], chances[entries]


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

    entries = np.concatenate(
        [*map_on_cores(scan, range(0, n_states, step), is_large=n_states > step)]
    )
    targets, choices = np.divmod(entries, n_choices)
    return _from_entries(n_states, n_actions, choices, targets, matrix.flat[entries])


def _as_matrices(table: Any) -> Any:
    """Return a list of sparse matrices, or an array of numbers; None for Gymnasium's form."""
    if isinstance(table, np.ndarray) and not table.dtype.hasobject:
        return None if table.ndim == 4 else table
    first: Any = table.get(0) if isinstance(table, Mapping) else next(iter(table), None)
    is_sparse, is_dense = hasattr(first, "tocoo"), isinstance(first, np.ndarray) and first.ndim == 2
    if isinstance(first, list | tuple):
        with suppress(LookupError, TypeError):
            is_dense = np.isscalar(first[0][0])
    if not (is_sparse or is_dense):
        return None
    matrices = [table[at] for at in range(len(table))]
    return matrices if is_sparse else np.array(matrices, float)


def _read_matrices(matrices: Any, n_states: int | None, n_actions: int) -> Dynamics:
    """Read `P[state, action, next state]`, or a matrix `[state, next state]` for each action."""
    shape = (len(matrices), *matrices[0].shape) if isinstance(matrices, list) else matrices.shape
    size = n_states or (shape[-1] if shape else 0)
    by_action, by_state = (n_actions, size, size), (size, n_actions, size)
    if isinstance(matrices, list):
        if (
            any((n_actions, *matrix.shape) != by_action for matrix in matrices)
            or shape != by_action
        ):
            raise ModelError(f"P must have {n_actions} sparse matrices of shape {by_action[1:]}.")
        found = [matrix.tocoo() for matrix in matrices]
        choices = np.concatenate(
            [m.row.astype(np.int64) * n_actions + a for a, m in enumerate(found)]
        )
        targets, chances = (np.concatenate([getattr(m, k) for m in found]) for k in ("col", "data"))
        return _from_entries(size, n_actions, choices, targets, chances)
    if shape not in (by_action, by_state):
        raise ModelError(
            f"{_P_FORM}. As an array, P has the shape {shape} but must be [state, action, next "
            f"state], {by_state}, or [action, state, next state], {by_action}. Give a `model` that "
            f"returns it so. {_NOT_A_TABLE}"
        )
    if by_action == by_state and not np.array_equal(matrices, matrices.swapaxes(0, 1)):
        raise ModelError(
            f"with {size} states and as many actions, P could be [state, action, next state] or "
            "[action, state, next state]. Give a `model` that returns a SciPy sparse matrix for "
            "each action."
        )
    matrices = matrices if shape == by_state else matrices.swapaxes(0, 1)
    states, actions, targets = at = matrices.nonzero()
    return _from_entries(size, n_actions, states * n_actions + actions, targets, matrices[at])


def _from_entries(
    n_states: int, n_actions: int, choices: Ints, targets: Ints, chances: Array
) -> Dynamics:
    order = np.argsort(choices, kind="stable")
    indptr = rows.indptr_of(np.bincount(choices, minlength=n_states * n_actions))
    return Dynamics(n_states, n_actions, indptr, targets[order], chances[order])


def _in_order(table: Any, size: int | None, noun: str, n_actions: int = 1) -> list[Any]:
    """List the values of a mapping or sequence over `0..size-1`, with `()` for those missing."""
    if not isinstance(table, Mapping):
        if size in (None, len(table)):
            return list(table)
        table = dict(enumerate(table))
    if noun == "action" and len(table) == size and isinstance(next(iter(table)), tuple):
        return [table[key] for key in sorted(table)]  # Joint actions are numbered in this order.
    if size in (None, len(table)) and all(map(eq, table, range(len(table)))):
        return list(table.values())  # Walking a large dictionary beats looking up each key.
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
        packed = bytearray()
        for choice, entries in enumerate(choices, first_choice):
            for entry in entries:
                try:
                    chance, target, reward, ends = entry
                    target = _NOWHERE if ends and target is None else target
                    packed += _ENTRY.pack(chance, target, reward, ends)
                except (TypeError, ValueError, struct.error):
                    where = "P[{}][{}]".format(*divmod(choice, n_actions))
                    raise ModelError(f"{_P_FORM}, but {where} has {entry!r}.") from None
        return bytes(packed)


def _numbers(vectors: list[Any], size: int) -> Array:
    if isinstance(next((vector for vector in vectors if len(vector)), None), np.ndarray):
        return np.concatenate(vectors)
    return np.frombuffer(struct.pack(f"{size}d", *chain.from_iterable(vectors)))
