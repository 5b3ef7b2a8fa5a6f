"""The ways in which a traced run is stopped."""

import sys
import sysconfig
import traceback
from collections.abc import Iterable
from itertools import takewhile
from pathlib import Path
from threading import local

_HERE = str(Path(__file__).parent.parent)
_STANDARD = sysconfig.get_path("stdlib")
_HELPERS = ("numpy", "scipy", "torch", "numba", "shieldc_runtime")

# `active.path` is the run that this thread is tracing, and `active.stop` what stopped it.
active = local()


class Stop(BaseException):
    """Ends a run. It is noted as well as raised, in case the simulator catches everything."""

    def __init__(self, reason: str = "", names: Iterable[str] = ()) -> None:
        super().__init__(reason)
        self.reason, self.names, self.place = reason, frozenset(names), ""
        if getattr(active, "stop", None) is None:
            active.stop = self


class Untraceable(Stop):
    """What the code does with a draw, or with the hidden numbers in `names`, cannot be followed.

    If it is a `conversion`, stand-ins for `int`, `float` and the like may help.
    """

    def __init__(self, reason: str, names: Iterable[str] = (), *, conversion: bool = False) -> None:
        super().__init__(reason, names)
        self.conversion = conversion
        stack = traceback.walk_stack(sys._getframe(1))
        frames = takewhile(lambda each: each[0].f_code.co_name != "follow_all", stack)
        self.place = place_of((frame.f_code.co_filename, line) for frame, line in frames)


class Dependence(Stop):
    """What happens depends on the hidden numbers in `names`."""


class SharedWrite(Stop):
    """The code writes to a value that its copies share."""


class TooDeep(Untraceable):
    """The run keeps drawing, as a loop does that draws until it is satisfied."""


class Merged(Stop):
    """The run has come to a point in a loop from which another run goes on."""


def is_users(file: str) -> bool:
    """Tell whether a source file is the simulator's, and not ours or a general library's."""
    if "site-packages" not in file and file.startswith(_STANDARD):
        return False
    parts = Path(file).parts
    is_helper = any(helper in parts for helper in _HELPERS) or "spaces" in parts[-2:-1]
    return not (is_helper or file.startswith((_HERE, "<frozen", "<string>")))


def place_of(frames: Iterable[tuple[str, int]]) -> str:
    """Name the first of these files and lines that is the simulator's."""
    return next((f"{Path(file).name}:{line}" for file, line in frames if is_users(file)), "")
