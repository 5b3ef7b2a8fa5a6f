"""The entry of a constant table. Each table is a function of its own, and all are one primitive."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from shieldc.program.primitives.ends import Ends
from shieldc.program.primitives.registry import Number, Primitive
from shieldc_runtime.core.records import Array, Ints

LOOK_UP = Primitive("entry", (), 1, lambda table, index: table.ends)


class Lookup:
    """Gives the entry of a flat array, as a number of one type. The index must be in range."""

    def __init__(self, entries: Array, kind: type) -> None:
        self._entries, self.kind = entries, kind

    def __call__(self, index: Number) -> Number:
        """Return one entry."""
        return self.kind(self._entries[index])

    @cached_property
    def ends(self) -> Ends | None:
        """The least and the greatest entry, if they are whole."""
        if self._entries.dtype.kind == "f":
            return None
        return self.kind(self._entries.min()), self.kind(self._entries.max())

    def words(self, word_of: Callable[[Number], int]) -> Ints:
        """Return a whole number for each entry. One that is whole must be its own."""
        entries = self._entries
        if entries.dtype.kind != "f":
            word_of(entries.min()), word_of(entries.max())  # It raises for any that is too large.
            return entries.astype(np.int32)
        bits = entries.view(f"u{entries.itemsize}")  # They tell the two zeros apart.
        _, firsts, codes = np.unique(bits, return_index=True, return_inverse=True)
        return np.array([word_of(self(at)) for at in firsts], np.int32)[codes]
