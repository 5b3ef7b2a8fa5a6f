from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from benchmarks.specs import avoiding, solved
from shieldc_runtime import (
    LosingStateError,
    ModelMismatchError,
    PostposedLTLShield,
    UnsafeActionError,
    VectorShield,
    random_safe,
)
from tests.helpers import SimulatorEnv, TableEnv, moves, python
from tests.oracles import games
from tests.runtime.envs.trajectories import assert_same_trajectories

AUTORESET = pytest.mark.parametrize("autoreset", AutoresetMode)


@AUTORESET
@settings(max_examples=40)
@given(
    games(8),
    st.sampled_from(["preemptive", "postposed", "random"]),
    st.sampled_from(["product", "dict", "unchanged"]),
    st.sampled_from([None, int]),
)
def test_it_follows_the_single_wrapper(autoreset, game, mode, observation, state_fn):
    shield = solved(game.spec(), game.env())
    assume(shield.can_start(shield.product_at_start(shield.model.starts)).all())
    assert_same_trajectories(
        lambda: gym.wrappers.TimeLimit(game.env(), 7),
        shield, SyncVectorEnv, autoreset, mode, observation=observation, state_fn=state_fn,
    )  # fmt: skip


@AUTORESET
def test_over_processes(autoreset, taxi):
    make = partial(gym.make, "Taxi-v4", max_episode_steps=9)
    assert_same_trajectories(make, taxi, AsyncVectorEnv, autoreset, "random", mask_dtype=np.int8)


def lake_lanes(vector=SyncVectorEnv, **options):
    return vector([partial(gym.make, "FrozenLake8x8-v1", max_episode_steps=1)] * 2, **options)


def test_bad_actions_raise_before_any_lane_moves():
    table = moves([[0], [1]], [[1], [1]])
    lanes = SyncVectorEnv([lambda: TableEnv(table)] * 2)
    envs = VectorShield(lanes, solved(avoiding(1), TableEnv(table)))
    envs.reset()
    with pytest.raises(UnsafeActionError, match="Lane 1"):
        envs.step([0, 1])
    for actions in ([0, 2], [0, -1], [0.0, 0.0], [0], [False, False]):
        with pytest.raises(ValueError, match="ction"):
            envs.step(actions)
    assert lanes.get_attr("steps") == (0, 0)
    envs.step([0, 0])


def test_an_ended_lane(lake):
    envs = VectorShield(lake_lanes(), lake)
    with pytest.raises(RuntimeError, match="Reset"):
        envs.action_masks()
    envs.reset()
    envs.step([0, 0])
    assert envs.action_masks().all()
    envs = VectorShield(lake_lanes(autoreset_mode=AutoresetMode.DISABLED), lake)
    envs.reset()
    envs.step([0, 0])
    with pytest.raises(RuntimeError, match="reset_mask"):
        envs.step([0, 0])


@AUTORESET
def test_a_last_step_outside_the_model_is_caught(autoreset):
    shield = solved(avoiding(1), TableEnv([[[(1, 0, 0, True)]], *moves([[1]])]))
    lanes = SyncVectorEnv(
        [lambda: SimulatorEnv([[[(1, 1, 0, True)]], [[]]])], autoreset_mode=autoreset
    )
    envs = VectorShield(lanes, shield)
    envs.reset()
    with pytest.raises(ModelMismatchError, match="Lane 0"):
        envs.step([0])
    with pytest.raises(RuntimeError, match="Reset"):
        envs.step([0])


def test_a_losing_start_in_one_lane():
    table = moves([[0]], [[1]])
    lanes = SyncVectorEnv([partial(TableEnv, table, start) for start in (0, 1)])
    with pytest.raises(LosingStateError, match="Lane 1"):
        VectorShield(lanes, solved(avoiding(1), TableEnv(table))).reset()


@pytest.mark.parametrize("vector", [SyncVectorEnv, AsyncVectorEnv])
def test_attach_checks_every_lane_as_it_is_now(vector, lake):
    envs = lake_lanes(vector)
    tables = envs.get_attr("P")
    envs.set_attr("P", [tables[0], tables[1] | {0: tables[1][9]}])
    with pytest.raises(ModelMismatchError, match="Lane 1"):
        VectorShield(envs, lake)
    envs.close()
    envs = vector(
        [lambda: gym.wrappers.TransformAction(gym.make("FrozenLake8x8-v1"), lambda a: 0, None)]
    )
    with pytest.raises(ModelMismatchError, match="changes actions"):
        VectorShield(envs, lake)
    envs.close()


def test_a_vector_wrapper_that_changes_actions_is_refused(lake):
    with pytest.raises(ModelMismatchError, match="changes actions"):
        VectorShield(gym.wrappers.vector.TransformAction(lake_lanes(), np.zeros_like), lake)


def shielded_lake(path):
    return PostposedLTLShield(gym.make("FrozenLake8x8-v1"), path, random_safe(0))


@pytest.mark.parametrize("context", ["fork", "spawn"])
def test_single_wrappers_inside_processes(context, lake_file):
    envs = AsyncVectorEnv([partial(shielded_lake, lake_file)] * 2, context=context)
    envs.reset(seed=0)
    for _ in range(300):
        infos = envs.step([1, 2])[4]
        assert not any("hole" in labels for labels in infos["labels"])
    assert infos["shield_intervened"].dtype == bool
    envs.close()


@pytest.mark.filterwarnings("ignore:.*is different from the unwrapped version")
@pytest.mark.parametrize("observation", ["product", "dict", "unchanged"])
def test_gymnasiums_checker_and_spec(observation, lake_file):
    env = PostposedLTLShield(gym.make("FrozenLake8x8-v1"), lake_file, observation=observation)
    check_env(env, skip_render_check=True)
    rebuilt = gym.make(type(env.spec).from_json(env.spec.to_json()))
    assert type(rebuilt) is PostposedLTLShield
    assert rebuilt.observation_space == env.observation_space


def test_the_runtime_imports_nothing_of_the_compiler():
    script = "import sys, shieldc_runtime; print(*sys.modules)"
    modules = set(python("-c", script).stdout.split())
    assert "shieldc_runtime" in modules
    assert not modules & {"shieldc", "typer", "rich", "yaml", "numba", "lark", "pydantic"}
