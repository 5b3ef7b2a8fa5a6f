"""Break a rule on purpose, and the tracer's check of itself refuses the synthesis."""

import math
import operator

import numpy as np
import pytest

from benchmarks.specs import solved
from shieldc import SpecError
from shieldc.interpret import splitting
from shieldc.program.primitives import find
from shieldc.tracing.values import dispatch
from tests.grid.plants import Plant, square
from tests.tracing.test_programs import traced

OUR_FAULT = "traced `step` wrongly.*The fault is shieldc's"


@pytest.mark.parametrize(
    ("function", "rule", "move"),
    [
        (np.sin, lambda x: (np.cos(x[1]), np.cos(x[0])), lambda x, y: np.sin(x)),
        (operator.sub, lambda x, y: (x[0] - y[0], x[1] - y[1]), lambda x, y: x - y),
        (np.maximum, lambda x, y: x, lambda x, y: np.maximum(x, y + 9) if x > 0.99999 else x),
    ],
)
def test_a_wrong_interval_rule(function, rule, move, monkeypatch):
    plant = Plant(lambda state, action, rng: (move(*state), state[1]))
    assert solved(square(5), plant).n_states == 25
    monkeypatch.setitem(vars(find(function, getattr(function, "nin", 2))), "enclose", rule)
    with pytest.raises(SpecError, match=OUR_FAULT):
        solved(square(5), plant)


def test_a_wrong_rule_for_an_array_function(monkeypatch):
    monkeypatch.setitem(dispatch._rules, np.mean, lambda a: a.sum())
    with pytest.raises(SpecError, match=OUR_FAULT):
        solved(square(5), Plant(lambda state, action, rng: (np.mean(state), 0)))


def test_a_wrong_rule_for_splitting(monkeypatch):
    monkeypatch.setitem(vars(find(math.cos, 1)), "ends", lambda function, x: (function(0.0),) * 2)
    try:
        with pytest.raises(SpecError, match=OUR_FAULT):
            traced(lambda rng: math.cos(rng.uniform(2, 4)) > 0)
    finally:
        splitting._next_split.cache_clear()
        splitting._only_number.cache_clear()
