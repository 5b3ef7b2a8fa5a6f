"""Snapshots that stand for many states at once: their variables and hidden numbers are symbols."""

import operator
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from math import inf
from typing import Any

import numpy as np

from shieldc.program import Constant, Input, Value, constant, distributions, equation, input_of
from shieldc.program.branches import Carried
from shieldc.program.distributions import Distribution
from shieldc.program.primitives import find, is_float, is_truth
from shieldc.program.primitives.registry import KINDS
from shieldc.program.values import Role
from shieldc.tracing.heap.copies import Copy
from shieldc.tracing.heap.hiding import NUMBERS
from shieldc.tracing.heap.snapshots import Snapshot
from shieldc.tracing.heap.snapshotter import NO_LEAF, Snapshotter, Taking
from shieldc.tracing.paths.run import context, current
from shieldc.tracing.values.arrays import TracedArray, has_traced
from shieldc.tracing.values.numbers import Traced, number_of, traced, value_of
from shieldc.tracing.values.shaping import is_small, writable
from shieldc_runtime import ModelError

Steps = Sequence[tuple[bool, Any]]  # of a path: whether each is an attribute, and its name or key


@dataclass(frozen=True)
class Symbol:
    """Stands for an input of the program."""

    role: Role
    name: str
    kind: type
    values: Distribution
    attribute: str = ""
    period: float = 0.0
    turns: int = 0  # by which a variable with a period may have run on, either way
    only: int | None = None  # the one number that a variable of Python's `int` has here

    @property
    def input(self) -> Input:
        """The input itself."""
        return input_of(self.role, self.name, self.kind, self.values, self.attribute)

    @property
    def value(self) -> Value:
        """The number that the simulator has."""
        if not self.turns:
            return self.input
        turns = input_of(
            "turns", f"{self.name}_turns", float, Distribution(-self.turns, self.turns)
        )
        return _applied(
            operator.add, self.input, _applied(operator.mul, turns, constant(self.period))
        )


def _applied(function: Any, *operands: Value) -> Value:
    primitive = find(function, len(operands))
    assert primitive is not None
    return equation(primitive, function, *operands)


def put(holder: Any, path: Steps, value: object, replaced: list[object] | None = None) -> Any:
    """Set what a variable's path leads to, and return the holder, or a new one if it is immutable.

    An array of plain numbers that is to hold a symbol is replaced, and added to `replaced`.
    """
    if not path:
        return value
    (is_attribute, key), rest = path[0], path[1:]
    if isinstance(holder, np.ndarray) and not is_attribute:
        if replaced is not None and type(holder) is np.ndarray:
            replaced.append(holder)
            holder = writable(holder)
        items = holder.items if type(holder) is TracedArray else holder
        items[tuple(key for _, key in path)] = value
        return holder
    inner = getattr(holder, key) if is_attribute else holder[key]
    if (new := put(inner, rest, value, replaced)) is inner:
        return holder
    if isinstance(holder, tuple):
        items = list(holder)
        items[holder._fields.index(key) if is_attribute else key] = new  # type: ignore[attr-defined]
        return tuple.__new__(type(holder), items)
    (object.__setattr__ if is_attribute else operator.setitem)(holder, key, new)
    return holder


class SymbolicSnapshotter(Snapshotter):
    """Keeps symbols, and makes one of each other number that is not known.

    That symbol has the number's bounds, unless those rest on hidden numbers themselves. Then it may
    be anything, and the program says what it is `carried` on as, from which bounds are found later.
    """

    carried: list[Carried]  # of the last snapshot

    def _begun(self, root: object, absent: frozenset[str], *, exactly: bool) -> Taking:
        self.carried, self._names, self._arrays = [], Counter[str](), dict[str, list[Any]]()
        return super()._begun(root, absent, exactly=exactly)

    def take_symbolic(self, root: object, replaced: list[object]) -> Snapshot:
        """Take a snapshot of a copy whose variables have been `put`."""
        snapshot = self.take(root)
        for name, arrays in self._arrays.items():
            if any(np.shares_memory(one, other) for one in arrays for other in replaced):
                raise ModelError(f"`{name}` shares its data with another array. Copy it.")
        return snapshot

    def hidden_constants(self) -> list[tuple[str, float]]:
        """List the known numbers that the last snapshot has hidden, each with its attribute."""
        known = (each for each in self.carried if isinstance(each.value, Constant))
        return [(each.attribute, float(each.value.number)) for each in known]  # type: ignore[attr-defined]

    def leaf(self, name: str, value: Any, is_attribute: bool, index: int | None = None) -> object:
        """Return a symbol for a number that is not known, and else what any snapshot keeps."""
        kind, is_hidden = type(value), name in self.settings.unknown
        if kind is Symbol:
            return value
        if kind is Traced and is_truth(value.value.kind):
            return number_of(value)
        if kind is Traced or (is_hidden and kind in NUMBERS):
            return self._symbol(name, value_of(value), index)
        if kind is np.ndarray:
            self._arrays.setdefault(name, []).append(value)
        has_symbols = kind is list and any(type(item) is Symbol for item in value)
        is_opened = kind is tuple and (is_hidden or has_traced(value))
        if kind is TracedArray or has_symbols or is_opened:
            return NO_LEAF
        return super().leaf(name, value, is_attribute)

    def _stored(self, array: TracedArray, name: str) -> object:
        is_known = all(type(item) in KINDS for item in array.items.flat)
        if is_known and name not in self.settings.unknown:
            return array.plain().copy("F" if np.isfortran(array.items) else "C")
        return array

    def _symbol(self, attribute: str, value: Value, index: int | None) -> Symbol:
        name = attribute if index is None else f"{attribute}[{index}]"
        self._names[name] += 1
        name += "'" * (self._names[name] - 1)
        self._check_count(attribute, value)
        ends = None
        is_unchanged = type(value) is Input and value.name == name
        is_own = is_unchanged or all(each.role != "hidden" for each in value.inputs)
        if (
            is_own
            and attribute not in self.settings.unknown
            and attribute.partition(".")[0] in self._read
        ):
            ends = current().ends(value)
        if is_unchanged and ends is not None:  # The conditions must not narrow it again and again.
            ends = value.inputs[0].distribution.bounds
        values = distributions.anything(not is_float(value.kind), *(ends or (-inf, inf)))
        if values == distributions.anything(not is_float(value.kind)):
            self.carried.append(Carried(attribute, name, value))
        return Symbol("hidden", name, value.kind, values, attribute)


class SymbolicCopy(Copy):
    """A copy in which each symbol is a traced number. There are few runs, so each starts anew."""

    def load(self, snapshot: Snapshot) -> None:
        """Build the copy again."""
        self.snapshot = snapshot
        self._build()

    def _own_array(self, array: Any) -> object:
        """Let a small array of floats take traced numbers, also in methods like `A.dot(x)`."""
        is_symbolic = context.run is not None and context.run.is_symbolic
        return (
            writable(array) if is_symbolic and array.flags.writeable and is_small(array) else array
        )

    def _live(self, at: int, leaf: object) -> object:
        return traced(leaf.value) if type(leaf) is Symbol else super()._live(at, leaf)


def symbols_in(snapshot: Snapshot) -> list[Symbol]:
    """List the symbols in a snapshot."""
    fixed = (item for part in snapshot.shape.parts for item in part.fixed)
    return [leaf for leaf in (*snapshot.leaves, *fixed) if type(leaf) is Symbol]
