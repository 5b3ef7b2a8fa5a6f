"""Recognise a loop that draws until it is satisfied, by finding it twice in the same state."""

import sys
from collections.abc import Callable, Hashable
from types import FrameType
from typing import NamedTuple, TypeVar

from shieldc import limits
from shieldc.program import Input
from shieldc.tracing.paths.bytecode import loops_by_checkpoint
from shieldc.tracing.paths.handlers import TraceFunction
from shieldc.tracing.paths.path import Path
from shieldc.tracing.paths.stops import Untraceable

T = TypeVar("T")
Describe = Callable[[list[object]], Hashable]


class _Entry(NamedTuple):
    """How things stood as a loop began."""

    visit: Hashable
    draws: list[Input]  # A caller may hold one, whose range the loop narrows.
    describe: Describe

    def state(self, path: Path, values: list[object]) -> Hashable:
        return self.visit, tuple(map(path.ends, self.draws)), self.describe(values)


def watching_loops(
    path: Path, run: Callable[[], T], describer: Callable[[list[object]], Describe]
) -> T:
    """Call `run`, and tell the path each time that it passes the checkpoint of a `while` loop.

    `describer(values)` is given the locals that a loop needs as it begins. Given them in a later
    round, its result must capture all that the loop can have changed, for itself or its callers.
    """
    passes = 0

    def on_call(frame: FrameType, event: str, argument: object) -> TraceFunction | None:
        loops = loops_by_checkpoint(frame.f_code)
        frame.f_trace_opcodes = bool(loops)  # A loop on one line gives no event for a new line.
        entries: dict[int, _Entry] = {}  # of the loops that the frame is in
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
                start, values = loops[here].start, [*map(frame.f_locals.get, loops[here].live)]
                if start not in entries:
                    entries[start] = _Entry(visit, [*path.draws], describer(values))
                entry = entries[start]
                is_new = visit[0] not in rounds
                rounds.add(visit[0])
                if len(rounds) > limits.LOOP_STATES:
                    raise Untraceable(
                        "it draws until it is satisfied, but counts its tries or keeps what it drew"
                    )
                if is_new:  # Rounds that draw nothing need no point of their own.
                    path.pass_point(visit, lambda: entry.state(path, values))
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
