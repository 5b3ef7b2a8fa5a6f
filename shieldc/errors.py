"""Report the mistakes in a spec, saying where each is and what to do about it."""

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

    def add(self, place: Place, message: str) -> None:
        """Note a mistake at a place in the spec, by its line if that is known."""
        if not self.lines:
            self.add_at_line(0, f"{dotted(place)}: {message}" if place else message)
            return
        while place and place not in self.lines:
            place = place[:-1]
        self.add_at_line(self.lines.get(place, 1), message)

    def add_at_line(self, line: int, message: str) -> None:
        """Note a mistake on a line (0 for none), and raise once there are too many."""
        self._found[f"{self.source}{f':{line}' if line else ''}: {message}"] = line
        if len(self._found) >= _MAX_PROBLEMS:
            raise SpecError(f"{self.error()}\nStopped after {_MAX_PROBLEMS} mistakes.")

    def fatal(self, place: Place, message: str) -> SpecError:
        """Note a mistake that stops the work, and return the error for all found so far."""
        self.add(place, message)
        return self.error()

    def raise_any(self) -> None:
        """Raise `SpecError` if any mistake has been noted."""
        if self._found:
            raise self.error()

    def error(self) -> SpecError:
        """Return one error that lists the mistakes in the order of their lines."""
        return SpecError("\n".join(sorted(self._found, key=self._found.__getitem__)))


def dotted(place: Place) -> str:
    """Write a place as a path, such as `dfa.transitions[0].when`."""
    return "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in place)[1:]
