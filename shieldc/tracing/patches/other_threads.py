"""Refuse a simulator that works in another thread or process, where no tracer follows it."""

import _thread
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from traceback import walk_stack
from typing import Any

from shieldc.tracing.paths.stops import Untraceable
from shieldc_runtime import ModelError
from shieldc_runtime.ties.values import fields_of

_REMEDY = "Do that work in `step` itself"
# These hand over only what they were given to write.
_LOGGERS = ("logging", "loguru", "tqdm", "ipykernel", "rich")


def handovers() -> Iterator[tuple[Any, str]]:
    """Yield each function that starts, wakes or awaits another thread, as its holder and name."""
    yield from ((threading.Thread, "start"), (threading.Thread, "join"))
    yield from ((threading.Condition, "notify"), (threading.Condition, "wait"))
    yield from ((ThreadPoolExecutor, "submit"), (vars(_thread), "start_new_thread"))
    if process := sys.modules.get("multiprocessing.process"):
        yield process.BaseProcess, "start"
    if connection := sys.modules.get("multiprocessing.connection"):
        yield from ((connection._ConnectionBase, "send"), (connection._ConnectionBase, "recv"))
    if pool := sys.modules.get("multiprocessing.pool"):
        yield pool.ApplyResult, "__init__"


def refusing(handover: Callable[..., object]) -> Callable[..., object]:
    """Return what takes the place of such a function in a traced run."""

    def refuse(*arguments: object, **options: object) -> object:
        for frame, _ in walk_stack(sys._getframe(1)):
            if str(frame.f_globals.get("__name__")).partition(".")[0] in _LOGGERS:
                return handover(*arguments, **options)
        raise Untraceable(f"it hands work to another thread or process. {_REMEDY}")

    return refuse


def check_has_no_thread(simulator: object) -> None:
    """Raise `ModelError` if a running thread was started on the simulator, or is held by it."""
    held = fields_of(simulator).values()
    for thread in threading.enumerate():
        target = getattr(getattr(thread, "_target", None), "__self__", None)
        is_its_own = target is simulator or any(value is thread for value in held)
        if is_its_own and thread is not threading.current_thread():
            raise ModelError(
                f"the simulator runs in a thread of its own, {thread.name}. {_REMEDY}."
            )
