"""Endings, deadlines and labels that would make a shield promise less than it seems to."""

import re

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.wrappers import TimeLimit

from benchmarks.specs import deadline, lake_spec, solved
from shieldc import ShieldWarning, SpecError, explain, synthesize, verify
from shieldc_runtime import (
    Dynamics,
    ModelMismatchError,
    MonitorSafety,
    PostposedLTLShield,
    VectorShield,
)
from tests.ties.simulators import Line, TabularLine


def undeclared(env):
    targets = [env.move(x, action) for x in range(env.size) for action in (0, 1)]
    return Dynamics(env.size, 2, range(len(targets) + 1), targets, np.ones(len(targets)))


HOME = {"model": undeclared, "labels": {"home": {"states": 0}}, "ltl": "F[0:200] home"}


@pytest.mark.parametrize("keys", [{}, {"risk": 0.01}])
def test_an_undeclared_ending_that_owes_is_refused_however_far_and_each_remedy_works(keys):
    far, spec = Line(size=90, ends_at=89), HOME | keys
    with pytest.raises(SpecError, match=r"`terminal: ended`.*\{states: \[89\]\}.*: stop`"):
        synthesize(spec, far)
    spec["labels"] = spec["labels"] | {"edge": {"states": 89}}
    with pytest.raises(SpecError, match="Add `terminal: edge`"):
        synthesize(spec, far)
    declared = synthesize(spec | {"terminal": "edge"}, far, probe_steps=100)
    assert not declared.safe_actions[88 + 90 * declared.start(1).automaton_state, 1]
    synthesize(spec | {"on_termination": "stop"}, far, probe_steps=2000)


def test_one_that_owes_nothing_is_fine():
    assert synthesize(HOME | {"ltl": "G !home"}, Line(ends_at=9), probe_steps=500).n_states == 10


def test_an_ending_that_looks_like_a_dead_end_is_refused():
    def model(env):
        return Dynamics(4, 2, [0, 0, 0, 1, 2, 3, 4, 4, 4], [0, 2, 1, 3])

    with pytest.raises(SpecError, match=r"state 3.*dead end.*`terminal: ended`"):
        synthesize(HOME | {"model": model, "ltl": "G !home"}, Line(size=4, ends_at=3))


def test_at_run_time_it_raises_or_counts_against_the_baseline():
    spec = HOME | {"initial": 1}
    shield = solved(spec, Line(ends_at=2))
    env = PostposedLTLShield(Line(ends_at=2), shield)
    envs = VectorShield(gym.vector.SyncVectorEnv([lambda: Line(ends_at=2)]), shield)
    watched = MonitorSafety(Line(ends_at=2), shield)
    env.reset(), envs.reset(), watched.reset()
    for step in (lambda: env.step(1), lambda: envs.step([1])):
        with pytest.raises(ModelMismatchError, match=r"ended in state 2.*`terminal`"):
            step()
    watched.step(1)
    assert watched.constraint_episode_metrics()["satisfied"] == 0
    episode = shield.start(1)
    episode.advance(0, 0, terminated=True)
    assert episode.over


def test_verify_finds_an_ending_that_the_simulator_has_gained():
    spec = HOME | {"may_vary": "ends_at"}
    with pytest.raises(SpecError, match="ends episodes in state 9"):
        verify(synthesize(spec, Line(), probe_steps=500), spec, Line(ends_at=9))


def dry(property):
    spec = lake_spec(property if isinstance(property, dict) else {"ltl": property})
    return spec | {"env": {"entry_point": "FrozenLake-v1", "kwargs": {"is_slippery": False}}}


@pytest.mark.parametrize(
    ("property", "due"),
    [
        ("F[0:101] goal", 101),
        ("G !hole & F[0:300] goal", 300),
        ("G(!hole & (!goal -> F[0:150] goal))", 150),
        ("X[50] F[0:60] goal", 110),
        ("F[0:60](hole & F[0:60] goal)", 120),
        ("!G[0:200] !goal", 200),
        ({"properties": {"a": {"ltl": "G !hole"}, "b": {"ltl": "F[0:300] goal"}}}, 300),
        ({"dfa": deadline("true", "goal", 120)}, 120),
    ],
)
def test_a_deadline_past_the_time_limit_is_refused(property, due):
    with pytest.raises(SpecError, match=f"before step {due}, but `max_episode_steps`.* 100 steps"):
        solved(dry(property))


@pytest.mark.parametrize(
    "property", ["F[0:100] goal", "G[0:300] !hole", "G(!goal -> F[0:90] goal)", "!hole W goal"]
)
def test_one_that_can_fall_due_is_not(property):
    shield = solved(dry(property))
    assert PostposedLTLShield(gym.make("FrozenLake-v1", is_slippery=False), shield).reset()


def test_nor_is_a_count_that_no_episode_can_reach():
    edges = [{"from": n, "to": n + 1, "when": "hole"} for n in range(150)]
    counter = {"states": range(151), "initial": 0, "accepting": 150, "transitions": edges}
    assert solved(dry({"dfa": counter})).monitor.deadline is None


def test_every_kind_of_limit_counts(tmp_path):
    with pytest.raises(SpecError, match="before step 8, but `horizon`"):
        solved(dry("G !hole & F[0:8] goal") | {"risk": 0, "horizon": 7})
    solved(dry("G !hole & F[0:8] goal")).save(tmp_path / "a.h5")
    short = gym.make("FrozenLake-v1", is_slippery=False, max_episode_steps=7)
    with pytest.raises(ModelMismatchError, match="before step 8"):
        PostposedLTLShield(short, tmp_path / "a.h5")
    with pytest.raises(ModelMismatchError, match=r"Lane 0.*before step 8"):
        VectorShield(gym.vector.SyncVectorEnv([lambda: short]), tmp_path / "a.h5")

    class Timed(TabularLine):
        def step(self, action):
            return *super().step(action)[:3], len(self.taken) >= 30, {}

    with pytest.raises(SpecError, match="own time limit ends every episode after 30 steps"):
        synthesize({"label_fn": "env.labels", "ltl": "F[0:31] hot"}, Timed(), probe_steps=500)


def test_a_recurring_deadline_may_be_open_when_an_episode_is_cut_short():
    spec = {"label_fn": "env.labels", "ltl": "G F[0:10] hot"}
    env = PostposedLTLShield(TimeLimit(TabularLine(), 12), synthesize(spec, TabularLine()))
    env.reset()
    assert [env.step(0)[3] for _ in range(12)][-1]


@pytest.mark.parametrize("property", ["F[0:5] goal", "G !hole & F[0:60] goal"])
def test_advice_suggests_no_horizon_that_switches_a_deadline_off(property):
    assert not re.search(
        r"horizon: \d", " ".join(explain(solved(lake_spec({"ltl": property}))).advice)
    )


def test_a_label_that_no_step_can_meet_is_refused():
    labels = {"abyss": {"states": range(37, 47)}, "corner": {"states": 0}}
    with pytest.raises(SpecError, match="'abyss' holds only in states where no episode starts"):
        solved({"labels": labels, "ltl": "G !(abyss | corner)"}, "CliffWalking-v1")


def test_synthesize_warns_where_the_command_would():
    with pytest.warns(ShieldWarning, match="no ending in reach") as caught:
        solved(lake_spec())
    assert caught[0].filename.endswith("specs.py")
