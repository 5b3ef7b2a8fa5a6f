"""Evaluate a program on numbers, by calling the very functions that the simulator called."""

from collections.abc import Mapping, Sequence

import numpy as np

from shieldc.program import Constant, Equation, Input, Value, in_order
from shieldc.program.primitives import Number


def evaluate(results: Sequence[Value], inputs: Mapping[Input, Number]) -> list[Number]:
    """Return the number of each result. This raises whatever its functions do."""
    known: dict[Value, Number] = dict(inputs.items())
    with np.errstate(all="ignore"):
        for value in in_order(results, known):
            if type(value) is Constant:
                known[value] = value.number
            else:
                assert type(value) is Equation
                known[value] = value.function(*[known[operand] for operand in value.operands])
    return [known[value] for value in results]
