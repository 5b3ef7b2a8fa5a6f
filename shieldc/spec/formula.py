"""The syntax tree of a guard or an LTL formula."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from shieldc import limits
from shieldc_runtime.core.records import Bools

_CONNECTIVES: dict[str, Callable[[list[Bools]], Bools]] = {
    "!": lambda values: ~values[0],
    "&": np.logical_and.reduce,
    "|": np.logical_or.reduce,
    "->": lambda values: ~values[0] | values[1],
    "<->": lambda values: values[0] == values[1],
}


class FormulaError(ValueError):
    """A guard or formula that cannot be used. The caller adds where it stands."""


class Comparison(NamedTuple):
    """A test of state variables. A side that is text names a variable."""

    left: str | float
    operator: str
    right: str | float


@dataclass(frozen=True, eq=False)
class Formula:
    """A node in the syntax tree of a guard or an LTL formula."""

    operator: str  # label, true, false, a connective, or F G U W R M; X[n] is G[n:n]
    operands: tuple["Formula", ...] = ()
    label: str = ""
    bounds: tuple[int, int] | None = None
    comparison: Comparison | None = None  # for a label that is one
    is_quoted: bool = False  # for a label, which is then no operator in disguise
    depth: int = field(init=False)
    is_temporal: bool = field(init=False)

    def __post_init__(self) -> None:
        vars(self)["depth"] = 1 + max((operand.depth for operand in self.operands), default=0)
        vars(self)["is_temporal"] = self.operator in "FGUWRM" or any(
            operand.is_temporal for operand in self.operands
        )
        if self.depth > limits.FORMULA_DEPTH:
            raise FormulaError(
                f"it is nested deeper than the limit of {limits.FORMULA_DEPTH} levels. "
                "X[n], F[a:b] and G[a:b] say the same as long chains of X."
            )

    def walk(self) -> Iterator["Formula"]:
        """Yield this node and every node below it."""
        yield self
        for operand in self.operands:
            yield from operand.walk()

    def left_behind(self) -> Iterator["Formula"]:
        """Yield each guard that follows a temporal operator but is outside it, as b in G a & b."""
        if self.operator in "FGUWRM":
            return
        is_after_one = False
        for operand in self.operands:
            if operand.is_temporal:
                is_after_one = True
                yield from operand.left_behind()
            elif is_after_one:
                yield operand

    def signed_labels(self, sign: int) -> Iterator[tuple[str, int]]:
        """Yield each label with 1 where its truth helps, -1 where it hurts, and else 0.

        `sign` says that of the formula as a whole.
        """
        if self.operator == "label":
            yield self.label, sign
        for position, operand in enumerate(self.operands):
            is_negated = self.operator == "!" or (self.operator == "->" and position == 0)
            inner = 0 if self.operator == "<->" else -sign if is_negated else sign
            yield from operand.signed_labels(inner)

    def labels(self) -> list[str]:
        """Return the names of the labels in the formula, sorted."""
        return sorted({node.label for node in self.walk() if node.operator == "label"})

    def text(self, nested: bool = False) -> str:
        """Write the formula out. With `nested`, an infix formula gets parentheses."""
        operands = [operand.text(nested=True) for operand in self.operands]
        if len(operands) > 1:
            joined = f" {self.operator} ".join(operands)
            return f"({joined})" if nested else joined
        if not operands:
            return self.label or self.operator
        if self.bounds is None:
            return f"{self.operator}{'' if self.operator == '!' else ' '}{operands[0]}"
        first, last = self.bounds
        prefix = f"X[{first}]" if first == last else f"{self.operator}[{first}:{last}]"
        return f"{prefix.replace('X[1]', 'X')} {operands[0]}"

    def guards(self) -> Iterator["Formula"]:
        """Yield the largest parts that speak of just one step."""
        if not self.is_temporal:
            yield self
        for operand in self.operands if self.is_temporal else ():
            yield from operand.guards()

    def holds(self, letters: "Letters") -> Bools:
        """Tell for each letter whether this guard is true of it."""
        if self.operator == "label":
            return letters.with_label(self.label)
        if not self.operands:
            return np.full(len(letters.sets), self.operator == "true")
        values = [operand.holds(letters) for operand in self.operands]
        return _CONNECTIVES[self.operator](values)


class Letters:
    """Sets of labels, arranged so that a guard can be tested on all of them at once."""

    def __init__(self, sets: Sequence[frozenset[str]]) -> None:
        self.sets, self._positions = sets, defaultdict[str, list[int]](list)
        for position, labels in enumerate(sets):
            for label in labels:
                self._positions[label].append(position)

    def with_label(self, label: str) -> Bools:
        """Tell which sets have a label."""
        found = np.zeros(len(self.sets), bool)
        found[self._positions.get(label, [])] = True
        return found
