"""Note which of an environment's own attributes some code reads and assigns, as it runs."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from threading import get_ident
from typing import Any, NamedTuple

from shieldc.tracing.swaps import swap
from shieldc_runtime.ties.libraries import StandIn
from shieldc_runtime.ties.values import ABSENT


class Accesses(NamedTuple):
    """The names of the attributes that were used, on any layer of an environment."""

    read: set[str]
    assigned: set[str]


@contextmanager
def spying(layers: Sequence[object], accesses: Accesses) -> Iterator[None]:
    """Note what this thread does to the layers, and to any copy of one, inside the block."""
    with ExitStack() as undo:
        for kind in dict.fromkeys(map(type, layers)):
            swap(undo, kind, "__getattribute__", _Hook(kind, "__getattribute__", accesses.read))
            swap(undo, kind, "__setattr__", _Hook(kind, "__setattr__", accesses.assigned))
        yield


class _Hook(StandIn):
    """Takes the place of one of a class's two methods for attributes, and notes their names."""

    def __init__(self, kind: type, method: str, names: set[str]) -> None:
        self.stands_for, usual, thread = (
            vars(kind).get(method, ABSENT),
            getattr(kind, method),
            get_ident(),
        )

        def noting(instance: object, name: str, *value: object) -> object:
            if get_ident() == thread:
                names.add(name)
            return usual(instance, name, *value)

        self._noting = noting

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self._noting.__get__(instance, owner)
