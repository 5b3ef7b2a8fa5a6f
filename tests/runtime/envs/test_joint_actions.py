"""Actions that are a `MultiDiscrete` or a `MultiBinary`."""

from dataclasses import replace
from functools import cache, partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Discrete, MultiBinary, MultiDiscrete
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from shieldc import SpecError, diff, explain, simulate, synthesize, verify
from shieldc_runtime import (
    ArgumentError,
    ModelMismatchError,
    MonitorSafety,
    PostposedLTLShield,
    PreemptiveLTLShield,
    UnsafeActionError,
    VectorShield,
    load,
)
from tests.helpers import cli

SPACES = {
    "vector": MultiDiscrete([3, 2]),
    "shifted": MultiDiscrete([[3], [2]], start=[[-1], [1]], dtype=np.int8),
    "switches": MultiBinary(3),
}
SPEC = {"labels": {"spill": {"info": "spill"}}, "ltl": "G !spill"}


class Pumps(gym.Env):
    """Each part adds its value to a tank, which drains by 1 or 2."""

    def __init__(self, kind="vector", flat=False):
        self.space, self.flat = SPACES[kind], flat
        self.sizes = np.ravel(getattr(self.space, "nvec", [2, 2, 2]))
        self.action_space = Discrete(self.sizes.prod()) if flat else self.space
        self.observation_space = Discrete(5)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.level = 2
        return 2, {}

    def step(self, action):
        if self.flat:
            action = np.unravel_index(action, self.sizes) + np.ravel(
                getattr(self.space, "start", 0)
            )
        else:
            assert action.dtype == self.space.dtype and action in self.space
        level = self.level + int(action.sum()) - (1 if self.np_random.random() < 0.1 else 2)
        self.level, action[:] = min(max(level, 0), 4), 0
        return self.level, 0.0, False, False, {"spill": level > 4}


@cache
def shield_for(kind, **keys):
    return synthesize(SPEC | keys, Pumps(kind), probe_steps=300)


@pytest.mark.parametrize("kind", SPACES)
def test_the_shield_is_that_of_the_flat_actions_and_survives_a_file(kind, tmp_path):
    shield, flat = shield_for(kind), synthesize(SPEC, Pumps(kind, flat=True), probe_steps=0)
    assert np.array_equal(shield.safe_actions, flat.safe_actions)
    assert not shield.safe_actions[:5].all()
    assert diff(shield, flat).allowed.count == 0
    shield.save(tmp_path / "a.h5")
    assert verify(load(tmp_path / "a.h5"), SPEC, Pumps(kind)).ok
    assert simulate(tmp_path / "a.h5", SPEC, Pumps(kind), episodes=3, max_steps=50).ok
    with pytest.raises(ModelMismatchError, match="action space"):
        PreemptiveLTLShield(Pumps(kind, flat=True), shield)


@pytest.mark.parametrize("kind", SPACES)
def test_postposed_passes_what_is_safe_and_else_changes_the_fewest_parts(kind):
    env, repairs = PostposedLTLShield(Pumps(kind), shield_for(kind)), 0
    parts = env.shield.action_parts
    env.reset(seed=0)
    env.action_space.seed(0)
    for _ in range(1000):
        action, safe = env.action_space.sample(), parts.action(env.episode.mask().nonzero()[0])
        info = env.step(action.astype(np.float32))[4]  # as Stable-Baselines3 gives switches
        fewest = min(np.sum(other != action) for other in safe)
        assert np.sum(info["shield_executed_action"] != action) == fewest
        assert (info["spill"], info["shield_intervened"]) == (False, fewest > 0)
        repairs += fewest
    assert repairs


def test_preemptive_offers_a_rectangle_and_takes_any_safe_action():
    env = PreemptiveLTLShield(Pumps(), shield_for("vector"), observation="dict")
    env.reset(seed=0)
    while env.unwrapped.level < 3:
        observation, *_, info = env.step([1, 1])
    assert observation in env.observation_space
    assert env.action_masks().tolist() == info["action_mask"].tolist() == [1, 1, 0, 1, 1]
    with pytest.raises(UnsafeActionError, match=r"Action 5 \(\[2, 1\]\) is not safe.*\[2, 0\]"):
        env.step([2, 1])
    for wrong in (3, [3, 0], [0.5, 0], [0, 0, 0], "ab", [[0], 0], None):
        with pytest.raises(ArgumentError, match="not an action"):
            env.step(wrong)
    env.step([2, 0])


@pytest.mark.parametrize("autoreset", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
@pytest.mark.parametrize("keys", [{}, {"risk": 0.15, "horizon": 4}])
def test_lanes_do_as_single_wrappers_do(keys, autoreset):
    shield, make = shield_for("shifted", **keys), partial(Pumps, "shifted")
    lanes = SyncVectorEnv([lambda: gym.wrappers.TimeLimit(make(), 9)] * 3, autoreset_mode=autoreset)
    envs, single = VectorShield(lanes, shield, "postposed"), PostposedLTLShield(make(), shield)
    envs.reset(seed=0)
    single.reset(seed=0)
    envs.action_space.seed(0)
    for step in range(60):
        actions = envs.action_space.sample()
        infos = envs.step(actions)[4]
        assert envs.action_masks().shape == infos["action_mask"].shape == (3, 5)
        if step < 3:
            info = single.step(actions[0])[4]
            for key in ("action_mask", "shield_executed_action", "shield_intervened"):
                assert np.array_equal(info[key], infos[key][0])


def test_the_baseline_takes_vectors():
    env = MonitorSafety(Pumps(), shield_for("vector"))
    env.reset(seed=0)
    assert any(env.step([2, 1])[4]["spill"] for _ in range(5))


def test_a_label_names_the_part_that_it_means():
    spec = {"labels": {"full": {"actions": {0: 2}}}, "ltl": "G !full"}
    assert synthesize(spec, Pumps(), probe_steps=0).safe_actions[2].tolist() == [1, 1, 1, 1, 0, 0]
    for actions, message in [
        ([2, 1], "have parts"),
        ({2: 0}, "unknown part"),
        ({1: 2}, "no action 2"),
    ]:
        with pytest.raises(SpecError, match=message):
            synthesize(spec | {"labels": {"full": {"actions": actions}}}, Pumps(), probe_steps=0)


def test_a_table_may_be_keyed_by_tuples():
    class Switches(gym.Env):
        action_space, observation_space, _start_state = MultiBinary(2), Discrete(2), 0
        P = ({(b, a): [(1.0, a * (1 - b), 0, False)] for a in (0, 1) for b in (0, 1)},) * 2

    shield = synthesize({"labels": {"x": {"states": 1}}, "ltl": "G !x"}, Switches(), probe_steps=0)
    assert shield.safe_actions[0].tolist() == [1, 0, 1, 1]


def test_a_grid_takes_vectors():
    class Tank(gym.Env):
        action_space, observation_space = MultiBinary(2), Discrete(1)

        def reset(self, *, seed=None, options=None):
            self.x = 0.5
            return 0, {}

        def step(self, action):
            self.x += 0.1 * float(action[0] + action[1]) - 0.1
            return 0, 0.0, False, False, {}

    spec = {"state": {"x": {"at": "env.x", "range": [0, 1], "cells": 50}}, "ltl": "G(x < 0.8)"}
    shield = synthesize(spec, Tank(), probe_steps=200)
    assert shield.safe_actions[shield.state_of({"x": 0.75})].tolist() == [1, 1, 1, 0]
    assert simulate(shield, spec, Tank(), episodes=2).ok


def test_too_many_joint_actions_are_refused():
    env = Pumps()
    env.action_space = MultiBinary(40)
    with pytest.raises(SpecError, match="joint actions of 40 parts, over the limit"):
        synthesize(SPEC, env)


def test_reports_name_the_parts(folder):
    shield = shield_for("vector")
    assert "action 5 ([2, 1]) can lead" in str(explain(shield, 3, action=[2, 1]))
    shield.save("a.h5")
    assert "action 5 ([2, 1])" in cli("explain", "a.h5", "--state", 3, "--action", "2,1").stdout
    careless = replace(shield, safe_actions=shield.winning_region[:, None] | shield.safe_actions)
    assert "action 5 ([2, 1]) in state 3" in str(verify(careless))
    assert "action 5 ([2, 1]) in state 3" in str(diff(shield, careless))
