"""The machine gives what each primitive's real functions do, or says that it cannot."""

import itertools
import warnings

import numpy as np
import pytest

from shieldc.interpret.compiled import LARGEST, Arrives, Assembler, CannotCompile, Machine, Stopped
from shieldc.program import distributions, equation, input_of
from shieldc.program.primitives import REGISTRY, any_order_sum, is_float, is_truth, select
from shieldc.program.primitives.registry import KINDS

NUMBERS = {
    bool: [False, True],
    np.bool_: [False, True],
    int: [0, -7, 3, LARGEST],
    np.int8: [0, -128, 100],
    np.int64: [1, -5, 2**15 + 1],
    np.uint8: [2, 200],
    float: [-0.0, 0.1, -2.5],
    np.float32: [0.1, 3],
}
MIXED = [(int, np.int64), (np.int8, int), (bool, int), (np.uint8, np.int8), (int, float)]


def on_the_machine(primitive, function, numbers):
    machine = Machine(1)
    assembler = Assembler(machine)
    inputs = [
        input_of("variable", f"x{at}", type(n), distributions.anything(not is_float(type(n))))
        for at, n in enumerate(numbers)
    ]
    words = [assembler.add_frame(inputs, [None]), *map(machine.words.word_of, numbers)]
    key, variant = [machine.constant(machine.kind_of_record(()))], [*map(machine.constant, words)]
    machine.write_starts([assembler.arrival(0, 0, Arrives.LIVE, key, variant)])
    while machine.run() != Stopped.AT_A_BRANCH:
        pass
    assembler.open_branch()
    return assembler.number_of(equation(primitive, function, *inputs))


@pytest.mark.parametrize("primitive", REGISTRY, ids=str)
def test_the_machine_agrees_with_each_real_function(primitive):
    arity, n_compared = primitive.arity or 2, 0
    every = [(kind,) * arity for kind in NUMBERS] + (MIXED if arity == 2 else [])
    if select in primitive.functions:
        every = [(bool, kind, kind) for kind in NUMBERS]
    elif primitive.takes_truths:
        every = [kinds for kinds in every if all(map(is_truth, kinds))]
    elif primitive.name in ("min", "max", "sum"):
        every = [kinds for kinds in every if len(set(kinds)) == 1]
    for function, kinds in itertools.product(primitive.functions, every):
        rows = list(itertools.product(*(map(kind, NUMBERS[kind]) for kind in kinds)))
        for numbers in rows[:: max(len(rows) // 9, 1)]:
            if primitive.name == "power" and numbers[1] > 100:
                continue
            with warnings.catch_warnings(action="ignore"):
                try:
                    real = function(*numbers)
                    found = on_the_machine(primitive, function, numbers)
                except (ArithmeticError, TypeError, ValueError, CannotCompile):
                    continue
            if type(real) in KINDS:
                assert repr(found) == repr(real), (function, numbers)
                n_compared += 1
    assert n_compared or any_order_sum in primitive.functions
