"""Snapshots in which the grid's variables, and numbers that may be anything, are symbols."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations, count
from math import inf
from typing import Any

import numpy as np

from shieldc.tracing import domains
from shieldc.tracing.arrays import ARRAYS, UnknownArray, typed
from shieldc.tracing.assumptions import InertCopy
from shieldc.tracing.copies import Copy
from shieldc.tracing.domains import Domain
from shieldc.tracing.enclosures import OnAxis
from shieldc.tracing.expressions import Node, constant, operation, variable
from shieldc.tracing.hiding import NUMBERS
from shieldc.tracing.linear import TURNS
from shieldc.tracing.snapshots import NO_LEAF, Camera, Snapshot
from shieldc.tracing.unknown import Unknown
from shieldc_runtime import ModelError
from shieldc_runtime.ties.walk.tokens import AnyNumber

Steps = Sequence[tuple[bool, Any]]


@dataclass(frozen=True)
class Symbol:
    """Stands for a number of this type: a variable of the grid, or else any number."""

    kind: type
    axis: int | None = None
    period: float = 0.0
    turns: int = 0
    span: tuple[float, ...] = ()  # the bounds, if it is no variable and has any


def put(holder: Any, path: Steps, value: object, replaced: list[Any] | None = None) -> Any:
    """Set what a variable's path leads to, and return the holder, or a new one if it is immutable.

    An array of numbers that is to hold a symbol is replaced, and added to `replaced`.
    """
    if not path:
        return value
    (is_attribute, key), rest = path[0], path[1:]
    if type(holder) in ARRAYS and not is_attribute:
        if replaced is not None and type(holder) is not UnknownArray:
            replaced.append(holder)
            holder = typed(holder.flat, holder.shape, holder.dtype.type)
        holder.view(np.ndarray)[tuple(key for _, key in path)] = value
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


class SymbolicCamera(Camera):
    """Keeps symbols, and keeps only the bounds of each unknown number."""

    span_of: Callable[[Node], tuple[float, ...]]

    def take_symbolic(self, root: object, replaced: list[Any]) -> Snapshot:
        """Take a snapshot of a copy whose variables have been `put`."""
        self._arrays = {id(array): (array, "") for array in replaced}
        snapshot = self.take(root)
        for (one, name), (other, other_name) in combinations(self._arrays.values(), 2):
            is_held = name == "" or UnknownArray in (type(one), type(other))
            if is_held and np.may_share_memory(one.view(np.ndarray), other.view(np.ndarray)):
                raise ModelError(f"`{other_name}` shares its data with another array. Copy it.")
        return snapshot

    def leaf(self, name: str, value: Any, is_attribute: bool) -> object:
        """Return a symbol for a number that is not known, and else what a camera would."""
        kind, is_hidden = type(value), name in self.settings.unknown
        if kind is Symbol:
            return value
        if is_hidden and (kind is Unknown or kind in NUMBERS):
            return Symbol(value.__class__)
        if kind is Unknown:
            return Symbol(
                value.__class__,
                span=self.span_of(value.node) if name.partition(".")[0] in self._read else (),
            )
        if kind in ARRAYS:
            arrays = vars(self).setdefault("_arrays", {})
            is_replaced = arrays.get(id(value), (None, name))[1] == ""
            arrays[id(value) + is_replaced] = value, name
        has_symbols = kind is list and any(type(item) is Symbol for item in value)
        if kind is UnknownArray or has_symbols or (is_hidden and kind is tuple):
            return NO_LEAF
        return super().leaf(name, value, is_attribute)


class SymbolicCopy(Copy):
    """A copy in which each symbol is an unknown number. There are few runs, so each starts anew."""

    def load(self, snapshot: Snapshot) -> None:
        """Build the copy again."""
        self.snapshot = snapshot
        self._build()

    def _build(self) -> None:
        self._serials = count()
        super()._build()

    def _live(self, at: int, leaf: object) -> object:
        if type(leaf) is not Symbol:
            return super()._live(at, leaf)
        if leaf.axis is None:
            span = (0, 1) if leaf.kind in (bool, np.bool_) else leaf.span
            domain = domains.anything(not issubclass(leaf.kind, float | np.floating), *span)
            return Unknown(variable(("any", next(self._serials)), domain, leaf.kind))
        node = variable("axis", OnAxis(leaf.axis, leaf.axis), leaf.kind)
        if leaf.turns:
            turns = variable(leaf.axis, Domain(-leaf.turns, leaf.turns), float, TURNS)
            node = operation(
                operator.add, node, operation(operator.mul, turns, constant(leaf.period))
            )
        return Unknown(node)


class InertSymbolicCopy(InertCopy):
    """A copy to look at, in which each symbol is its range. A variable has the grid's."""

    def _live(self, at: int, leaf: object) -> object:
        if type(leaf) is not Symbol:
            return super()._live(at, leaf)
        low, high = leaf.span or (-inf, inf)
        return AnyNumber(low, high, leaf.kind)
