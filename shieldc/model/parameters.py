"""Find the attributes that a model depends on: those that its code reads, and that stay put."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, Literal, NamedTuple

import gymnasium as gym

from shieldc_runtime.envs.mentions import INCIDENTAL, mentions
from shieldc_runtime.envs.values import (
    GENERATORS,
    Absent,
    Fingerprint,
    Memo,
    fingerprint,
    has_fields,
    value_at,
)

# What is running: the spec's functions as they build the model, play, a reset, or none of these.
Phase = Literal["build", "step", "reset", "idle"]

_MAX_DEPTH = 6


class Findings(NamedTuple):
    """One object's attributes, by their dotted paths."""

    constant: dict[str, Fingerprint]
    set_by_reset: set[str]
    not_plain: list[str]
    unsteady: list[str]  # the model was built from these, and play then changed them


class AttributeWatch:
    """Watches the attributes of the simulator, or of one wrapper.

    Running the code shows what it reads through `getattr` and closures. The names in the code
    add what it reads in branches that no run has taken.
    """

    def __init__(self, owner: Any, functions: list[Any]) -> None:
        """`functions` are those of the spec's that are given the simulator."""
        self.owner = owner
        self.exempt = {"env"} if isinstance(owner, gym.Wrapper) else set()
        self.read: dict[Phase, set[str]] = defaultdict(set)
        self._written: dict[Phase, set[str]] = defaultdict(set)
        self._in_step = mentions(owner, functions, "step")
        self._in_reset = mentions(owner, method="reset")
        self._before_play: dict[str, Fingerprint | None] = {}
        self._in_play: dict[str, tuple[Fingerprint | None, Memo]] = {}
        self._varying: set[str] = set()
        self._looks = 0
        self.enter("idle")

    def enter(self, phase: Phase) -> None:
        """Count what is read and written from now on towards this phase."""
        self._note_read, self._note_write = self.read[phase].add, self._written[phase].add

    @contextmanager
    def spying(self) -> Iterator[None]:
        """Note every use of an attribute, on the owner and on copies of it."""
        kind: Any = type(self.owner)
        get, put = kind.__getattribute__, kind.__setattr__

        def noting_get(instance: object, name: str) -> Any:
            self._note_read(name)
            return get(instance, name)

        def noting_put(instance: object, name: str, value: object) -> None:
            self._note_write(name)
            put(instance, name, value)

        with ExitStack() as undo:
            for name, spy in (("__getattribute__", noting_get), ("__setattr__", noting_put)):
                if name in vars(kind):
                    undo.callback(setattr, kind, name, vars(kind)[name])
                else:
                    undo.callback(delattr, kind, name)
                setattr(kind, name, spy)
            yield

    def look_before_play(self) -> None:
        """Note the values that the model was built from."""
        self._before_play = {path: fingerprint(value) for path, value in self._values()}

    def look(self, *, thoroughly: bool = False) -> None:
        """Note which values have changed since play first showed them."""
        self._looks += 1
        for path, value in self._values():
            known = self._in_play.get(path)
            if known is None:
                self._in_play[path] = fingerprint(value), Memo(value)
            elif path not in self._varying and known[0] is not None:
                may_differ = known[1].may_differ(value, 0 if thoroughly else self._looks)
                if may_differ and fingerprint(value) != known[0]:
                    self._varying.add(path)

    def findings(self) -> Findings:
        """Sort the attributes that were read. With no play, the code alone says what changes."""
        built_from = self.read["build"] - self._written["build"]
        values = {path: found for path, (found, _) in self._in_play.items()} or self._before_play
        changing, sure = self._in_step.changed, built_from | self.read["step"]
        if not self._in_play:
            changing |= self._in_reset.changed
        result = Findings({}, set(), [], [])
        for path, found in sorted(values.items()):
            names, before = path.split("."), self._before_play.get(path)
            varies = path in self._varying or not self._is_still_at(path, found)
            if path in built_from and (varies or found != before):
                result.unsteady.append(path)
            elif varies or (
                path not in sure and changing.intersection(names[-1:] if self._in_play else names)
            ):
                continue
            elif found is None:
                result.not_plain.append(path)
            else:
                result.constant[path] = found
                inner = self._in_reset.changed.intersection(names[1:])
                if names[0] in self._written["reset"] or inner or found != before:
                    result.set_by_reset.add(path)
        return result

    def knows(self, name: str) -> bool:
        """Tell whether the owner has, or looks for, an attribute of this name."""
        return hasattr(self.owner, name) or name in self._in_step.read | self.read["step"]

    def _is_still_at(self, path: str, found: Fingerprint | None) -> bool:
        """Catch a path that has dropped out of sight, as when an object gives way to None."""
        return "." not in path or fingerprint(value_at(self.owner, path)) == found

    def _values(self) -> Iterator[tuple[str, object]]:
        ran = self.read["build"] | self.read["step"]
        names = (self._in_step.read | ran) - INCIDENTAL
        return _leaves(self.owner, names - self.exempt, names, ran, "", {id(self.owner)})


def _leaves(
    holder: object,
    names: Collection[str],
    inner_names: Collection[str],
    looked_for: Collection[str],
    prefix: str,
    seen: set[int],
) -> Iterator[tuple[str, object]]:
    """Yield the data attributes among `names`, going into those that have fields."""
    for name in sorted(names):
        declared = getattr(type(holder), name, None)
        is_slot = type(declared).__name__ == "member_descriptor"
        is_own = name in getattr(holder, "__dict__", ())
        if name.startswith("__") or (hasattr(declared, "__get__") and not (is_own or is_slot)):
            continue  # A method or a property. What it reads counts in its place.
        value = getattr(holder, name, Absent.ABSENT)
        if isinstance(value, (type, gym.Space, *GENERATORS)) or id(value) in seen:
            continue
        if has_fields(value) and prefix.count(".") < _MAX_DEPTH:
            inner = [
                *_leaves(
                    value, inner_names, inner_names, (), f"{prefix}{name}.", {*seen, id(value)}
                )
            ]
            yield from inner or [(prefix + name, value)]
        elif value is not Absent.ABSENT or name in looked_for:
            yield prefix + name, value
