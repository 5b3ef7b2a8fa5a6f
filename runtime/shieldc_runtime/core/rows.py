"""Whole-array operations on ragged rows: row `i` spans `indptr[i]:indptr[i + 1]`."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from shieldc_runtime.core.records import Ints

# Temporaries of this many entries stay in the processor's cache.
BLOCK_ENTRIES = 1 << 16


def indptr_of(lengths: Ints) -> Ints:
    """Return the offsets of rows that have these lengths."""
    indptr = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=indptr[1:])
    return indptr


def row_of_each_entry(indptr: Ints) -> Ints:
    """Return the number of the row that each entry lies in."""
    return np.repeat(np.arange(len(indptr) - 1), np.diff(indptr))


def row_of(indptr: Ints, entry: int) -> int:
    """Return the number of the row that one entry lies in."""
    return int(np.searchsorted(indptr, entry, side="right")) - 1


def spans(starts: Ints, lengths: Ints) -> Ints:
    """Return the ranges `starts[i]:starts[i] + lengths[i]`, joined."""
    indptr = indptr_of(lengths)
    entries: Ints = np.repeat(starts - indptr[:-1], lengths)
    entries += np.arange(indptr[-1])
    return entries


def blocks(indptr: Ints) -> Iterator[tuple[int, int]]:
    """Cover all rows with ranges `(first, stop)` of about `BLOCK_ENTRIES` entries."""
    marks = np.arange(BLOCK_ENTRIES, indptr[-1], BLOCK_ENTRIES, dtype=indptr.dtype)
    return pairwise(sorted({0, *np.searchsorted(indptr, marks).tolist(), len(indptr) - 1}))
