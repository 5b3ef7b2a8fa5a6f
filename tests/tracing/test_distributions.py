"""A traced draw has the distribution and the type of the real one."""

import random
from collections import Counter

import numpy as np
import pytest

from shieldc.tracing.values.supports import SUPPORTS
from shieldc_runtime.core.states import plain_key
from tests.tracing.test_programs import traced

OF_BOTH = [
    "g.random() < 0.3", "g.uniform(-1, 3) // 1", "g.uniform([0, 1], 2).astype(int)",
    "g.normal(1, 2) > 2", "g.normal([0, 1]) > 0.5", "g.standard_normal() < -1",
    "g.exponential(2) > 1", "g.standard_exponential(2) > 1", "min(g.poisson(1.5), 3)",
    "min(g.geometric(0.4), 3)", "g.binomial([1, 2], 0.3)", "g.multinomial(2, [0.5, 0.2, 0.0])",
    "g.choice(3, p=[0.2, 0, 0.8])", "g.choice([1, 1, 2.5])",
    "g.choice(3, 2, False, [0.1, 0.3, 0.6])",
    "g.permutation(3)", "g.permutation([[1, 2], [3, 4]])", "(g.shuffle(a := [1, 1, 2]), a)",
]  # fmt: skip
OF_GENERATOR = [
    "g.integers(2, 5)", "g.integers(2, size=2, dtype=np.uint8, endpoint=True)",
    "g.integers(2, dtype=bool)", "g.choice(np.eye(2))", "g.standard_normal(1, np.float32) > 0",
]  # fmt: skip
OF_LEGACY = ["g.randint(3)", "g.randint(1, 3, 2)", "g.rand(2) < 0.4", "g.randn() > 1"]
OF_PYTHONS = [
    "g.random() < 0.3", "g.uniform(1, 2) < 1.2", "g.randint(1, 3)", "g.randrange(0, 9, 3)",
    "g.choice('aab')", "g.choices([0, 1], [1, 3], k=2)", "g.sample(range(3), 2)",
    "g.gauss(1, 2) > 2",
    "g.normalvariate() > 1", "g.expovariate(2) > 0.5", "g.getrandbits(2)",
    "(g.shuffle(a := [1, 2, 3]), a)",
]  # fmt: skip
CASES = [
    *((draw, "rng", np.random.default_rng) for draw in OF_BOTH + OF_GENERATOR),
    *((draw, "np.random", np.random.RandomState) for draw in OF_BOTH + OF_LEGACY),
    *((draw, "random", random.Random) for draw in OF_PYTHONS),
]


@pytest.mark.parametrize(("draw", "source", "make"), CASES)
def test_a_draw_is_distributed_and_typed_as_the_real_one(draw, source, make):
    kind = "r.__class__.__name__, str(getattr(r, 'dtype', ''))"
    code = f"def result(g):\n r = {draw}\n return r, {kind}"
    scope = {"np": np, "random": random}
    exec(compile(f"{code}\ndef run(rng): return result({source})", "draw.py", "exec"), scope)
    generator, count = make(0), 2000
    seen = Counter(plain_key(scope["result"](generator)) for _ in range(count))
    found = traced(scope["run"])
    assert found.keys() >= seen.keys()
    for result, chance in found.items():
        assert abs(seen[result] - count * chance) < 4.5 * (count * chance) ** 0.5 + 1


@pytest.mark.parametrize("name", SUPPORTS)
def test_a_draw_with_no_probabilities_keeps_to_its_range(name):
    special = {
        "triangular": (-1, 0, 2),
        "dirichlet": ([1, 2],),
        "multivariate_normal": ([0], [[1]]),
        "standard_cauchy": (),
        "noncentral_f": (2, 2, 2),
        **dict.fromkeys(("beta", "f", "noncentral_chisquare", "vonmises", "wald"), (0.3, 0.3)),
    }
    arguments = special.get(name, (0.3,))
    draws = getattr(np.random.default_rng(0), name)(*arguments, size=5000)
    low, high = SUPPORTS[name](*arguments)
    assert low <= draws.min() <= draws.max() <= high
