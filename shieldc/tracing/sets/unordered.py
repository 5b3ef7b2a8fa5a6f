"""The sets that a traced simulator has. Going through one forks over its orders.

Such a fork is like one on a hidden number: on a grid every side counts, and in a search all must
give the same outcomes. A reset may take any order, since each real start is checked.
"""

from collections.abc import Callable, Iterable, Iterator
from numbers import Number
from types import FrameType
from typing import Any, ClassVar

from shieldc.tracing.paths.run import context, current
from shieldc.tracing.paths.stops import frames_of_run, is_users
from shieldc.tracing.values.records import mapped
from shieldc_runtime.ties.libraries import StandIn

_FLAT = frozenset({int, float, bool, str, type(None)})
MAKERS = "copy", "difference", "intersection", "symmetric_difference", "union"
_OPERATORS = "and", "or", "sub", "xor"
_MERGERS = "difference_update", "intersection_update", "symmetric_difference_update", "update"


class _Unordered(StandIn):
    """What the stand-ins for `set` and `frozenset` have in common."""

    __slots__ = ()
    real: ClassVar[Any]
    has_history = False  # whether this run has made it, just as the real one would be made

    @property
    def stands_for(self) -> Any:  # type: ignore[override]
        """The same members, in a plain set."""
        return self.real(self)

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return self.real

    def __iter__(self) -> Iterator[Any]:
        members: Iterator[Any] = self.real.__iter__(self)
        return _in_any_order(self, members) if _may_show_its_order(self) else members

    def __repr__(self) -> str:
        return repr(self.stands_for)

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return _rebuilt, (self.real, members_of(self))


class UnorderedSet(_Unordered, set[Any]):
    """Stands in for a `set`."""

    real = set

    def pop(self) -> Any:
        """Fork over the members, and remove one."""
        if not self or _has_its_real_order(self) or _asking_frame() is None:
            return set.pop(self)
        self.remove(member := current().in_any_order(_sorted(self)))
        return member


class UnorderedFrozenSet(_Unordered, frozenset[Any]):
    """Stands in for a `frozenset`."""

    real = frozenset


STAND_INS: dict[type, Any] = {set: UnorderedSet, frozenset: UnorderedFrozenSet}


def new_set(real: type, *iterables: Iterable[object]) -> object:
    """Serve a call of `set` or `frozenset`."""
    if _asking_frame() is None:
        return real(*iterables)
    made = STAND_INS[real](*iterables)
    made.has_history = all(map(_is_in_order, iterables))
    return made


def unordered(value: Any) -> Any:
    """Return immutable data with a stand-in for each `frozenset` in it."""
    return value if type(value) in _FLAT else mapped(value, _as_stand_in)


def _as_stand_in(value: Any) -> object:
    if type(value) is frozenset or (type(value) is UnorderedFrozenSet and value.has_history):
        return UnorderedFrozenSet(map(unordered, members_of(value)))
    return value


def members_of(value: Any) -> tuple[Any, ...]:
    """List what a tuple or a set holds, with no fork."""
    return tuple(value.real.__iter__(value) if issubclass(type(value), _Unordered) else value)


def hashes_alike(value: Any) -> bool:
    """Tell whether a value has the same hash in every process."""
    if isinstance(value, tuple | frozenset):
        return all(map(hashes_alike, members_of(value)))
    return isinstance(value, Number) and value == value and not hasattr(value, "_name_")


def _asking_frame() -> FrameType | None:
    """Return the simulator's frame that is running, unless there is none or it is in a reset."""
    frames = () if context.run is None else frames_of_run()
    own = [frame for frame in frames if is_users(frame.f_code.co_filename)]
    return own[0] if own and own[-1].f_code.co_name != "reset" else None


def _may_show_its_order(held: Any) -> bool:
    if len(held) < 2 or (frame := _asking_frame()) is None or _has_its_real_order(held):
        return False
    if current().rules.is_blind_in(frame, members_of(held)):
        current().has_skipped_orders = True
        return False
    return True


def _has_its_real_order(held: Any) -> bool:
    is_as_made = held.has_history and context.run and not context.run.has_skipped_orders
    return bool(is_as_made) and all(map(hashes_alike, members_of(held)))


def _is_in_order(iterable: object) -> bool:
    return not issubclass(type(iterable), _Unordered) or _has_its_real_order(iterable)


def _in_any_order(held: Any, members: Iterator[Any]) -> Iterator[Any]:
    left = _sorted(held)
    for _ in members:  # It raises as the real one does if the set changes meanwhile.
        left.remove(member := current().in_any_order(left))
        yield member


def _sorted(held: Any) -> list[Any]:
    return sorted(members_of(held), key=repr)


def _rebuilt(real: type, members: Iterable[object]) -> object:
    return STAND_INS[real](members)


def _making(real: type, name: str) -> Callable[..., object]:
    def method(self: Any, *others: Any) -> object:
        found = getattr(real, name)(self, *others)
        if found is NotImplemented or _asking_frame() is None:
            return found
        is_reflected = name.removeprefix("__r").rstrip("_") in _OPERATORS
        kind = others[0].__class__ if is_reflected else real  # The left side gives the type.
        return STAND_INS.get(kind, STAND_INS[real])(found)

    return method


def _merging(name: str) -> Callable[..., object]:
    def method(self: UnorderedSet, *others: Any) -> object:
        found = getattr(set, name)(self, *others)
        self.has_history = self.has_history and all(map(_is_in_order, others))
        return found

    return method


for _real, _kind in STAND_INS.items():
    for _name in (*MAKERS, *(f"__{side}{name}__" for name in _OPERATORS for side in ("", "r"))):
        setattr(_kind, _name, _making(_real, _name))
for _name in (*_MERGERS, *(f"__i{name}__" for name in _OPERATORS)):
    setattr(UnorderedSet, _name, _merging(_name))
