"""Recognise a loop that draws until it is satisfied, by finding it twice in the same state."""

import dis
import sys
from collections.abc import Callable, Hashable
from functools import cache
from types import CodeType, FrameType
from typing import TypeVar

from shieldc import limits
from shieldc.tracing.paths.handlers import TraceFunction
from shieldc.tracing.paths.path import Path
from shieldc.tracing.paths.stops import Untraceable, is_users

T = TypeVar("T")

_JUMPS = frozenset(dis.hasjrel)
_ENDS = (
    "RETURN_VALUE",
    "RETURN_CONST",
    "RAISE_VARARGS",
    "RERAISE",
    "JUMP_FORWARD",
    "JUMP_BACKWARD",
)


def watching_loops(
    path: Path, run: Callable[[], T], describe: Callable[[list[object]], Hashable]
) -> T:
    """Call `run`, and tell the path each time that it passes the head of a `while` loop.

    `describe(values)` must capture all that the rest of the run depends on, given the values of
    the local variables that are still needed. The frames outside stand still meanwhile.
    """
    passes = 0

    def on_call(frame: FrameType, event: str, argument: object) -> TraceFunction | None:
        heads = _loop_heads(frame.f_code)
        frame.f_trace_opcodes = bool(heads)  # A loop on one line gives no event for a new line.
        entries: dict[int, Hashable] = {}  # for each loop that the frame is in: when it came in
        rounds: set[Hashable] = set()

        def on_instruction(frame: FrameType, event: str, argument: object) -> TraceFunction:
            nonlocal passes
            here = frame.f_lasti
            # Once an enclosing loop goes round, its iterator has moved on, which no local shows.
            for head in [head for head in entries if head > here]:
                del entries[head]
            if event == "opcode" and here in heads:
                passes += 1
                visit = path.position(), passes
                entry = entries.setdefault(here, visit)
                is_new = visit[0] not in rounds
                rounds.add(visit[0])
                if len(rounds) > limits.LOOP_STATES:
                    raise Untraceable(
                        "it draws until it is satisfied, but counts its tries or keeps what it drew"
                    )
                if is_new:  # Rounds that draw nothing need no point of their own.
                    values = [frame.f_locals.get(name) for name in heads[here]]
                    path.pass_point(visit, lambda: (entry, describe(values)))
            return on_instruction

        frame.f_trace = on_instruction if heads else None  # From 3.12, only this starts them.
        return frame.f_trace

    before = sys.gettrace()
    sys._getframe().f_trace_opcodes = True  # Python 3.12 needs to be told beforehand.
    sys.settrace(on_call)
    try:
        return run()
    finally:
        sys.settrace(before)


@cache
def _loop_heads(code: CodeType) -> dict[int, list[str]]:
    """Return the offset of each `while` loop's head, with the locals that are live there."""
    if not is_users(code.co_filename):
        return {}
    bytecode = dis.Bytecode(code)
    instructions = list(bytecode)
    position = {instruction.offset: at for at, instruction in enumerate(instructions)}
    handlers = [position[entry.target] for entry in bytecode.exception_entries]  # type: ignore[attr-defined]

    def is_live(name: str, head: int) -> bool:
        pending, seen = [position[head], *handlers], set()
        while pending:
            at = pending.pop()
            if at in seen or at == len(instructions):
                continue
            seen.add(at)
            instruction = instructions[at]
            names = (
                instruction.argval
                if isinstance(instruction.argval, tuple)
                else [instruction.argval]
            )
            if "FAST" in instruction.opname and name in names:
                if "LOAD" in instruction.opname or "DELETE" in instruction.opname:
                    return True
                continue
            if instruction.opcode in _JUMPS:
                pending.append(position[instruction.argval])
            if instruction.opname not in _ENDS:
                pending.append(at + 1)
        return False

    heads = {}
    for instruction in instructions:
        if instruction.opcode in _JUMPS and (head := instruction.argval) <= instruction.offset:
            first = next(i for i in instructions[position[head] :] if i.opname != "EXTENDED_ARG")
            if first.opname not in ("FOR_ITER", "SEND", "GET_ANEXT"):
                live = [name for name in code.co_varnames if is_live(name, head)]
                heads[head] = [*live, *code.co_cellvars, *code.co_freevars]
    return heads
