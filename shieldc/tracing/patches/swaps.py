"""Put forking generators wherever a simulator can reach a real one, and notice any that is left.

Each swap passes through to the real thing unless this thread is tracing, and is undone on exit.
"""

import builtins
import os
import random
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import cache, partial
from types import FunctionType, ModuleType
from typing import Any, NoReturn

import gymnasium as gym
import numpy as np

from shieldc.tracing.patches import other_threads, stand_ins
from shieldc.tracing.paths.run import context, running
from shieldc.tracing.paths.stops import Untraceable, is_users
from shieldc.tracing.values.arrays import settled
from shieldc.tracing.values.generators import FORKING, stand_in_for
from shieldc_runtime.ties.libraries import StandIn

_MISSING = object()
_GENERATOR, _RANDOM_STATE, _RANDOM = FORKING


class Switch(StandIn):
    """Is `traced` while this thread is tracing, and what it stands for otherwise."""

    __slots__ = ("stands_for", "traced")

    def __init__(self, real: object, traced: object) -> None:
        self.stands_for, self.traced = real, traced

    def now(self) -> Any:
        """Return whichever applies."""
        return self.stands_for if context.run is None else self.traced

    def __call__(self, *arguments: object, **options: object) -> object:
        """Call whichever applies."""
        return self.now()(*arguments, **options)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.now(), name)


class MethodSwitch(Switch):
    """A switch between two methods of a class."""

    def __get__(self, instance: object, owner: type | None = None) -> object:
        return self.now().__get__(instance, owner)


def swap(undo: ExitStack, holder: Any, name: str, value: object) -> None:
    """Set an attribute of a class, or an entry of a dictionary, until `undo` closes."""
    put, remove = (
        (dict.__setitem__, dict.__delitem__) if type(holder) is dict else (setattr, delattr)
    )
    before = (holder if type(holder) is dict else vars(holder)).get(name, _MISSING)
    put(holder, name, value)
    undo.callback(
        partial(remove, holder, name) if before is _MISSING else partial(put, holder, name, before)
    )


def install(
    undo: ExitStack,
    functions: Iterable[FunctionType],
    classes: Iterable[type],
    *,
    with_stand_ins: bool,
    is_symbolic: bool,
) -> None:
    """Swap what these functions and classes, and all other code, would draw from."""
    replacements = _replacements()
    namespaces = _namespaces(functions)
    libraries = [vars(module) for module in (np.random, random, os, gym.utils.seeding)]
    for holder in [*libraries, *namespaces, *classes]:
        entries = holder if type(holder) is dict else vars(holder)
        for name, value in list(entries.items()):
            if holder is vars(random) and name == "_inst":
                continue
            if holder is vars(os) and name != "urandom":
                continue
            if (found := replacements.get(id(value)) or _switch_for(value)) is not None:
                swap(undo, holder, name, found)
    own = gym.Space.np_random.fget  # type: ignore[attr-defined]
    swap(undo, gym.Space, "np_random", property(Switch(own, lambda space: FORKING[_GENERATOR])))
    for holder, name in other_threads.handovers():
        handover = holder[name] if type(holder) is dict else getattr(holder, name)
        switch = Switch if type(holder) is dict else MethodSwitch
        swap(undo, holder, name, switch(handover, other_threads.refusing(handover)))
    for namespace in namespaces:
        for name, kind in {"type": stand_ins.type_of(with_stand_ins), **stand_ins.SETS}.items():
            if name not in namespace:
                swap(undo, namespace, name, kind)
    if with_stand_ins:
        built_ins = stand_ins.BUILT_INS | (stand_ins.SYMBOLIC_BUILT_INS if is_symbolic else {})
        for namespace in namespaces:
            _install_stand_ins(undo, namespace, built_ins)
        _install_stand_ins(undo, vars(gym.spaces.box), {})  # for `Box.contains`


def _install_stand_ins(
    undo: ExitStack, namespace: dict[str, object], built_ins: dict[str, object]
) -> None:
    def put(name: str, real: object, traced: object) -> None:
        swap(undo, namespace, name, traced if isinstance(traced, StandIn) else Switch(real, traced))

    for name, value in list(namespace.items()):
        if not isinstance(value, StandIn) and (traced := stand_ins.stand_in_for(value)) is not None:
            put(name, value, traced)
    for name in built_ins.keys() - namespace.keys():
        put(name, getattr(builtins, name), built_ins[name])


def _namespaces(functions: Iterable[FunctionType]) -> list[dict[str, Any]]:
    """Return the globals of the simulator's functions, and of the modules that those import."""
    found = {
        id(f.__globals__): f.__globals__ for f in functions if is_users(f.__code__.co_filename)
    }
    for namespace in list(found.values()):
        for value in namespace.values():
            file = vars(value).get("__file__") if type(value) is ModuleType else None
            if file and "site-packages" not in file and is_users(file):
                found[id(vars(value))] = vars(value)
    return list(found.values())


def _switch_for(value: object) -> Switch | None:
    """Return the switch for a generator, or for a method of one."""
    if (forking := stand_in_for(value)) is not None:
        return Switch(value, forking)
    is_method = type(value).__name__ in ("method", "builtin_function_or_method")
    forking = stand_in_for(getattr(value, "__self__", None)) if is_method else None
    return None if forking is None else Switch(value, getattr(forking, value.__name__))  # type: ignore[attr-defined]


@cache
def _replacements() -> dict[int, object]:
    """Return what takes the place of each source of new generators, by its id."""

    def maker(real: Callable[..., object], forking: object) -> Switch:
        # One with a seed of its own gives the same numbers each time, as for a fixed map.
        def make(seed: object = None) -> object:
            if seed is None or seed is forking:
                return forking
            seed = settled(seed)
            with running(None):  # It may fetch entropy, which the seed then replaces.
                return real(seed)

        return Switch(real, make)

    def entropy(size: int) -> NoReturn:
        raise Untraceable("it draws from the operating system, which shieldc cannot follow")

    seeded = gym.utils.seeding.np_random
    found: dict[int, object] = {
        id(np.random.default_rng): maker(np.random.default_rng, FORKING[_GENERATOR]),
        id(seeded): maker(seeded, (FORKING[_GENERATOR], 0)),
        id(os.urandom): Switch(os.urandom, entropy),
    }
    for kind in (_RANDOM_STATE, _RANDOM):
        found[id(kind)] = stand_ins.type_stand_in(kind, maker(kind, FORKING[kind]))
    for name in ("seed", "sample", "ranf"):  # These are functions, not methods.
        function = getattr(np.random, name)
        found[id(function)] = Switch(function, getattr(FORKING[_RANDOM_STATE], name))
    return found
