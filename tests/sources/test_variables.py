"""Named variables, comparisons and `info` labels, from the spec to the wrappers."""

import runpy

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from scipy import stats

from benchmarks.specs import SPECS, solved
from shieldc import SpecError, explain, simulate, summarize, synthesize, verify
from shieldc.spec.syntax import parse_ltl
from shieldc_runtime import ModelMismatchError, PostposedLTLShield, load
from tests.helpers import cli
from tests.runtime.envs.trajectories import assert_same_trajectories

Warehouse = runpy.run_path(SPECS / "warehouse.py")["Warehouse"]
Courier = runpy.run_path(SPECS / "courier.py")["Courier"]
STATE = {"stock": "env.stock", "day": "env.day"}
CHANCES = [stats.poisson.pmf(range(31), mean) for mean in (4, 8)]


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    path = tmp_path_factory.mktemp("shield") / "warehouse.h5"
    synthesize(SPECS / "warehouse.yaml", probe_steps=2000).save(path)
    return path


def test_the_risk_is_that_of_a_model_written_by_hand(file):
    shield, risks = load(file), np.zeros((31, 7))
    for _ in range(28):
        before = np.ones((31, 7))
        for stock, day, action in np.ndindex(31, 7, 4):
            offered = min(stock + 4 * action, 30)
            chances = CHANCES[day >= 5][: offered + 1]
            after = risks[offered::-1, (day + 1) % 7].copy()
            after[max(offered - 5, 0) :] = 1 if day == 4 else after[max(offered - 5, 0) :]
            before[stock, day] = min(before[stock, day], 1 - chances @ (1 - after))
        risks = before
    start = shield.product_at_start(shield.state_of({"day": np.uint8(0), "stock": 15.0}))
    assert shield.risk_bound[start] == pytest.approx(risks[15, 0], rel=1e-7)
    assert (summarize(shield).starts, summarize(shield).starts_known) == (6, True)


@pytest.mark.slow
def test_reports_speak_in_values_and_the_checks_pass(file):
    assert "(stock=15, day=0)" in str(explain(file))
    assert "(stock=3, day=2)" in cli("explain", file, "--state", "day=2, stock=3").stdout
    assert verify(file, SPECS / "warehouse.yaml").ok
    assert simulate(file, SPECS / "warehouse.yaml", episodes=30).verdict == "inconclusive"
    with pytest.raises(ValueError, match="each of the variables stock, day"):
        load(file).state_of({"stock": 1})


def test_outcomes_that_differ_only_in_info_are_told_apart(file):
    shield = load(file)
    here, empty = shield.state_of({"stock": 15, "day": 0}), shield.state_of({"stock": 0, "day": 1})
    for unserved in (0, 2):
        episode = shield.start(here)
        with pytest.raises(ValueError, match="Pass info="):
            episode.advance(3, empty)
        episode.advance(3, empty, info={"unserved": unserved})
        assert episode.violated == bool(unserved)


@pytest.mark.parametrize("vector", [SyncVectorEnv, AsyncVectorEnv])
@pytest.mark.parametrize("autoreset", AutoresetMode)
def test_lanes_need_no_function(file, vector, autoreset):
    def make():
        return gym.wrappers.TimeLimit(Warehouse(), 9)

    assert_same_trajectories(make, load(file), vector, autoreset, "random")


def test_a_wrapper_that_gives_the_info_belongs_to_the_model():
    class Costing(gym.Wrapper):
        def step(self, action):
            result = self.env.step(action)
            result[4]["cost"] = result[4]["fell"]
            return result

    spec = {"labels": {"bad": {"info": "cost"}}, "ltl": "G !bad"}
    shield = synthesize(spec, Costing(Courier()), probe_steps=2000)
    assert len(shield.model.starts) == 46
    with pytest.raises(ModelMismatchError, match="inside Costing"):
        PostposedLTLShield(Courier(), shield)


@pytest.mark.parametrize(
    ("text", "tests"),
    [
        ("G(a>=5 -> b<-0.5)", [("a", ">=", 5), ("b", "<", -0.5)]),
        ("G(a != b <-> 1e-3 < a)", [("a", "!=", "b"), (0.001, "<", "a")]),
        ("G !a == true & F[0:2] b <= .5", [("a", "==", 1), ("b", "<=", 0.5)]),
    ],
)
def test_comparisons_parse(text, tests):
    assert [node.comparison for node in parse_ltl(text).walk() if node.comparison] == tests


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"ltl": "G stok > 0"}, "unknown variable 'stok'. Did you mean 'stock'"),
        ({"ltl": "G 1 > 0"}, "compares no variable"),
        ({"state": {"stock": "env.level()"}}, "A path starts at"),
        ({"state": {"stock": "env.__class__"}}, "A path starts at"),
        ({"state": {"stock": "env.stok"}}, "'stock' cannot be read"),
        ({"state": {"stock": "observation"}}, "Name each part"),
        ({"state": {"stock": "env.stock"}}, "Add `day: env.day` under `state`"),
        ({"state": None}, "Name variables under `state`"),
        ({"explore": {"key_fn": len}}, "do the same"),
        ({"labels": {"day": {"actions": 0}}}, "is a variable too"),
        ({"labels": {"x": {"info": "unsreved"}}, "ltl": "G !x"}, "true nowhere"),
    ],
)
def test_mistakes(keys, message):
    with pytest.raises(SpecError, match=message):
        solved({"state": STATE, "ltl": "G stock > 0"} | keys, Warehouse(shelves=20))


def test_fickle_taxi_has_600_starts():
    shield = synthesize(SPECS / "fickle_taxi.yaml", probe_steps=2000)
    assert len(shield.model.starts) == 600
