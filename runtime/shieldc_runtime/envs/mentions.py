"""The attributes that code could read or change, also in branches that no run has taken."""

import dis
from collections.abc import Iterable, Iterator
from functools import cache, cached_property, partial
from types import CodeType, FunctionType, MethodType
from typing import NamedTuple

from shieldc_runtime.envs.values import has_fields

# Attributes and methods that never decide what a step does, or that differ by design.
INCIDENTAL = frozenset({
    "render", "render_mode", "metadata", "spec", "unwrapped", "close",
    "np_random", "_np_random", "np_random_seed", "_np_random_seed",
    "action_space", "observation_space", "_action_space", "_observation_space",
})  # fmt: skip
_MUTATORS = frozenset({
    "add", "append", "appendleft", "clear", "discard", "extend", "fill", "insert", "pop",
    "popitem", "popleft", "remove", "reverse", "setdefault", "sort", "update",
})  # fmt: skip
_MAX_OBJECTS = 200


class Mentions(NamedTuple):
    """The names of the attributes that some code reads and changes, on whatever object."""

    read: frozenset[str]
    changed: frozenset[str]  # assigned to or visibly edited; `self.agent.x = 1` gives `agent.x`
    global_names: frozenset[str]  # assigned to
    functions: frozenset[FunctionType] = frozenset()  # in which these were found
    holders: frozenset[type] = frozenset()  # the classes of the objects that those can reach


def mentions(owner: object, functions: Iterable[object] = (), method: str = "") -> Mentions:
    """Collect the attribute names in some functions, a method of `owner`, and all they can call.

    Calls are followed into helper functions, and methods of `owner` and the objects that it holds.
    """
    read, changed, global_names = {method}, set[str](), set[str]()
    objects, seen = {id(owner): owner}, set[FunctionType]()
    looked_up: dict[int, set[str]] = {}  # by holder
    pending = [function for given in functions for function in _functions_in(given)]
    while True:
        n_objects = len(objects)
        for holder in list(objects.values()):
            done = looked_up.setdefault(id(holder), set(INCIDENTAL))
            places = [getattr(place, "__dict__", {}) for place in (holder, *type(holder).__mro__)]
            for value in [
                own[name] for name in sorted(read - done) for own in places if name in own
            ]:
                pending += _functions_in(value)
                if (
                    has_fields(value)
                    and not isinstance(value, type)
                    and len(objects) < _MAX_OBJECTS
                ):
                    objects[id(value)] = value
            done |= read
        new = set(pending) - seen
        if not new and len(objects) == n_objects:
            names = map(frozenset, (read - INCIDENTAL, changed, global_names))
            return Mentions._make([*names, frozenset(seen), frozenset(map(type, objects.values()))])
        seen |= new
        pending = []
        for function in new:
            found, helpers = _scan(function.__code__)
            read |= found.read
            changed |= found.changed
            global_names |= found.global_names
            for name in helpers:
                pending += _functions_in(function.__globals__.get(name))


def _functions_in(value: object) -> Iterator[FunctionType]:
    if isinstance(value, FunctionType):
        yield value
        yield from _functions_in(getattr(value, "__wrapped__", None))
    elif isinstance(value, MethodType | staticmethod | classmethod):
        yield from _functions_in(value.__func__)
    elif isinstance(value, partial | cached_property):
        yield from _functions_in(value.func)
    elif isinstance(value, property):
        yield from _functions_in(value.fget)


@cache
def _scan(code: CodeType) -> tuple[Mentions, frozenset[str]]:
    """Return what one code object mentions, and the global names that it uses."""
    read, changed, global_names, helpers = set[str](), set[str](), set[str](), set[str]()
    # In `self.pos[0] = 1` and `self.pos.append(1)` the edit begins where `self.pos` does.
    path_at: dict[object, str] = {}
    for instruction in dis.get_instructions(code):
        operation, name, span = instruction.opname, instruction.argval, instruction.positions
        start = span and (span.lineno, span.col_offset)
        loads = operation in ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR")
        edits = name in _MUTATORS if loads else operation in ("STORE_SUBSCR", "STORE_SLICE")
        if edits and start in path_at:
            changed.add(path_at[start])
        if loads:
            read.add(name)
            path_at[start] = f"{path_at.get(start, '')}.{name}".lstrip(".")
        elif operation == "STORE_ATTR":
            # In `self.x += 1`, the name has just been read at this very place.
            path = path_at.get(start, "")
            changed.add(path if f".{path}".endswith(f".{name}") else f"{path}.{name}".lstrip("."))
        elif operation == "STORE_GLOBAL":
            global_names.add(name)
        elif operation == "LOAD_GLOBAL":
            helpers.add(name)
        elif isinstance(name, CodeType):
            inner, inner_helpers = _scan(name)
            read, changed = read | inner.read, changed | inner.changed
            global_names, helpers = global_names | inner.global_names, helpers | inner_helpers
    found = Mentions(frozenset(read), frozenset(changed), frozenset(global_names))
    return found, frozenset(helpers)
