"""Random little programs, traced and worked out by brute force."""

import math
from collections import defaultdict
from itertools import pairwise, product
from random import Random

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from benchmarks.specs import solved


class Once(gym.Env):
    """Has one step, whose observation is what `program(generator)` returns."""

    action_space, observation_space = gym.spaces.Discrete(1), gym.spaces.Box(-99, 99, (), int)

    def __init__(self, program):
        self.program = program

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return "start", {}

    def step(self, action):
        return self.program(self.np_random), 0.0, True, False, {}


def traced(program):
    model = solved({"ltl": "G true"}, Once(program)).model
    results = (eval(model.states.keys[target]) for target in model.dynamics.targets)
    return dict(zip(results, model.dynamics.probabilities.tolist(), strict=True))


def cells(distribution, low, high):
    """Every threshold below is a multiple of 1/8, so a cell's middle speaks for all of it."""
    edges = [-math.inf, *np.arange(low * 8, high * 8 + 1) / 8, math.inf]
    middles = [low - 1, *(np.arange(low * 8, high * 8) / 8 + 1 / 16), high + 1]
    masses = (distribution.cdf(b) - distribution.cdf(a) for a, b in pairwise(edges))
    return [(float(middle), mass) for middle, mass in zip(middles, masses, strict=True) if mass]


def counts(distribution, first):
    values = range(first, 14)
    return [*((k, distribution.pmf(k)) for k in values), (14, distribution.sf(13))]


FINITE = {
    "rng.integers(-1, 3)": [(k, 0.25) for k in range(-1, 3)],
    "rng.choice([0, 2, 2, 5], p=[0.1, 0.2, 0.3, 0.4])": [(0, 0.1), (2, 0.5), (5, 0.4)],
    "rng.binomial(3, 0.3)": [(k, stats.binom.pmf(k, 3, 0.3)) for k in range(4)],
    "rng.permutation([1, 1, 4])[1]": [(1, 2 / 3), (4, 1 / 3)],
    "rng.integers(2, size=2).sum()": [(0, 0.25), (1, 0.5), (2, 0.25)],
}
UNBOUNDED = {
    "rng.poisson(1.5)": counts(stats.poisson(1.5), 0),
    "rng.geometric(0.4)": counts(stats.geom(0.4), 1),
}
CONTINUOUS = {
    "rng.random()": cells(stats.uniform(), 0, 1),
    "rng.uniform(-1, 3)": cells(stats.uniform(-1, 4), -1, 3),
    "rng.normal(1, 2)": cells(stats.norm(1, 2), -6, 6),
    "rng.exponential(2)": cells(stats.expon(scale=2), 0, 6),
}
OF_REALS = [
    "int(np.clip(round({x} + {n}), -2, 3))",
    "math.floor(max(min(2 * {x}, 3), -3))",
    "int({x} < {n} / 4)",
    "int(abs({x} - 1) > 0.5)",
    "int(np.argmax(np.cumsum([0.25, 0.5, 0.25]) > {x}))",
    "int(np.searchsorted([0, 0.375, 2], {x}))",
    "({n} if -0.5 < {x} <= 1.25 else -1)",
    "int(np.clip(np.ceil({x} / 2), -1, 2))",
]
OF_COUNTS = ["max({n} + 3 - {x}, -2)", "min({x}, 5) % 2", "int({x} == {n})", "min({x} // 2, 3)"]
JOINS = ["{a} + {b}", "{a} * {b}", "max({a}, {b})", "({a} if {b} > 0 else -{b})", "int({a} < {b})"]


def random_program(seed):
    """Return the draws, and an expression over them. A draw may be used more than once."""
    random = Random(seed)
    draws = random.choices([*FINITE, *UNBOUNDED, *CONTINUOUS], k=random.randint(1, 2))
    draws.append(random.choice(list(FINITE)))

    def term():
        at = random.randrange(len(draws))
        forms = OF_REALS if draws[at] in CONTINUOUS else OF_COUNTS + OF_REALS[:2]
        return "(" + random.choice(forms).format(x=f"d[{at}]", n=random.randint(0, 2)) + ")"

    expression = term()
    for _ in range(random.randint(0, 2)):
        expression = "(" + random.choice(JOINS).format(a=expression, b=term()) + ")"
    return draws, expression


@pytest.mark.slow
@settings(max_examples=60)
@given(st.integers(0, 2**32))
def test_the_traced_distribution_is_the_brute_force_one(seed):
    draws, expression = random_program(seed)
    scope = {"np": np, "math": math}
    source = (
        f"def result(d): return {expression}\ndef run(rng): return result([{', '.join(draws)}])"
    )
    exec(compile(source, "program.py", "exec"), scope)
    expected = defaultdict(float)
    for row in product(*((FINITE | UNBOUNDED | CONTINUOUS)[draw] for draw in draws)):
        expected[scope["result"]([value for value, _ in row])] += math.prod(p for _, p in row)
    found = traced(scope["run"])
    assert found.keys() >= expected.keys()
    assert found == pytest.approx(dict.fromkeys(found, 0) | expected, abs=1e-12)


def test_tails_are_possible_and_keep_their_digits():
    assert traced(lambda rng: int(rng.normal() > 10))[1] == pytest.approx(
        stats.norm.sf(10), rel=1e-9
    )
    assert traced(lambda rng: int(rng.normal() > 50))[1] > 0
    assert traced(lambda rng: int(rng.poisson(1) >= 30))[1] == pytest.approx(
        stats.poisson.sf(29, 1)
    )


def test_two_unbounded_draws_are_split_as_far_as_they_matter():
    found = traced(lambda rng: max(3 - rng.poisson(1) - rng.poisson(0.5), 0))
    expected = {3 - k: stats.poisson.pmf(k, 1.5) for k in range(3)} | {0: stats.poisson.sf(2, 1.5)}
    assert found == pytest.approx(expected)


def test_arrays_of_draws():
    def program(rng):
        return np.clip(np.round(rng.normal(size=2)), -1, 1).astype(int), (
            rng.random(2) < 0.25
        ).sum()

    edge = stats.norm.sf(0.5)
    assert traced(program)[(1, -1), 2] == pytest.approx(edge * edge / 16)
    assert traced(lambda rng: rng.choice(4, 2, replace=False)) == pytest.approx(
        {(a, b): 1 / 12 for a in range(4) for b in range(4) if a != b}
    )


def until_positive(rng):
    value = rng.normal()
    while value < 0:
        value = rng.normal()
    return int(value > 1)


def placed_by_a_helper(rng):
    def place(queue):
        while queue:
            (cell := queue.pop())[0] = int(rng.integers(3))
            if cell[0] == 0:
                queue.append(cell)

    cells = [[0], [0]]
    place(list(cells))
    return 3 * cells[0][0] + cells[1][0]


def written_while_enumerated(rng):
    counts = rng.poisson(1, 2).clip(0, 2)
    for _, last in np.ndenumerate(counts):  # noqa: B007
        counts[1] = 3
    return int(last)


def two_that_differ(rng):
    taken = []
    for _ in range(2):
        while (value := int(rng.integers(4))) in taken:
            pass
        taken.append(value)
    return taken


def on_one_line(rng):
    while (value := rng.integers(3)) == 0: pass  # fmt: skip  # noqa: E701
    return value


def three_tries(rng):
    for _ in [0] * 3:
        while True:
            if (value := rng.integers(3)) > 0:
                break
        if value == 2:
            return 1
    return 0


def test_a_loop_that_draws_until_it_is_satisfied_is_solved():
    assert traced(until_positive)[1] == pytest.approx(2 * stats.norm.sf(1))
    assert list(traced(two_that_differ).values()) == pytest.approx([1 / 12] * 12)
    assert traced(placed_by_a_helper) == pytest.approx(dict.fromkeys([4, 5, 7, 8], 0.25))
    assert traced(on_one_line) == pytest.approx({1: 0.5, 2: 0.5})
    assert traced(three_tries) == pytest.approx({0: 1 / 8, 1: 7 / 8})


def test_enumerating_an_array_sees_what_is_written_meanwhile():
    assert traced(written_while_enumerated) == pytest.approx({3: 1})
