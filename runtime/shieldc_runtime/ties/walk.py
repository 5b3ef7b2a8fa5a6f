"""Visit every place in an environment that its model can depend on, and fingerprint each.

The walk starts at **roots**. The first are the attributes of the simulator and its wrappers whose
names are in the scope. Each function met adds its globals, and each object its class. A root is
split into **places**, field by field and entry by entry, for as long as it is small. For
`self.config = Config(slip=0.1)` and a `step` that loads `GRAVITY`, the places are:

    env:step    env:config    env:config.slip    global:GRAVITY    class:Config

What is not split is hashed whole. No path has a file's or a module's name in it.
"""

import os
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from copy import copy
from enum import Enum
from functools import lru_cache, partial
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from shieldc_runtime.core.ties import Scope
from shieldc_runtime.ties import members, tokens
from shieldc_runtime.ties.libraries import is_library_function, library_name, own_bases, real
from shieldc_runtime.ties.tokens import AnyNumber, AnyNumbers
from shieldc_runtime.ties.uses import uses_in_instructions, uses_of
from shieldc_runtime.ties.values import (
    ABSENT,
    ATOMS,
    Opened,
    is_large_and_plain,
    is_standard_generator,
    opened,
)

_ROOM, _MAX_DEPTH, _MAX_ENTRIES = 4096, 6, 64  # of the places of one root
_ACCUMULATORS = (int, float, np.number, AnyNumber, list, set, deque)
_MANY = 100_000  # tokens
_LOGS = (list, set, deque, np.ndarray, AnyNumbers)
_DISPLAY_FIELDS = frozenset({"render_mode", "_np_random_seed"})  # of an environment held by another
_rough_uses = lru_cache(4096)(uses_in_instructions)


class Root(NamedTuple):
    """Where a part of the walk begins."""

    path: str
    read: Callable[[], object]
    has_code: bool  # whether the code that is met from here counts
    layer: object = None  # if this is one of its attributes
    # The value stays for as long as these dictionaries keep their entries under its name.
    holders: Callable[[], Sequence[Mapping[str, Any]]] = tuple

    @property
    def is_attribute(self) -> bool:
        """Whether this is an attribute of the simulator or of a wrapper."""
        return self.layer is not None

    @property
    def name(self) -> str:
        """The attribute or the global that this is."""
        return self.path.partition(":")[2]


class Place(NamedTuple):
    """A value, and where the walk met it."""

    path: str
    name: str  # bare
    value: object
    root: Root
    above: tuple[object, ...]  # the values on the way from the root
    label: object = None  # if its parts are places of their own; else it is hashed whole
    is_state: bool = False


class Definition(NamedTuple):
    """A class as a root: its members, or else its constructors."""

    kind: type
    constructs: bool


class Walk:
    """Finds the roots, the places and the tokens of one environment."""

    def __init__(self, layers: Sequence[object], scope: Scope, wrappers: Sequence[str]) -> None:
        """`layers` are the simulator and then the model's wrappers, whose names are `wrappers`."""
        self.layers, self.scope = layers, scope
        self.roots: list[Root] = []  # It grows as functions and classes are met.
        self.opaque: dict[str, str] = {}  # by path: what the code reads, and cannot be compared
        self.names_met: set[str] = set()  # bare, inside the values that were hashed whole
        self._owners = ["env", *(f"wrapper{at}" for at in range(len(wrappers)))][: len(layers)]
        self._waived = defaultdict[str, frozenset[str]](lambda: scope.may_vary)
        for owner, name in zip(self._owners[1:], wrappers, strict=True):
            self._waived[owner] |= {each.removeprefix(f"{name}.") for each in scope.may_vary}
        self._known: dict[tuple[int, str], tuple[object, int]] = {}
        self._copied: list[Root] | None = None  # the attributes, if the layers are copies
        self._namesakes = defaultdict[str, list[object]](list)

    def add_attributes(self) -> None:
        """Add a root for each attribute of the layers that the code can read, if it has none."""
        scope = self.scope
        for owner, layer in zip(self._owners, self.layers, strict=True):
            names = set(scope.names)
            if scope.unread is not None:
                names |= vars(layer).keys() - scope.unread
            # Code that counts goes first, so that all it reaches counts.
            for name in sorted(names, key=lambda n: (n not in scope.label_methods, n != "step", n)):
                if (id(layer), name) not in self._known:
                    self._known[id(layer), name] = layer, 0
                    self.roots += self._attribute_roots(owner, layer, name)

    @property
    def attributes(self) -> list[Root]:
        """The roots that are attributes of the layers."""
        return (
            [root for root in self.roots if root.is_attribute]
            if self._copied is None
            else self._copied
        )

    def over(self, layers: Sequence[object], paths: Collection[str] | None) -> "Walk":
        """Return a walk over some or all attributes of a copy, whose classes become roots of this."""
        other = copy(self)
        other.layers = layers
        other._copied = [
            root._replace(
                read=partial(
                    members.attribute_of, layer, root.name, is_wrapper=layer is not layers[0]
                ),
                layer=layer,
            )
            for root in self.attributes
            for original, layer in zip(self.layers, layers, strict=True)
            if root.layer is original and (paths is None or root.path in paths)
        ]
        return other

    def add_value(self, path: str, value: object) -> None:
        """Add a root for a value that no layer holds."""
        self.roots.append(Root(path, lambda: value, self.scope.code != "none"))

    def add_class(
        self, kind: type, has_code: bool, *, is_value: bool, has_members: bool = True
    ) -> object:
        """Add the roots of a class, and return a token that stands for it."""
        number = self._number(kind.__name__, kind)
        is_layer = any(kind in type(layer).__mro__ for layer in self.layers)
        constructs = members.may_construct(kind, self.scope, is_value=is_value and not is_layer)
        for owner in ["class"] * has_members + ["new"] * constructs:
            if (id(kind), owner) not in self._known:
                self._known[id(kind), owner] = kind, number
                definition = Definition(kind, owner == "new")
                path = f"{owner}{number or ''}:{kind.__name__}"
                self.roots.append(Root(path, lambda found=definition: found, has_code))  # type: ignore[misc]
        return kind.__name__, number

    def add_globals(self, function: FunctionType, has_code: bool) -> object:
        """Add the roots of what a function loads, and return a token that tells which they are."""
        uses = uses_of(function) if has_code else _rough_uses(function.__code__)
        numbers: list[object] = [
            self._add_global(function.__globals__, name, has_code)
            for name in sorted(uses.global_names)
        ]
        numbers += [self._module(m, has_code) for m in members.imported_by(function, uses)]
        for name in sorted(uses.variables):
            if (id(os.environ), name) not in self._known:
                self._known[id(os.environ), name] = os.environ, 0
                self.roots.append(Root(f"variable:{name}", partial(_variable, name), has_code))
        return numbers

    def is_read(self, name: str) -> bool:
        """Tell whether a step can read the simulator's attribute of this name, and it is not free."""
        return name in self.scope.names and not self._is_free(f"env:{name}", name)

    def places(self, root: Root) -> list[Place]:
        """Split a root into places. Those that are free are left out."""
        value = root.read()
        if self._is_free(root.path, root.name):
            return []
        if (
            root.name in self.scope.added_to
            and isinstance(value, _ACCUMULATORS)
            and root.is_attribute
        ):
            return []
        found: list[Place] = []
        self._split(Place(root.path, root.name, value, root, ()), _ROOM, found)
        return found

    def tokens(self, place: Place) -> list[object]:
        """Describe a place, with all that it holds unless its parts are places themselves."""
        if place.label is not None:
            return [place.label]
        # An object that is met again, as in a cycle, is known by when it was first met.
        seen = {id(value): (-depth, value) for depth, value in enumerate(place.above, 1)}
        waived, steps = self._waived[place.path.partition(":")[0]], place.path.partition(":")[2]
        has_paths = any(name.startswith(f"{steps}.") for name in waived)
        return self._tokens(
            place, [(place.path if has_paths else "", place.name, place.value)], seen
        )

    def _tokens(
        self, place: Place, pending: list[tuple[str, str, Any]], seen: dict[int, tuple[int, object]]
    ) -> list[object]:
        found: list[object] = []
        while pending:
            path, name, value = pending.pop()
            if type(value) in ATOMS:
                found.append(tokens.of_atom(value))
            elif (whole := self._whole(value := real(value), name, place.root)) is not None:
                found += whole
            elif id(value) in seen:
                found.append(("again", seen[id(value)][0]))
            else:
                inside = self._opened(value, place)
                # Plain collections go by content, unless there are so many that one may hold itself.
                if _has_identity(value, inside) or (
                    len(found) > _MANY and type(value) in (list, dict)
                ):
                    seen[id(value)] = len(seen), value
                if inside.style == "opaque":
                    self._note_opaque(place, name, f"a {inside.label}")
                if inside.style == "unordered":
                    each = (self._tokens(place, [("", name, p)], dict(seen)) for p in inside.parts)
                    found.append((inside.label, sorted(map(ascii, each))))
                    continue
                keys, parts = self._parts(path, name, value, inside, place.root)
                found.append((inside.label, keys, len(parts)))
                self.names_met.update(part[1] for part in parts)
                pending += reversed(parts)
        return found

    def _whole(self, value: Any, name: str, root: Root) -> list[object] | None:
        """Return the tokens of a value that is not taken apart, or None for any other."""
        kind, scope = type(value), self.scope
        if name in scope.logs and root.is_attribute and isinstance(value, _LOGS):
            return [("any content",)]
        if kind is AnyNumber or isinstance(value, np.generic):
            return tokens.of_scalar(value, scope)
        if kind is AnyNumbers or (kind is np.ndarray and not value.dtype.hasobject):
            return tokens.of_array(value, scope)
        if value is ABSENT:
            return [("not set",)]
        if is_large_and_plain(value):
            return [("data", tokens.digest(value))]
        for position, layer in enumerate(self.layers):
            if value is layer:
                return [("layer", position)]
        if isinstance(value, type | ModuleType) and library_name(value) is None:
            if isinstance(value, ModuleType):
                return [("module", self._module(value, root.has_code))]
            return [("class", self.add_class(value, root.has_code, is_value=True))]
        return None

    def _opened(self, value: Any, place: Place) -> Opened:
        """Take a value apart. Its label also stands for its class, or for its code."""
        kind, has_code = type(value), place.root.has_code
        if kind is Definition:
            return self._opened_class(*value)
        inside = opened(value)
        if kind is FunctionType and not is_library_function(value):
            loaded = self.add_globals(value, has_code)
            if has_code and (escape := uses_of(value).escape):
                self.opaque["env:step"] = f"code that uses `{escape}`, in {value.__name__}"
            return inside._replace(label=(uses_of(value).code_hash, loaded) if has_code else "code")
        if own_bases(kind):
            return inside._replace(
                label=(inside.label, self.add_class(kind, has_code, is_value=False))
            )
        if not has_code and library_name(value) is not None:
            return inside._replace(label="code")
        return inside

    def _opened_class(self, kind: type, constructs: bool) -> Opened:
        is_layer = any(kind in type(layer).__mro__ for layer in self.layers)
        found = (
            members.constructors(kind)
            if constructs
            else members.class_members(kind, self.scope, is_layer=is_layer)
        )
        label = is_layer, [base.__name__ for base in own_bases(kind)]
        return Opened("entries", label, list(found.values()), list(found))

    def _parts(
        self, path: str, name: str, value: object, inside: Opened, root: Root
    ) -> tuple[list[object], list[tuple[str, str, Any]]]:
        """Return the keys of the parts that are not free, and each one's path, name and value."""
        if not inside.keys:
            paths = (f"{path}.{at}" if path else "" for at in range(len(inside.parts)))
            parts = [(inner, name, part) for inner, part in zip(paths, inside.parts, strict=True)]
            return [], [part for part in parts if not (path and self._is_free(part[0], ""))]
        is_fields = inside.style == "fields"
        # As in the snapshots that the names come from, entries under text count as attributes.
        has_names = isinstance(value, dict) and len(inside.keys) <= _MAX_ENTRIES
        has_names = has_names and all(type(key) is str and key for key in inside.keys)
        is_copied = is_fields and root.is_attribute and not _is_frozen(value)
        keys, parts = list[object](), []
        for key, part in zip(inside.keys, inside.parts, strict=True):
            inner = key if is_fields else f"{name}.{key}" if has_names else name
            inner_path = f"{path}.{key}" if path else ""
            if is_fields and self._is_incidental(key, part, is_copied):
                continue
            if not self._is_free(inner_path, inner if is_fields or has_names else str(key), False):
                keys.append(key)
                parts.append((inner_path, inner, part))
        return keys, parts

    def _split(self, place: Place, room: int, found: list[Place]) -> None:
        value, root, scope = real(place.value), place.root, self.scope
        place = place._replace(value=value)
        if place.path in scope.state_paths or (
            root.is_attribute and place.name in scope.state_names
        ):
            found.append(place._replace(is_state=True))
            return
        if root.is_attribute and isinstance(value, type) and library_name(value) is None:
            # A class that serves as a config has its members where people look for them.
            self.add_class(value, root.has_code, is_value=True, has_members=False)
            place = place._replace(value=(value := Definition(value, False)))
        is_leaf = type(value) in ATOMS or len(place.above) >= _MAX_DEPTH
        if is_leaf or not self._may_split(value, place):
            found.append(place)
            return
        inside = self._opened(value, place)
        if len(inside.parts) > room or not _is_worth_splitting(value, inside):
            found.append(place)
            return
        keys, parts = self._parts(place.path, place.name, value, inside, root)
        at, above, unsteady = len(found), (*place.above, value), set()
        found.append(place)
        for path, name, part in parts:
            first = len(found)
            self._split(Place(path, name, part, root, above), room // len(parts), found)
            if found[first].is_state and inside.style == "fields":
                unsteady.add(name)  # It may also come and go.
        keys = [key for key in keys if key not in unsteady]
        is_waived_code = not root.has_code and isinstance(value, FunctionType | Definition)
        found[at] = place._replace(label="code" if is_waived_code else (inside.label, keys))

    def _may_split(self, value: object, place: Place) -> bool:
        is_whole = isinstance(
            value, np.ndarray | np.generic | type | ModuleType | AnyNumber | AnyNumbers
        )
        if (
            is_whole
            or value is ABSENT
            or (place.name in self.scope.logs and place.root.is_attribute)
        ):
            return False
        if isinstance(value, list | tuple | dict) and len(value) > _MAX_ENTRIES:
            return False
        return not any(value is other for other in (*place.above, *self.layers))

    def _is_free(self, path: str, name: str, is_attribute: bool = True) -> bool:
        scope, (owner, _, steps) = self.scope, path.partition(":")
        if path in scope.free_paths or (steps and steps in self._waived[owner]):
            return True
        if is_attribute and name in scope.free_names and owner in self._owners:
            return True
        return bool(scope.ignored) and not scope.ignored.isdisjoint(name.split("."))

    def _is_incidental(self, field: str, value: object, is_copied: bool) -> bool:
        if field == "_np_random":
            return value is None or is_standard_generator(value)
        if field in _DISPLAY_FIELDS and field not in self.scope.names:
            return True
        return is_copied and field in self.scope.free_names

    def _note_opaque(self, place: Place, name: str, what: str) -> None:
        if name.partition(".")[0] in self.scope.names or name == place.root.name:
            self.opaque[place.path] = what

    def _attribute_roots(self, owner: str, layer: object, name: str) -> Iterator[Root]:
        scope = self.scope
        is_spoken_for = members.is_method(layer, name) and name not in scope.label_methods
        has_code = scope.code == "all" or (scope.code == "beside the table" and not is_spoken_for)
        read = partial(members.attribute_of, layer, name, is_wrapper=owner != "env")
        yield Root(f"{owner}:{name}", read, has_code, layer, partial(members.holders, layer, name))
        if name in scope.inherited:
            yield Root(f"{owner}:{name}'", partial(_overridden, layer, name), has_code, layer)

    def _add_global(self, namespace: dict[str, Any], name: str, has_code: bool) -> int:
        if (id(namespace), name) not in self._known:
            number = self._number(f"global {name}", members.global_of(namespace, name))
            self._known[id(namespace), name] = namespace, number
            read = partial(members.global_of, namespace, name)
            self.roots.append(
                Root(f"global{number or ''}:{name}", read, has_code, None, lambda: [namespace])
            )
        return self._known[id(namespace), name][1]

    def _module(self, module: ModuleType, has_code: bool) -> object:
        names = members.module_members(module, self.scope)
        numbers = [(name, self._add_global(vars(module), name, has_code)) for name in names]
        return numbers if has_code else None

    def _number(self, name: str, value: object) -> int:
        """Tell apart the values that go by one name, as in two modules, in the order met."""
        namesakes = self._namesakes[name]
        for number, other in enumerate(namesakes):
            if other is value or (
                type(value) in ATOMS and type(other) is type(value) and other == value
            ):
                return number
        namesakes.append(value)
        return len(namesakes) - 1


def _variable(name: str) -> object:
    return os.environ.get(name, ABSENT)


def _overridden(layer: object, name: str) -> object:
    """Return what `super()` can find under a name."""
    return tuple(members.declarations(type(layer), name)[1:]) or ABSENT


def _is_worth_splitting(value: object, inside: Opened) -> bool:
    """Tell whether people would name a value's parts one by one."""
    if inside.style == "fields" or isinstance(value, FunctionType | Definition):
        return inside.style in ("fields", "entries")
    are_steps = all("." not in str(key) for key in inside.keys)
    if inside.style == "entries" and are_steps and all(type(key) is str for key in inside.keys):
        return True
    holds_objects = any(
        own_bases(type(part)) and not isinstance(part, tuple | Enum) for part in inside.parts
    )
    return inside.style in ("entries", "items") and are_steps and holds_objects


def _is_frozen(value: object) -> bool:
    return bool(getattr(getattr(type(value), "__dataclass_params__", None), "frozen", False))


def _has_identity(value: object, inside: Opened) -> bool:
    """Tell whether it can matter that a value is this very object, and not an equal one."""
    is_data = isinstance(value, tuple | list | dict | set | frozenset | Enum) or _is_frozen(value)
    return not is_data and (inside.style == "fields" or len(inside.parts) > 0)
