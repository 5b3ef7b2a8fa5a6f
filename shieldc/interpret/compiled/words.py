"""Code any immutable value as one of the machine's words."""

from typing import Any

import numpy as np

from shieldc.program.primitives import is_float

LARGEST = 2**30 - 1  # A whole number up to this size is its own word.
_FIRST_OTHER = -(2**31)


class CannotCompile(Exception):
    """The machine cannot do this. The text says what the simulator does."""


class Words:
    """Numbers the values that are not whole numbers, such as floats and texts."""

    def __init__(self) -> None:
        self.others: list[Any] = []
        self._words: dict[object, int] = {}

    def word_of(self, value: Any) -> int:
        """Return the word for a value. The type of a whole number or a truth is not in it."""
        if isinstance(value, int | np.integer | np.bool_):
            if not -LARGEST <= int(value) <= LARGEST:
                raise CannotCompile(f"it computes with {value}, which is over {LARGEST:,}")
            return int(value)
        identity = type(value), value.hex() if isinstance(value, float) else repr(value)
        word = self._words.setdefault(identity, _FIRST_OTHER + len(self.others))
        if word == _FIRST_OTHER + len(self.others):
            self.others.append(value)
        return word

    def value_of(self, word: int, kind: type = int) -> Any:
        """Return the value of a word. A whole number is given this type."""
        if word < -LARGEST:
            return self.others[word - _FIRST_OTHER]
        assert not is_float(kind)
        return kind(word)
