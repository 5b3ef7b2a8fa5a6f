"""What learners need of the wrappers: flat observations, counts, penalties and more resets."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from benchmarks.specs import lake_spec, solved
from shieldc import simulate
from shieldc_runtime import (
    ArgumentError,
    LosingStateError,
    PostposedLTLShield,
    PreemptiveLTLShield,
    UnsafeActionError,
    VectorShield,
)
from tests.helpers import TableEnv, moves
from tests.runtime.envs.trajectories import assert_same_trajectories
from tests.runtime.play.walks import shield_of

LAKE = partial(gym.make, "FrozenLake8x8-v1")


class Keyed(gym.Env):
    observation_space = gym.spaces.Dict(
        x=gym.spaces.Discrete(4), action_mask=gym.spaces.Discrete(2)
    )
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.x = 0
        return {"x": 0, "action_mask": 1}, {}

    def step(self, action):
        self.x = min(self.x + action, 3)
        return {"x": self.x, "action_mask": 1}, 0.0, False, False, {}


def test_a_dict_is_merged_by_default():
    spec = {
        "label_fn": lambda seen: ["far"] * (seen["x"] + seen["action_mask"] == 4),
        "ltl": "G !far",
    }
    env = PreemptiveLTLShield(Keyed(), shield := solved(spec, Keyed()))
    observation = env.reset()[0]
    assert observation.keys() == {"x", "env_action_mask", "action_mask", "automaton"}
    assert observation in env.observation_space
    assert simulate(shield, spec, Keyed(), episodes=2, max_steps=20).ok


def test_the_policy_can_see_its_allowance_and_its_steps():
    env = PostposedLTLShield(gym.make("FrozenLake-v1"), shield_of("horizon"), observation="merged")
    env.reset(seed=0)
    observation, _, _, _, info = env.step(1)
    assert observation in env.observation_space
    assert observation["steps_left"] == 11
    assert observation["risk_allowance"] == np.float32(info["shield_risk_allowance"])


@pytest.mark.parametrize("autoreset", AutoresetMode)
def test_lanes_do_as_single_wrappers_do(autoreset):
    make, options = partial(gym.make, "FrozenLake-v1"), {"observation": "merged", "penalty": 0.25}
    assert_same_trajectories(
        make, shield_of("risk"), SyncVectorEnv, autoreset, "postposed", **options
    )


def test_interventions_are_counted_and_penalised_for_each_episode(lake):
    env = PostposedLTLShield(LAKE(), lake, penalty=0.5)
    for seed in range(2):
        assert env.reset(seed=seed)[1]["shield_interventions"] == 0
        steps = [env.step(1) for _ in range(40)]
        count = sum(step[4]["shield_intervened"] for step in steps)
        assert steps[-1][4]["shield_interventions"] == count > 0
        assert sum(step[1] for step in steps) == -0.5 * count


def test_a_lane_that_has_ended_never_has_an_empty_mask():
    shield = solved(lake_spec(is_slippery=False, desc=["SG", "FH"]))
    envs = VectorShield(
        gym.make_vec("FrozenLake-v1", 2, is_slippery=False, desc=["SG", "FH"]), shield
    )
    envs.reset()
    _, _, terminated, _, infos = envs.step([2, 1])
    assert terminated.tolist() == [True, False]
    assert np.array_equal(infos["action_mask"], envs.action_masks())


class AnyStart(TableEnv):
    def reset(self, **arguments):
        super().reset(**arguments)
        self.state = int(self.np_random.integers(2))
        return self.state, {}


def test_resets_can_be_retried():
    make = partial(AnyStart, moves([[0]], [[2]], [[2]]))
    shield = solved({"labels": {"bad": {"states": 2}}, "ltl": "G !bad"}, make())
    with pytest.raises(LosingStateError):
        [PreemptiveLTLShield(make(), shield).reset(seed=seed) for seed in range(20)]
    env = PreemptiveLTLShield(make(), shield, observation="unchanged", retry_resets=30)
    assert {env.reset(seed=seed)[0] for seed in range(20)} == {0}
    envs = VectorShield(
        SyncVectorEnv([make] * 20), shield, observation="unchanged", retry_resets=30
    )
    assert not envs.reset(seed=0)[0].any()


@pytest.mark.parametrize("option", [{"penalty": -1}, {"penalty": np.nan}, {"retry_resets": 0.5}])
def test_options_out_of_range(option, lake):
    with pytest.raises(ArgumentError, match=next(iter(option))):
        PostposedLTLShield(LAKE(), lake, **option)


def test_an_unsafe_action_names_the_remedies(lake):
    with pytest.raises(UnsafeActionError, match=r"action_masks\(\).*postposed"):
        lake.start(16).advance(2, 17)
