"""Write the code for one path, in step with the tracer that follows it.

The machine stands at the end of the code so far, in the middle of a real state's step. So to learn
which way a branch goes, the assembler writes it and lets the machine run up to it. A value gets
code only once a branch or the outcome needs it, so all else is sliced away, draws included.
"""

import operator
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from shieldc.interpret import splitting
from shieldc.interpret.compiled import kernel
from shieldc.interpret.compiled.kernel import Arrives, Stopped
from shieldc.interpret.compiled.machine import MAX_QUESTIONS, MAX_WORDS, Machine, Question, Sides
from shieldc.interpret.compiled.questions import Template, template_of, whole_range
from shieldc.interpret.compiled.words import LARGEST, CannotCompile
from shieldc.interpret.splitting import MAX_PIECES, Range
from shieldc.program import Constant, Equation, Input, Value, in_order
from shieldc.program.distributions import Listed
from shieldc.program.primitives import (
    Lookup,
    Number,
    any_order_sum,
    find,
    is_float,
    is_truth,
    select,
)

_ZERO, _ONE = -2, -1  # for the position of an operand that is such a constant
# For whole numbers: the instruction, and which operands it takes, by position.
_NATIVE: dict[object, list[Any]] = {
    find(function, arity): found
    for function, arity, *found in (
        (operator.add, 2, kernel.ADD, 0, 1),
        (operator.sub, 2, kernel.SUBTRACT, 0, 1),
        (operator.neg, 1, kernel.SUBTRACT, _ZERO, 0),
        (operator.mul, 2, kernel.MULTIPLY, 0, 1),
        (np.square, 1, kernel.MULTIPLY, 0, 0),
        (operator.floordiv, 2, kernel.FLOOR_DIVIDE, 0, 1),
        (operator.mod, 2, kernel.REMAINDER, 0, 1),
        (min, 2, kernel.MINIMUM, 0, 1),
        (max, 2, kernel.MAXIMUM, 0, 1),
    )
}
_NATIVE_TESTS: dict[object, list[Any]] = {
    find(function, arity): found
    for function, arity, *found in (
        (operator.lt, 2, kernel.LESS, 0, 1),
        (operator.gt, 2, kernel.LESS, 1, 0),
        (operator.le, 2, kernel.LESS_EQUAL, 0, 1),
        (operator.ge, 2, kernel.LESS_EQUAL, 1, 0),
        (operator.eq, 2, kernel.EQUAL, 0, 1),
        (operator.ne, 2, kernel.NOT_EQUAL, 0, 1),
        (operator.and_, 2, kernel.MINIMUM, 0, 1),
        (operator.or_, 2, kernel.MAXIMUM, 0, 1),
        (operator.xor, 2, kernel.NOT_EQUAL, 0, 1),
        (np.logical_not, 1, kernel.SUBTRACT, _ONE, 0),
    )
}
_WIDE = int, np.int32, np.int64  # These hold every word, so they never wrap.


@dataclass(frozen=True)
class _RangeOf:
    """What is left of a draw's range."""

    draw: Input


@dataclass(frozen=True)
class _Taken:
    """That a branch has been taken on a value."""

    value: Value


class Fork(NamedTuple):
    """A place from which code is missing for some states."""

    context: Hashable  # as the tracer gave it
    known: list[tuple[Hashable, int]]  # what is in which register, in the order of writing
    n_known: int
    sides: dict[int, int]  # the address of the code for each word, if it goes by more than a truth
    place: str = ""  # in the simulator


class Assembler:
    """Adds paths to the code of one machine."""

    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self._forks: dict[int, Fork] = {}  # by the address of their instruction
        self._known: dict[Any, int] = {}
        self._trail: list[tuple[Hashable, int]] = []
        self.context: Hashable = None
        self.sides_at = Counter[str]()  # how many have been opened, by the place of their branch

    def add_frame(
        self, inputs: Sequence[Input], contexts: Iterable[Hashable], after: int | None = None
    ) -> int:
        """Add a frame's code, with no path yet. Each action has one of the `contexts`."""
        _check_size(inputs)
        address = self.machine.add_frame(len(inputs), after)
        known: list[tuple[Hashable, int]] = [
            (each, register) for register, each in enumerate(inputs, kernel.FIRST_INPUT)
        ]
        for action, context in enumerate(contexts):
            self._forks[address + 1 + 4 * action] = Fork(context, known, len(known), {})
        return address

    def open_branch(self) -> None:
        """Begin the code that the machine lacks, at the branch where it has stopped."""
        code, address = self.machine.code, self.machine.count(kernel.ADDRESS)
        fork, operation = self._forks[address], code.array[address]
        self.context, self._trail = fork.context, fork.known[: fork.n_known]
        self._known = dict(self._trail)
        self.sides_at[fork.place] += 1
        if operation == kernel.ENTER:
            code.array[address + 1] = code.size
        elif operation == kernel.BRANCH:
            code.array[address + 2 + bool(self._word_in(code.array[address + 1]))] = code.size
        else:
            fork.sides[self._word_in(code.array[address + 5])] = code.size
        self._catch_up(Stopped.AT_A_HOLE)

    def number_of(self, value: Value, place: Callable[[], str] = str) -> Number:
        """Branch on a value, and return its number on this side. `place` says where that is."""
        register, machine = self.register_of(value), self.machine
        if value.inputs and _Taken(value) not in self._known:
            self._note(_Taken(value), register)
            fork = Fork(self.context, self._trail, len(self._trail), {}, place())
            if is_truth(value.kind):
                self._forks[machine.code.write([kernel.BRANCH, register, 0, 0])] = fork
            else:
                self._forks[machine.code.size] = fork
                address = self._ask(machine.code.size, partial(_side_of, fork), [register], 1)
                machine.code.write([kernel.GO, address])
            self._catch_up(Stopped.AT_A_BRANCH)
            self.open_branch()
            self.sides_at[fork.place] -= 1  # The first side costs no further path.
        return machine.words.value_of(self._word_in(register), value.kind)

    def register_of(self, value: Value) -> int:
        """Write the code for a value, if it has none, and return its register."""
        is_open: dict[Value, bool] = {}  # whether it still depends on where in its range a draw is
        for each in in_order([value], self._known, _parts_to_compute):
            is_open[each] = _is_open_draw(each) or any(map(is_open.get, _parts_to_compute(each)))
            if not is_open[each]:
                self._note(each, self._computed(each))
            elif each is value or self._has_few_numbers(each):
                self._note(each, self._asked(each))
                is_open[each] = False
        return self._known[value]

    def words_in(self, registers: Iterable[int]) -> list[int]:
        """Return what some registers hold on this path."""
        self._catch_up(Stopped.AT_A_HOLE)
        return list(map(self._word_in, registers))

    def witness(self, draw: Input) -> Number:
        """Return a number for a draw that takes this path, once the machine has caught up."""
        if draw in self._known:
            return self.machine.words.value_of(self._word_in(self._known[draw]), draw.kind)
        return draw.kind(draw.distribution.ordinary(*self._range_of(draw)))

    def arrival(
        self, tag: int, labels: int, arrives: Arrives, key: Sequence[int], variant: Sequence[int]
    ) -> list[int]:
        """Return the instruction for an outcome, whose key and variant are in these registers."""
        _check_size(key[1:])
        counts = len(key), len(variant)
        return [kernel.ARRIVE, tag, labels, arrives, *counts, *key, *variant, kernel.STATE]

    def end_path(self, arrival: Sequence[int] = ()) -> None:
        """Finish the path, with an outcome or with none."""
        self.machine.code.write([*arrival, kernel.BACK])

    def _computed(self, value: Value) -> int:
        machine = self.machine
        if type(value) is Constant:
            return machine.constant(machine.words.word_of(value.number))
        if type(value) is Input:
            if not isinstance(draw := value.distribution, Listed):
                raise CannotCompile(f"it needs the value of `{value.attribute}`, which is hidden")
            sides = [(p, [machine.words.word_of(n)]) for p, n in zip(*draw.table, strict=True)]
            return self._ask((draw, value.kind), lambda asked: sides, [], 1)
        assert type(value) is Equation
        if not _is_native(value):
            return self._asked(value)
        operands = [self._known[each] for each in value.operands]
        if value.function in _WIDE:
            return operands[0]
        if isinstance(table := value.function, Lookup):
            address = machine.table(table, partial(table.words, machine.words.word_of))
            return self._instruction(kernel.LOOK_UP, address, *operands)
        if value.function is select:
            return self._instruction(kernel.SELECT, *operands)
        if value.primitive.name == "abs":
            negative = self._instruction(kernel.SUBTRACT, machine.constant(0), *operands)
            return self._instruction(kernel.MAXIMUM, negative, *operands)
        operation, *taken = _NATIVE.get(value.primitive) or _NATIVE_TESTS[value.primitive]
        if operation == kernel.ADD and machine.constant(0) in operands:
            return operands[operands[0] == machine.constant(0)]
        registers = [*operands, machine.constant(0), machine.constant(1)]
        return self._instruction(operation, *(registers[at] for at in taken))

    def _instruction(self, operation: int, *operands: int) -> int:
        result = self.machine.registers.write([0])
        self.machine.code.write([operation, result, *operands])
        return result

    def _asked(self, value: Value) -> int:
        template, operands = self._template_of(value)
        answer = partial(template.answer, self.machine.words)
        result = self._ask(template, answer, operands, 1 + len(template.draws))
        for register, draw in enumerate(template.draws, result + 1):
            self._note(_RangeOf(draw), register)
        return result

    def _template_of(self, value: Value) -> tuple[Template, list[int]]:
        known = {each for each in self._known if type(each) in (Input, Equation)}
        if type(value) is Equation and value.function is any_order_sum:
            known -= {term for term in value.operands if term not in _parts_to_compute(value)}
        template, parts = template_of(value, known)
        ranges = [self._range_register(draw) for draw in template.draws]
        return template, [*map(self._known.__getitem__, parts), *ranges]

    def _ask(self, identity: Hashable, question: Question, operands: list[int], count: int) -> int:
        machine = self.machine
        kind = machine.constant(machine.kind_of_record(identity, question))
        result = machine.registers.write([0] * count)
        _check_size(operands)
        machine.code.write([kernel.ASK, result, count, 1 + len(operands), kind, *operands])
        return result

    def _has_few_numbers(self, value: Value) -> bool:
        """Tell whether to split draws for a value, and not for some larger one that has it."""
        if is_truth(value.kind) or is_float(value.kind) or type(value) is Input:
            return is_truth(value.kind)
        template, operands = self._template_of(value)
        given, _ = template.given(self.machine.words, self.words_in(operands))
        ends = splitting.ends_of(given, {})  # Other states come here with other ranges.
        return ends is not None and int(ends[1]) - int(ends[0]) < MAX_PIECES

    def _range_register(self, draw: Input) -> int:
        whole = self.machine.words.word_of(whole_range(draw))
        return self._known.get(_RangeOf(draw)) or self.machine.constant(whole)

    def _range_of(self, draw: Input) -> Range:
        found: Range = self.machine.words.value_of(self._word_in(self._range_register(draw)))
        return found

    def _note(self, what: Hashable, register: int) -> None:
        if len(self._trail) == MAX_QUESTIONS:  # Each is noted, and takes a place on the stack.
            raise CannotCompile("it has a loop that runs on for long")
        self._known[what] = register
        self._trail.append((what, register))

    def _word_in(self, register: int) -> int:
        return int(self.machine.registers.array.item(register))

    def _catch_up(self, expected: Stopped) -> None:
        while (stopped := self.machine.run()) != expected:
            if stopped != Stopped.OUT_OF_FUEL:
                raise CannotCompile("it divides by zero, or computes with a very large number")


def _side_of(fork: Fork, asked: list[int]) -> Sides | None:
    return [(1.0, [fork.sides[asked[0]]])] if asked[0] in fork.sides else None


def _is_open_draw(value: Value) -> bool:
    is_draw = type(value) is Input and value.role == "draw"
    return is_draw and not isinstance(value.inputs[0].distribution, Listed)


def _parts_to_compute(value: Value) -> Sequence[Value]:
    """List the operands that need a register. A sum must see the factors that it may fuse."""
    if type(value) is not Equation or _is_native(value):
        return value.operands
    parts = list(value.operands)
    if value.function is any_order_sum:
        parts = [
            each for term in parts for each in (term.operands if _is_product(term) else [term])
        ]
    return [each for each in parts if type(each) is not Constant]


def _is_product(value: Value) -> bool:
    return type(value) is Equation and value.primitive is find(operator.mul, 2)


def _is_native(value: Equation) -> bool:
    if isinstance(value.function, Lookup) or value.function is select:
        return True
    if not all(map(_is_its_own_word, value.operands)):
        return False
    if is_truth(value.kind):
        return value.primitive in _NATIVE_TESTS
    is_known = value.primitive in _NATIVE or value.primitive.name == "abs"
    return value.kind in _WIDE and (is_known or value.function in _WIDE)


def _is_its_own_word(value: Value) -> bool:
    return not is_float(value.kind) and abs(int(getattr(value, "number", 0))) <= LARGEST


def _check_size(words: Sequence[object]) -> None:
    if len(words) > MAX_WORDS:
        raise CannotCompile(f"its state has more than {MAX_WORDS} numbers")
