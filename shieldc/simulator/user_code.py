"""Import and call the code that a spec names."""

import importlib
import importlib.util
import re
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import reduce
from hashlib import sha256
from pathlib import Path
from threading import RLock
from types import ModuleType
from typing import Any

from shieldc.errors import SpecError
from shieldc.spec.document import Spec
from shieldc.text import unknown
from shieldc_runtime import ModelError, ModelMismatchError

# The modules that were imported from a spec's folders: their folder, and their file's version.
_local_modules: dict[str, tuple[Path, tuple[int, int] | None]] = {}
OLD_GYM = (
    "If it is written for the old `gym`, subclass gymnasium.Env, have `reset(seed=, options=)` "
    "return (observation, info), and have `step` return `terminated` and `truncated` for `done`."
)
_OLD_GYM_SIGNS = re.compile(
    r"expected 5, got 4|reset\(\) got an unexpected keyword argument '(seed|options)'"
    r"|^No module named 'gym'"
)
FILE_PREFIX = "_shieldc_file_"  # begins the name of a module that was imported by its path
_OWN_PACKAGES = ("shieldc", "shieldc_runtime")
# Imports, and what a tracer swaps, belong to the whole process. So syntheses take turns.
_running_user_code = RLock()


@contextmanager
def importable(*folders: Path) -> Iterator[None]:
    """Let modules import from these folders, as they are now.

    Two specs may each have an `env.py`, and a notebook may edit one between calls, so modules
    that came from other folders, or from files that have changed, are forgotten first.
    """
    with _running_user_code:
        yield from _importable(folders)


def _importable(folders: tuple[Path, ...]) -> Iterator[None]:
    stale = any(
        _version(sys.modules.get(name)) != version
        or folder not in folders
        or _is_shadowed(name, folders[: folders.index(folder)])
        for name, (folder, version) in _local_modules.items()
    )
    while stale and _local_modules:
        sys.modules.pop(_local_modules.popitem()[0], None)
    importlib.invalidate_caches()
    before, wrote_bytecode = set(sys.modules), sys.dont_write_bytecode
    sys.path[:0] = entries = [str(folder) for folder in folders]
    sys.dont_write_bytecode = True
    try:
        yield
    finally:
        sys.dont_write_bytecode = wrote_bytecode
        for entry in entries:
            sys.path.remove(entry)
        for name in set(sys.modules) - before:
            if (folder := _folder_of(name, folders)) is not None:
                _local_modules[name] = folder, _version(sys.modules[name])


def local_modules(*folders: Path) -> list[ModuleType]:
    """List the loaded modules that another machine would not find among its packages."""
    names = [
        name
        for name in list(sys.modules)
        if name.startswith(FILE_PREFIX) or _folder_of(name, folders)
    ]
    return [sys.modules[name] for name in names if sys.modules[name].__name__ == name]


def resolve(reference: str | Callable[..., Any], folder: Path) -> Callable[..., Any]:
    """Import the function that `module:name` or `file.py:name` refers to."""
    if not isinstance(reference, str):
        return reference
    source, _, name = reference.rpartition(":")
    if not source or not name:
        raise ModelError(f"{reference!r} must be written module:function or file.py:function.")
    is_file = source.endswith(".py")
    module = _import_file(folder / source) if is_file else importlib.import_module(source)
    return attribute(module, name, source)


def attribute(owner: object, name: str, owner_name: str) -> Callable[..., Any]:
    """Return the function at a dotted name in `owner`, or raise `ModelError`."""
    try:
        function = reduce(getattr, name.split("."), owner)
    except AttributeError:
        known = [key for key in dir(owner) if key[0] != "_" and callable(vars(owner).get(key, len))]
        raise ModelError(f"{owner_name}: {unknown('function', name, known)}") from None
    if not callable(function):
        raise ModelError(f"{name!r} in {owner_name} is not a function.")
    return function


@contextmanager
def blamed_on(spec: Spec, *place: str, doing: str | None = None) -> Iterator[None]:
    """Report whatever goes wrong in the user's code as a mistake at `place` in the spec."""
    problems, doing = spec.problems, doing or place[-1]
    try:
        yield
    except (SpecError, ModelMismatchError, MemoryError):
        raise
    except ModelError as error:
        raise problems.fatal(place, f"{doing}: {error}") from error
    except (Exception, SystemExit) as error:
        hint = f". {OLD_GYM}" if _OLD_GYM_SIGNS.search(str(error)) else ""
        raise problems.fatal(place, f"{doing} raised {describe(error)}{hint}") from error


def describe(error: BaseException) -> str:
    """Describe an error in one line, with the last place in the user's code that it passed."""
    text = f"{type(error).__name__}: {error}"
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        file = Path(frame.filename)
        library = "site-packages" in file.parts or file.is_relative_to(sys.base_prefix)
        if not library and file.is_file() and not set(_OWN_PACKAGES) & set(file.parts[-3:-1]):
            return f"{text} (at {file.name}:{frame.lineno})"
    return text


def _import_file(file: Path) -> ModuleType:
    if not file.is_file():
        raise ModelError(f"there is no file {file}.")
    file = file.resolve()
    # The plain name lets `file.py:f` and `import file` share one module.
    name = file.stem
    found = importlib.util.find_spec(name) if name.isidentifier() else None
    if found is not None and found.origin and Path(found.origin).resolve() == file:
        return importlib.import_module(name)
    name = f"{FILE_PREFIX}{sha256(bytes(file) + file.read_bytes()).hexdigest()[:16]}"
    if name not in sys.modules:
        spec: Any = importlib.util.spec_from_file_location(name, file)
        sys.modules[name] = module = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _folder_of(name: str, folders: tuple[Path, ...]) -> Path | None:
    """Return the folder that a module was imported from, if it is one of these."""
    package = name.partition(".")[0]
    module = vars(sys.modules[name]) if hasattr(sys.modules[name], "__dict__") else {}
    location = module.get("__file__") or next(iter(module.get("__path__") or ()), None)
    if package in _OWN_PACKAGES or not isinstance(location, str):
        return None
    return next((folder for folder in folders if location.startswith(str(folder / package))), None)


def _is_shadowed(name: str, folders: tuple[Path, ...]) -> bool:
    package = name.partition(".")[0]
    return any(
        (folder / file).exists() for folder in folders for file in (package, f"{package}.py")
    )


def _version(module: ModuleType | None) -> tuple[int, int] | None:
    file = Path(getattr(module, "__file__", None) or "")
    return (file.stat().st_mtime_ns, file.stat().st_size) if file.is_file() else None
