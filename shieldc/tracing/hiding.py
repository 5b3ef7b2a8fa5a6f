"""What takes the place of an attribute whose value is to be shown not to matter."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from math import inf
from typing import Any, NoReturn, TypeVar

import numpy as np

from shieldc.tracing.arrays import UnknownArray
from shieldc.tracing.signals import Untraceable, active
from shieldc_runtime import ModelError
from shieldc_runtime.ties.libraries import StandIn
from shieldc_runtime.ties.values import ABSENT

T = TypeVar("T")

NUMBERS = frozenset({
    int, float, np.float16, np.float32, np.float64, np.int8, np.int16, np.int32, np.int64,
})  # fmt: skip
COLLECTIONS = frozenset({list, set, deque, np.ndarray, UnknownArray})


@dataclass(frozen=True)
class Settings:
    """What has been learnt about how to trace one simulator. Attributes go by their bare names.

    An attribute that differs between arrivals at one state is first taken away (`absent`), which
    works if nothing reads it. Then it is left `unknown`, at first whatever its value and then
    within a range. If that fails too, it is `exact`: each of its values is explored. One that
    then keeps growing is `capped`: it is unknown again from some value up.
    """

    absent: frozenset[str] = frozenset()
    unknown: dict[str, tuple[float, float]] = field(default_factory=dict)
    exact: frozenset[str] = frozenset()
    capped: frozenset[str] = frozenset()
    carried: frozenset[str] = frozenset()  # seen to outlast a reset
    unshared: frozenset[str] = frozenset()  # large values that the code writes to
    needs_chances: bool = False  # whether probabilities count, as for a `risk`
    has_stand_ins: bool = False
    has_loops: frozenset[str] = frozenset()  # among `step` and `reset`

    def hiding(self, names: frozenset[str], read: frozenset[str]) -> "Settings":
        """Take the next step for attributes that have been seen to differ. Some are `read`."""
        names = names - self.exact - self.unknown.keys()
        entries = {name for name in names if "." in name}  # Only an attribute can be taken away.
        unknown = names & (read | self.absent | entries)
        return replace(
            self,
            absent=(self.absent | names) - unknown,
            unknown=self.unknown | dict.fromkeys(unknown, (-inf, inf)),
        )

    def capping(self, name: str, cap: float) -> "Settings":
        """Treat all values of an attribute from `cap` up as one."""
        return replace(self, capped=self.capped | {name}, unknown=self.unknown | {name: (cap, inf)})

    def revealing(self, names: frozenset[str]) -> "Settings":
        """Take the next step for attributes that turn out to be needed."""
        unknown = {name: found for name, found in self.unknown.items() if name not in names}
        return replace(
            self,
            absent=self.absent - names,
            unknown=unknown | dict.fromkeys(names & self.absent, (-inf, inf)),
            exact=self.exact | (names - self.absent),
        )


class Retry(Exception):
    """The work must begin again, with other settings."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.settings = settings


def retrying(attempt: Callable[[Settings], T], settings: Settings) -> tuple[T, Settings]:
    """Call `attempt` until it raises no `Retry`. Return its result, and the settings it had."""
    while True:
        try:
            return attempt(settings), settings
        except Retry as retry:
            if retry.settings == settings:
                raise ModelError("the simulator cannot be copied faithfully.") from retry
            settings = retry.settings


class Hidden:
    """In a snapshot, a value of this type that is not known. There is one for each type."""

    def __init__(self, kind: type) -> None:
        self.kind = kind

    def __reduce__(self) -> tuple[Any, ...]:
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
        if instance is not None and getattr(active, "path", None):
            raise Untraceable("it reads a hidden attribute", [self._name])
        raise AttributeError(self._name)


class Log:
    """A collection whose content is not known. The code may add to it, and do nothing else."""

    __array_ufunc__ = None

    def __init__(self, name: str, kind: type) -> None:
        vars(self).update(name=name, kind=kind)

    def _same(self, *arguments: object) -> "Log":
        return self

    def _refuse(self, *arguments: object, **options: object) -> NoReturn:
        raise Untraceable("it reads a hidden collection", [self.name])

    def __getitem__(self, index: object) -> "Log":
        return self if self.kind is np.ndarray else self._refuse()  # as in `visits[cell] += 1`

    def __getattr__(self, name: str) -> Any:
        if name in ("append", "appendleft", "extend", "add", "update", "clear", "fill"):
            return lambda *arguments: None
        return self._same if name == "copy" else self._refuse()

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return self.kind

    __setitem__ = __iadd__ = __isub__ = __add__ = __radd__ = __copy__ = __deepcopy__ = _same
    __len__ = __iter__ = __contains__ = __bool__ = __eq__ = __ne__ = __hash__ = _refuse
    __repr__ = __array__ = __float__ = __index__ = __lt__ = __le__ = __gt__ = __ge__ = _refuse
