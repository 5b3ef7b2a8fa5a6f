"""Read states and variants out of the machine's memory, as keys, labels and snapshots."""

from collections.abc import Iterator

import numpy as np

from shieldc.interpret.compiled import Machine, kernel
from shieldc.simulator.reading import StepReader
from shieldc.sources.classes import Classes, LabelClasses, united, unlabelled, where
from shieldc.sources.explore.found import Standing, Visit
from shieldc.sources.explore.keys import Keys
from shieldc.sources.explore.writing import CodeWriter
from shieldc_runtime.core.records import Bools

_BLOCK = 1 << 17  # keys


class Memory:
    """A variant goes by its position in the queue, and a state by its number or by its record."""

    def __init__(self, machine: Machine, writer: CodeWriter, reader: StepReader) -> None:
        self._machine, self._writer, self._reader = machine, writer, reader

    def visit(self, position: int) -> Visit:
        """Return a variant, with its state."""
        queue = self._machine.queue
        words = queue[position + 1 :][: self._size(position)].tolist()
        state = self._machine.records.item(self.record_of(position) - kernel.VALUE) - 1
        return state, self._writer.snapshot_of(words)

    def standing(self, position: int) -> Standing:
        """Return a variant, with its key and its labels."""
        state, snapshot = self.visit(position)
        (key,), labels = self.keys_and_labels(slice(state, state + 1))
        return Standing(key, labels.values[labels.codes[0]], snapshot)

    def positions(self) -> Iterator[int]:
        """Yield every variant."""
        position = 1
        while position < self._machine.count(kernel.QUEUE_END):
            yield position
            position += 1 + self._size(position)

    def record_of(self, position: int) -> int:
        """Return the record of a variant's state."""
        return int(self._machine.queue.item(position))

    def frame_of(self, position: int) -> int:
        """Return the address of a variant's frame."""
        return int(self._machine.queue.item(position + 1))

    def first_variant(self, record: int) -> int:
        """Return a state's first variant, or 0 if it has none."""
        return int(self._machine.records.item(record - kernel.FIRST_VARIANT))

    def are_live(self) -> Bools:
        """Tell which states have a variant."""
        found: Bools = self._machine.records[self._machine.states - kernel.FIRST_VARIANT] > 0
        return found

    def key(self, state: int) -> str:
        """Return one state's key."""
        return self.keys_and_labels(slice(state, state + 1))[0][0]

    def keys_and_labels(self, states: slice = slice(None)) -> tuple[tuple[str, ...], LabelClasses]:
        """Return the keys and the labels of some states, or of all."""
        machine, label_sets = self._machine, list(self._writer.label_sets)
        records, texts = machine.states[states], list[str]()
        compared = np.zeros((len(self._reader.comparisons), len(records)), bool)
        for start in range(0, len(records), _BLOCK):
            block = records[start : start + _BLOCK]
            kinds, found = machine.records[block], np.empty(len(block), object)
            for kind, layout in self._writer.layouts.items():
                if len(own := np.flatnonzero(kinds == kind)):
                    keys = Keys.read(layout, machine.records, block[own], machine.words)
                    found[own] = keys.texts()
                    for row, holds in zip(compared, keys.compared(self._reader), strict=True):
                        row[start + own] = holds
            texts += found.tolist()
        codes = machine.records[records - kernel.LABELS].astype(np.min_scalar_type(len(label_sets)))
        of_comparisons = map(where, self._reader.comparisons, compared)
        labels = united([unlabelled(len(records)), Classes(codes, label_sets), *of_comparisons])
        return tuple(texts), labels

    def _size(self, position: int) -> int:
        return self._writer.size_of(self.frame_of(position))
