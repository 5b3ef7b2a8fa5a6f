"""Sort states or outcomes into classes that share their labels."""

from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from shieldc_runtime.core.records import Array

T = TypeVar("T")
U = TypeVar("U")

_DIRECT_PAIRS = 1 << 22


@dataclass(frozen=True)
class Classes(Generic[T]):
    """Item `i` has the value `values[codes[i]]`."""

    codes: Array  # uint[n]
    values: list[T]

    def paired(self, other: "Classes[U]") -> "Classes[tuple[T, U]]":
        """The pairs of values that occur."""
        width = len(other.values)
        n_pairs = len(self.values) * width
        pairs = self.codes.astype(np.min_scalar_type(n_pairs))
        pairs *= width
        pairs += other.codes
        if n_pairs <= _DIRECT_PAIRS:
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
    return Classes(np.zeros(size, np.uint8), [frozenset()])


def where(name: str, holds: Array) -> LabelClasses:
    return Classes(holds.view(np.uint8), [frozenset(), frozenset([name])])


def united(first: LabelClasses, second: LabelClasses) -> LabelClasses:
    pairs = first.paired(second)
    return Classes(pairs.codes, [one | other for one, other in pairs.values])
