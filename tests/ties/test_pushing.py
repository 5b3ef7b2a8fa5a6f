"""The probe and `simulate` go where random play does not."""

import json

import gymnasium as gym
import pytest

from benchmarks.specs import SPECS, solved
from shieldc import simulate, summarize, synthesize
from shieldc_runtime import ModelMismatchError
from tests.helpers import cli
from tests.ties.simulators import Bridge, TabularLine, bridge_spec, bridge_table


class Ladder(gym.Env):
    """Only action 2 climbs; the others fall to the ground. The rung below the top is loose."""

    observation_space, action_space = gym.spaces.Discrete(60), gym.spaces.Discrete(3)

    def __init__(self, loose=None):
        self.loose = loose

    def reset(self, *, seed=None, options=None):
        self.rung = 0
        return self.rung, {}

    def step(self, action):
        self.rung = 59 if self.rung == self.loose else climb(self.rung, action)
        return self.rung, 0.0, False, False, {}


def climb(rung, action):
    return min(rung + 1, 59) if action == 2 else 0


LADDER = {
    "model": lambda env: [[[(1, climb(s, a), 0, False)] for a in range(3)] for s in range(60)],
    "labels": {"top": {"states": 59}},
    "ltl": "G !top",
}


def test_the_probe_reaches_a_far_mistake_and_says_what_it_covered():
    with pytest.raises(ModelMismatchError, match="in state 57"):
        synthesize(LADDER, Ladder(loose=57))
    summary = summarize(synthesize(LADDER, Ladder()))
    assert (summary.probe_coverage, summary.starts_known) == (1, False)
    assert "were sampled" in str(summary)
    brief = summarize(synthesize(LADDER | {"initial": 0}, Ladder(), probe_steps=50))
    assert (0 < brief.probe_coverage < 0.3, brief.starts_known) == (True, True)


def test_so_does_the_reckless_policy():
    shield = solved(LADDER | {"initial": 0}, Ladder(loose=57))
    assert simulate(shield, LADDER, Ladder(loose=57), policy="random", episodes=20).ok
    with pytest.raises(ModelMismatchError, match="in state 57"):
        simulate(shield, LADDER, Ladder(loose=57), episodes=20)


def test_a_model_at_a_fifth_of_the_real_slip_fails_the_probe_and_simulate():
    spec = bridge_spec(model=lambda env: bridge_table(0.001), initial=0)
    with pytest.raises(ModelMismatchError, match="probabilit"):
        synthesize(spec, Bridge(0.005))
    report = simulate(solved(spec, Bridge(0.005)), spec, Bridge(0.005), policy="reckless")
    assert (report.verdict, report.shielded.episodes > 5000) == ("fail", True)


def test_too_few_episodes_are_inconclusive():
    for keys, episodes, verdict in [
        ({"risk": 0.01}, None, "pass"),
        ({"risk": 0.01}, 100, "inconclusive"),
        ({"risk": 1e-7}, None, "inconclusive"),
    ]:
        shield = solved(bridge_spec(initial=0, **keys), Bridge())
        report = simulate(shield, bridge_spec(), Bridge(), policy="reckless", episodes=episodes)
        assert (report.verdict, report.ok) == (verdict, verdict == "pass")


def test_simulate_judges_by_the_live_labels():
    spec = {"transition_label_fn": "env.edge", "ltl": "G !hot", "may_vary": "hot"}
    shield = synthesize(spec, TabularLine(), probe_steps=100)
    report = simulate(shield, spec, TabularLine(hot=4), episodes=5)
    assert (report.ok, report.shielded.violations) == (False, 5)
    report = simulate(shield, spec, TabularLine(hot=9), episodes=5)
    assert (report.ok, report.shielded.violations) == (False, 0)
    assert "but the shield has ['hot']" in report.reason


@pytest.mark.parametrize("source", ["lambda observation: 2", "lambda _, mask: mask.argmax()"])
def test_a_policy_of_ones_own(lake_file, folder, source):
    (folder / "agent.py").write_text(f"act = {source}")
    arguments = "simulate", lake_file, "--spec", SPECS / "frozen_lake_8x8.yaml", "--episodes", 2
    report = json.loads(cli(*arguments, "--policy", "agent:act", "--json").stdout)
    assert (report["ok"], list(report["policies"])) == (True, ["agent:act"])
    assert cli(*arguments, "--policy", "wild").exit_code == 2
