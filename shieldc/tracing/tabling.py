"""Put a table in the place of each constant collection that a step can reach."""

from collections.abc import Collection, Iterator
from contextlib import ExitStack
from enum import EnumType

from shieldc.tracing.heap.constants import Constants, is_plain_data, is_read_only
from shieldc.tracing.heap.frames import FrameCopy
from shieldc.tracing.heap.snapshots import Snapshot
from shieldc.tracing.patches.swaps import swap
from shieldc.tracing.paths.stops import is_users
from shieldc.tracing.survey import Survey
from shieldc.tracing.values.tables import Table, is_worth_a_table, table_of


class Tabling:
    """Makes each table once, from a read-only copy, and keeps it for all runs."""

    def __init__(self, survey: Survey, constants: Constants, changing: Collection[str]) -> None:
        """The attributes in `changing` get none."""
        self._survey, self._constants, self._changing = survey, constants, changing
        self._tables: dict[object, tuple[object, Table | None]] = {}  # with what each stands for
        self._shared = {(id(holder), name): holder for holder, name in self._shared_places()}

    def put(self, copy: FrameCopy, frame: Snapshot, undo: ExitStack) -> dict[int, object]:
        """Put tables into a copy, globals and classes. Return each one's original, by its id."""
        originals, read = {}, self._survey.step.scope.names
        for position, attributes, name in copy.unaliased_attributes():
            if name in read and name not in self._changing:
                value = attributes[name]
                is_shared = self._constants.number_of(value) is not None
                table = self._table(id(value) if is_shared else (frame, position), value, name)
                if table is not None:
                    originals[id(table)], attributes[name] = value, table
        for (_, name), holder in self._shared.items():
            value = (holder if isinstance(holder, dict) else vars(holder))[name]
            if (table := self._table(id(value), value, name)) is not None:
                originals[id(table)] = value
                swap(undo, holder, name, table)
        return originals

    def _table(self, identity: object, value: object, name: str) -> Table | None:
        if identity not in self._tables:
            table = None
            if is_worth_a_table(value) and is_read_only(value):
                table = table_of(value)
            elif is_worth_a_table(value) and is_plain_data(value):
                table = table_of(self._constants.frozen(value, name))
            self._tables[identity] = value, table
        return self._tables[identity][1]

    def _shared_places(self) -> Iterator[tuple[object, str]]:
        """Yield the holder and the name of each global and class attribute that a step names."""
        step = self._survey.step
        for function, uses in step.uses.items():
            if is_users(function.__code__.co_filename):
                names = uses.global_names & function.__globals__.keys()
                yield from ((function.__globals__, name) for name in sorted(names))
        for kind in self._survey.classes:
            own = () if isinstance(kind, EnumType) else step.scope.names & vars(kind).keys()
            yield from ((kind, name) for name in sorted(own) if not name.startswith("__"))
