"""The tracer checks itself: it runs the simulator on plain numbers that take a traced run's way.

A difference means that a rule, a stand-in or a snapshot is wrong, or that the simulator has caught
an error which only a traced number causes. Either way the synthesis is refused. Runs that use their
numbers in the same way are checked once. This proves nothing: it is a second line of defence.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial
from typing import Generic, NamedTuple, TypeVar

from shieldc.program import Input
from shieldc.program.primitives import Number
from shieldc.tracing.paths.guided import GuidedRun
from shieldc.tracing.paths.handlers import Caught, noting_errors
from shieldc.tracing.paths.path import Path
from shieldc.tracing.paths.run import running
from shieldc.tracing.paths.scripted import OffScript, ScriptedRun
from shieldc.tracing.paths.stops import Stop, Untraceable, noted
from shieldc_runtime import ModelError

T = TypeVar("T")

_MAX_CHECKS = 2000  # of runs in which nothing was caught
_OF_A_DOMAIN = (ArithmeticError, ValueError)


class TracerFault(ModelError):
    """A traced run differs from the real one, through no fault of the simulator's."""

    def __init__(self, method: str, difference: str) -> None:
        super().__init__(
            f"shieldc has traced `{method}` wrongly: {difference}. The fault is shieldc's, so "
            "please report it. Until it is mended, give a `model` or a `step` function."
        )

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return ModelError, self.args


class Rerun(NamedTuple, Generic[T]):
    """How a run on plain numbers has ended."""

    result: T | None
    error: BaseException | None


class Checker:
    """Remembers which kinds of run have been checked, and reruns the others."""

    def __init__(self) -> None:
        self._checked: set[Hashable] = set()

    def is_due(self, pattern: Hashable, caught: Sequence[Caught]) -> bool:
        """Tell whether a run is the first of its kind."""
        key = pattern, tuple(caught)
        if key in self._checked or (len(self._checked) >= _MAX_CHECKS and not caught):
            return False
        self._checked.add(key)
        return True

    @staticmethod
    def rerun(
        path: Path | GuidedRun,
        number_of: Callable[[Input], Number],
        run: Callable[[], T],
        caught: Sequence[Caught],
    ) -> Rerun[T]:
        """Call `run` on plain numbers. Raise unless its handlers are offered the same errors."""
        really_caught, stop_before = list[Caught](), noted.stop
        if path.rules.has_handlers:
            run = partial(noting_errors, run, really_caught)
        try:
            with running(ScriptedRun(path.rules, path.choices, number_of)):
                found = Rerun(run(), None)
        except (Exception, Stop, OffScript) as error:
            found = Rerun(None, error)
        noted.stop = stop_before
        _refuse_any(each for each in caught if each not in really_caught)
        return found

    @staticmethod
    def cannot_rerun(caught: Sequence[Caught]) -> None:
        """Raise if a run that no numbers are known to take has caught what tracing may cause."""
        _refuse_any(
            each for each in caught if not issubclass(each.kind, (*_OF_A_DOMAIN, LookupError))
        )


def is_inconclusive(error: BaseException | None) -> bool:
    """Tell whether a rerun's error may be the simulator's own, at a number that is not tested."""
    return isinstance(error, (*_OF_A_DOMAIN, Stop))


def _refuse_any(caught: Iterable[Caught]) -> None:
    for kind, place in caught:
        stop = Untraceable(
            f"it catches a {kind.__name__} that only a traced number causes", conversion=True
        )
        stop.place, stop.blames_hidden = place, True
        raise stop
