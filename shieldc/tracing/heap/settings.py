"""What has been learnt about how to trace one simulator, and how to begin again with more of it.

Tracing starts with the cheapest settings. Where those do not do, it raises `Retry`, and all work so
far is thrown away. So no result rests on a guess that has turned out to be wrong.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from math import inf
from typing import TypeVar

from shieldc_runtime import ModelError

T = TypeVar("T")


@dataclass(frozen=True)
class Settings:
    """What has been learnt about how to trace one simulator. Attributes go by their bare names.

    An attribute that differs between arrivals at one state is first taken away (`absent`), which
    works if nothing reads it. Then it is left `unknown`, at first whatever its value and then
    within a range. If that fails too, it is `exact`: each of its values is explored. One that
    then keeps growing is `capped`: it is unknown again from some value up.
    """

    absent: frozenset[str] = frozenset()
    unknown: dict[str, tuple[float, float]] = field(default_factory=dict)
    exact: frozenset[str] = frozenset()
    capped: frozenset[str] = frozenset()
    carried: frozenset[str] = frozenset()  # seen to outlast a reset
    unshared: frozenset[str] = frozenset()  # large values that the code writes to
    needs_chances: bool = False  # whether probabilities count, as for a `risk`
    has_stand_ins: bool = False
    lists_attributes: bool = False  # whether code can tell what is absent, as by `vars`
    orders_attributes: bool = False  # whether it can tell the order of any object's
    has_loops: frozenset[str] = frozenset()  # among `step` and `reset`

    def hiding(self, names: frozenset[str], read: frozenset[str]) -> "Settings":
        """Hide more of the attributes that have been seen to differ. Code names those in `read`."""
        names = names - self.exact - self.unknown.keys()
        entries = {name for name in names if "." in name}  # Only an attribute can be taken away.
        unknown = names if self.lists_attributes else names & (read | self.absent | entries)
        return replace(
            self,
            absent=(self.absent | names) - unknown,
            unknown=self.unknown | dict.fromkeys(unknown, (-inf, inf)),
        )

    def capping(self, name: str, cap: float) -> "Settings":
        """Treat all values of an attribute from `cap` up as one."""
        return replace(self, capped=self.capped | {name}, unknown=self.unknown | {name: (cap, inf)})

    def unsharing(self, names: Iterable[str]) -> "Settings":
        """Give each copy its own value of some attributes."""
        return replace(self, unshared=self.unshared.union(names))

    def revealing(self, names: frozenset[str]) -> "Settings":
        """Hide less of the attributes that turn out to be needed."""
        unknown = {name: found for name, found in self.unknown.items() if name not in names}
        return replace(
            self,
            absent=self.absent - names,
            unknown=unknown | dict.fromkeys(names & self.absent, (-inf, inf)),
            exact=self.exact | (names - self.absent),
        )


class Retry(Exception):
    """The work must begin again, with other settings."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.settings = settings


def retrying(attempt: Callable[[Settings], T], settings: Settings) -> tuple[T, Settings]:
    """Call `attempt` until it raises no `Retry`. Return its result, and the settings it had."""
    while True:
        try:
            return attempt(settings), settings
        except Retry as retry:
            if retry.settings == settings:
                raise ModelError("the simulator cannot be copied faithfully.") from retry
            settings = retry.settings
