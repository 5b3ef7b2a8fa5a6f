"""The types of arrays, and the base of the immutable records that pass from stage to stage."""

from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Bools = NDArray[np.bool_]
Ints = NDArray[np.integer[Any]]
Floats = NDArray[np.floating[Any]]
Array = NDArray[Any]  # only where the dtype varies


@dataclass(frozen=True, eq=False, repr=False)
class Record:
    """A frozen dataclass whose arrays are read-only, after pickling too."""

    def __post_init__(self) -> None:
        for value in vars(self).values():
            if isinstance(value, np.ndarray):
                value.flags.writeable = False

    @classmethod
    def restore(cls, values: dict[str, Any]) -> Self:
        """Rebuild a record from fields that were checked when it was first made."""
        record = object.__new__(cls)
        vars(record).update(values)
        record.__post_init__()
        return record

    def __reduce__(self) -> tuple[Any, ...]:
        return self.restore, ({field.name: getattr(self, field.name) for field in fields(self)},)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self
