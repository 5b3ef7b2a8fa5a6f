"""Which labels hold in each state and on each outcome."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from shieldc_runtime.core.errors import ModelError
from shieldc_runtime.core.records import Ints, Record

LabelFn = Callable[[Any], Iterable[str]]


class Letter(NamedTuple):
    """The labels of an outcome's target, and those of the transition itself, each sorted."""

    state: tuple[str, ...]
    transition: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False, repr=False)
class Labelling(Record):
    """Says which letter, or set of labels, each state and each outcome of a model has."""

    letters: tuple[Letter, ...]  # the L letters that occur, sorted
    of_state: Ints  # [S]: the letter of a state's own labels
    of_outcome: (
        Ints | None
    )  # [E]; the letter at each outcome's first target; None if it is that state's

    @cached_property
    def sets(self) -> tuple[frozenset[str], ...]:
        """The labels of each letter, as one set."""
        return tuple(frozenset(letter.state + letter.transition) for letter in self.letters)

    @cached_property
    def resting(self) -> Ints:
        """For each letter, the letter that has its state labels and no transition labels."""
        index = {letter: position for position, letter in enumerate(self.letters)}
        return np.array([index[Letter(letter.state)] for letter in self.letters])

    @cached_property
    def joined(self) -> Ints:
        """At `[i, j]`, the letter with the transition labels of `i` and the state labels of `j`.

        Only a model whose outcomes have several targets is sure to have all of those letters.
        """
        letters = self.letters
        index = {letter: position for position, letter in enumerate(letters)}
        return np.array([[index[Letter(j.state, i.transition)] for j in letters] for i in letters])


def label_set(labels: object) -> frozenset[str]:
    """Return a label function's result as a set of names, or raise `ModelError`."""
    if isinstance(labels, str | bytes):
        raise ModelError(
            f"The label function returned the bare string {labels!r}, which would be read letter "
            f"by letter. Return a set of names, such as {{{labels!r}}}."
        )
    if isinstance(labels, Mapping) or not isinstance(labels, Iterable):
        raise ModelError(
            f"The label function returned {labels!r}. Return the names of the labels that hold, "
            "as a set (an empty one if none does)."
        )
    names = list(labels)
    for name in names:
        if not isinstance(name, str):
            raise ModelError(f"The label function returned {name!r}. Label names are strings.")
    return frozenset(map(str.__str__, names))


def classify(results: Iterable[Any]) -> tuple[Ints, list[frozenset[str]]]:
    """Return a number for each result of a label function, and the distinct sets so numbered."""
    seen: dict[frozenset[str], int] = {}
    codes = []
    for labels in results:
        try:
            code = seen[frozenset(labels)] if type(labels) in _COLLECTIONS else None
        except (KeyError, TypeError):
            code = None
        codes.append(seen.setdefault(label_set(labels), len(seen)) if code is None else code)
    return np.array(codes, np.min_scalar_type(len(seen))), list(seen)


_COLLECTIONS = frozenset({set, frozenset, list, tuple})
