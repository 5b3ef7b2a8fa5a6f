"""What must hold of a frame's values, for its code to be blind to an order as its text suggests."""

import ast
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum
from functools import reduce
from types import FrameType, ModuleType
from typing import Any

import numpy as np

from shieldc.program.primitives import is_float
from shieldc.program.primitives.registry import KINDS
from shieldc.tracing.sets.unordered import members_of
from shieldc.tracing.values.generators import FORKING
from shieldc_runtime.ties.libraries import real
from shieldc_runtime.ties.values import held_by, is_editable

Chain = tuple[str, ...]  # a variable, and then attributes

_UNKNOWN = object()


@dataclass
class Premises:
    """Names the values that each premise is about."""

    whole: set[Chain] = field(default_factory=set)  # numbers, or collections of them
    counters: set[Chain] = field(default_factory=set)  # whole numbers, or arrays of them
    indexed: set[Chain] = field(default_factory=set)  # keep no order of writing, as a `dict` does
    written: set[Chain] = field(default_factory=set)  # share nothing, nor with what is `read`
    read: set[Chain] = field(default_factory=set)
    generators: set[Chain] = field(default_factory=set)  # that fork
    sorts: bool = False  # whether the members must have a total order

    @property
    def are_none(self) -> bool:
        """Whether the text alone is enough, for members that are texts or numbers."""
        return not (self.whole or self.counters or self.indexed or self.generators)

    def hold(self, frame: FrameType, members: Iterable[object]) -> bool:
        """Tell whether they hold in a frame that is about to go through these members."""
        names = frame.f_globals | dict(frame.f_locals)

        def values(chains: set[Chain]) -> list[Any]:
            return [reduce(_attribute, rest, names.get(first, _UNKNOWN)) for first, *rest in chains]

        return (
            all(map(_is_whole, values(self.whole | self.counters)))
            and not any(
                isinstance(each, list | tuple) for each in values(self.counters - self.indexed)
            )
            and all(map(_keeps_no_order, values(self.indexed)))
            and all(map(_forks, values(self.generators)))
            and (not self.sorts or all(map(_is_ordered, members)))
            and _are_apart(values(self.written), values(self.read - self.written))
        )


def chain_of(node: ast.AST) -> Chain:
    """Return the names in `a.b.c` or `a.b[i]`. Any other expression has a name of no value."""
    while isinstance(node, ast.Subscript):
        node = node.value
    if isinstance(node, ast.Attribute):
        return (*chain_of(node.value), node.attr)
    return (getattr(node, "id", ""),)


def _attribute(value: object, name: str) -> object:
    return getattr(value, name, _UNKNOWN)


def _items(value: Any) -> Iterable[object] | None:
    if isinstance(value := real(value), dict):
        return value.values()
    return members_of(value) if isinstance(value, list | tuple | set | frozenset | range) else None


def _is_whole(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return value.dtype.kind in "biu"
    if (items := _items(value)) is not None:
        return all(map(_is_whole, items))
    return value.__class__ in KINDS and not is_float(value.__class__)


def _keeps_no_order(value: object) -> bool:
    if isinstance(value, list):
        return not any(isinstance(row, dict) for row in value)
    return isinstance(value, np.ndarray)


def _forks(value: object) -> bool:
    is_global = isinstance(value, ModuleType) and value.__name__ in ("random", "numpy.random")
    return is_global or any(each is getattr(value, "traced", value) for each in FORKING.values())


def _is_ordered(value: object) -> bool:
    if isinstance(value, tuple):
        return type(value).__lt__ is tuple.__lt__ and all(map(_is_ordered, value))
    is_plain = value.__class__ in KINDS or isinstance(value, str | bytes | Enum)
    return is_plain and value == value


def _are_apart(written: list[object], read: list[object]) -> bool:
    seen = set[int]()
    for values in ([*read], *([each] for each in written)) if written else ():
        own = {at for at, each in held_by(values, ()).items() if is_editable(each)}
        if not seen.isdisjoint(own):
            return False
        seen |= own
    return True
