"""Keep keys as rows of the machine's words, and turn those into text and labels, many at a time.

The key `((3, 4), 'north')` is a **layout**, `((..., ...), ...)`, and a word for each gap.
"""

from collections import deque
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from shieldc.interpret.compiled import LARGEST, Words
from shieldc.simulator.reading import OPERATORS, StepReader, holds
from shieldc.spec.formula import Comparison
from shieldc.tracing import Traced, TracedArray, has_traced, settled
from shieldc_runtime.core.records import Bools, Ints
from shieldc_runtime.core.states import plain_key

Layout = Any

_MARK = "\0traced"


def flattened(key: object) -> tuple[Layout, list[Any]]:
    """Return a key's layout, and what is in its gaps: traced numbers, and plain values."""
    traced: dict[str, Traced] = {}

    def marked(part: Any) -> object:
        if type(part) is Traced:
            traced[mark := f"{_MARK}{len(traced)}"] = part
            return mark
        if type(part) is TracedArray:
            return marked(part.items.tolist())
        if issubclass(type(part), Mapping):
            return {settled(name): marked(item) for name, item in part.items()}
        if issubclass(type(part), tuple | list | deque):
            return list(map(marked, part))
        return settled(part) if has_traced(part) else part

    def layout(part: Any) -> Layout:
        if type(part) is tuple:
            return tuple(map(layout, part))
        parts.append(traced.get(part, part))
        return ...

    parts: list[Any] = []
    return layout(plain_key(marked(key))), parts


@cache
def _size(layout: Layout) -> int:
    return 1 if layout is ... else sum(map(_size, layout))


class Keys(NamedTuple):
    """Some keys of one layout."""

    layout: Layout
    columns: list[Ints]  # of words, one for each gap
    size: int
    words: Words

    @classmethod
    def read(cls, layout: Layout, memory: Ints, records: Ints, words: Words) -> "Keys":
        """Gather the keys that have these records."""
        columns = [memory[1 + gap :][records] for gap in range(_size(layout))]
        return cls(layout, columns, len(records), words)

    def texts(self) -> list[str]:
        """Write each key as `ascii` does."""
        first, *others = f"{self.layout!a}\n".split(ascii(...))
        pieces = [_padded([first])[np.zeros(self.size, np.uint8)]]
        for column, after in zip(self.columns, others, strict=True):
            distinct, codes = _distinct(column)
            texts = [f"{self.words.value_of(word)!a}{after}" for word in distinct]
            pieces.append(_padded(texts).take(codes, axis=0))
        return np.hstack(pieces).tobytes().translate(None, b"\0").decode().splitlines()

    def compared(self, reader: StepReader) -> list[Bools]:
        """Tell where each comparison of variables holds."""
        names = [variable.name for variable in reader.variables]
        return [self._holds(test, names) for test in reader.comparisons.values()]

    def _holds(self, test: Comparison, names: list[str]) -> Bools:
        sides = test.left, test.right
        parts = {side: self._part(names.index(side)) for side in sides if isinstance(side, str)}
        if test.operator in ("==", "!=") and all(side in parts for side in sides):
            first, second = (parts[side] for side in sides)  # type: ignore[index]
            is_same = np.full(self.size, first.layout == second.layout)
            for one, other in zip(first.columns, second.columns, strict=False):
                is_same &= one == other
            return is_same if test.operator == "==" else ~is_same
        numbers: list[Any] = []
        for side in sides:
            if not isinstance(side, str):
                numbers.append(side)
                continue
            distinct, codes = _distinct(parts[side].columns[0])
            values = list(map(self.words.value_of, distinct))
            for value in values if parts[side].layout is ... else [parts[side].layout]:
                holds(test, dict.fromkeys(parts, value))  # It raises for what is no number.
            numbers.append(np.array(values, float)[codes])
        return np.broadcast_to(OPERATORS[test.operator](*numbers), self.size).copy()

    def _part(self, at: int) -> "Keys":
        first, layout = _size(self.layout[:at]), self.layout[at]
        return self._replace(layout=layout, columns=self.columns[first : first + _size(layout)])


def _distinct(column: Ints) -> tuple[Sequence[int], Ints]:
    """Return some words that include all of a column's, and the position of each among them."""
    low, high = int(column.min()), int(column.max())
    if high - low < len(column) and low >= -LARGEST:
        return range(low, high + 1), column - low
    distinct, codes = np.unique(column, return_inverse=True)
    return distinct.tolist(), codes


def _padded(texts: list[str]) -> Ints:
    return np.array(texts, "S").view(np.uint8).reshape(len(texts), -1)
