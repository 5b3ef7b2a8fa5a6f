"""Hold a search to its limits, and say what makes it grow."""

from ast import literal_eval
from collections.abc import Callable, Iterator
from time import monotonic

from shieldc import limits, progress
from shieldc.simulator.reading import StepReader
from shieldc.text import shortened
from shieldc_runtime import ModelError

_SAMPLE = 300  # keys
_PATIENCE = 15  # seconds

KeyAt = Callable[[int], str]


class Growth:
    """Watches one search."""

    def __init__(self, reader: StepReader, max_states: int, *, is_default: bool) -> None:
        """Only `is_default` limits bound the outcomes and the fractions as well."""
        self._reader, self._max_states, self._is_default = reader, max_states, is_default
        self._began, self._has_warned = monotonic(), False

    def check(self, key_at: KeyAt, n_states: int, n_outcomes: int, n_fractions: int = 0) -> None:
        """Raise `ModelError` if the search is too large. Warn once if it is taking long."""
        if n_states > self._max_states:
            excess = f"{self._max_states:,} states"
        elif self._is_default and n_outcomes > limits.EXPLORED_OUTCOMES:
            excess = f"{limits.EXPLORED_OUTCOMES:,} outcomes, in {n_states:,} states"
        elif self._is_default and n_fractions > limits.EXPLORED_FRACTIONS:
            excess = f"{limits.EXPLORED_FRACTIONS:,} fractions in the states"
        else:
            if not self._has_warned and monotonic() - self._began > _PATIENCE:
                self._warn(key_at, n_states)
            return
        raise ModelError(
            f"there are more than {excess}. {self._driver(key_at, n_states)} Raise "
            "`explore.max_states`, or name variables with `state` that have no counters and no "
            "continuous values."
        )

    def _warn(self, key_at: KeyAt, n_states: int) -> None:
        self._has_warned, rate = True, n_states / (monotonic() - self._began)
        if (minutes := (self._max_states - n_states) / rate / 60) > 1:
            progress.log.warning(
                f"The search may not finish. It has {n_states:,} states, finds {rate:,.0f} a "
                f"second, and would give up in {minutes:,.0f} min. {self._driver(key_at, n_states)}"
            )

    def _driver(self, key_at: KeyAt, n_states: int) -> str:
        """Name the part of the key whose latest values are most often new."""
        half, last = n_states // 2, self._reader.describe_key(key_at(n_states - 1))
        early = self._values(key_at, range(0, half + 1, max(half // _SAMPLE, 1)))
        late = self._values(key_at, range(max(n_states - _SAMPLE, half), n_states))

        def novelty(name: str) -> tuple[float, float]:
            low, high = min(early[name]), max(early[name])
            outside = sum(not low <= value <= high for value in late[name]) / len(late[name])
            unseen = len(set(late[name]) - set(early[name])) / len(set(late[name]))
            return outside, unseen

        name = max(early.keys() & late.keys(), key=lambda n: (novelty(n), n), default=None)
        if name is None or not any(novelty(name)):
            return f"The last was {last}."
        every = early[name] + late[name]
        low, high = min(every), max(every)
        growth = f"it has gone from {low:,} to {high:,}"
        if all(type(value) is int for value in every):
            growth += f", with {n_states / (high - low + 1):,.3g} states for each value"
        else:
            growth = "it keeps taking new values, and may need a `range` and `cells`"
        return f"{name} drives the growth: {growth}. The last was {last}."

    def _values(self, key_at: KeyAt, states: range) -> dict[str, list[float]]:
        found: dict[str, list[float]] = {}
        for state in states:
            try:
                key = literal_eval(key_at(state))
            except ValueError:  # An infinity is no literal.
                continue
            names = [variable.name for variable in self._reader.variables]
            for name, part in zip(names, key, strict=True) if names else [("key", key)]:
                for path, number in _numbers_in(name, part):
                    found.setdefault(f"`{shortened(path, 60)}`", []).append(number)
        return found


def _numbers_in(path: str, part: object) -> Iterator[tuple[str, float]]:
    match part:
        case int() | float():
            yield path, part
        case (str(name), value):  # an entry of a dictionary
            yield from _numbers_in(name, value)
        case tuple():
            for at, item in enumerate(part):
                yield from _numbers_in(f"{path}[{at}]", item)
