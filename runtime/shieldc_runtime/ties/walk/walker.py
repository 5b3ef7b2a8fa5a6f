"""Visit every place in an environment that its model can depend on, and describe each.

A root is split into **places**, field by field and entry by entry, for as long as it is small. For
`self.config = Config(slip=0.1)` and a `step` that loads `GRAVITY`, the places are:

    env:step    env:config    env:config.slip    global:GRAVITY    class:Config

What is not split is written out whole, as a list of **tokens** that is the same in every process.
"""

from collections import defaultdict
from collections.abc import Sequence
from copy import copy
from enum import Enum
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from shieldc_runtime.core.ties import Scope
from shieldc_runtime.ties.code import members
from shieldc_runtime.ties.code.syntax import uses_of
from shieldc_runtime.ties.libraries import is_library_function, library_name, own_bases, real
from shieldc_runtime.ties.values import (
    ABSENT,
    ATOMS,
    Opened,
    is_frozen,
    is_large_and_plain,
    opened,
    without_defaults,
)
from shieldc_runtime.ties.walk import tokens
from shieldc_runtime.ties.walk.parts import MAX_ENTRIES, Part, PartNamer
from shieldc_runtime.ties.walk.roots import Definition, Root, Roots
from shieldc_runtime.ties.walk.tokens import AnyNumber, AnyNumbers

_MAX_PLACES, _MAX_DEPTH = 4096, 6  # of one root
_MANY = 100_000  # tokens. Past these, a plain collection may be holding itself.
_NEVER_SPLIT = (np.ndarray, np.generic, type, ModuleType, AnyNumber, AnyNumbers, type(ABSENT))
_WAIVED_CODE = "code"

Seen = dict[int, tuple[int, object]]  # by id: when an object was first met, and the object


class Place(NamedTuple):
    """A value, and where the walk met it."""

    path: str
    name: str  # bare
    value: object
    root: Root
    above: tuple[object, ...]  # the values on the way from the root
    label: object = None  # if its parts are places of their own; else it is written out whole
    is_state: bool = False


class Walk:
    """Finds the places of one environment, and their tokens."""

    def __init__(self, layers: Sequence[object], scope: Scope, wrappers: Sequence[str]) -> None:
        """`layers` are the simulator and then the model's wrappers, whose names are `wrappers`."""
        self.layers, self.scope, self.wrappers = layers, scope, wrappers
        self.roots, self.namer = Roots(layers, scope), PartNamer(scope, wrappers)
        self.opaque: dict[str, str] = {}  # by path: what the code reads, and cannot be compared
        self.names_met: set[str] = set()  # bare, inside the values that were written out whole

    def over(self, layers: Sequence[object]) -> "Walk":
        """Return a walk over copies of the layers. The classes that it meets are added here."""
        other = copy(self)
        other.layers = layers
        return other

    def places(self, root: Root) -> list[Place]:
        """Split a root into places. Those that are free are left out."""
        value, found = root.read(), list[Place]()
        if not self.namer.is_free_root(root, value):
            self._split(Part(root.path, root.name, value), root, (), _MAX_PLACES, found)
        return found

    def tokens(self, place: Place) -> list[object]:
        """Describe a place, with all that it holds unless its parts are places themselves."""
        if place.label is not None:
            return [place.label]
        if type(place.value) in ATOMS:
            return [tokens.of_atom(place.value)]
        seen = {id(value): (-depth, value) for depth, value in enumerate(place.above, 1)}
        path = place.path if self.namer.waives_inside(place.path) else ""
        return self._written_out(Part(path, place.name, place.value), place, seen)

    def may_be_read(self, place: Place) -> bool:
        """Tell whether code could read a place, which it cannot if it never names that field."""
        is_field = bool(place.above) and not isinstance(place.above[-1], dict | list | tuple)
        is_named = place.name in self.scope.names and place.name not in self.scope.added_to
        lists_fields = self.scope.unread is not None
        return not is_field or is_named or self.scope.has_all_members or lists_fields

    def _split(
        self, part: Part, root: Root, above: tuple[object, ...], room: int, found: list[Place]
    ) -> None:
        """Add the places of a part to `found`. There is `room` for so many."""
        path, name, value, scope = part.path, part.name, real(part.value), self.scope
        if path in scope.state_paths or (root.is_attribute and name in scope.state_names):
            found.append(Place(path, name, value, root, above, is_state=True))
            return
        if root.is_attribute and isinstance(value, type) and library_name(value) is None:
            # A class that serves as a config has its members where people look for them.
            self.roots.add_class(value, root.has_code, is_value=True, with_members=False)
            value = Definition(value, False)
        position = len(found)
        found.append(place := Place(path, name, value, root, above))
        inside = self._opened(value, root) if self._may_split(place) else None
        if inside is None or len(inside.parts) > room or not _has_parts_to_name(value, inside):
            return
        keys, parts = self.namer.parts_of(Part(path, name, value), inside, root)
        for inner in parts:
            first = len(found)
            self._split(inner, root, (*above, value), room // len(parts), found)
            if found[first].is_state and inside.style == "fields":
                keys.remove(inner.name)  # It may also come and go.
        is_waived = not root.has_code and isinstance(value, FunctionType | Definition)
        found[position] = place._replace(label=_WAIVED_CODE if is_waived else (inside.label, keys))

    def _may_split(self, place: Place) -> bool:
        value = place.value
        if type(value) in ATOMS or isinstance(value, _NEVER_SPLIT):
            return False
        if isinstance(value, list | tuple | dict) and len(value) > MAX_ENTRIES:
            return False
        if len(place.above) >= _MAX_DEPTH or self.namer.is_log(place.name, value, place.root):
            return False
        return not any(value is other for other in (*place.above, *self.layers))

    def _written_out(self, whole: Part, place: Place, seen: Seen) -> list[object]:
        found, pending, root = list[object](), [whole], place.root
        while pending:
            path, name, value = pending.pop()
            if type(value) is defaultdict and value is whole.value and name in self.scope.indexed:
                value = without_defaults(value)
            if path and type(value) is np.ndarray and self.namer.waives_inside(path):
                value = value.tolist()
            if type(value) in ATOMS:
                found.append(tokens.of_atom(value))
            elif (known := self._tokens_at_once(value := real(value), name, root)) is not None:
                found += known
            elif id(value) in seen:
                found.append(("again", seen[id(value)][0]))
            elif (inside := self._opened(value, root)).style == "unordered":
                items = (Part("", name, item) for item in inside.parts)
                each = sorted(ascii(self._written_out(item, place, dict(seen))) for item in items)
                found.append((inside.label, each))
            else:
                if _has_identity(value, inside) or (len(found) > _MANY and _is_editable(value)):
                    seen[id(value)] = len(seen), value
                if inside.style == "opaque" and self._can_be_read(name, root):
                    self.opaque[place.path] = f"a {inside.label}"
                keys, parts = self.namer.parts_of(Part(path, name, value), inside, root)
                found.append((inside.label, keys, len(parts)))
                self.names_met.update(part.name for part in parts)
                pending += reversed(parts)
        return found

    def _tokens_at_once(self, value: Any, name: str, root: Root) -> list[object] | None:
        """Return the tokens of a value that is not taken apart, or None for any other."""
        kind = type(value)
        if self.namer.is_log(name, value, root):
            return [("any content",)]
        if kind is AnyNumber or isinstance(value, np.generic):
            return tokens.of_scalar(value, self.scope)
        if kind is AnyNumbers or (kind is np.ndarray and not value.dtype.hasobject):
            return tokens.of_array(value, self.scope)
        if value is ABSENT:
            return [("not set",)]
        if is_large_and_plain(value):
            return [("data", tokens.digest(value))]
        for position, layer in enumerate(self.layers):
            if value is layer:
                return [("layer", position)]
        if isinstance(value, ModuleType) and library_name(value) is None:
            return [("module", self.roots.add_module(value, root.has_code))]
        if isinstance(value, type) and library_name(value) is None:
            return [("class", self.roots.add_class(value, root.has_code, is_value=True))]
        return None

    def _opened(self, value: Any, root: Root) -> Opened:
        """Take a value apart. Its label also stands for its class, or for its code."""
        kind = type(value)
        if kind is Definition:
            return self._opened_class(*value)
        inside = opened(value)
        if kind is FunctionType and not is_library_function(value):
            return inside._replace(label=self._function_label(value, root.has_code))
        if own_bases(kind):
            class_token = self.roots.add_class(kind, root.has_code, is_value=False)
            return inside._replace(label=(inside.label, class_token))
        if not root.has_code and library_name(value) is not None:
            return inside._replace(label=_WAIVED_CODE)
        return inside

    def _function_label(self, function: FunctionType, has_code: bool) -> object:
        loaded = self.roots.add_globals(function, has_code)
        if not has_code:
            return _WAIVED_CODE
        uses = uses_of(function, self.scope.known_code)
        if uses.escape:
            self.opaque["env:step"] = f"code that uses `{uses.escape}`, in {function.__name__}"
        return uses.code_hash, loaded

    def _opened_class(self, kind: type, constructs: bool) -> Opened:
        is_layer = self.roots.is_layer_class(kind)
        if constructs:
            found = members.constructors(kind)
        else:
            found = members.class_members(kind, self.scope, is_layer=is_layer)
        label = is_layer, [base.__name__ for base in own_bases(kind)]
        return Opened("entries", label, list(found.values()), list(found))

    def _can_be_read(self, name: str, root: Root) -> bool:
        scope = self.scope
        return scope.has_all_members or name == root.name or name.partition(".")[0] in scope.names


def _has_parts_to_name(value: object, inside: Opened) -> bool:
    """Tell whether people would name a value's parts one by one."""
    if inside.style == "fields" or isinstance(value, FunctionType | Definition):
        return inside.style in ("fields", "entries")
    if inside.style not in ("entries", "items") or any("." in str(key) for key in inside.keys):
        return False
    if inside.style == "entries" and all(type(key) is str for key in inside.keys):
        return True
    objects = (part for part in inside.parts if not isinstance(part, tuple | Enum))
    return any(own_bases(type(part)) for part in objects)


def _has_identity(value: object, inside: Opened) -> bool:
    """Tell whether it can matter that a value is this very object, and not an equal one."""
    if isinstance(value, Enum):  # Members may hold each other.
        return len(inside.parts) > 1
    is_data = isinstance(value, tuple | list | dict | set | frozenset) or is_frozen(value)
    return not is_data and (inside.style == "fields" or len(inside.parts) > 0)


def _is_editable(value: object) -> bool:
    return isinstance(value, list | dict)
