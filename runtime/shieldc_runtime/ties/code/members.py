"""Find what a name stands for: on an environment, on a class, or among a function's globals."""

import builtins
from collections.abc import Iterable, Mapping
from dataclasses import MISSING
from enum import EnumType
from functools import partialmethod
from importlib import import_module
from importlib.util import resolve_name
from types import FunctionType, MemberDescriptorType, ModuleType
from typing import Any

import gymnasium as gym

from shieldc_runtime.core.ties import Scope
from shieldc_runtime.ties.code.syntax import uses_of
from shieldc_runtime.ties.code.taps import only_taps
from shieldc_runtime.ties.code.uses import Uses
from shieldc_runtime.ties.libraries import is_library, is_library_function, own_bases, real
from shieldc_runtime.ties.values import ABSENT, is_standard_generator

CONSTRUCTORS = ("__new__", "__init__", "__post_init__")
# What Python calls on an environment without its name being spelt out.
_IMPLICIT = frozenset({"__getattr__", "__getattribute__", "__setattr__", "__bool__", "__eq__"})
# Special methods that serve a program which holds the environment, and no step.
_FOR_OUTSIDERS = frozenset({
    *CONSTRUCTORS, "__copy__", "__deepcopy__", "__del__", "__enter__", "__exit__", "__getstate__",
    "__init_subclass__", "__reduce__", "__reduce_ex__", "__repr__", "__setstate__", "__str__",
})  # fmt: skip
# Gymnasium serves these through properties, from another attribute or from an inner layer.
_SERVED = frozenset({"action_space", "observation_space", "metadata", "render_mode", "spec"})
_KEPT_AS = {"np_random": "_np_random", "np_random_seed": "_np_random_seed"}
_DISPLAY_METADATA = ("render_modes", "render_fps", "autoreset_mode")
_LINKS = frozenset({"env", "aec_env"})  # from a wrapper to the layer inside it
# What Python keeps in a class for itself: from 3.14, a function that gives the annotations.
_OF_PYTHON = ("_abc_impl", "__annotate__", "__annotate_func__")


def implicit_methods(layers: Iterable[object]) -> set[str]:
    """Name the special methods that a step may run, as it runs `__len__` by `len(self)`."""
    bases = (base for layer in layers for base in own_bases(type(layer)))
    defined = {name for base in bases for name, each in vars(base).items() if _is_own_code(each)}
    return {name for name in defined - _FOR_OUTSIDERS if name.endswith("__")} | _IMPLICIT


def attribute_of(layer: object, name: str, *, is_wrapper: bool) -> object:
    """Return what `layer.name` is found as, without running any of the user's code."""
    if is_wrapper and name in _LINKS:
        return ABSENT
    value = _stored(layer, name)
    if value is ABSENT and isinstance(layer, gym.Env):
        if name in _KEPT_AS:
            name = _KEPT_AS[name]
            value = _stored(layer, name)
        elif name in _SERVED:
            value = getattr(layer, name, ABSENT)
    if name == "_np_random" and (value is None or is_standard_generator(value)):
        return ABSENT  # It is made at its first use.
    if name == "metadata" and isinstance(value, dict):
        return {key: entry for key, entry in value.items() if key not in _DISPLAY_METADATA}
    return value


def _stored(layer: object, name: str) -> object:
    declared = next(iter(declarations(type(layer), name)), ABSENT)
    if type(declared) is MemberDescriptorType:
        try:
            return declared.__get__(layer)
        except AttributeError:
            return ABSENT
    if hasattr(type(declared), "__set__"):
        return declared
    own = real(vars(layer).get(name, ABSENT))
    return declared if own is ABSENT or (name == "step" and only_taps(own, layer)) else own


def holders(layer: object, name: str) -> tuple[Mapping[str, Any], ...]:
    """Return the dictionaries whose entries under `name` decide an attribute; none if others do."""
    declaring = [vars(base) for base in own_bases(type(layer)) if name in vars(base)]
    is_slot = any(type(each[name]) is MemberDescriptorType for each in declaring)
    is_served = name in _SERVED and isinstance(layer, gym.Wrapper)
    return () if is_slot or is_served or name in _KEPT_AS else (vars(layer), *declaring[:1])


def is_method(layer: object, name: str) -> bool:
    """Tell whether an environment's class defines a method or a property of this name."""
    declared = next(iter(declarations(type(layer), name)), None)
    return hasattr(type(declared), "__get__") and type(declared) is not MemberDescriptorType


def declarations(kind: type, name: str) -> list[object]:
    """List what a class and its bases define under a name, in their order of lookup."""
    found = (real(vars(base).get(name, ABSENT)) for base in own_bases(kind))
    return [member for member in found if member is not ABSENT]


def behind(layer: object, name: str, scope: Scope) -> tuple[object, ...]:
    """Return the code behind an attribute: what `super()` finds, or what fills it as a cache."""
    found = declarations(type(layer), name)
    if found and is_cache(found[0]):
        return tuple(found)
    return tuple(found[1:]) if name in scope.inherited else ()


def is_cache(member: object) -> bool:
    """Tell whether a member may hide itself behind its result, as `cached_property` does."""
    is_method = callable(member) or isinstance(member, classmethod | partialmethod)
    kind = type(member)
    return hasattr(kind, "__get__") and not (is_method or hasattr(kind, "__set__"))


def owner_of(layer: object, name: str) -> str:
    """Name the class that defines one of an environment's methods."""
    if callable(own := vars(layer).get(name)) and own is _stored(layer, name):
        return "this instance alone"
    return next((b.__name__ for b in type(layer).__mro__ if name in vars(b)), "no class")


def class_members(kind: type, scope: Scope, *, is_layer: bool) -> dict[str, object]:
    """Return the members of a class that code within `scope` could reach, by name.

    One that a subclass overrides counts only if `super()` may ask for it.
    """
    bases = own_bases(kind)
    # A library's base class calls the methods that override its own.
    hooks = set() if is_layer else {n for b in kind.__mro__[:-1] if b not in bases for n in vars(b)}
    found: dict[str, object] = {}
    for name in sorted({name for base in bases for name in vars(base)} - set(CONSTRUCTORS)):
        is_special = name.startswith("_") and name.endswith("_")
        is_reached = name in scope.names or (scope.has_all_members and not is_special)
        for depth, member in enumerate(declarations(kind, name)):
            is_own_code = _is_own_code(member)
            is_implied = is_own_code and not is_layer and (is_special or name in hooks)
            is_shadowed = depth > 0 and name not in scope.inherited and not is_special
            is_machinery = type(member).__name__ in ("member_descriptor", "_tuplegetter")
            is_machinery |= name in _OF_PYTHON or (is_special and not is_own_code)
            if (is_reached or is_implied) and not (is_shadowed or is_machinery):
                found[name + "'" * depth] = member
    if isinstance(kind, EnumType):
        members: Any = kind.__members__
        found = {name: member for name, member in found.items() if name not in members}
        found["members"] = dict(members)
    if hasattr(kind, "_fields"):
        found["_fields"] = kind._fields
    if options := getattr(kind, "__dataclass_params__", None):
        compared = [name for name, each in kind.__dataclass_fields__.items() if each.compare]  # type: ignore[attr-defined]
        found["dataclass"] = options.eq, options.order, options.frozen, compared
    return found


def constructors(kind: type) -> dict[str, object]:
    """Return what decides how a class makes an instance, by name."""
    found: dict[str, object] = {
        name + "'" * depth: member
        for name in CONSTRUCTORS
        for depth, member in enumerate(declarations(kind, name))
        if _is_own_code(member)
    }
    if own_bases(metaclass := type(kind)):
        found["metaclass"] = metaclass
    if fields := getattr(kind, "__pydantic_fields__", None):
        # Its validators are methods that no code names.
        own = {name: each for base in own_bases(kind)[::-1] for name, each in vars(base).items()}
        found |= {name: member for name, member in own.items() if _is_own_code(member)}
        found["config"] = getattr(kind, "model_config", None)
        for name, field in fields.items():
            found[f"field {name}"] = field.default, field.default_factory, field.metadata
    for name, field in getattr(kind, "__dataclass_fields__", {}).items():
        for default in (field.default, field.default_factory):
            if type(default) is not type(MISSING):  # Pickling makes another.
                found[f"default of {name}"] = default
    if defaults := getattr(kind, "_field_defaults", None):
        found["defaults"] = defaults
    return found


def may_construct(kind: type, scope: Scope, *, is_value: bool) -> bool:
    """Tell whether code could make an instance of a class, which it may hold as a value."""
    return is_value or "__init__" in scope.names or hasattr(kind, "__dataclass_fields__")


def module_members(module: ModuleType, scope: Scope) -> list[str]:
    """Name the attributes of a module that code within `scope` could reach."""
    # All of an installed package would be too much. It is tied by the names that are spelt out.
    is_whole = scope.has_all_members and "site-packages" not in str(vars(module).get("__file__"))
    return sorted(
        name
        for name in vars(module)
        if name in scope.names or (is_whole and not name.startswith("__"))
        if global_of(vars(module), name) is not ABSENT
    )


def global_of(namespace: dict[str, Any], name: str) -> object:
    """Return a module's global. One that only repeats a built-in counts as absent."""
    value = real(namespace.get(name, ABSENT))
    return ABSENT if value is vars(builtins).get(name, ABSENT) else value


def imported_by(function: FunctionType, uses: Uses) -> list[ModuleType]:
    """Import the user's modules that a function imports itself, as it would when it ran."""
    found = []
    for name, level, taken in sorted(uses.imports):
        try:
            name = resolve_name("." * level + name, function.__globals__.get("__package__"))
            if is_library(name):
                continue
            found.append(import_module(name))
            if taken:
                __import__(name, fromlist=taken)
            else:
                found.append(import_module(name.partition(".")[0]))
        except ImportError:
            continue
    return found


def has_source(function: object) -> bool:
    """Tell whether a function's fingerprint is that of its source, if it is a plain function."""
    return type(function) is not FunctionType or uses_of(function).has_source


def _is_own_code(member: object) -> bool:
    if isinstance(member, property):
        member = member.fget
    while callable(member) or isinstance(member, classmethod):
        if isinstance(member, FunctionType) and not is_library_function(member):
            return True
        member = getattr(member, "__wrapped__", None)
    return False
