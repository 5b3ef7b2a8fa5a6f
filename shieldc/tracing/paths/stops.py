"""The ways in which a traced run is stopped, and the simulator's line at which that happens."""

import sys
import sysconfig
import threading
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from traceback import walk_stack
from types import FrameType
from typing import TypeVar

T = TypeVar("T")

_HERE = str(Path(__file__).parents[2])
_STANDARD = sysconfig.get_path("stdlib")
_HELPERS = ("numpy", "scipy", "torch", "numba", "shieldc_runtime")


class _Noted(threading.local):
    stop: "Stop | None" = None  # the first of this thread's run


noted = _Noted()


class Stop(BaseException):
    """Ends a run. It is noted as well as raised, in case the simulator catches everything."""

    def __init__(self, reason: str = "", names: Iterable[str] = ()) -> None:
        super().__init__(reason)
        self.reason, self.names, self.place = reason, frozenset(names), ""
        if noted.stop is None:
            noted.stop = self


class Untraceable(Stop):
    """What the code does with a draw, or with the hidden numbers in `names`, cannot be followed.

    If it is a `conversion`, stand-ins for `int`, `float` and the like may help.
    """

    blames_hidden = False  # whether any hidden attribute may be the cause

    def __init__(
        self, reason: str, names: Iterable[str] = (), *, conversion: bool = False, place: str = ""
    ) -> None:
        super().__init__(reason, names)
        self.conversion, self.place = conversion, place or place_now()


class Dependence(Stop):
    """What happens depends on the hidden numbers in `names`."""


class SharedWrite(Stop):
    """The code writes to a value that its copies share."""


class TooDeep(Untraceable):
    """The run keeps drawing, as a loop does that draws until it is satisfied."""


class Merged(Stop):
    """The run has come to a point in a loop from which another run goes on."""


@cache
def is_users(file: str) -> bool:
    """Tell whether a source file is the simulator's, and not ours or a general library's."""
    if "site-packages" not in file and file.startswith(_STANDARD):
        return False
    parts = Path(file).parts
    is_helper = any(helper in parts for helper in _HELPERS) or "spaces" in parts[-2:-1]
    return not (is_helper or file.startswith((_HERE, "<frozen")))


def as_a_run(run: Callable[[], T]) -> T:
    """Call a function. The frames of a run are those inside this call."""
    return run()


def frames_of_run() -> list[FrameType]:
    """List the frames that the run under way has entered, innermost first."""
    frames: list[FrameType] = []
    for frame, _ in walk_stack(sys._getframe(1)):
        if frame.f_code is as_a_run.__code__:
            return frames
        frames.append(frame)
    return []


def place_now() -> str:
    """Name the simulator's file and line that is running."""
    return place_of((frame.f_code.co_filename, frame.f_lineno) for frame in frames_of_run())


def place_of(frames: Iterable[tuple[str, int]]) -> str:
    """Name the first of these files and lines that is the simulator's."""
    return next((f"{Path(file).name}:{line}" for file, line in frames if is_users(file)), "")
