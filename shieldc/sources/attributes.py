"""Find the attributes that a model depends on: those that its code reads, and that stay put."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from enum import EnumType
from types import FunctionType
from typing import Any, Literal, NamedTuple

import gymnasium as gym
import numpy as np

from shieldc_runtime.core.cores import map_on_cores
from shieldc_runtime.envs.mentions import INCIDENTAL, mentions
from shieldc_runtime.envs.values import (
    GENERATORS,
    KEYS,
    Absent,
    Fingerprint,
    Memo,
    fingerprint,
    has_fields,
    is_object,
    value_at,
)

# What is running: the spec's functions as they build the model, play, a reset, or none of these.
Phase = Literal["build", "step", "reset", "idle"]

_MAX_DEPTH, _MAX_KEYS = 6, 64
_EMPTY = fingerprint({})


class Findings(NamedTuple):
    """One object's attributes, by their dotted paths, sorted by how they behaved in play."""

    constant: dict[str, Fingerprint]
    set_by_reset: set[str]
    not_plain: list[str]
    unsteady: list[str]  # the model was built from these, and play then changed them


class AttributeWatch:
    """Watches the attributes of the simulator, or of one wrapper.

    Running the code shows what it reads through `getattr` and closures. The names in the code
    add what it reads in branches that no run has taken.
    """

    def __init__(self, owner: object, functions: Iterable[object]) -> None:
        """Watch `owner`. `functions` are those of the spec's that are given the simulator."""
        self.owner = owner
        self.exempt = set() if getattr(owner, "unwrapped", owner) is owner else {"env", "aec_env"}
        self._forwards = bool(self.exempt) and hasattr(type(owner), "__getattr__")
        self._at_first: set[str] | None = None  # the names that it had after the first reset
        self.read: dict[Phase, set[str]] = defaultdict(set)
        self._written: dict[Phase, set[str]] = defaultdict(set)
        self._in_step = mentions(owner, functions, "step")
        self._in_reset = mentions(owner, method="reset")
        self._before_play: dict[str, Fingerprint | None] = {}
        self._in_play: dict[str, tuple[Fingerprint | None, Memo]] = {}
        self._varying: set[str] = set()
        self.enter("idle")

    def enter(self, phase: Phase) -> None:
        """Count what is read and written from now on towards this phase."""
        self._note_read, self._note_write = self.read[phase].add, self._written[phase].add

    @contextmanager
    def spying(self) -> Iterator[None]:
        """Note every use of an attribute, on the owner and on copies of it."""
        kind: Any = type(self.owner)
        get, put = kind.__getattribute__, kind.__setattr__

        def noting_get(instance: object, name: str) -> object:
            self._note_read(name)
            return get(instance, name)

        def noting_put(instance: object, name: str, value: object) -> None:
            self._note_write(name)
            put(instance, name, value)

        with ExitStack() as undo:
            for name, hook in (("__getattribute__", noting_get), ("__setattr__", noting_put)):
                if name in vars(kind):
                    undo.callback(setattr, kind, name, vars(kind)[name])
                else:
                    undo.callback(delattr, kind, name)
                setattr(kind, name, hook)
            yield

    def look_before_play(self) -> None:
        """Note the values that the model was built from."""
        values = dict(self._values())
        is_large = sum(v.size for v in values.values() if isinstance(v, np.ndarray)) > 1_000_000
        found = map_on_cores(fingerprint, values.values(), is_large=is_large)
        self._before_play = dict(zip(values, found, strict=True))

    def look(self, *, thoroughly: bool = False) -> None:
        """Note which values have changed since play first showed them."""
        values, self._at_first = dict(self._values()), self._at_first or self._own_names()
        earlier = {path: found for path, (found, _) in self._in_play.items()}
        self._varying |= self._in_play.keys() - values.keys()  # as when None gives way to an object
        for path, value in values.items():
            known = self._in_play.get(path)
            if known is None:
                self._in_play[path] = fingerprint(value), Memo(value)
                if earlier and self._was_missing(path, earlier):
                    self._varying.add(path)
            elif path not in self._varying and known[0] is not None:
                may_differ = known[1].may_differ(value, thoroughly=thoroughly)
                if may_differ and fingerprint(value) != known[0]:
                    self._varying.add(path)

    def findings(self, may_vary: list[str]) -> Findings:
        """Sort the attributes that were read. With no play, the code alone says what changes."""
        built_from = self.read["build"] - self._written["build"]
        values = {path: found for path, (found, _) in self._in_play.items()} or self._before_play
        result = Findings({}, set(), [], [])
        for path, found in sorted(values.items()):
            if any(f"{path}.".startswith(f"{name}.") for name in (*may_vary, *self.exempt)):
                continue
            names, before = path.split("."), self._before_play.get(path)
            varies = path in self._varying
            if path in built_from and (varies or found != before):
                result.unsteady.append(path)
            elif varies or self._is_written_to_change(path, found):
                continue
            elif found is None:
                result.not_plain.append(path)
            else:
                result.constant[path] = found
                changed = self._in_reset.changed
                inner = names[1:] and any(f".{path}".endswith(f".{name}") for name in changed)
                if names[0] in self._written["reset"] or inner or found != before:
                    result.set_by_reset.add(path)
        return result

    def knows(self, name: str) -> bool:
        """Tell whether the owner has, or looks for, an attribute of this name."""
        return hasattr(self.owner, name) or name in self._in_step.read | self.read["step"]

    def methods(self) -> set[str]:
        """Name the owner's methods and properties that the model may depend on."""
        names = (self._in_step.read | self.read["build"] | self.read["step"]) - INCIDENTAL
        declared = {name: getattr(type(self.owner), name, None) for name in names}
        return {"step"} | {
            name
            for name, member in declared.items()
            if isinstance(member, FunctionType | property) and not hasattr(gym.Env, name)
        }

    def _is_written_to_change(self, path: str, found: Fingerprint | None) -> bool:
        """Tell whether the code changes an attribute that play has not been seen to change."""
        if path in self.read["build"] - self._written["build"]:
            return False
        if not self._in_play:
            changed = self._in_step.changed | self._in_reset.changed
            return any(f".{name}." in f".{path}." for name in changed)
        is_count = found is not None and found.text == "0"  # of something rare
        is_changed = any(f"{path}.".startswith(f"{name}.") for name in self._in_step.changed)
        return is_changed and (is_count or path.partition(".")[0] not in self.read["step"])

    def _was_missing(self, path: str, earlier: dict[str, Fingerprint | None]) -> bool:
        """Tell whether play has added a value that is new here, rather than first read it."""
        name = path.partition(".")[0]
        holders = [path.rsplit(".", n)[0] for n in range(1, path.count(".") + 1)]
        is_new = name in vars(self.owner) and name not in (self._at_first or ())
        return is_new or any(
            f"{holder}.{KEYS}" in earlier or earlier.get(holder) == _EMPTY for holder in holders
        )

    def _own_names(self) -> set[str]:
        return {*vars(self.owner), *dir(type(self.owner))}

    def _values(self) -> Iterator[tuple[str, object]]:
        ran = self.read["build"] | self.read["step"]
        names = (self._in_step.read | ran) - INCIDENTAL
        own = set(names) - self.exempt
        if self._forwards:  # What a game's wrapper does not have itself is the game's.
            own &= self._own_names()
        return _data_attributes(self.owner, own, names, ran, "", {id(self.owner)})


def _data_attributes(
    holder: object,
    names: Collection[str],
    inner_names: Collection[str],
    looked_for: Collection[str],
    prefix: str,
    seen: set[int],
) -> Iterator[tuple[str, object]]:
    """Yield the data attributes among `names`, going into those that have fields."""
    for name in sorted(names):
        declared = None if isinstance(holder, type) else getattr(type(holder), name, None)
        is_slot = type(declared).__name__ == "member_descriptor"
        is_own = name in getattr(holder, "__dict__", ())
        if name.startswith("__") or (hasattr(declared, "__get__") and not (is_own or is_slot)):
            continue  # A method or a property. What it reads counts in its place.
        value = getattr(holder, name, Absent.ABSENT)
        if isinstance(value, (EnumType, gym.Space, *GENERATORS)) or id(value) in seen:
            continue
        if isinstance(holder, type) and callable(value):
            continue
        if _has_entries(value):
            yield from _entries(value, prefix + name, seen)
        elif has_fields(value) and prefix.count(".") < _MAX_DEPTH:
            inside = {*seen, id(value)}
            inner = list(
                _data_attributes(value, inner_names, inner_names, (), f"{prefix}{name}.", inside)
            )
            yield from inner or [(prefix + name, value)]
        elif value is not Absent.ABSENT or name in looked_for:
            yield prefix + name, value


def _has_entries(value: object) -> bool:
    """Tell whether a value is a small dictionary of names, or a small collection of objects."""
    if not isinstance(value, Mapping | list | tuple) or not 0 < len(value) <= _MAX_KEYS:
        return False
    if not isinstance(value, Mapping):
        return any(map(is_object, value))
    are_names = all(isinstance(key, str) and key.isidentifier() for key in value)
    are_steps = all(type(key) in (str, int) and "." not in str(key) for key in value)
    return are_names or (are_steps and any(map(is_object, value.values())))


def _entries(holder: Any, path: str, seen: set[int]) -> Iterator[tuple[str, object]]:
    """Yield what a collection holds. Code is not followed into it, so all fields count."""
    yield f"{path}.{KEYS}", value_at(holder, KEYS)
    for key, value in holder.items() if isinstance(holder, Mapping) else enumerate(holder):
        inner = f"{path}.{key}"
        if id(value) in seen:
            continue
        if path.count(".") < _MAX_DEPTH and _has_entries(value):
            yield from _entries(value, inner, seen)
        elif path.count(".") < _MAX_DEPTH and is_object(value):
            names = {*getattr(value, "__dict__", ()), *getattr(value, "__slots__", ())} - INCIDENTAL
            yield from _data_attributes(value, names, names, (), f"{inner}.", {*seen, id(value)})
        else:
            yield inner, value
