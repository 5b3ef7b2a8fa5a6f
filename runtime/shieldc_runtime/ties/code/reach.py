"""Find all the code that can run, from some methods of an environment, and the names that it reads.

Start with the name `step`. Look it up on the simulator and its wrappers, and read the names in the
functions found. Look those up in turn, also on every class and module met on the way, until nothing
is new. A name counts on whatever object has it, so this finds too much rather than too little.
"""

import random
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from operator import attrgetter, methodcaller
from types import FunctionType, ModuleType
from typing import Any

import gymnasium as gym
import numpy as np

from shieldc_runtime.core.ties import KnownCode, Scope
from shieldc_runtime.ties.code import members
from shieldc_runtime.ties.code.syntax import uses_of
from shieldc_runtime.ties.code.uses import SELF, UNKNOWN, Uses
from shieldc_runtime.ties.libraries import is_library_function, library_name, own_bases, real
from shieldc_runtime.ties.values import ATOMS, fields_of, is_editable, is_large_and_plain, opened

# The method that each of Gymnasium's base classes calls from its own `step`.
_HOOKS = {
    gym.ActionWrapper: "action",
    gym.ObservationWrapper: "observation",
    gym.RewardWrapper: "reward",
}
_LAYER_NAMES = frozenset({"env", "aec_env", "unwrapped"})
# Code that computes a name is not taken to mean one of these.
_NEVER_COMPUTED = frozenset({"close", "metadata", "reset", "spec", "_np_random_seed"})
GLOBAL_GENERATORS = (random.random.__self__, np.random.random.__self__)  # type: ignore[attr-defined]


class Reach:
    """All that some methods of an environment, and some functions, can come to run and read."""

    def __init__(
        self,
        layers: Sequence[object],
        names: Iterable[str],
        values: Iterable[object] = (),
        *,
        closed: Collection[object] = (),
        info_keys: Collection[str] | None = None,
        known: KnownCode | None = None,
    ) -> None:
        """Search from `names` on the `layers`, and from other `values`, but never into `closed`.

        The layers are the simulator and then its wrappers. If `info_keys` are given, nothing
        outside reads any other entry of a step's `info`.
        """
        self.uses: dict[FunctionType, Uses] = {}
        self.classes: dict[type, bool] = {}  # and whether code could call each
        self.seen: dict[int, object] = {id(value): value for value in (*layers, *closed)}
        self.draws_globally = False
        self._layers, self._modules = layers, list[ModuleType]()
        self._layer_ids, self._layer_holders = set(map(id, layers)), set(_LAYER_NAMES)
        self._info_keys, self._known, self._holds_getattr = info_keys, known, False
        self._given = {*names, *members.implicit_methods(layers)}
        self._given |= {
            name for base, name in _HOOKS.items() if any(isinstance(w, base) for w in layers)
        }
        self.scope = Scope()
        self._visit(values)
        while (scope := self._scope()) != self.scope:
            self.scope = scope
            while self._visit(self._named_values()):
                pass

    def union(self, field: str) -> frozenset[str]:
        """Return the names in one field of `Uses`, over all the functions."""
        return frozenset().union(*(getattr(uses, field) for uses in self.uses.values()))

    def _visit(self, values: Iterable[object]) -> bool:
        """Go through values and all that they hold. Tell whether that led to any more code."""
        pending, before = list(values), self._size()
        while pending:
            value = real(pending.pop())
            if type(value) in ATOMS:
                continue
            if isinstance(value, type) and value in own_bases(value):
                self.classes[value] = True
            if id(value) not in self.seen:
                self.seen[id(value)] = value
                pending += self._parts(value)
        return self._size() > before

    def _size(self) -> int:
        return len(self.uses) + len(self._modules) + len(self.classes) + sum(self.classes.values())

    def _parts(self, value: object) -> Iterable[object]:
        owner = getattr(value, "__self__", None) if callable(value) else value
        if value is random or value is np.random or any(owner is g for g in GLOBAL_GENERATORS):
            self.draws_globally = True
        if type(value) in (attrgetter, methodcaller):
            self._given.update(_names_in_getter(value))
        self._holds_getattr |= any(value is each for each in (getattr, hasattr, vars, attrgetter))
        if isinstance(value, np.generic | type) or library_name(value) is not None:
            return ()
        if isinstance(value, ModuleType):
            self._modules.append(value)
            return ()
        is_array = type(value) is np.ndarray and not value.dtype.hasobject
        if is_array or is_large_and_plain(value):
            return ()
        if own_bases(type(value)):
            self.classes.setdefault(type(value), False)
        found = opened(value)
        if found.style == "fields":
            held = zip(found.keys, found.parts, strict=True)
            self._layer_holders |= {key for key, part in held if id(part) in self._layer_ids}
        if type(value) is FunctionType and not is_library_function(value):
            return [*found.parts, *self._globals(value)]
        return found.parts

    def _globals(self, function: FunctionType) -> list[object]:
        self.uses[function] = uses = uses_of(function, self._known)
        found = {name: members.global_of(function.__globals__, name) for name in uses.global_names}
        for name, value in found.items():
            if name in uses.called and isinstance(value, type) and self._is_layer_class(value):
                self._given.add("__init__")
            self.draws_globally |= value is np and uses.uses_numpy_random
        # The function's own calls of `getattr` and the like have been read more exactly.
        loaded = [value for value in found.values() if value is not attrgetter]
        return [*loaded, *members.imported_by(function, uses)]

    def _named_values(self) -> Iterator[object]:
        """Yield what the names found so far stand for."""
        scope = self.scope
        for position, layer in enumerate(self._layers):
            for name in sorted(scope.names):
                yield members.attribute_of(layer, name, is_wrapper=position > 0)
                yield from members.behind(layer, name, scope)
                if name == "__init__":
                    yield from members.declarations(type(layer), name)
        for kind, is_value in list(self.classes.items()):
            is_layer = self._is_layer_class(kind)
            yield from members.class_members(kind, scope, is_layer=is_layer).values()
            if members.may_construct(kind, scope, is_value=is_value and not is_layer):
                yield from members.constructors(kind).values()
        for module in list(self._modules):
            namespace = vars(module)
            yield from (namespace[name] for name in members.module_members(module, scope))

    def _scope(self) -> Scope:
        read, added_to = self.union("read") | self._reported() | self._given, self.union("added_to")
        drawn_with, stored_to_draw = self._display()
        if not stored_to_draw.isdisjoint(read):  # Drawing changes what a step reads.
            self._given |= drawn_with
            read |= drawn_with
        unread = None
        if self._may_compute_any_attribute():
            present = {name for layer in self._layers for name in _own_names(layer)}
            unread = _NEVER_COMPUTED | stored_to_draw | {"render_mode"}
            unread |= {name for name in present if "render" in name or name.startswith("__")}
            unread -= read
            read |= present - unread
        return Scope(
            names=read | added_to,
            added_to=added_to - read,
            inherited=self.union("inherited"),
            indexed=self._only_indexed(),
            unread=unread,
            has_all_members=self._holds_getattr
            or any(uses.looked_up_in for uses in self.uses.values()),
        )

    def _only_indexed(self) -> frozenset[str]:
        if not any(type(value) is defaultdict for value in self.seen.values()):
            return frozenset()
        return self.union("indexed") - self.union("whole") - self.union("optional")

    def _reported(self) -> set[str]:
        """Name the attributes that go into `info`, and count all the same."""
        entries = {entry for uses in self.uses.values() for entry in uses.reported}
        if self._info_keys is None or any(uses.opens_info for uses in self.uses.values()):
            return {name for _, name in entries}
        read = self.union("keys").union(self._info_keys)
        return {name for key, name in entries if key in read or self._methods(name)}

    def _display(self) -> tuple[frozenset[str], frozenset[str]]:
        """Return the names that the environment reads in order to draw, and those it assigns."""
        read, stored = self.union("displayed"), set(self.union("stored_to_display"))
        namespaces = [function.__globals__ for function in self.uses]
        pending = list(read | {"render"} if self._may_compute_any_attribute() else read)
        passed, editors = {pair for uses in self.uses.values() for pair in uses.passed}, set[str]()
        handled = set[str]()  # in ways that may edit them
        for name in pending:
            for function in [*self._methods(name), *(each.get(name) for each in namespaces)]:
                if type(function) is FunctionType and not is_library_function(function):
                    uses = uses_of(function)
                    stored, passed = stored | uses.stored_in_held, passed | uses.passed
                    handled |= self._with_what_they_read(uses.may_edit)
                    editors.update([name] if uses.edits_arguments else [])
                    pending += (uses.called_on_held | uses.displayed).difference(pending)
        for value in self.seen.values() if handled else ():
            held = fields_of(value) if own_bases(type(value)) else {}
            stored.update(name for name in handled & held.keys() if is_editable(held[name]))
        return read, frozenset(stored | {name for callee, name in passed if callee in editors})

    def _with_what_they_read(self, names: Iterable[str]) -> set[str]:
        """Add, to some names of attributes and of methods, the names that those methods read."""
        pending = list(names)
        for name in pending:
            for method in self._methods(name):
                if type(function := getattr(method, "fget", method)) is FunctionType:
                    pending += uses_of(function).read.difference(pending)
        return set(pending)

    def _methods(self, name: str) -> list[object]:
        """List the methods and properties of this name, on any class that has been met."""
        kinds = {*self.classes, *map(type, self._layers)}
        found = (member for kind in kinds for member in members.declarations(kind, name))
        return [member for member in found if hasattr(type(member), "__get__")]

    def _may_compute_any_attribute(self) -> bool:
        if self._holds_getattr:
            return True
        for function, uses in self.uses.items():
            subjects = uses.looked_up_in | uses.listed
            if UNKNOWN in subjects or not subjects.isdisjoint(self._layer_holders):
                return True
            if SELF in subjects and not self._is_method_of_another_class(function):
                return True
        return False

    def _is_method_of_another_class(self, function: FunctionType) -> bool:
        return any(
            vars(base).get(function.__name__) is function
            for kind in self.classes
            for base in own_bases(kind)
            if not self._is_layer_class(base)
        )

    def _is_layer_class(self, kind: type) -> bool:
        return any(kind in type(layer).__mro__ for layer in self._layers)


def _names_in_getter(getter: Any) -> list[str]:
    """Name what an `attrgetter` or a `methodcaller` asks for."""
    maker, arguments = getter.__reduce__()
    paths = arguments if maker is attrgetter else getattr(maker, "args", arguments)[:1]
    return [name for path in paths for name in path.split(".")]


def _own_names(layer: object) -> set[str]:
    declared = {name for base in own_bases(type(layer)) for name in vars(base)}
    return (declared | fields_of(layer).keys()) - {"_abc_impl"}
