import copy
import pickle
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from gymnasium.wrappers import RecordEpisodeStatistics, TimeLimit

from benchmarks.specs import lake_spec, solved
from shieldc import SpecError, synthesize
from shieldc_runtime import (
    ModelMismatchError,
    MonitorSafety,
    PostposedLTLShield,
    UnsafeActionError,
    VectorShield,
)
from tests.ties.simulators import Bridge, Line, TabularLine, bridge_spec, line_table

SPEC = {"label_fn": "env.labels", "ltl": "G !hot"}


@pytest.fixture(scope="module")
def shield():
    return synthesize(SPEC, TabularLine(), probe_steps=100)


def wrapper(step):
    """A wrapper class whose source shows nothing."""
    return type("Custom", (gym.Wrapper,), {"step": step})


CHANGING = [
    (lambda self, a: self.env.step(1 - a), "passes on 1, not 0", []),
    (lambda self, a: self.unwrapped.step(1), "passes on 1, not 0", []),
    (lambda self, a: [self.env.step(a) for _ in range(2)][-1], "second step", [0]),
    (lambda self, a: (1, 0.0, False, False, {}), "does not pass the step on", []),
    (lambda self, a: (self.env.reset(), self.env.step(a))[1], "resets by itself", []),
    (lambda self, a: (1, *self.env.step(a)[1:]), "changes observations", [0]),
]


@pytest.mark.parametrize("check_model", [True, False])
@pytest.mark.parametrize(("step", "message", "taken"), CHANGING)
def test_only_the_approved_call_reaches_the_simulator(shield, step, message, taken, check_model):
    env = PostposedLTLShield(wrapper(step)(TabularLine()), shield, check_model=check_model)
    env.reset()
    with pytest.raises(ModelMismatchError, match=f"Custom.*{message}"):
        env.step(0)
    assert env.unwrapped.taken == taken
    assert "step" not in vars(env.unwrapped)


def test_a_step_during_reset_is_refused(shield):
    class Warmed(gym.Wrapper):
        def reset(self, **arguments):
            self.env.reset(**arguments)
            return self.env.step(1)[0], {}

    with pytest.raises(ModelMismatchError, match="Warmed takes a step during reset"):
        PostposedLTLShield(Warmed(TabularLine()), shield).reset()


class Logging(gym.Wrapper):
    def step(self, action):
        self.last = np.array([action])  # any style will do
        observation, reward, *rest = self.env.step(self.last.item())
        return np.int64(observation), reward - 1, *rest


def test_a_harmless_wrapper_works_whether_or_not_it_was_there_at_synthesis(shield):
    beside = synthesize(SPEC, Logging(TabularLine()), probe_steps=100)
    assert beside.digest == shield.digest
    env = PostposedLTLShield(Logging(TimeLimit(TabularLine(), 99)), shield)
    env.reset()
    for clone in (pickle.loads(pickle.dumps(env)), copy.deepcopy(env), env):
        assert [clone.step(1)[:2] for _ in range(7)][-2:] == [(7, -1), (6, -1)]


class Casting(gym.ActionWrapper):
    def action(self, action):
        return np.int8(action)


def looking_ahead(self, action):
    for clone in (copy.deepcopy(self.env), pickle.loads(pickle.dumps(self.env))):
        clone.step(1 - action)
    return self.env.step(action=action)


@pytest.mark.parametrize("kind", [Casting, wrapper(looking_ahead)])
def test_so_do_casts_and_steps_on_copies(shield, kind):
    env = PostposedLTLShield(kind(TabularLine()), shield)
    env.reset()
    assert (env.step(1)[0], env.unwrapped.taken) == (2, [1])


def test_a_wrapper_may_not_change_a_parameter_or_cut_a_deadline_short():
    def moving(self, action):
        self.unwrapped.hot = 2
        return self.env.step(action)

    def cutting(self, action):
        return *self.env.step(action)[:3], True, {}

    shield = synthesize(SPEC | {"ltl": "F[0:9] hot"}, TabularLine(), probe_steps=100)
    for step, message in ((moving, "`hot` is 2"), (cutting, "time limit inside the shield")):
        env = PostposedLTLShield(wrapper(step)(TabularLine()), shield)
        env.reset()
        with pytest.raises(ModelMismatchError, match=message):
            env.step(1)


def test_a_wrapper_may_not_change_rewards_that_labels_read(cliff):
    env = PostposedLTLShield(Logging(gym.make("CliffWalking-v1")), cliff)
    env.reset()
    with pytest.raises(ModelMismatchError, match="Logging changes rewards"):
        env.step(0)


def test_a_table_does_not_describe_a_wrapper_that_changes_actions():
    mirrored = wrapper(CHANGING[0][0])
    with pytest.raises(SpecError, match="Custom changes actions, so the table beneath"):
        synthesize(SPEC, mirrored(TabularLine()))
    spec = SPEC | {"model": lambda env: [actions[::-1] for actions in line_table(env)]}
    shield = synthesize(spec, mirrored(TabularLine()), probe_steps=100)
    env = PostposedLTLShield(Logging(mirrored(TabularLine())), shield)
    env.reset()
    assert env.step(0)[0] == 2
    with pytest.raises(ModelMismatchError, match="Logging lies inside Custom"):
        PostposedLTLShield(mirrored(Logging(TabularLine())), shield)


def mirrored_line():
    return wrapper(CHANGING[0][0])(TabularLine())


@pytest.mark.parametrize("vector", [SyncVectorEnv, AsyncVectorEnv])
def test_wrappers_in_lanes_are_watched(shield, vector):
    envs = VectorShield(vector([lambda: Logging(TabularLine()), mirrored_line]), shield)
    envs.reset()
    with pytest.raises(ModelMismatchError, match="Lane 1: The wrapper Custom changes actions"):
        envs.step([0, 0])
    envs.close(terminate=True)


def test_wrappers_around_the_lanes_are_watched(shield):
    class Zeroing(gym.vector.VectorWrapper):
        def step(self, actions):
            actions[:] = 0
            return self.env.step(actions)

    envs = VectorShield(Zeroing(SyncVectorEnv([TabularLine])), shield)
    envs.reset()
    envs.step([0])
    with pytest.raises(ModelMismatchError, match="Zeroing changes actions"):
        envs.step([1])


def test_a_step_that_a_worker_turns_into_a_reset_does_not_move_the_monitor():
    spec = {"labels": {"right": {"actions": 1}, "left": {"actions": 0}}, "ltl": "!left W right"}
    shield = synthesize(spec, TabularLine(), probe_steps=100)
    lanes = AsyncVectorEnv([lambda: TimeLimit(TabularLine(), 2)], shared_memory=False)
    envs = VectorShield(lanes, shield)
    envs.reset()
    envs.step([1]), envs.step([1])
    envs.reset()
    infos = envs.step([1])[4]
    assert all("reset" not in key for key in infos)
    assert envs.action_masks()[0, 0] == (lanes.get_attr("taken") == ([1],))
    if not lanes.get_attr("taken")[0]:
        with pytest.raises(UnsafeActionError):
            envs.step([0])
    envs.close()


dry_lake = partial(gym.make, "FrozenLake-v1", is_slippery=False)


@pytest.fixture(scope="module")
def brief():
    return solved(lake_spec(is_slippery=False) | {"risk": 0, "horizon": 3})


def test_an_episode_that_the_shield_ends_is_logged_inside_it(brief):
    env = PostposedLTLShield(RecordEpisodeStatistics(dry_lake()), brief)
    env.reset()
    assert [env.step(0)[4].get("episode", {}).get("l") for _ in range(3)] == [None, None, 3]


@pytest.mark.parametrize("autoreset", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
@pytest.mark.parametrize("around", [False, True])
def test_so_is_one_in_a_lane(brief, autoreset, around):
    if around:
        lanes = SyncVectorEnv([dry_lake], autoreset_mode=autoreset)
        lanes = counter = gym.wrappers.vector.RecordEpisodeStatistics(lanes)
    else:
        counter = RecordEpisodeStatistics(dry_lake())
        lanes = SyncVectorEnv([lambda: counter], autoreset_mode=autoreset)
    envs = VectorShield(lanes, brief)
    envs.reset()
    ends = sum(envs.step([0])[3][0] for _ in range(12))
    assert len(counter.length_queue) == ends >= 3
    assert counter.length_queue[0] == 3


def test_monitor_safety_shows_a_risk_shields_own_observation():
    shield = synthesize(bridge_spec(risk=0.0035), Bridge(), probe_steps=100)
    envs = [
        kind(Bridge(), shield, observation="dict") for kind in (PostposedLTLShield, MonitorSafety)
    ]
    masks = [[env.reset(seed=0)[0], *(env.step(1)[0] for _ in range(3))] for env in envs]
    np.testing.assert_equal(*masks)
    assert [seen["action_mask"][1] for seen in masks[0]] == [1, 1, 1, 0]
    assert envs[1].step(1)[0]["action_mask"].tolist() == [1, 0]  # It may be overspent.


def test_an_ending_by_a_wrapper_may_not_dodge_a_deadline():
    spec = {"model": line_table, "label_fn": "env.labels", "ltl": "F[0:9] hot"}
    impatient = wrapper(lambda self, a: (*self.env.step(a)[:2], True, False, {}))
    env = PostposedLTLShield(impatient(Line()), synthesize(spec, Line(), probe_steps=100))
    env.reset()
    with pytest.raises(ModelMismatchError, match="not yet met"):
        env.step(1)
