"""Find in a function's bytecode where each `while` loop is best looked at."""

import dis
from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from types import CodeType
from typing import NamedTuple

from shieldc.tracing.paths.stops import is_users

_JUMPS = frozenset(dis.hasjrel)
_ENDS = (
    "RETURN_VALUE",
    "RETURN_CONST",
    "RAISE_VARARGS",
    "RERAISE",
    "JUMP_FORWARD",
    "JUMP_BACKWARD",
    "JUMP_BACKWARD_NO_INTERRUPT",
)


class Loop(NamedTuple):
    """A `while` loop."""

    start: int  # the offset to which it jumps back
    live: list[str]  # the locals that are still needed at its checkpoint


@cache
def loops_by_checkpoint(code: CodeType) -> dict[int, Loop]:
    """Return each `while` loop under its checkpoint: an offset that every round passes."""
    if not is_users(code.co_filename):
        return {}
    flow = _Flow(code)
    loops = {}
    for start in flow.loop_starts():
        # From Python 3.14 a loop starts with its test, which still needs the last draw.
        checkpoint = min(flow.passed_each_round(start), key=lambda at: len(flow.live(at)))
        loops[checkpoint] = Loop(
            start, [*flow.live(checkpoint), *code.co_cellvars, *code.co_freevars]
        )
    return loops


class _Flow:
    """The instructions of a function, by offset, and where each may go on."""

    def __init__(self, code: CodeType) -> None:
        bytecode = dis.Bytecode(code)
        self.names = code.co_varnames
        self.instructions = {instruction.offset: instruction for instruction in bytecode}
        self.following = dict(pairwise(self.instructions))
        self.handlers = [entry.target for entry in bytecode.exception_entries]  # type: ignore[attr-defined]

    def after(self, at: int) -> Iterator[tuple[int, int]]:
        """Yield each offset that may come next, and how much the stack grows on the way."""
        opcode, argument = self.instructions[at].opcode, self.instructions[at].arg
        if opcode in _JUMPS:
            yield self.instructions[at].argval, dis.stack_effect(opcode, argument, jump=True)
        if self.instructions[at].opname not in _ENDS and at in self.following:
            yield self.following[at], dis.stack_effect(opcode, argument, jump=False)

    def loop_starts(self) -> Iterator[int]:
        for start in {to for at in self.instructions for to, _ in self.after(at) if to <= at}:
            first = start
            while self.instructions[first].opname == "EXTENDED_ARG":
                first = self.following[first]
            if self.instructions[first].opname not in ("FOR_ITER", "SEND", "GET_ANEXT"):
                yield start

    def passed_each_round(self, start: int) -> list[int]:
        """Return the start, and each later jump's successor that is as good a checkpoint.

        There the stack must hold no more than at the start, since only locals are compared.
        """
        depths = self._depths(start, avoiding=None)
        branches = (at for at in depths if self.instructions[at].opcode in _JUMPS)
        later = {to for at in branches for to, _ in self.after(at) if depths.get(to) == 0}
        if not self._goes_round(start, depths):
            return [start]
        return [start] + [
            at for at in sorted(later) if not self._goes_round(start, self._depths(start, at))
        ]

    def _depths(self, start: int, avoiding: int | None) -> dict[int, int]:
        """Return how much the stack has grown at each offset that one round may reach."""
        depths, pending = {start: 0}, [start]
        while pending:
            at = pending.pop()
            for to, growth in self.after(at):
                if to > start and to != avoiding and to not in depths:
                    depths[to] = depths[at] + growth
                    pending.append(to)
        return depths

    def _goes_round(self, start: int, reached: dict[int, int]) -> bool:
        return any(to == start for at in reached for to, _ in self.after(at))

    def live(self, at: int) -> list[str]:
        return [name for name in self.names if self._is_live(name, at)]

    def _is_live(self, name: str, start: int) -> bool:
        pending, seen = [start, *self.handlers], set()
        while pending:
            at = pending.pop()
            if at in seen:
                continue
            seen.add(at)
            opname, names = self.instructions[at].opname, self.instructions[at].argval
            if "FAST" in opname and name in (names if isinstance(names, tuple) else [names]):
                if "LOAD" in opname or "DELETE" in opname:
                    return True
            else:
                pending.extend(to for to, _ in self.after(at))
        return False
