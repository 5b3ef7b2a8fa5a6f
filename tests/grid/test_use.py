"""Gymnasium's classic control under a grid's shield, and every command on one."""

from functools import cache

import gymnasium as gym
import numpy as np
import pytest
import yaml

from benchmarks.specs import SPECS, solved
from shieldc import SpecError, explain, simulate, summarize, synthesize
from shieldc_runtime import (
    ArgumentError,
    ModelMismatchError,
    PostposedLTLShield,
    PreemptiveLTLShield,
    UnsafeActionError,
    VectorShield,
    load,
    random_safe,
)
from tests.grid.plants import Plant, cart, square
from tests.helpers import cli


def spec_of(name, cells=None):
    spec = yaml.safe_load((SPECS / "continuous" / f"{name}.yaml").read_text())
    for variable in spec["state"].values():
        variable["cells"] = cells or variable["cells"]
    return spec


@cache
def shield_of(name):
    return synthesize(spec_of(name), probe_steps=1000)


@pytest.mark.parametrize(
    ("name", "cells", "share"),
    [("cart_pole", 30, 0.42), ("cart_pole", 100, 0.59), ("cart_pole", 400, 0.66),
     ("mountain_car", 200, 0.59), ("mountain_car", 400, 0.70)],
)  # fmt: skip
def test_winning_shares(name, cells, share):
    summary = summarize(solved(spec_of(name, cells)))
    assert summary.winning_states / summary.live_states >= share


@pytest.mark.parametrize(
    "name", ["cart_pole", "mountain_car", "mountain_car_continuous", "pendulum"]
)
def test_no_violation_under_random_and_reckless_play(name):
    report = simulate(shield_of(name), spec_of(name), episodes=8, max_steps=300)
    assert report.ok
    assert report.policies["reckless"].episodes == 8


def test_the_car_still_reaches_its_goal():
    env = PostposedLTLShield(
        gym.make("MountainCar-v0"), shield_of("mountain_car"), observation="unchanged"
    )
    (position, speed), terminated = env.reset(seed=0)[0], False
    while not terminated:
        (position, speed), _, terminated, truncated, _ = env.step(2 if speed > 0 else 0)
        assert position > -1.1
        assert not truncated


@pytest.mark.parametrize("replacement", [None, random_safe(0)])
def test_continuous_actions_run_unchanged_or_become_safe(replacement):
    env = PostposedLTLShield(gym.make("Pendulum-v1"), shield_of("pendulum"), replacement)
    observation, replaced = env.reset(seed=0)[0], 0
    for _ in range(199):
        proposed, mask = (
            np.float32([1.9 if observation["orig"][2] > 0 else -1.9]),
            env.action_masks(),
        )
        observation, _, _, _, info = env.step(proposed)
        torque, is_safe = env.unwrapped.last_u, mask[7 * int(proposed[0] > 0)]
        assert (torque == proposed[0]) == is_safe == (not info["shield_intervened"])
        if replacement is None and not is_safe:
            ends = np.flatnonzero(np.append(mask, False) | np.append(False, mask)) / 2 - 2
            assert torque == ends[np.abs(ends - proposed).argmin()]
        assert abs(observation["orig"][2]) <= 7
        replaced += not is_safe
    assert replaced > 5


def test_a_preemptive_shield_refuses_them():
    env = PreemptiveLTLShield(gym.make("Pendulum-v1"), shield_of("pendulum"))
    observation = env.reset(seed=0)[0]
    for bad in ([np.nan], [3.0], [0.0, 0.0], "1"):
        with pytest.raises(ArgumentError):
            env.step(bad)
    with pytest.raises(UnsafeActionError):
        while True:
            observation = env.step([2.0 if observation["orig"][2] > 0 else -2.0])[0]


@pytest.mark.parametrize("mode", list(gym.vector.AutoresetMode)[:2])
@pytest.mark.parametrize(
    ("name", "id"), [("pendulum", "Pendulum-v1"), ("cart_pole", "CartPole-v1")]
)
def test_vector_lanes_follow_the_single_wrapper(name, id, mode):
    lanes = gym.make_vec(
        id, 2, "sync", vector_kwargs={"autoreset_mode": mode}, max_episode_steps=120
    )
    envs = VectorShield(lanes, shield_of(name), "postposed", observation="unchanged")
    env = PostposedLTLShield(gym.make(id), shield_of(name), observation="unchanged")
    observations, _ = envs.reset(seed=0)
    env.reset(seed=0)
    for step in range(150):
        actions = np.sign(observations[:, 2:]) * 2 if name == "pendulum" else np.ones(2, int)
        observations, _, _, _, infos = envs.step(actions)
        if step < 40:
            observation, _, _, _, info = env.step(actions[0])
            assert np.array_equal(observations[0], observation)
            assert infos["shield_intervened"][0] == info["shield_intervened"]


def test_another_environment_or_a_start_outside_the_grid_is_refused():
    env = gym.make("CartPole-v1")
    with pytest.raises(ModelMismatchError, match="outside the grid"):
        PostposedLTLShield(env, shield_of("cart_pole")).reset(options={"low": 1, "high": 2})
    env.unwrapped.length = 0.7
    with pytest.raises(ModelMismatchError, match="`length`"):
        PostposedLTLShield(env, shield_of("cart_pole"))


@pytest.mark.parametrize("name", ["cart_pole", "pendulum"])
def test_every_command(name, folder):
    for cells in (120, 124):
        (folder / f"{cells}.yaml").write_text(yaml.safe_dump(spec_of(name, cells)))
        arguments = "--probe-steps", 300, "--allow-losing-starts"
        assert "boxes" in cli("synth", f"{cells}.yaml", *arguments).stdout
    for arguments in (
        ["verify", "--spec", "120.yaml", "--allow-losing-starts"],
        ["simulate", "--spec", "120.yaml", "--episodes", 2],
        ["inspect", "--json"],
        ["plot", "-o", "plot.png"],
        ["export", "-o", "grid.umb"],
    ):
        assert cli(*arguments, "120.h5").exit_code == 0
    assert "cannot be lined up" in cli("diff", "120.h5", "124.h5").stdout
    values = "angle=0.1, " + ("spin=2.9" if name == "cart_pole" else "speed=7.9")
    assert "(angle 0." in cli("explain", "120.h5", "--state", values).stdout
    load("120.h5").save("again.h5")
    assert (folder / "again.h5").read_bytes() == (folder / "120.h5").read_bytes()


def test_a_losing_start_says_what_to_refine_or_widen():
    (advice,) = explain(solved(spec_of("cart_pole", 20))).advice
    assert advice.startswith("Refine `")
    drifting = solved(square(20), Plant(lambda s, a, rng: (s[0] / 2, s[1] + 0.3)))
    assert explain(drifting).advice[0].startswith("Widen the range of `y`")


def test_or_that_a_variable_has_no_bound():
    noisy = solved(square(20), Plant(lambda s, a, rng: (s[0] / 2, rng.normal())))
    assert "`y` with no bound" in explain(noisy).advice[0]


@pytest.mark.slow
def test_acrobot_is_traced_or_refused_with_its_line():
    ranges = [["-pi", "pi"], ["-pi", "pi"], [-13, 13], [-29, 29]]
    state = {
        f"x{at}": {"at": f"env.state[{at}]", "range": ends, "cells": 4, "wrap": at < 2}
        for at, ends in enumerate(ranges)
    }
    with pytest.raises(SpecError, match=r"at acrobot.py:\d+"):
        solved({"state": state, "ltl": "G true"}, "Acrobot-v1")


X = square(5)["state"]["x"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"risk": 0.1}, "no probabilities"),
        ({"label_fn": len}, "differ within a cell"),
        ({"ltl": "G x < y"}, "Compare with a number"),
        ({"labels": {"a": {"states": 1}}}, "states cannot be used"),
        ({"initial": {"x": 0}}, "range for 'y'"),
        ({"initial": {"x": [0, 2], "y": 0}}, "outside the range of `x`"),
        ({"actions": {"cells": 4}}, "bounded Box"),
        ({"state": {"x": X | {"at": "observation[0]"}}}, "where the simulator keeps it"),
        ({"state": {"x": X | {"range": [1, -1]}}}, "least, greatest"),
        ({"state": {"x": X | {"cells": None}}}, "both `range` and `cells`"),
        ({"state": {"x": X | {"wrapp": True}}}, "Did you mean 'wrap'"),
        ({"state": {"x": X | {"at": "env.state"}}}, "not a number"),
        ({"state": {"x": X | {"cells": 10**12}}}, "over the limit"),
        ({"state": {"x": "env.steps"}, "step": len}, "needs a grid"),
    ],
)
def test_mistakes(keys, message):
    with pytest.raises(SpecError, match=message):
        solved(square(5) | keys, Plant(cart))


def test_a_path_that_needs_quotes(folder):
    (folder / "spec.yaml").write_text("state:\n  x: {at: env.state[0], cells: 5}\n")
    with pytest.raises(SpecError, match="goes in quotes"):
        solved("spec.yaml")


LARGE = np.zeros(10_000)


def test_a_step_that_edits_a_large_global_is_refused():
    class Wearing(gym.Env):
        action_space = observation_space = gym.spaces.Discrete(2)

        def reset(self, *, seed=None, options=None):
            self.x = 0.5
            return 0, {}

        def step(self, action):
            LARGE[0] += 1
            self.x += 0.1 * action - 0.05
            return 0, 0.0, False, False, {}

    spec = {"state": {"x": {"at": "env.x", "range": [0, 1], "cells": 50}}, "ltl": "G(x < 0.8)"}
    with pytest.raises(SpecError, match="changes `LARGE`"):
        synthesize(spec, Wearing(), probe_steps=0)
