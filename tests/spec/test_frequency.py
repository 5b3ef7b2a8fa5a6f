from fractions import Fraction

import pytest

from benchmarks.specs import lake_spec, solved
from shieldc import SpecError, synthesize
from shieldc_runtime import LosingStateError, PostposedLTLShield, ProbabilisticSafetyEnv
from tests.helpers import TableEnv, moves

TWO_ROOMS = moves([[0], [1]], [[0], [1]])


def rate(**rule):
    return {"labels": {"hot": {"states": 1}}, "frequency": {"unsafe": "hot", **rule}}


@pytest.mark.parametrize("burst", [1, 2.5])
@pytest.mark.parametrize("alpha", [0, 0.07, "1/3", 1, 1e-3])
def test_a_greedy_policy_stays_satisfied_and_spends_its_credit(alpha, burst):
    shield = synthesize(rate(alpha=alpha, burst=burst), TableEnv(TWO_ROOMS), probe_steps=10)
    share = float(Fraction(str(alpha)))
    shielded = PostposedLTLShield(TableEnv(TWO_ROOMS), shield)
    env = ProbabilisticSafetyEnv(shielded, lambda labels: "hot" in labels, share)
    env.reset()
    for _ in range(3000):
        env.step(1)
        assert env.constraint_episode_metrics()["satisfied"] == 1
    assert env.constraint_episode_metrics()["cum_unsafe"] == pytest.approx(share * 3001, abs=1)


def test_the_start_state_is_a_step():
    with pytest.raises(LosingStateError):
        synthesize(rate(alpha=0.9), TableEnv(TWO_ROOMS, start=1))


def test_each_property_keeps_its_own_rule_for_endings():
    frequency = {"frequency": {"unsafe": "hole", "alpha": 0.5}}

    def may_fall(keys):
        episode = solved(lake_spec(keys, is_slippery=False)).start(0)
        episode.advance(1, 4)
        return episode.mask()[2]

    assert may_fall(frequency)
    assert may_fall({"properties": {"rate": frequency, "other": {"ltl": "G !goal"}}})
    assert not may_fall({"properties": {"rate": frequency, "other": {"ltl": "G F[0:9] !hole"}}})


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ({"alpha": 5}, "from 0 to 1"),
        ({"alpha": -0.1}, "not negative"),
        ({"alpha": "5%"}, "expected a decimal"),
        ({"alpha": "1/0"}, "expected a decimal"),
        ({"alpha": float("nan")}, "expected a decimal"),
        ({"alpha": 1 / 3}, "fraction such as 1/3"),
        ({"alpha": 0.5, "burst": 10**9}, "over the limit"),
        ({}, "needs the key 'alpha'"),
    ],
)
def test_mistakes(rule, message):
    with pytest.raises(SpecError, match=message):
        solved(rate(**rule), TableEnv(TWO_ROOMS))
