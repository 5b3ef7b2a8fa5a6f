"""The machine's memory, which grows as the kernel fills it, and the answers to its questions."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from shieldc.interpret.compiled import kernel
from shieldc.interpret.compiled.kernel import Stopped
from shieldc.interpret.compiled.words import CannotCompile, Words
from shieldc.kernels import INDEX, runner
from shieldc_runtime.core.records import Array, Floats, Ints

Sides = Sequence[tuple[float, Sequence[int]]]  # each with its probability and its results
Question = Callable[[list[int]], Sides | None]  # None if there is no code to go on with

MAX_WORDS = 256  # of a variant, or of a key
MAX_QUESTIONS = 4096  # on one path
_MANY_SLOTS = 1 << 22
_SMALL = 1 << 18  # items. An array is doubled up to this size, and then grows by an eighth.
_START = 1  # the address of `NEXT`
_FIRST_FUEL, _MOST_FUEL = 10_000, 2_000_000
_MOST_ANSWERS = 5000  # between two stops for fuel, at which the search checks its limits
_STEPS_AN_INSTRUCTION = 10


class Outcomes(NamedTuple):
    """The rows of the states that have been expanded, in the order of `expanded`."""

    expanded: Ints
    offsets: Ints
    targets: Ints
    probabilities: Floats
    tags: Ints


class Tape:
    """An array that is written from its start."""

    def __init__(self, dtype: DTypeLike, first: Iterable[float] = ()) -> None:
        self.array, self.size = np.zeros(2 * kernel.ROOM, dtype), 0
        self.write(list(first))

    def write(self, values: Sequence[float] | Array) -> int:
        """Add some values, and return the position of the first. Zeros follow the last."""
        start, self.size = self.size, self.size + len(values)
        _make_room(self.array, self.size + 1)
        self.array[start : self.size] = values
        return start


class Machine:
    """Holds the code, and all that the search has found."""

    def __init__(self, n_actions: int) -> None:
        self.n_actions, self.words = n_actions, Words()
        self.code = Tape(np.int32, [kernel.HOLE, kernel.NEXT])
        self.registers = Tape(np.int64, [0] * (kernel.FIRST_INPUT + MAX_WORDS))
        self._answers, self._weights = Tape(np.int32, [0]), Tape(np.float64, [1.0])
        self._stack, self._chances = (
            np.zeros(3 * MAX_QUESTIONS + 6, np.int64),
            np.ones(MAX_QUESTIONS + 2),
        )
        self._slots = np.zeros(1024, np.int64)
        self.records, self.queue, self._states = (np.zeros(0, np.int32) for _ in range(3))
        kinds = np.int32, np.int32, np.int32, np.float64, np.uint16
        self._columns: list[Array] = [np.zeros(0, kind) for kind in kinds]  # as in `Outcomes`
        self.counters = np.zeros(kernel.N_COUNTERS, np.int64)
        self.counters[[kernel.ADDRESS, kernel.NEXT_VARIANT, kernel.QUEUE_END]] = _START, 1, 1
        self._constants: dict[int, int] = {}
        self._tables: dict[Hashable, int] = {}
        self._questions: list[Question | None] = []
        self._kinds: dict[Hashable, int] = {}
        self._fuel = 0
        self._runner: Callable[..., Stopped] = runner(0)
        self._grow()

    def count(self, counter: int) -> int:
        """Return one of the kernel's counters."""
        return int(self.counters.item(counter))

    def constant(self, word: int) -> int:
        """Return a register that always holds this word."""
        if word not in self._constants:
            self._constants[word] = self.registers.write([word])
        return self._constants[word]

    def table(self, identity: Hashable, words: Callable[[], Ints]) -> int:
        """Return a register with the address of a table for `LOOK_UP`."""
        if identity not in self._tables:
            self._tables[identity] = self.constant(self._answers.write(words()))
        return self._tables[identity]

    def kind_of_record(self, identity: Hashable, question: Question | None = None) -> int:
        """Return the first word of a kind of key or question. No frame has such an address."""
        if identity not in self._kinds:
            self._questions.append(question)
            self._kinds[identity] = -len(self._questions)
        return self._kinds[identity]

    def add_frame(self, n_inputs: int, after: int | None = None) -> int:
        """Add code that runs each action, and return its address. It may run `after` another's."""
        actions = ((kernel.ENTER, 0, kernel.END_ROW, a) for a in range(self.n_actions))
        body = [kernel.BEGIN, *(word for each in actions for word in each), kernel.JUMP, _START]
        address = self.code.size + 3  # The path that is being written goes on after it.
        self.code.write([kernel.JUMP, address + len(body), n_inputs, *body])
        if after is not None:
            code, exit_at = self.code.array, len(body) - 1
            code[address + exit_at], code[after + exit_at] = code[after + exit_at], address
        return address

    def write_starts(self, arrivals: Iterable[Sequence[int]]) -> Ints:
        """Run some `ARRIVE` instructions outside any row, and return their states."""
        first = self.count(kernel.N_OUTCOMES)
        address = self.code.write([*(word for each in arrivals for word in each), kernel.HOLE])
        self.counters[[kernel.ADDRESS, kernel.NEXT_LOOK]] = address, INDEX
        while (stopped := self.run()) != Stopped.AT_A_HOLE:
            if stopped == Stopped.OTHER_LABELS:
                raise CannotCompile("a start has other labels than its state")
        states = Outcomes(*self._columns).targets[first : self.count(kernel.N_OUTCOMES)].copy()
        self.counters[[kernel.ADDRESS, kernel.N_OUTCOMES, kernel.NEXT_LOOK]] = _START, first, 0
        return states

    def run(self) -> Stopped:
        """Run until the kernel needs more than memory or an answer."""
        while True:
            stopped = self._runner(
                kernel.search,
                self.code.array,
                self.registers.array,
                self._answers.array,
                self._weights.array,
                self._stack,
                self._chances,
                self._slots,
                self.records,
                self.queue,
                self._states,
                *self._columns,
                self.counters,
                self.n_actions,
            )
            if stopped == Stopped.FULL:
                self._grow()
            elif stopped == Stopped.OUT_OF_FUEL:
                self._refuel()
                return stopped
            elif stopped != Stopped.ASKING:
                return stopped
            elif not self._answer():
                return Stopped.AT_A_BRANCH

    def _refuel(self) -> None:
        self._runner = runner(min(_STEPS_AN_INSTRUCTION * self._fuel, _MOST_FUEL))
        self.counters[kernel.FUEL] = self._fuel = min(self._fuel * 2 or _FIRST_FUEL, _MOST_FUEL)

    def _answer(self) -> bool:
        record, address = self.count(kernel.RECORD), self.count(kernel.ADDRESS)
        kind, *words = self.records[record : record + self.code.array.item(address + 3)].tolist()
        question = self._questions[-kind - 1]
        assert question is not None
        if (sides := question(words)) is None:
            return False
        weight = 0 if len(sides) == 1 else self._weights.write([chance for chance, _ in sides])
        rows = (word for at, (_, results) in enumerate(sides) for word in (weight + at, *results))
        self.records[record - kernel.VALUE] = self._answers.write([len(sides), *rows])
        self.counters[kernel.FUEL] -= self._fuel // _MOST_ANSWERS
        return True

    def _grow(self) -> None:
        count = self.count
        if 2 * count(kernel.N_RECORDS) + 4 > len(self._slots):
            factor = 4 if len(self._slots) < _MANY_SLOTS else 2
            old, self._slots = self._slots, np.zeros(factor * len(self._slots), np.int64)
            runner(len(old))(kernel.rehash, old, self._slots)
        _make_room(self.records, count(kernel.RECORDS_END) + kernel.ROOM)
        _make_room(self.queue, count(kernel.QUEUE_END) + kernel.ROOM)
        _make_room(self._states, count(kernel.N_STATES) + 1)
        for column, size in zip(self._columns, self._sizes(more=1), strict=True):
            _make_room(column, size)

    def _sizes(self, more: int) -> list[int]:
        """Return how much of each column of the outcomes is in use, with some more rows."""
        n_rows, size = self.count(kernel.N_ROWS) + more, self.count(kernel.N_OUTCOMES) + more
        return [n_rows, n_rows * self.n_actions + 1, size, size, size]

    @property
    def states(self) -> Ints:
        """The record of each state. It is a view, to be let go of before the next run."""
        return self._states[: self.count(kernel.N_STATES)]

    def take_outcomes(self) -> Outcomes:
        """Hand over the rows. The machine cannot run after that."""
        outcomes = Outcomes(*self._columns)
        for column, size in zip(outcomes, self._sizes(more=0), strict=True):
            column.resize(size, refcheck=False)
        del self._columns, self._slots, self.queue
        return outcomes


def _make_room(array: Array, size: int) -> None:
    """Lengthen an array in place, which copies nothing. No view of it may be in use."""
    if size > len(array):
        if size > INDEX - kernel.ROOM:
            raise MemoryError("The search has outgrown its tables.")
        array.resize(min(size + max(size // 8, min(size, _SMALL)), INDEX), refcheck=False)
