"""Intervals against Arb, a learner under a continuous shield, and the largest grid."""

import gymnasium as gym
import numpy as np
import pytest

from benchmarks.specs import SPECS
from shieldc import summarize, synthesize, verify
from shieldc.interpret import Enclosure, Forms
from shieldc.program import distributions, equation, input_of
from shieldc.program.primitives import find
from shieldc_runtime import PostposedLTLShield

pytestmark = pytest.mark.peers
flint = pytest.importorskip("flint")

METHODS = "sin cos tan exp expm1 log log1p tanh sinh cosh atan asin acos sqrt"
EXACTLY = {
    **{name: (1, getattr(flint.arb, name)) for name in METHODS.split()},
    "square": (1, lambda x: x * x),
    "abs": (1, abs),
    "add": (2, lambda x, y: x + y),
    "sub": (2, lambda x, y: x - y),
    "mul": (2, lambda x, y: x * y),
    "truediv": (2, lambda x, y: x / y),
    "pow": (2, lambda x, y: x**y),
    "atan2": (2, flint.arb.atan2),
}


@pytest.mark.parametrize("kind", [np.float64, np.float32])
@pytest.mark.parametrize("name", EXACTLY)
def test_intervals_enclose_arbs_results(name, kind, monkeypatch):
    monkeypatch.setattr(flint.ctx, "prec", 200)
    (arity, exactly), random, count = EXACTLY[name], np.random.default_rng(0), 1500
    shape = arity, count
    lows = (random.normal(size=shape) * 10.0 ** random.uniform(-3, 1, shape)).astype(kind)
    highs = lows + (random.choice([0, 1e-6, 0.01, 3], shape) * random.random(shape)).astype(kind)
    shares = random.choice([0, 1, 0.5, 0.123, 0.9], shape)
    points = np.clip((lows + shares * (highs - lows)).astype(kind), lows, highs)
    function = getattr(
        np, {"sub": "subtract", "mul": "multiply", "truediv": "divide"}.get(name, name)
    )
    inputs = [
        input_of("hidden", f"x{at}", kind, distributions.anything(False)) for at in range(arity)
    ]
    given = dict(
        zip(inputs, zip(lows.astype(float), highs.astype(float), strict=True), strict=True)
    )
    low, high = Enclosure(Forms(), given).bounds(equation(find(function, arity), function, *inputs))
    defined = np.flatnonzero(np.isfinite(low + high))
    assert len(defined) > count / 4
    for at in defined:
        real = exactly(*(flint.arb(float(value)) for value in points[:, at]))
        assert real.is_finite()
        assert low[at] <= kind(float(real.mid())) <= high[at]


def test_sac_trains_under_the_pendulums_shield():
    sac = pytest.importorskip("stable_baselines3").SAC
    shield, speeds = synthesize(SPECS / "continuous/pendulum.yaml", probe_steps=500), []
    env = PostposedLTLShield(gym.make("Pendulum-v1"), shield, observation="unchanged")
    env = gym.wrappers.TransformObservation(
        env, lambda o: speeds.append(o[2]) or o, env.observation_space
    )
    learner = sac("MlpPolicy", env, learning_starts=1500, policy_kwargs={"net_arch": [32]}, seed=0)
    learner.learn(2000)
    assert len(speeds) > 2000
    assert 6 < np.abs(speeds).max() <= 7


def test_the_bouncing_ball():
    shield = synthesize(SPECS / "continuous/bouncing_ball.yaml")
    assert summarize(shield).winning_states >= 1_570_294
    assert verify(shield).ok
