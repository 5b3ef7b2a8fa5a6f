import gymnasium as gym
import pytest
import torch
from sb3_contrib import MaskablePPO
from stable_baselines3 import PPO
from stable_baselines3.common.env_checker import check_env
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv

from benchmarks.specs import solved
from shieldc_runtime import MonitorSafety, PostposedLTLShield, PreemptiveLTLShield
from tests.runtime.envs.test_training import Keyed

pytestmark = pytest.mark.peers
torch.set_num_threads(1)


def falls_in_training(algorithm, wrapper, path, vector=DummyVecEnv, policy="MlpPolicy", **options):
    envs = make_vec_env(
        "FrozenLake8x8-v1", 2, seed=0, vec_env_cls=vector,
        wrapper_class=wrapper, wrapper_kwargs={"shield": path, **options},
    )  # fmt: skip
    falls = []

    def count(variables, _):
        # From the environment's own signals, not from the shield's labels.
        for done, info in zip(variables["dones"], variables["infos"], strict=True):
            falls.append(done and not info["TimeLimit.truncated"] and info["episode"]["r"] == 0)
        return True

    algorithm(policy, envs, n_steps=256, n_epochs=2, seed=0, device="cpu").learn(3072, count)
    envs.close()
    assert len(falls) == 3072
    return sum(falls)


def test_training_never_falls_under_a_shield_and_often_without(lake_file):
    assert falls_in_training(MaskablePPO, PreemptiveLTLShield, lake_file) == 0
    assert falls_in_training(PPO, PostposedLTLShield, lake_file) == 0
    assert falls_in_training(PPO, MonitorSafety, lake_file) > 50


def test_subprocesses_and_dictionary_observations(lake_file):
    options = {"vector": SubprocVecEnv, "policy": "MultiInputPolicy", "observation": "dict"}
    assert falls_in_training(MaskablePPO, PreemptiveLTLShield, lake_file, **options) == 0


@pytest.mark.parametrize("observation", ["product", "dict", "unchanged"])
def test_sb3s_checker(observation, lake_file):
    check_env(PostposedLTLShield(gym.make("FrozenLake8x8-v1"), lake_file, observation=observation))


def test_the_monitor_inside_logs_each_episode_that_a_risk_shield_ends():
    spec = {"labels": {"cliff": {"reward": -100}}, "ltl": "G !cliff", "risk": 0.4, "horizon": 30}
    options = {"shield": solved(spec, "CliffWalkingSlippery-v1")}
    envs = make_vec_env(
        "CliffWalkingSlippery-v1", seed=0, wrapper_class=PostposedLTLShield, wrapper_kwargs=options
    )
    envs.reset()
    ends = [
        info for _ in range(1000) for info in envs.step([1])[3] if "terminal_observation" in info
    ]
    assert {info["shield_violated"] for info in ends} == {True, False}
    assert all((info["episode"]["r"] <= -100) == info["shield_violated"] for info in ends)


def test_monitor_logs_the_interventions_of_each_episode(lake, tmp_path):
    env = PostposedLTLShield(gym.make("FrozenLake8x8-v1"), lake)
    env = Monitor(env, str(tmp_path), info_keywords=("shield_interventions",))
    PPO("MlpPolicy", env, n_steps=512, n_epochs=1, seed=0, device="cpu").learn(1024)
    header, *rows = (tmp_path / "monitor.csv").read_text().splitlines()[1:]
    counts = [int(row.split(",")[-1]) for row in rows]
    assert header.endswith("shield_interventions")
    assert counts != sorted(counts)


def test_a_dict_observation_needs_no_glue():
    shield = solved({"labels": {"far": {"actions": 1}}, "ltl": "G !far"}, Keyed())
    env = PreemptiveLTLShield(Keyed(), shield)
    MaskablePPO("MultiInputPolicy", env, n_steps=64, n_epochs=1, device="cpu").learn(64)
    assert env.unwrapped.x == 0
