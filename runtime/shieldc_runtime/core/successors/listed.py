"""Successor sets that list one state for each outcome, checked and put in canonical form."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from shieldc_runtime.core import rows
from shieldc_runtime.core.cores import map_on_cores
from shieldc_runtime.core.errors import ModelError
from shieldc_runtime.core.records import Array, Bools, Floats, Ints
from shieldc_runtime.core.successors.sets import Agree, Block, Search, SuccessorSets, Tensor

MASS_TOLERANCE = 1e-6
ROUNDING = 2e-7  # how far from zero `1 - p - q` can land, in float32 too
MAX_ENTRIES = 2**31 - 2
COLUMNS = ("targets", "probabilities", "rewards", "terminated")  # in the order of the arguments

_COLUMN_TYPES = {
    "targets": np.int32,
    "terminated": np.bool_,
    "rewards": np.float64,
    "probabilities": np.float64,
}
_Columns = dict[str, Array]


@dataclass(frozen=True, eq=False, repr=False, init=False)
class Dynamics(SuccessorSets):
    """A transition table, which lists the outcomes of each choice of an action in a state.

    Choice `s * n_actions + a` has the outcomes `indptr[choice]:indptr[choice + 1]`, and is
    disabled if it has none. The arguments are copied into canonical form, so equal models have
    equal arrays: a choice's outcomes are sorted by target, termination and reward, equal ones are
    merged, and those of probability zero, or by rounding just below it, are dropped. Floats
    are kept as float32 where that loses nothing.

    Args:
        n_states: The number of states.
        n_actions: The number of actions.
        indptr: Where each choice's outcomes begin, followed by the number of outcomes.
        targets: The state that each outcome leads to.
        probabilities: The probability of each outcome, if known.
        rewards: The reward of each outcome, if known.
        terminated: Whether each outcome ends the episode, if known.
        copy: If false, the arrays are taken over and reordered, which halves the peak of memory.
            They must not be used again.

    Raises:
        ModelError: The arrays do not fit together, a value is out of range, or a choice's
            probabilities sum to neither 1 nor 0.
    """

    has_single_targets = True
    can_be_left = False
    targets: Ints  # [E]

    def __init__(
        self,
        n_states: int,
        n_actions: int,
        indptr: ArrayLike,
        targets: ArrayLike,
        probabilities: ArrayLike | None = None,
        rewards: ArrayLike | None = None,
        terminated: ArrayLike | None = None,
        *,
        copy: bool = True,
    ) -> None:
        check_size(n_states, n_actions)
        vars(self).update(n_states=int(n_states), n_actions=int(n_actions))
        given = zip(_COLUMN_TYPES, (targets, terminated, rewards, probabilities), strict=True)
        columns = {name: _vector(name, values) for name, values in given if values is not None}
        offsets = self._checked_indptr(_vector("indptr", indptr), columns)
        vars(self).update(dict.fromkeys(_COLUMN_TYPES), **self._canonical(offsets, columns, copy))
        self.__post_init__()

    def __repr__(self) -> str:
        sizes = f"{self.n_states} states, {self.n_actions} actions, {len(self.targets)} outcomes"
        return f"<Dynamics: {sizes}>"

    @property
    def first_targets(self) -> Ints:
        """The state that each outcome leads to."""
        return self.targets

    def listed(self, outcomes: Ints) -> tuple[Ints | None, Ints]:
        """Return how many targets each outcome has (None if one, as in a table), and all those.

        Args:
            outcomes: The numbers of some outcomes.
        """
        return None, self.targets.take(outcomes)

    def sizes(self) -> Ints:
        """Return how many targets the actions of each state have, in all."""
        return np.diff(self.indptr[:: self.n_actions])

    def leads_to(self, outcome: int, state: int) -> bool:
        """Tell whether a state is the target of an outcome."""
        return bool(self.targets[outcome] == state)

    def find(self, choices: Ints, targets: Ints, agree: Agree) -> Ints:
        """Return the first outcome of each choice that has its target and agrees, or -1."""
        if not len(self.targets):
            return np.full(len(choices), -1)
        outcomes = self.indptr.take(choices).astype(np.intp)
        stops = self.indptr[1:].take(choices).astype(np.intp)
        # A binary search in every row at once.
        for bit in reversed(range(self._halvings)):
            ahead = outcomes + ((1 << bit) - 1) if bit else outcomes
            below = (self.targets.take(ahead, mode="clip") < targets) & (ahead < stops)
            outcomes += below * (1 << bit) if bit else below

        found = (self.targets.take(outcomes, mode="clip") == targets) & (outcomes < stops)
        fits = found & agree(outcomes, slice(None))
        # Outcomes that share a target lie side by side.
        pending = (found ^ fits).nonzero()[0]
        while len(pending):
            outcomes[pending] += 1
            pending = pending[outcomes[pending] < stops[pending]]
            pending = pending[self.targets[outcomes[pending]] == targets[pending]]
            fits[pending] = agree(outcomes[pending], pending)
            pending = pending[~fits[pending]]
        return np.where(fits, outcomes, -1)

    def search(self) -> Search:
        """Search by halving, and then try as many outcomes as ever share a target."""
        alike = np.diff(self.targets) == 0
        firsts = self.indptr[(self.indptr > 0) & (self.indptr <= len(alike))]
        alike[firsts - 1] = False
        tries = 1
        while alike.any():
            alike, tries = alike[1:] & alike[:-1], tries + 1
        return Search(self._halvings, tries)

    @cached_property
    def _halvings(self) -> int:
        return (int(np.diff(self.indptr).max()) - 1).bit_length()

    def contain(self, arrays: Mapping[str, Tensor], outcomes: Tensor, states: Tensor) -> Tensor:
        """Tell whether states are the targets of outcomes."""
        return arrays["first_targets"][outcomes] == states

    def why_empty(self, choice: int) -> str:
        """Say that the choice is disabled."""
        return "is disabled"

    def steps_in(self, block: Block) -> tuple[Ints, Ints, Floats | None, Bools | None]:
        """Return the choices, targets, rewards and terminations of a block's outcomes.

        Args:
            block: A result of `block` or `blocks`.
        """
        rewards = None if self.rewards is None else self.rewards[block.outcomes]
        ends = None if self.terminated is None else self.terminated[block.outcomes]
        return block.choices, self.targets[block.outcomes], rewards, ends

    def _checked_indptr(self, indptr: Array, columns: _Columns) -> Ints:
        n_choices, n_entries = self.n_states * self.n_actions, len(columns["targets"])
        if n_entries > MAX_ENTRIES:
            raise ModelError(f"{n_entries:,} outcomes are over the limit of {MAX_ENTRIES:,}.")
        if indptr.dtype.kind not in "iu" or len(indptr) != n_choices + 1:
            raise ModelError(
                f"indptr must be {n_choices + 1} integers (states x actions + 1), "
                f"not {len(indptr)} of type {indptr.dtype}."
            )
        if indptr[0] != 0 or indptr[-1] != n_entries or (indptr[1:] < indptr[:-1]).any():
            raise ModelError(f"indptr must rise from 0 to the number of targets, {n_entries}.")
        for name, column in columns.items():
            if len(column) != n_entries:
                raise ModelError(f"There are {n_entries} targets but {len(column)} {name}.")
        return indptr.astype(np.int32, copy=False)

    def _canonical(self, indptr: Ints, columns: _Columns, copy: bool) -> _Columns:
        def canonical_block(span: tuple[int, int]) -> tuple[int, Ints, _Columns]:
            first, stop = span
            row = rows.row_of_each_entry(indptr[first : stop + 1])
            block = {name: column[indptr[first] : indptr[stop]] for name, column in columns.items()}
            self._check_block(first, row, block)
            row, block = _sorted_and_merged(row, block, self.n_states)
            return first, np.bincount(row, minlength=stop - first).cumsum(), block

        # A block never grows, so it is written only over entries that have been read.
        result = {name: _room_for(name, columns, copy) for name in columns}
        new_indptr, size, is_large = np.zeros_like(indptr), 0, indptr[-1] > 4 * rows.BLOCK_ENTRIES
        for first, ends, block in map_on_cores(
            canonical_block, rows.blocks(indptr), is_large=is_large
        ):
            new_indptr[first + 1 : first + 1 + len(ends)] = size + ends
            for name, values in block.items():
                result[name] = _store(result[name], size, values)
            size += int(ends[-1])
        narrowed = {name: _narrowed(column[:size]) for name, column in result.items()}
        return narrowed | {"indptr": new_indptr}

    def _check_block(self, first: int, row: Ints, block: _Columns) -> None:
        def require(valid: Bools, name: str, rule: str) -> None:
            if not valid.all():
                entry = valid.argmin()
                where = self.name_choice(first + int(row[entry]))
                raise ModelError(
                    f"{where}: {name} must be {rule}, but one is {block[name][entry]}."
                )

        targets = block["targets"]
        valid = (targets >= 0) & (targets < self.n_states)
        if targets.dtype.kind == "f":
            valid &= targets == np.floor(targets)
        require(valid, "targets", f"states, 0 to {self.n_states - 1}")
        if (ends := block.get("terminated")) is not None and ends.dtype != np.bool_:
            require((ends == 0) | (ends == 1), "terminated", "true or false")
        if "rewards" in block:
            require(np.isfinite(block["rewards"]), "rewards", "finite")
        if (chances := block.get("probabilities")) is not None:
            require(
                (chances >= -ROUNDING) & (chances < np.inf),
                "probabilities",
                "finite and not negative",
            )
            mass = np.bincount(row, np.maximum(chances, 0))
            wrong = (np.abs(mass - 1) > MASS_TOLERANCE) & (mass != 0)
            if wrong.any():
                raise ModelError(
                    f"{self.name_choice(first + int(wrong.argmax()))}: the probabilities sum to "
                    f"{mass[wrong][0]:.9g}. They must sum to 1, or to 0 for a disabled action. "
                    "They are not rescaled, since an outcome may be missing."
                )


def check_size(n_states: int, n_actions: int) -> None:
    """Raise `ModelError` unless both sizes are positive integers, and not too large together."""
    for name, size in (("states", n_states), ("actions", n_actions)):
        if not isinstance(size, Integral) or size < 1:
            raise ModelError(f"The number of {name} must be a positive integer, not {size!r}.")
    if int(n_states) * int(n_actions) > MAX_ENTRIES:
        raise ModelError(
            f"{n_states:,} states x {n_actions:,} actions are over the limit of "
            f"{MAX_ENTRIES:,} choices."
        )


def _vector(name: str, values: ArrayLike) -> Array:
    try:
        vector = np.asarray(values)
    except ValueError:
        vector = np.asarray(None)
    if vector.ndim != 1 or vector.dtype.kind not in "biuf":
        raise ModelError(f"{name} must be a flat array of numbers.")
    return vector


def _room_for(name: str, columns: _Columns, copy: bool) -> Array:
    """Return an array for a column's canonical form: its own, if that may be written to."""
    column, kind = columns[name], np.dtype(_COLUMN_TYPES[name])
    is_alone = sum(np.may_share_memory(column, other) for other in columns.values()) == 1
    fits = column.dtype == kind or kind.kind + column.dtype.char == "ff"
    if not copy and fits and is_alone and column.flags.writeable and column.flags.c_contiguous:
        return column
    return np.empty(len(column), np.float32 if kind == np.float64 else kind)


def _narrowed(column: Array) -> Array:
    """Return floats as float32, if that loses nothing."""
    blocks = (
        column[at : at + rows.BLOCK_ENTRIES] for at in range(0, len(column), rows.BLOCK_ENTRIES)
    )
    return (
        column.astype(np.float32)
        if column.dtype == np.float64 and all(map(_fits, blocks))
        else column
    )


def _fits(values: Array) -> bool:
    with np.errstate(over="ignore"):
        return bool((values.astype(np.float32) == values).all())


def _sorted_and_merged(row: Ints, block: _Columns, n_states: int) -> tuple[Ints, _Columns]:
    if "probabilities" in block and not (positive := block["probabilities"] > 0).all():
        row, block = _select(np.flatnonzero(positive), row, block)
    place = row * n_states + block["targets"].astype(np.int64)
    if (place[1:] > place[:-1]).all():
        return row, block
    order = np.argsort(place, kind="stable")
    place = place[order]
    repeats = place[1:] == place[:-1]
    if not repeats.any():
        return _select(order, row, block)

    # Probability is the last sort key so that sums do not depend on the order of the entries.
    tied = np.flatnonzero(np.append(repeats, False) | np.append(False, repeats))
    keys = [column[order[tied]] for column in reversed(block.values())]
    order[tied] = order[tied][np.lexsort([*keys, place[tied]])]
    row, block = _select(order, row, block)
    for name in block.keys() & {"terminated", "rewards"}:
        repeats &= block[name][1:] == block[name][:-1]
    is_first = np.append(True, ~repeats)
    row, merged = _select(np.flatnonzero(is_first), row, block)
    if "probabilities" in block:
        merged["probabilities"] = np.bincount(np.cumsum(is_first) - 1, block["probabilities"])
    return row, merged


def _select(entries: Ints, row: Ints, block: _Columns) -> tuple[Ints, _Columns]:
    return row[entries], {name: column[entries] for name, column in block.items()}


def _store(column: Array, start: int, values: Array) -> Array:
    """Write `values` into `column`, which is widened first if float32 would round them."""
    if column.dtype.kind == "f":
        values = values + 0.0  # -0.0 would hash differently from 0.0
        if column.dtype == np.float32 != values.dtype and not _fits(values):
            narrow, column = column, np.empty(len(column), np.float64)
            column[:start] = narrow[:start]
    column[start : start + len(values)] = values
    return column
