"""Note which of an environment's own attributes some code reads and assigns, as it runs."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from threading import get_ident
from typing import Any

from shieldc.tracing import swap
from shieldc_runtime.ties.libraries import StandIn
from shieldc_runtime.ties.values import ABSENT


class Accesses:
    """The names of the attributes that were used, on any layer of an environment."""

    def __init__(self) -> None:
        self.read, self.assigned = set[str](), set[str]()
        self._read_first = set[str]()  # in some run, before that run had assigned them
        self._assigned_in_run = set[str]()

    def begin_run(self) -> None:
        """Start noting one more run of some code."""
        self._assigned_in_run.clear()

    def note_read(self, name: str) -> None:
        """Note that an attribute is being read."""
        self.read.add(name)
        if name not in self._assigned_in_run:
            self._read_first.add(name)

    def note_assignment(self, name: str) -> None:
        """Note that an attribute is being assigned."""
        self.assigned.add(name)
        self._assigned_in_run.add(name)

    def assigned_first(self) -> set[str]:
        """Name the attributes that were read, but only after the same run had assigned them."""
        return self.read - self._read_first


@contextmanager
def spying(layers: Sequence[object], accesses: Accesses) -> Iterator[None]:
    """Note what this thread does to the layers, and to any copy of one, inside the block."""
    accesses.begin_run()
    with ExitStack() as undo:
        for kind in dict.fromkeys(map(type, layers)):
            swap(
                undo, kind, "__getattribute__", _Hook(kind, "__getattribute__", accesses.note_read)
            )
            swap(undo, kind, "__setattr__", _Hook(kind, "__setattr__", accesses.note_assignment))
        yield


class _Hook(StandIn):
    """Takes the place of one of a class's two methods for attributes, and notes their names."""

    def __init__(self, kind: type, method: str, note: Callable[[str], None]) -> None:
        self.stands_for = vars(kind).get(method, ABSENT)
        usual, thread = getattr(kind, method), get_ident()

        def noting(instance: object, name: str, *value: object) -> object:
            if get_ident() == thread:
                note(name)
            return usual(instance, name, *value)

        self._noting = noting

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self._noting.__get__(instance, owner)
