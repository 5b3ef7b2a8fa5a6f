"""Recognise a loop that draws until it is satisfied, by finding it twice in the same state."""

import sys
from collections.abc import Callable, Hashable
from types import FrameType
from typing import TypeVar

from shieldc import limits
from shieldc.tracing.paths.bytecode import loops_by_checkpoint
from shieldc.tracing.paths.handlers import TraceFunction
from shieldc.tracing.paths.path import Path
from shieldc.tracing.paths.stops import Untraceable

T = TypeVar("T")


def watching_loops(
    path: Path, run: Callable[[], T], describe: Callable[[list[object]], Hashable]
) -> T:
    """Call `run`, and tell the path each time that it passes the checkpoint of a `while` loop.

    `describe(values)` must capture all that the rest of the run depends on, given the values of
    the local variables that are still needed. The frames outside stand still meanwhile.
    """
    passes = 0

    def on_call(frame: FrameType, event: str, argument: object) -> TraceFunction | None:
        loops = loops_by_checkpoint(frame.f_code)
        frame.f_trace_opcodes = bool(loops)  # A loop on one line gives no event for a new line.
        entries: dict[int, Hashable] = {}  # for each loop that the frame is in: when it came in
        rounds: set[Hashable] = set()

        def on_instruction(frame: FrameType, event: str, argument: object) -> TraceFunction:
            nonlocal passes
            here = frame.f_lasti
            # Once an enclosing loop goes round, its iterator has moved on, which no local shows.
            for start in [start for start in entries if start > here]:
                del entries[start]
            if event == "opcode" and here in loops:
                passes += 1
                visit = path.position(), passes
                entry = entries.setdefault(loops[here].start, visit)
                is_new = visit[0] not in rounds
                rounds.add(visit[0])
                if len(rounds) > limits.LOOP_STATES:
                    raise Untraceable(
                        "it draws until it is satisfied, but counts its tries or keeps what it drew"
                    )
                if is_new:  # Rounds that draw nothing need no point of their own.
                    values = [frame.f_locals.get(name) for name in loops[here].live]
                    path.pass_point(visit, lambda: (entry, describe(values)))
            return on_instruction

        frame.f_trace = on_instruction if loops else None  # From 3.12, only this starts them.
        return frame.f_trace

    before = sys.gettrace()
    sys._getframe().f_trace_opcodes = True  # Python 3.12 needs to be told beforehand.
    sys.settrace(on_call)
    try:
        return run()
    finally:
        sys.settrace(before)
