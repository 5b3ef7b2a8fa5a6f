"""Errors in a spec: where, what, and what to do."""

from collections.abc import Mapping

from shieldc_runtime import ShieldError

# A place in a spec, such as ("dfa", "transitions", 0, "when").
Place = tuple[str | int, ...]

_MAX_PROBLEMS = 30


class SpecError(ShieldError, ValueError):
    """The spec, or the code that it names, is wrong. The message has a line for each mistake."""


class ShieldWarning(UserWarning):
    """The shield is sound, but may not be the one that its author meant."""


class Problems:
    """Gathers the mistakes of one spec, so that one run reports them all."""

    def __init__(self, source: str, lines: Mapping[Place, int] | None = None) -> None:
        self.source = source
        self.lines = dict(lines or {})
        self._found: dict[str, int] = {}

    def __bool__(self) -> bool:
        return bool(self._found)

    def add(self, place: Place, message: str) -> None:
        if not self.lines:
            self.add_at_line(0, f"{dotted(place)}: {message}" if place else message)
            return
        while place and place not in self.lines:
            place = place[:-1]
        self.add_at_line(self.lines.get(place, 1), message)

    def add_at_line(self, line: int, message: str) -> None:
        self._found[f"{self.source}{f':{line}' if line else ''}: {message}"] = line
        if len(self._found) >= _MAX_PROBLEMS:
            raise SpecError(f"{self.error()}\nStopped after {_MAX_PROBLEMS} mistakes.")

    def fatal(self, place: Place, message: str) -> SpecError:
        """The error for a mistake that stops the work, with those found before it."""
        self.add(place, message)
        return self.error()

    def raise_any(self) -> None:
        if self._found:
            raise self.error()

    def error(self) -> SpecError:
        return SpecError("\n".join(sorted(self._found, key=self._found.__getitem__)))


def dotted(place: Place) -> str:
    return "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in place)[1:]
