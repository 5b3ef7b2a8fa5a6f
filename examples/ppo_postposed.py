"""Plain PPO under the postposed shield. First: shieldc synth specs/frozen_lake_8x8.yaml"""

from collections import Counter

from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env

from shieldc_runtime import PostposedLTLShield, random_safe

envs = make_vec_env(
    "FrozenLake8x8-v1",
    n_envs=4,
    wrapper_class=PostposedLTLShield,
    wrapper_kwargs={"shield": "frozen_lake_8x8.h5", "replacement": random_safe(seed=0)},
)
counts = Counter()


def count(variables, _):
    for info in variables["infos"]:
        counts.update(violations="hole" in info["labels"], interventions=info["shield_intervened"])
    return True


PPO("MlpPolicy", envs, n_steps=512, seed=0, device="cpu").learn(4096, callback=count)
print(f"violations: {counts['violations']:d}, interventions: {counts['interventions']:d}")
