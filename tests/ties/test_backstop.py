"""The wrappers notice too many violations, and episodes that are cut before a deadline."""

from functools import cache

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import SyncVectorEnv

from shieldc import synthesize
from shieldc_runtime import ModelMismatchError, PostposedLTLShield, VectorShield
from shieldc_runtime.play.backstop import ViolationCount
from shieldc_runtime.play.batch import Batch
from tests.ties.simulators import Bridge, TabularLine, bridge_spec


@cache
def shield():
    """Running all the way spends nearly all of the risk. No tie sees another `slip`."""
    return synthesize(bridge_spec(risk=0.05, may_vary="slip"), Bridge(0.005), probe_steps=100)


TENFOLD = 1 - 0.5**0.1


def test_a_tenfold_risk_is_stopped_within_100_episodes():
    for seed in range(10):
        env, episodes = PostposedLTLShield(Bridge(TENFOLD), shield()), 0
        env.reset(seed=seed)
        with pytest.raises(ModelMismatchError, match=r"a risk of 0\.05 cannot explain"):
            while episodes < 100:
                if any(env.step(1)[2:4]):
                    episodes += 1
                    env.reset()


def test_so_it_is_on_1024_lanes():
    envs = VectorShield(SyncVectorEnv([lambda: Bridge(TENFOLD)] * 1024), shield(), "postposed")
    envs.reset(seed=0)
    episodes = 0
    with pytest.raises(ModelMismatchError, match="cannot explain"):
        while episodes < 100:
            episodes += envs.step(np.ones(1024, int))[2].sum()


def test_a_long_good_run_does_not_hide_a_change():
    count, random = ViolationCount(0.05), np.random.default_rng(0)
    count.begun = 1_000_000
    with pytest.raises(ModelMismatchError):
        for violates in random.random(200) < 0.5:
            count.begun += 1
            count.add([count.begun] if violates else [])


@pytest.mark.parametrize("risk", [0.001, 0.05, 0.5])
def test_violations_at_exactly_the_risk_give_no_alarm(risk):
    count = ViolationCount(risk)
    gaps = np.random.default_rng(1).geometric(risk, int(min(1e6 * risk, 20_000)))
    for count.begun in np.cumsum(gaps).tolist():
        count.add([count.begun])
    assert count.begun > 30_000


@pytest.mark.slow
def test_a_million_episodes_that_spend_their_whole_allowance_give_none():
    tight = synthesize(bridge_spec(risk=0.0500001), Bridge(0.005), probe_steps=100)
    batch, random = Batch(tight, 1024), np.random.default_rng(0)
    lanes, episodes, violations = np.arange(1024), 0, 0
    batch.start(lanes, lanes * 0)
    while episodes < 1_000_000:
        actions = batch.carry.allowed[:, 1].astype(int)
        states = np.where(actions & (random.random(1024) < 0.005), 11, batch.carry.state + 1)
        batch.advance(actions, states, states * 0.0, states >= 10, lanes < 0)
        ended = np.flatnonzero(states >= 10)
        episodes, violations = episodes + len(ended), violations + (states == 11).sum()
        batch.start(ended, ended * 0)
    assert 0.047 < violations / episodes < 0.051


@cache
def deadline():
    return synthesize(
        {"label_fn": "env.labels", "ltl": "F[0:30] hot"}, TabularLine(), probe_steps=99
    )


def test_a_time_limit_outside_is_refused_at_the_first_reset():
    gym.wrappers.TimeLimit(PostposedLTLShield(TabularLine(), deadline()), 30).reset()
    short = gym.wrappers.TimeLimit(PostposedLTLShield(TabularLine(), deadline()), 20)
    with pytest.raises(ModelMismatchError, match="TimeLimit outside the shield ends every episode"):
        gym.wrappers.RecordEpisodeStatistics(short).reset()


@pytest.mark.parametrize("lanes", [0, 3])
@pytest.mark.parametrize(
    ("lengths", "action", "raises"), [([10], 0, True), ([10], 1, False), ([10, 10, 11], 0, False)]
)
def test_episodes_that_keep_being_cut_while_a_deadline_is_open(lanes, lengths, action, raises):
    def play():
        for length in lengths * 30:
            env.reset()
            for _ in range(length):
                env.step([action] * lanes or action)

    env = PostposedLTLShield(TabularLine(), deadline())
    if lanes:
        env = VectorShield(SyncVectorEnv([TabularLine] * lanes), deadline(), "postposed")
    if raises:
        with pytest.raises(ModelMismatchError, match="ends every episode after 10 steps"):
            play()
    else:
        play()
        assert env.reset()[1]["action_mask"].any()
