"""Find the objects that can be reached in two ways, of which a snapshot would keep only one."""

import gc
from collections.abc import Iterable
from types import FunctionType, ModuleType

import numpy as np

from shieldc_runtime.ties.values import ATOMS, is_editable

_MAX_OBJECTS = 100_000


def editable_within(values: Iterable[object]) -> set[int]:
    """Return the ids of all that can be edited in some values, with their arrays' bases."""
    seen, found, pending = set[int](), set[int](), list(values)
    while pending and len(seen) < _MAX_OBJECTS:
        value = pending.pop()
        if type(value) in ATOMS or id(value) in seen or isinstance(value, type | ModuleType):
            continue
        seen.add(id(value))
        if is_editable(value):
            found.add(id(value))
        if type(value) is np.ndarray:
            pending.append(value.base)
        elif type(value) is FunctionType:
            pending += value.__closure__ or ()
        elif not ATOMS.issuperset(map(type, inner := gc.get_referents(value))):
            pending += inner
    return found
