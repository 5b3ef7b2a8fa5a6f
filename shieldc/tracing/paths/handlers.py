"""Tell whether the simulator would catch an error, and note the errors that reach its handlers."""

import dis
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import CodeType, FrameType
from typing import Any, NamedTuple, TypeVar

from shieldc.tracing.nested_code import codes_in
from shieldc.tracing.paths.stops import Stop, frames_of_run, is_users

T = TypeVar("T")
TraceFunction = Callable[[FrameType, str, object], "TraceFunction | None"]


class Caught(NamedTuple):
    """An error that a handler of the simulator's has been offered."""

    kind: type
    place: str


def has_handlers(code: CodeType) -> bool:
    """Tell whether a function of the simulator's, or one inside it, has a `try` or a `with`."""
    return any(map(_guarded_offsets, codes_in(code)))


def is_handled() -> bool:
    """Tell whether an error that is raised now would reach a handler of the simulator's."""
    return any(frame.f_lasti in _guarded_offsets(frame.f_code) for frame in frames_of_run())


def noting_errors(run: Callable[[], T], caught: list[Caught]) -> T:
    """Call `run`, and add to `caught`. Any other function that traces frames is kept at work."""
    other: Any = sys.gettrace()

    def on_call(frame: FrameType, event: str, argument: object) -> TraceFunction | None:
        inner = other and other(frame, event, argument)
        guarded = _guarded_offsets(frame.f_code)
        if not guarded:
            return inner  # type: ignore[no-any-return]

        def on_event(frame: FrameType, event: str, argument: object) -> TraceFunction:
            if event == "exception" and frame.f_lasti in guarded:
                kind: type = argument[0]  # type: ignore[index]
                if not issubclass(kind, Stop | StopIteration | GeneratorExit):
                    place = f"{Path(frame.f_code.co_filename).name}:{frame.f_lineno}"
                    caught.append(Caught(kind, place))
            if inner:
                inner(frame, event, argument)
            return on_event

        return on_event

    sys.settrace(on_call)
    try:
        return run()
    finally:
        sys.settrace(other)


@cache
def _guarded_offsets(code: CodeType) -> frozenset[int]:
    """Return the offsets of the instructions whose errors lead to an `except` or an `__exit__`."""
    if not (code.co_exceptiontable and is_users(code.co_filename)):
        return frozenset()
    bytecode = dis.Bytecode(code)
    handlers = {each.offset for each in bytecode if each.opname == "PUSH_EXC_INFO"}
    targets = {
        offset: entry.target
        for entry in bytecode.exception_entries  # type: ignore[attr-defined]
        for offset in range(entry.start, entry.end, 2)
    }

    def is_guarded(offset: int) -> bool:
        while offset in targets:  # Python's own clean-ups raise again.
            if (offset := targets[offset]) in handlers:
                return True
        return False

    return frozenset(filter(is_guarded, targets))
