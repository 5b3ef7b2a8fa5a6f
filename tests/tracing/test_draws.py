"""Wherever a simulator gets a draw, it is followed or refused, and never sampled."""

import os
import random
import secrets
from random import randint

import gymnasium as gym
import numpy as np
import pytest
from scipy import stats

from benchmarks.specs import solved
from shieldc import SpecError, synthesize
from shieldc_runtime import ModelMismatchError

SHARED = np.random.default_rng(0)
HIDDEN = {"generator": np.random.default_rng(0)}


class Gust(gym.Env):
    """Cells 0 to 2; left or right. In cell 2, `gust(env)` says whether it is blown into 3."""

    observation_space, action_space = gym.spaces.Discrete(4), gym.spaces.Discrete(2)
    OF_CLASS = random.Random(0)

    def __init__(self, gust):
        self.gust, self.legacy = gust, np.random.RandomState(0)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.own = 0, np.random.default_rng(seed)
        return self.x, {}

    def step(self, action):
        self.x = 3 if self.x == 2 and self.gust(self) else min(max(self.x + 2 * action - 1, 0), 2)
        return self.x, 0.0, self.x == 3, False, {}


SPEC = {"labels": {"pit": {"states": 3}}, "ltl": "G !pit"}


@pytest.mark.parametrize(
    ("gust", "chance"),
    [
        (lambda env: env.np_random.random() < 1e-9, 1e-9),
        (lambda env: env.own.random() > 1 - 1e-4, 1e-4),
        (lambda env: env.legacy.rand() < 1e-4, 1e-4),
        (lambda env: env.OF_CLASS.gauss(0, 1) > 4, stats.norm.sf(4)),
        (lambda env: SHARED.integers(10**6) == 0, 1e-6),
        (lambda env: random.random() < 1e-4, 1e-4),
        (lambda env: random.choices([0, 1], [999, 1])[0], 1e-3),
        (lambda env: randint(1, 1000) == 1, 1e-3),
        (lambda env: np.random.randint(1000) == 0, 1e-3),  # noqa: NPY002
        (lambda env: np.random.default_rng().binomial(1, 1e-3), 1e-3),
        (lambda env: env.np_random.choice(3, p=[0.5, 0.001, 0.499]) == 1, 1e-3),
        (lambda env: env.np_random.poisson(1) >= 6, stats.poisson.sf(5, 1)),
        (lambda env: env.np_random.random(6)[5] < 1e-3, 1e-3),
        (lambda env: env.np_random.random() < 0.03 and env.own.random() < 0.03, 9e-4),
        (lambda env: float(env.np_random.exponential()) > 9, np.exp(-9)),
        (lambda env: env.action_space.sample() == 0, 0.5),
    ],
)
def test_a_rare_draw_gets_its_exact_probability(gust, chance):
    shield = solved(SPEC, Gust(gust))
    dynamics = shield.model.dynamics
    assert dynamics.probabilities[dynamics.targets == 3] == pytest.approx([chance] * 2, rel=1e-6)
    assert shield.start(1).mask().tolist() == [True, False]


def by_identity(env):
    return (env.np_random.random() < 1e-6) is True


def by_exception(env):
    try:
        return 10 / env.np_random.poisson(14) < 0
    except ZeroDivisionError:
        return True


def by_truncation(env):
    stored = np.zeros_like(demand := env.np_random.poisson(2, size=1))
    stored[:] = demand * 0.4
    return stored[0] == 0


@pytest.mark.parametrize(
    ("gust", "chance"),
    [
        (by_identity, 1e-6),
        (by_exception, np.exp(-14)),
        (by_truncation, stats.poisson.cdf(2, 2)),
        (lambda env: (~np.array([env.np_random.random() > 1e-6]))[0], 1e-6),
        (lambda env: type(env.np_random.poisson(1)) is int and env.np_random.random() < 0.5, 0.5),
        (lambda env: env.np_random.multinomial(2, [0.5, 0.25, 0.25])[2] == 2, 1 / 16),
    ],
)
def test_an_unknown_number_does_not_show_through(gust, chance):
    test_a_rare_draw_gets_its_exact_probability(gust, chance)


def test_a_seed_of_its_own_gives_no_probabilities():
    def reseeds(env):
        env.legacy.seed(0)
        return env.legacy.rand() < 0.6

    assert solved(SPEC, Gust(reseeds)).start(1).mask().tolist() == [True, False]
    with pytest.raises(SpecError, match="a seed of its own"):
        solved(SPEC | {"risk": 0.1}, Gust(reseeds))


def counts_its_tries(env):
    tries = 0
    while env.np_random.random() < 0.5:
        tries += 1
    return tries > 500


def swallows(env):
    try:
        return env.np_random.zipf(2) > 1e9
    except BaseException:
        return False


@pytest.mark.parametrize(
    ("gust", "reason"),
    [
        (lambda env: HIDDEN["generator"].random() < 1e-9, "cannot reach"),
        (lambda env: stats.norm.rvs() > 9, "cannot reach"),
        (lambda env: secrets.randbelow(10**9) == 0, "operating system"),
        (lambda env: os.urandom(4) == b"", "operating system"),
        (lambda env: env.np_random.gamma(2) > 99, "distribution"),
        (lambda env: env.np_random.normal() + env.np_random.normal() > 9, "several draws"),
        (lambda env: env.np_random.permutation(20)[0] == 99, "more than 200,000 ways"),
        (lambda env: env.np_random.bit_generator.random_raw() == 0, "bit_generator"),
        (counts_its_tries, "counts its tries"),
        (swallows, "zipf"),
    ],
)
def test_one_that_cannot_be_followed_is_refused_with_its_line(gust, reason):
    with pytest.raises(SpecError, match=rf"at test_draws\.py:\d+: .*{reason}"):
        solved(SPEC, Gust(gust))


def test_every_swap_is_undone():
    def everything():
        return [dict(vars(each)) for each in (random, np.random, Gust, gym.Space)], dict(globals())

    before = everything()
    solved(SPEC, Gust(lambda env: float(env.np_random.normal()) > 3))
    with pytest.raises(SpecError):
        solved(SPEC, Gust(swallows))
    assert everything() == before


def test_noise_that_decides_nothing_is_free():
    class Noisy(Gust):
        def step(self, action):
            self.noise = self.np_random.gamma(2) + self.np_random.normal() * self.own.normal()
            return *super().step(action)[:1], float(self.noise), self.x == 3, False, {}

    assert synthesize(SPEC, Noisy(lambda env: True), probe_steps=100).n_states == 4


def table(gust):
    def row(x, action):
        onward = 1 - gust * (x == 2), min(max(x + 2 * action - 1, 0), 2), 0, False
        return [onward, (gust * (x == 2), 3, 0, True)]

    return lambda env: [[row(x, action) for action in (0, 1)] for x in range(4)]


def test_the_probe_compares_exact_distributions():
    env = Gust(lambda env: env.np_random.random() < 1e-9)
    model = table(0)
    with pytest.raises(ModelMismatchError, match="with probability 1e-09: in state 2"):
        synthesize(SPEC | {"model": model, "labels": {"pit": {"states": 0}}}, env, probe_steps=200)
    with pytest.raises(ModelMismatchError, match=r"probability 1\.0*\d*e-09, not 5e-10"):
        synthesize(SPEC | {"model": table(5e-10), "risk": 0.1}, env, probe_steps=200)
    shield = synthesize(SPEC | {"model": table(1e-9), "risk": 0.1}, env, probe_steps=200)
    assert shield.origin["probe_exact"] == 1
