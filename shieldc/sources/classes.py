"""Sort states or outcomes into classes that share their labels."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from typing import Generic, TypeVar

import numpy as np

from shieldc_runtime.core.records import Bools, Ints

T = TypeVar("T")
U = TypeVar("U")

_DIRECT_PAIRS = 1 << 22


@dataclass(frozen=True)
class Classes(Generic[T]):
    """A sequence with few distinct values, in which item `i` is `values[codes[i]]`."""

    codes: Ints  # uint[n]
    values: list[T]

    def paired(self, other: "Classes[U]") -> "Classes[tuple[T, U]]":
        """Pair each item's value with its value in `other`, keeping only the pairs that occur."""
        width = len(other.values)
        n_pairs = len(self.values) * width
        pairs = self.codes.astype(np.min_scalar_type(n_pairs))
        pairs *= width
        pairs += other.codes
        if n_pairs <= _DIRECT_PAIRS:  # Marking the pairs in a table is faster than sorting them.
            occurs = np.zeros(n_pairs, bool)
            occurs[pairs] = True
            present = np.flatnonzero(occurs)
            codes = (np.cumsum(occurs) - 1).astype(np.min_scalar_type(len(present)))[pairs]
        else:
            present, codes = np.unique(pairs, return_inverse=True)
            codes = codes.astype(np.min_scalar_type(len(present)))
        values = [(self.values[p // width], other.values[p % width]) for p in present.tolist()]
        return Classes(codes, values)


LabelClasses = Classes[frozenset[str]]


def unlabelled(size: int) -> LabelClasses:
    """Return `size` items that have no labels."""
    return Classes(np.zeros(size, np.uint8), [frozenset()])


def where(name: str, holds: Bools) -> LabelClasses:
    """Return items that have the label `name` where `holds` is true, and no other."""
    return Classes(holds.view(np.uint8), [frozenset(), frozenset([name])])


def united(each: Iterable[LabelClasses]) -> LabelClasses:
    """Give every item the labels that it has in any of these."""
    # Joining like sizes first keeps the work on sets from growing with the square of their number.
    pending: list[tuple[int, LabelClasses]] = []
    for classes in each:
        count = 1
        while pending and pending[-1][0] == count:
            count, classes = 2 * count, _both(pending.pop()[1], classes)
        pending.append((count, classes))
    return reduce(_both, (classes for _, classes in pending))


def _both(first: LabelClasses, second: LabelClasses) -> LabelClasses:
    pairs = first.paired(second)
    return Classes(pairs.codes, [one | other for one, other in pairs.values])
