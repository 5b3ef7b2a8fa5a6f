"""The shield holds in the types that the simulator and the learner really use."""

import operator

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import SyncVectorEnv

from shieldc import synthesize
from shieldc_runtime import ArgumentError, PostposedLTLShield, PreemptiveLTLShield, VectorShield


class Slider(gym.Env):
    """A float32 that stops at a wall. With a NumPy integer for an action, it adds in doubles."""

    observation_space = gym.spaces.Box(-2, 2, (1,))

    def __init__(self, wall=1.0, space=None):
        self.wall, self.action_space = wall, space or gym.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        self.x = np.zeros(1, np.float32)
        return self.x.copy(), {}

    def step(self, action):
        push = action[0] if np.ndim(action) else action - 1
        self.x = np.clip(np.array([self.x[0] + 0.04 * push], np.float32), -self.wall, self.wall)
        return self.x.copy(), 0.0, False, False, {"type": type(action).__name__}


def spec(**keys):
    return {"state": {"x": {"at": "env.x[0]", "range": [-1, 1], "cells": 100}}, **keys}


TESTS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
OPPOSITES = {"<": ">=", "<=": ">", ">": "<=", ">=": "<"}


@pytest.mark.parametrize("wall", [0.9, 0.1, 0.5])  # In float32 these round down, up, and not.
@pytest.mark.parametrize("sign", TESTS)
@pytest.mark.parametrize("as_dfa", [False, True])
def test_a_comparison_holds_both_in_float32_and_in_doubles(wall, sign, as_dfa):
    limit, action = (wall, 2) if "<" in sign else (-wall, 0)
    broken = [{"from": 0, "to": 1, "when": f"x {OPPOSITES[sign]} {limit}"}]
    dfa = {"states": [0, 1], "initial": 0, "accepting": 1, "transitions": broken}
    rule = {"dfa": dfa} if as_dfa else {"ltl": f"G(x {sign} {limit})"}
    env = PostposedLTLShield(Slider(wall), synthesize(spec(**rule), Slider(wall), probe_steps=50))
    env.reset()
    for _ in range(40):
        env.step(action)
        x = env.unwrapped.x[0]
        assert TESTS[sign](x, limit) and TESTS[sign](float(x), limit)


RULE = spec(ltl="G(x > -0.5 & x < 0.5)")


class Casting(gym.Wrapper):
    def step(self, action):
        return self.env.step(np.int64(action))


class Counting(gym.vector.VectorWrapper):
    def step(self, actions):
        self.sizes = actions.shape
        return self.env.step(actions)


@pytest.mark.parametrize("lane", [Slider, lambda: Casting(Slider())])
@pytest.mark.parametrize("around", [lambda lanes: lanes, Counting])
def test_a_lane_gets_the_type_of_action_that_was_traced(lane, around):
    shield = synthesize(RULE, Slider(), probe_steps=50)
    envs = VectorShield(around(SyncVectorEnv([lane] * 2)), shield, "postposed")
    envs.reset()
    assert envs.step(np.array([2, 0], np.uint8))[4]["type"].tolist() == ["int", "int"]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("huge", [1e20, -1e39, 1e308, -(2**63)])
def test_a_huge_action_is_replaced_with_the_nearest_safe_one(dtype, huge):
    def make():
        return Slider(space=gym.spaces.Box(-1, 1, (1,), dtype))

    shield = synthesize(RULE | {"actions": {"cells": 4}}, make(), probe_steps=50)
    env, envs = (
        PostposedLTLShield(make(), shield),
        VectorShield(SyncVectorEnv([make]), shield, "postposed"),
    )
    env.reset(), envs.reset()
    for _ in range(30):
        env.step(np.array([huge])), envs.step(np.array([[huge]]))
    for simulator in (env.unwrapped, envs.unwrapped.envs[0]):
        assert 0.4 < simulator.x[0] * np.sign(huge) < 0.5
    strict = PreemptiveLTLShield(make(), shield)
    strict.reset()
    with pytest.raises(ArgumentError, match="outside the action space"):
        strict.step(np.array([huge]))
