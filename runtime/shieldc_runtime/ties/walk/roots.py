"""List the roots of a walk: the attributes, classes and globals that an environment's code reaches.

The attributes of the simulator and its wrappers come first. Each function that the walk meets adds
the globals that it loads, and each object adds its class. No path names a file or a module,
so two values that go by one name are numbered in the order met: `global:K`, `global1:K`.
"""

import os
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

from shieldc_runtime.core.ties import Scope
from shieldc_runtime.ties.code import members
from shieldc_runtime.ties.code.syntax import uses_of
from shieldc_runtime.ties.code.uses import uses_in_instructions
from shieldc_runtime.ties.libraries import own_bases
from shieldc_runtime.ties.values import ABSENT, ATOMS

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

    def on(self, layer: object) -> "Root":
        """Return the same attribute of a copy of its layer."""
        is_wrapper = not self.path.startswith("env:")
        read = partial(members.attribute_of, layer, self.name, is_wrapper=is_wrapper)
        return self._replace(read=read, layer=layer)


class Definition(NamedTuple):
    """A class, as a value to take apart: into its members, or else into its constructors."""

    kind: type
    constructs: bool


def owners(n_layers: int) -> list[str]:
    """Name the simulator and then its wrappers, as paths do."""
    return ["env", *(f"wrapper{at}" for at in range(n_layers - 1))][:n_layers]


def _itself(value: object) -> object:
    return value


def _behind(layer: object, name: str, scope: Scope) -> object:
    return members.behind(layer, name, scope) or ABSENT


class Roots(list[Root]):
    """The roots that have been met so far, each once. The list grows as it is walked."""

    def __init__(self, layers: Sequence[object], scope: Scope) -> None:
        self._layers, self._scope = layers, scope
        # By the id of a holder, which is kept alive, and a name in it: its number.
        self._added: dict[tuple[int, str], tuple[object, int]] = {}
        self.modules: dict[ModuleType, bool] = {}  # and whether the code in each counts
        self._namesakes = defaultdict[str, list[object]](list)

    def add_attributes(self) -> None:
        """Add each attribute of the layers that the code can read."""
        scope = self._scope
        for owner, layer in zip(owners(len(self._layers)), self._layers, strict=True):
            names = set(scope.names)
            if scope.unread is not None:
                names |= vars(layer).keys() - scope.unread
            # Code that counts goes first, so that all it reaches counts.
            for name in sorted(names, key=lambda n: (n not in scope.label_methods, n != "step", n)):
                if self._is_new(layer, name):
                    self._add_attribute(f"{owner}:{name}", layer, name)

    def add_value(self, path: str, value: object) -> None:
        """Add a value that no layer holds."""
        self.append(Root(path, partial(_itself, value), self._scope.code != "none"))

    def add_class(
        self, kind: type, has_code: bool, *, is_value: bool, with_members: bool = True
    ) -> object:
        """Add a class, which code may hold as a value. Return a token that stands for it."""
        number = self._number(kind.__name__, kind)
        may_be_called = is_value and not self.is_layer_class(kind)
        wanted = {
            "class": with_members,
            "new": members.may_construct(kind, self._scope, is_value=may_be_called),
        }
        for owner in wanted:
            if wanted[owner] and self._is_new(kind, owner):
                read = partial(_itself, Definition(kind, owner == "new"))
                self.append(Root(f"{owner}{number or ''}:{kind.__name__}", read, has_code))
        return kind.__name__, number

    def add_globals(self, function: FunctionType, has_code: bool) -> object:
        """Add all that a function loads. Return a token that tells which values those are."""
        uses = (
            uses_of(function, self._scope.known_code)
            if has_code
            else _rough_uses(function.__code__)
        )
        found: list[object] = []
        for name in sorted(uses.global_names):
            found.append(self._add_global(function.__globals__, name, has_code))
        for module in members.imported_by(function, uses):
            found.append(self.add_module(module, has_code))
        for name in sorted(uses.variables):
            if self._is_new(os.environ, name):
                read = partial(os.environ.get, name, ABSENT)
                self.append(Root(f"variable:{name}", read, has_code))
        return found

    def add_module(self, module: ModuleType, has_code: bool) -> object:
        """Add the globals of a module that the code can name. Return a token that lists them."""
        self.modules.setdefault(module, has_code)
        names = members.module_members(module, self._scope)
        numbers = [(name, self._add_global(vars(module), name, has_code)) for name in names]
        return numbers if has_code else None

    def is_layer_class(self, kind: type) -> bool:
        """Tell whether the simulator, or a wrapper in the model, is an instance of a class."""
        return any(kind in type(layer).__mro__ for layer in self._layers)

    def _add_attribute(self, path: str, layer: object, name: str) -> None:
        scope = self._scope
        table_speaks = members.is_method(layer, name) and name not in scope.label_methods
        has_code = scope.code == "all" or (scope.code == "beside the table" and not table_speaks)
        holders = partial(members.holders, layer, name)
        self.append(Root(path, object, has_code, layer, holders).on(layer))
        if name in scope.inherited or members.behind(layer, name, scope):
            read, classes = partial(_behind, layer, name, scope), own_bases(type(layer))
            self.append(Root(f"{path}'", read, has_code, layer, lambda: list(map(vars, classes))))

    def _add_global(self, namespace: dict[str, Any], name: str, has_code: bool) -> int:
        if (id(namespace), name) not in self._added:
            read = partial(members.global_of, namespace, name)
            number = self._number(f"global {name}", read())
            self._added[id(namespace), name] = namespace, number
            path = f"global{number or ''}:{name}"
            self.append(Root(path, read, has_code, holders=lambda: [namespace]))
        return self._added[id(namespace), name][1]

    def _is_new(self, holder: object, name: str) -> bool:
        count = len(self._added)
        self._added.setdefault((id(holder), name), (holder, 0))
        return len(self._added) > count

    def _number(self, name: str, value: object) -> int:
        namesakes = self._namesakes[name]
        for number, other in enumerate(namesakes):
            are_atoms = type(value) in ATOMS and type(other) is type(value)
            if other is value or (are_atoms and other == value):
                return number
        namesakes.append(value)
        return len(namesakes) - 1
