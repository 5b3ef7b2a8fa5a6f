"""Tell libraries, whose code is tied by name alone, from code that is read and fingerprinted."""

import sys
import sysconfig
import weakref
from contextlib import suppress
from functools import lru_cache, reduce
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

# The last is in every `assert` of a simulator that a test file defines.
_EXEMPT = frozenset({"numpy", "scipy", "shieldc", "shieldc_runtime", "_pytest"})
# The rest of Gymnasium is its interface, and has no dynamics.
_GYMNASIUM_DYNAMICS = ("gymnasium.envs.", "gymnasium.wrappers.")
_GYMNASIUM_INTERFACE = ("gymnasium.envs.registration",)
# Too large to read, and full of caches. These are tied by name and version.
_VERSIONED = frozenset({
    "PIL", "attr", "attrs", "cv2", "jax", "jaxlib", "llvmlite", "loguru", "matplotlib", "networkx",
    "numba", "omegaconf", "pandas", "pydantic", "pydantic_core", "pygame", "rich", "shapely",
    "sklearn", "sympy", "tensorflow", "torch", "tqdm", "typing_extensions", "wandb", "yaml",
})  # fmt: skip
_STANDARD_FOLDER = sysconfig.get_path("stdlib")
_HEAP_TYPE = 1 << 9


def is_library(module: object) -> bool:
    """Tell whether the module of this name is a library's."""
    if not isinstance(module, str):
        return False
    package = module.partition(".")[0]
    if module == "shieldc_runtime.minigrid":  # These are a spec's functions like any others.
        return False
    if package == "gymnasium":
        return module in _GYMNASIUM_INTERFACE or not module.startswith(_GYMNASIUM_DYNAMICS)
    if package in sys.stdlib_module_names:
        # A user's own `queue.py` can take a standard module's name.
        file = getattr(sys.modules.get(package), "__file__", None)
        return file is None or file.startswith((_STANDARD_FOLDER, sys.base_exec_prefix))
    return package in _EXEMPT or package in _VERSIONED


def is_library_function(function: FunctionType) -> bool:
    """Tell whether a function's own code, and not just its name, comes from a library."""
    module = function.__globals__.get("__name__")
    is_generated = function.__code__.co_qualname.startswith("__create_fn__")  # by `dataclass`
    return is_generated or is_library(module) or str(module).startswith("namedtuple_")


def is_library_class(kind: type) -> bool:
    """Tell whether a library defines a class, rather than making it for a user."""
    return kind not in own_bases(kind)


def _is_from_a_library(kind: type) -> bool:
    module = kind.__module__
    return is_library(module) and (not kind.__flags__ & _HEAP_TYPE or _is_found_by_name(kind))


def own_bases(kind: type) -> tuple[type, ...]:
    """List a class and its bases in their order of lookup, without those of libraries."""
    return _own_among(kind.__mro__)


@lru_cache(4096)
def _own_among(kinds: tuple[type, ...]) -> tuple[type, ...]:
    return tuple(kind for kind in kinds if not _is_from_a_library(kind))


def library_name(value: Any) -> str | None:
    """Name a library's module, class or function. Return None for anything else."""
    if isinstance(value, ModuleType):
        return _spelt(value.__name__, "") if is_library(value.__name__) else None
    if isinstance(value, type):
        return _spelt(value.__module__, value.__name__) if is_library_class(value) else None
    if isinstance(value, np.ufunc):
        calls_python = value.__name__.endswith("(vectorized)")
        return None if calls_python else value.__name__
    if callable(value) and is_library(module := getattr(value, "__module__", None)):
        return _spelt(str(module), value.__name__) if _is_found_by_name(value) else None
    return None


def _spelt(module: str, name: str) -> str:
    """Use just the package, since its inner modules move from one version to the next."""
    package = module.partition(".")[0].lstrip("_")
    if not name:
        package = module
    if (top := module.partition(".")[0]) in _VERSIONED:
        package += f" {getattr(sys.modules.get(top), '__version__', '')}"
    return f"{name} of {package}" if name else package


def _is_found_by_name(value: object) -> bool:
    module = sys.modules.get(value.__module__)
    try:
        found = reduce(getattr, value.__qualname__.split("."), module)  # type: ignore[attr-defined]
    except AttributeError:
        return False
    return real(found) is value


class StandIn:
    """The base of what a synthesis puts, for a while, in place of a function, class or module.

    Another thread may check its environment meanwhile, and must see what was there before.
    """

    __slots__ = ()
    stands_for: object


def real(value: object) -> object:
    """Return what a stand-in or a weak proxy stands for, or any other value as it is."""
    if type(value) in weakref.ProxyTypes:
        with suppress(ReferenceError):
            return value.__repr__.__self__  # type: ignore[attr-defined]
        return None
    return value.stands_for if issubclass(type(value), StandIn) else value  # type: ignore[attr-defined]
