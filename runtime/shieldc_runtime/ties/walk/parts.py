"""Name the parts of a value, and leave out those that a scope sets free."""

from collections import deque
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from shieldc_runtime.core.ties import Scope
from shieldc_runtime.ties.values import Opened, is_editable, is_frozen, is_standard_generator
from shieldc_runtime.ties.walk.roots import Root, owners
from shieldc_runtime.ties.walk.tokens import AnyNumber, AnyNumbers

MAX_ENTRIES = 64  # of a collection whose entries have names of their own, as in a snapshot

_ACCUMULATORS = (int, float, np.number, AnyNumber, AnyNumbers, np.ndarray, list, set, deque, dict)
_LOGS = (list, set, deque, np.ndarray, AnyNumbers)
# These count only if code names them: of an environment that another holds, and of pydantic.
_BOOKKEEPING = ("render_mode", "_np_random_seed", "__pydantic_fields_set__")


class Part(NamedTuple):
    """A value inside another."""

    path: str  # empty where nothing further in is waived, so that no path is needed
    name: str  # bare
    value: Any


class PartNamer:
    """Applies one scope to the parts of values."""

    def __init__(self, scope: Scope, wrappers: Sequence[str]) -> None:
        self._scope = scope
        # A wrapper's attribute may be waived with or without the name of its class.
        self._waived = {
            owner: scope.may_vary | {each.removeprefix(f"{name}.") for each in scope.may_vary}
            for owner, name in zip(owners(1 + len(wrappers))[1:], wrappers, strict=True)
        }

    def is_free_root(self, root: Root, value: object) -> bool:
        """Tell whether nothing in a root counts."""
        if root.is_attribute:
            is_counter = root.name in self._scope.added_to and isinstance(value, _ACCUMULATORS)
            is_counter = is_counter and not _has_another_name(value, root)
            if is_counter or root.name in self._scope.free_names:
                return True
        return self.is_waived(root.path, root.name)

    def is_waived(self, path: str, name: str) -> bool:
        """Tell whether the spec, or a rule of its own, frees the value with this path or name."""
        scope, (owner, _, steps) = self._scope, path.partition(":")
        if path in scope.free_paths or steps in self._waived.get(owner, scope.may_vary):
            return True
        return bool(scope.ignored) and not scope.ignored.isdisjoint(name.split("."))

    def waives_inside(self, path: str) -> bool:
        """Tell whether the scope frees some part of the value at a path."""
        owner, _, steps = path.partition(":")
        waived = self._waived.get(owner, self._scope.may_vary)
        is_freed = any(each.startswith(f"{path}.") for each in self._scope.free_paths)
        return is_freed or any(each.startswith(f"{steps}.") for each in waived)

    def is_log(self, name: str, value: object, root: Root) -> bool:
        """Tell whether a value is a collection whose content was shown not to matter."""
        return name in self._scope.logs and root.is_attribute and isinstance(value, _LOGS)

    def parts_of(self, whole: Part, inside: Opened, root: Root) -> tuple[list[object], list[Part]]:
        """Return the parts that count, and their keys if they have any."""
        if not (inside.keys or whole.path):
            return [], [Part("", whole.name, value) for value in inside.parts]
        is_fields = inside.style == "fields"
        is_copied = is_fields and root.is_attribute and not is_frozen(whole.value)
        has_names = is_fields or _has_named_entries(whole.value, inside)
        keys, parts = list[object](), []
        every_key: Sequence[Any] = inside.keys or range(len(inside.parts))
        for key, value in zip(every_key, inside.parts, strict=True):
            name = key if is_fields else f"{whole.name}.{key}" if has_names else whole.name
            path = f"{whole.path}.{key}" if whole.path else ""
            if is_fields and self._is_incidental(key, value, is_copied):
                continue
            if not self.is_waived(path, name if has_names else str(key)):
                keys.append(key)
                parts.append(Part(path, name, value))
        return keys if inside.keys else [], parts

    def _is_incidental(self, field: str, value: object, is_copied: bool) -> bool:
        if field == "_np_random":
            return value is None or is_standard_generator(value)
        if field in _BOOKKEEPING and field not in self._scope.names:
            return True
        # A tracer has taken such a field out of its copies, but not out of what they share.
        return is_copied and field in self._scope.free_names


def _has_another_name(value: object, root: Root) -> bool:
    others = (each for name, each in vars(root.layer).items() if name != root.name)
    return is_editable(value) and any(each is value for each in others)


def _has_named_entries(value: object, inside: Opened) -> bool:
    is_small = isinstance(value, dict) and len(inside.keys) <= MAX_ENTRIES
    return is_small and all(type(key) is str and key for key in inside.keys)
