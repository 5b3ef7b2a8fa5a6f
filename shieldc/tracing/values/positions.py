"""Find a traced key among constant ones with no fork, by a table over the box that they lie in."""

from collections.abc import Sequence
from math import prod

import numpy as np

from shieldc.program import equation
from shieldc.program.primitives import LOOK_UP, Lookup, Number, is_float, is_truth
from shieldc.program.primitives.registry import KINDS
from shieldc.tracing.paths.run import current
from shieldc.tracing.values.arrays import compute
from shieldc.tracing.values.numbers import Traced, cast

_MAX_BOX = 1 << 25  # entries
_MAX_KEY = 1 << 28


def looked_up(table: Lookup, index: Number) -> Number:
    """Return the entry of a table at an index that is in range, and may be traced."""
    if type(index) is not Traced:
        return table(index)
    entry, run = equation(LOOK_UP, table, index.value, kind=table.kind), current()
    return (
        run.settle(entry) if is_truth(table.kind) and run.settles_at_once(entry) else Traced(entry)
    )


def is_index(value: object) -> bool:
    """Tell whether a value is a whole number, traced or not, and no truth."""
    kind = value.__class__
    return kind in KINDS and not is_float(kind) and not is_truth(kind)


class Positions:
    """The first position of each of some keys: whole numbers, or tuples of as many of them."""

    def __init__(self, keys: Sequence[object]) -> None:
        self._table: Lookup | None = None
        self._are_tuples = bool(keys) and type(keys[0]) is tuple
        rows = list(map(self._parts, keys))
        if not rows or not all(rows) or len(set(map(len, rows))) > 1:
            return
        if max(abs(part) for row in rows for part in row) > _MAX_KEY:
            return
        points = np.array(rows, np.int64)
        # The box has a border, for all that lies outside.
        self._lows, self._highs = (points.min(0) - 1).tolist(), (points.max(0) + 1).tolist()
        shape = [high - low + 1 for low, high in zip(self._lows, self._highs, strict=True)]
        if prod(shape) <= _MAX_BOX:
            box = np.full(prod(shape), -1, np.int32)
            cells = np.ravel_multi_index(tuple((points - self._lows).T), shape)
            cells, firsts = np.unique(cells, return_index=True)
            box[cells] = firsts
            self._table = Lookup(box, int)

    def of(self, key: object) -> Number | None:
        """Return a key's position, or -1 if it has none. Return None if it takes a real search."""
        parts = self._parts(key)
        if self._table is None or len(parts) != len(self._lows) or Traced not in map(type, parts):
            return None
        index = 0
        for part, low, high in zip(parts, self._lows, self._highs, strict=True):
            inside = compute(min, compute(max, cast(int, part), low), high)
            index = index * (high - low + 1) + (inside - low)
        return looked_up(self._table, index)

    def _parts(self, key: object) -> tuple[Number, ...]:
        if (type(key) is tuple) != self._are_tuples:
            return ()
        parts = key if type(key) is tuple else (key,)
        return parts if all(map(is_index, parts)) else ()
