"""What takes the place of an attribute whose value is to be shown not to matter."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any, NoReturn

import numpy as np

from shieldc.program.primitives.registry import KINDS, is_truth
from shieldc.tracing.paths.handlers import is_handled
from shieldc.tracing.paths.run import is_tracing
from shieldc.tracing.paths.stops import Untraceable
from shieldc.tracing.sets.unordered import UnorderedSet
from shieldc.tracing.values.arrays import TracedArray
from shieldc_runtime.ties.libraries import StandIn
from shieldc_runtime.ties.values import ABSENT

NUMBERS = frozenset(kind for kind in KINDS if not is_truth(kind))
COLLECTIONS = frozenset({list, set, UnorderedSet, deque, np.ndarray, TracedArray})


class Hidden:
    """In a snapshot, a value of this type that is not known. There is one for each type."""

    def __init__(self, kind: type) -> None:
        self.kind = kind

    def __reduce__(self) -> tuple[object, ...]:
        return hidden, (self.kind,)

    def __repr__(self) -> str:
        return "any value"


_of_type: dict[type, Hidden] = {}


def hidden(kind: type) -> Hidden:
    """Return the one `Hidden` of this type."""
    return _of_type.get(kind) or _of_type.setdefault(kind, Hidden(kind))


class Absent(StandIn):
    """On a class, it notices when an attribute that was taken away is read before it is set."""

    def __init__(self, name: str) -> None:
        self._name, self.stands_for = name, ABSENT

    def __get__(self, instance: object, owner: type) -> NoReturn:
        if instance is not None and is_tracing():
            raise Untraceable("it reads a hidden attribute", [self._name])
        raise AttributeError(self._name)


class Log:
    """A collection whose content is not known. The code may add to it, and do nothing else."""

    __array_ufunc__ = None

    def __init__(self, name: str, kind: type | None) -> None:
        """With no `kind`, it is an item of such an array."""
        vars(self).update(name=name, kind=kind)

    def _same(self, *arguments: object) -> "Log":
        return self

    def _refuse(self, *arguments: object, **options: object) -> NoReturn:
        raise Untraceable("it reads a hidden collection", [self.name])

    def _add(self, *arguments: object) -> None:
        if is_handled():  # The real one may raise.
            self._refuse()

    def _extend(self, *others: Iterable[object]) -> "Log":
        for other in others:
            if issubclass(type(other), Iterator):  # Going through it may move the simulator.
                deque(other, maxlen=0)
        return self

    def __getitem__(self, index: object) -> "Log":
        if self.kind not in (np.ndarray, None) or is_handled():
            self._refuse()
        return Log(self.name, None)  # as in `visits[cell] += 1`

    def __getattr__(self, name: str) -> Any:
        if name in ("append", "appendleft", "add", "clear", "fill"):
            return lambda *arguments: None
        if name in ("extend", "update"):
            return lambda *others: self._extend(*others).clear()
        return self._same if name == "copy" else self._refuse()

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return self.kind or self._refuse()

    __setitem__, __iadd__ = _add, _extend
    __isub__ = __add__ = __radd__ = __copy__ = __deepcopy__ = _same
    __len__ = __iter__ = __contains__ = __bool__ = __eq__ = __ne__ = __hash__ = _refuse
    __repr__ = __array__ = __float__ = __index__ = __lt__ = __le__ = __gt__ = __ge__ = _refuse
