"""Notice when a simulator's code changes data that lies outside it, and so is in no snapshot."""

import pickle
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from types import CodeType, FunctionType, ModuleType

from shieldc.tracing.constants import is_atom
from shieldc.tracing.generators import stand_in_for
from shieldc.tracing.hiding import Absent
from shieldc.tracing.kinds import is_unchanging
from shieldc.tracing.signals import is_users
from shieldc_runtime import ModelError

_SMALL = 1 << 16  # bytes
_CLOSE_LOOKS = 300  # runs
_LIBRARIES = ("builtins", "gymnasium", "numpy", "shieldc")


class Surroundings:
    """Watches the globals, class attributes, defaults and closures that some functions mention."""

    def __init__(
        self, functions: Iterable[FunctionType], classes: Iterable[type], ignored: Collection[str]
    ) -> None:
        self._functions = [f for f in functions if is_users(f.__code__.co_filename)]
        self._classes = [kind for kind in classes if not kind.__module__.startswith("gymnasium")]
        self._names = {name for f in self._functions for name in _names_in(f.__code__)}
        self._ignored = ignored
        self._before = {(at, name): _content(value) for at, name, value in self._places()}
        self.close_looks = _CLOSE_LOOKS

    def glance(self) -> None:
        """Check after each of the first runs, since a later one may undo what this one did."""
        if self.close_looks:
            self.close_looks -= 1
            self.check()

    def check(self, *, thoroughly: bool = False) -> None:
        """Raise `ModelError` if any of it has changed. Large values are read only `thoroughly`."""
        for at, name, value in self._places():
            before = self._before.get((at, name))
            if (thoroughly or len(before or b"") < _SMALL) and _content(value) != before:
                raise outside(name)

    def _places(self) -> Iterator[tuple[int, str, object]]:
        holders: dict[int, object] = {id(kind): vars(kind) for kind in self._classes}
        found: list[tuple[int, str, object]] = []
        for function in self._functions:
            holders[id(function.__globals__)] = function.__globals__
            if function.__globals__.get(function.__name__) is function or function.__defaults__:
                own = function.__defaults__, vars(function), _closed_over(function)
                found.append((id(function), function.__name__, own))
        pending = list(holders.items())
        for at, holder in pending:
            for name in self._names.intersection(holder):  # type: ignore[arg-type]
                value = holder[name]  # type: ignore[index]
                if isinstance(value, type | ModuleType):
                    if id(value) not in holders and _is_local(value):
                        holders[id(value)] = vars(value)
                        pending.append((id(value), vars(value)))
                elif isinstance(value, FunctionType):
                    found.append((at, name, _closed_over(value)))
                elif is_atom(value) or not (
                    callable(value)
                    or type(value) is Absent
                    or is_unchanging(value)
                    or stand_in_for(value)
                ):
                    found.append((at, name, value))
        return (place for place in found if place[1] not in self._ignored)


def outside(name: str) -> ModelError:
    """Return the error for state that is kept outside the simulator."""
    return ModelError(
        f"the simulator changes `{name}`, a global or the like, which its copies would share. Keep "
        f"it in an attribute. If it decides nothing, add `explore: {{ignore: [{name}]}}`."
    )


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names_in(inner)


def _closed_over(function: FunctionType) -> list[object]:
    values = (cell.cell_contents for cell in function.__closure__ or ())
    return [value for value in values if type(value) in (int, float, bool, list, dict, set)]


def _is_local(value: type | ModuleType) -> bool:
    if isinstance(value, type):
        return value.__module__.partition(".")[0] not in _LIBRARIES
    file = vars(value).get("__file__")
    return bool(file) and "site-packages" not in str(file) and is_users(str(file))


def _content(value: object) -> bytes | None:
    try:
        if isinstance(value, defaultdict) and value.default_factory:  # A mere read adds an entry.
            blank = value.default_factory()
            value = {key: item for key, item in value.items() if item != blank}
        return pickle.dumps(vars(value) if hasattr(value, "__dict__") else value)
    except Exception:  # Each library refuses in its own way.
        return None
