import gymnasium as gym
import pytest

from benchmarks.specs import lake_spec, solved
from shieldc_runtime import LabelledEnv, MonitorSafety, ProbabilisticSafety, ProbabilisticSafetyEnv
from tests.helpers import TableEnv, moves


def test_probabilistic_safety_counts_steps():
    monitor = ProbabilisticSafety(lambda labels: 0.5 if labels else 0.49, alpha=0.25)
    assert (monitor.prob_unsafe(), monitor.satisfied(), monitor.constraint_type) == (
        0,
        True,
        "prob",
    )
    for labels in ([], [], [], ["x"]):
        monitor.update(labels)
    assert monitor.step_metric() == {"cost": 0.5, "violation": 1.0}
    assert monitor.episode_metric() == {"cum_unsafe": 1.0, "p_unsafe": 0.25, "satisfied": 1.0}
    assert {type(value) for value in monitor.episode_metric().values()} == {float}
    monitor.update(["x"])
    assert not monitor.satisfied()
    monitor.reset()
    assert (monitor.total, monitor.total_unsafe, monitor.step_cost) == (0, 0, 0)


@pytest.mark.parametrize("alpha", [-0.1, 1.1, float("nan"), "0.1"])
def test_alpha_must_be_a_share(alpha):
    with pytest.raises(ValueError, match="alpha"):
        ProbabilisticSafety(len, alpha)


def test_a_nan_cost_is_an_error():
    with pytest.raises(ValueError, match="NaN"):
        ProbabilisticSafety(lambda labels: float("nan"), 0.1).update([])


def test_the_wrapper_counts_the_reset_and_needs_labels():
    plain = TableEnv(moves([[1]], [[1]]))
    with pytest.raises(TypeError, match="needs labels"):
        ProbabilisticSafetyEnv(plain, len)
    labelled = gym.wrappers.TimeLimit(LabelledEnv(plain, lambda state: ["hot"] * state), 9)
    env = ProbabilisticSafetyEnv(labelled, len)
    for _ in range(2):
        env.reset()
        assert env.step(0)[4]["labels"] == {"hot"}
        assert env.constraint_episode_metrics()["p_unsafe"] == 0.5
    with pytest.raises(ValueError, match="bare string"):
        LabelledEnv(plain, lambda state: "hot").reset()


def test_monitor_safety_blocks_nothing_and_a_violation_is_permanent(cliff):
    env = MonitorSafety(gym.make("CliffWalking-v1"), cliff)
    assert env.reset()[0] == 36
    observation, reward, _, _, info = env.step(1)
    assert (observation, reward, info["labels"], info["automaton_state"]) == (
        84,
        -100,
        {"cliff"},
        1,
    )
    env.step(0)
    assert env.constraint_step_metrics() == {"cost": 1.0, "violation": 1.0}
    assert env.constraint_episode_metrics() == {"cum_unsafe": 2.0, "satisfied": 0.0}
    env.reset()
    assert env.constraint_episode_metrics() == {"cum_unsafe": 0.0, "satisfied": 1.0}


def test_monitor_safety_counts_an_unsafe_ending():
    shield = solved(lake_spec({"ltl": "F[0:9] goal"}, is_slippery=False))
    env = MonitorSafety(gym.make("FrozenLake-v1", is_slippery=False), shield)
    env.reset()
    assert [env.step(action)[2] for action in (1, 2)] == [False, True]
    assert env.constraint_episode_metrics()["satisfied"] == 0
