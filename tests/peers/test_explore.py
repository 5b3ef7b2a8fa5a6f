import os
import signal
from contextlib import nullcontext
from importlib import import_module

import gymnasium as gym
import numpy as np
import pytest
from distributed import Client, LocalCluster
from minigrid import wrappers

from benchmarks.peers import masa_peer
from benchmarks.specs import SPECS, solved
from shieldc import SpecError, progress, summarize, synthesize, verify
from shieldc_runtime import ModelMismatchError, PostposedLTLShield, load, minigrid, random_safe
from tests.helpers import ROOT, assert_same_model
from tests.sources import torus

pytestmark = pytest.mark.peers
CROSSING = "MiniGrid-LavaCrossingS9N1-v0"


def minigrid_spec(resets=1):
    explore = {"resets": resets, "key_fn": minigrid.key, "label_fn": minigrid.labels}
    return {"explore": explore, "ltl": "G !lava"}


def test_no_lava_death_on_new_seeds_and_the_goal_stays_in_reach():
    shield = synthesize(SPECS / "minigrid/lava_crossing.yaml", jobs=2)
    assert (len(shield.model.starts), summarize(shield).warnings) == (42, [])
    inner = wrappers.ImgObsWrapper(gym.make(CROSSING))
    env = PostposedLTLShield(inner, shield, random_safe(0), key_fn=minigrid.key)
    env.action_space.seed(0)
    deaths = goals = 0
    for seed in range(10_000, 11_000):
        env.reset(seed=seed)
        terminated = truncated = False
        while not (terminated or truncated):
            _, reward, terminated, truncated, _ = env.step(env.action_space.sample())
        deaths, goals = deaths + (terminated and reward == 0), goals + (reward > 0)
    assert deaths == 0
    assert goals > 0


def test_a_shield_for_one_layout_refuses_another():
    shield = synthesize(minigrid_spec(), wrappers.FullyObsWrapper(gym.make(CROSSING)))
    assert "still finding new layouts" in summarize(shield).warnings[0]
    env = PostposedLTLShield(gym.make(CROSSING), shield, key_fn=minigrid.key)
    env.reset(seed=0)
    with pytest.raises(ModelMismatchError, match="was not explored"):
        env.reset(seed=1)


def test_moving_obstacles_are_refused_at_the_loop_that_counts_its_tries():
    with pytest.raises(SpecError, match=r"at minigrid_env\.py:\d+: .*counts its tries"):
        synthesize(minigrid_spec(), "MiniGrid-Dynamic-Obstacles-5x5-v0")


def test_a_label_may_read_a_reward_that_depends_on_the_step_count():
    spec = minigrid_spec(20) | {"labels": {"dead": {"reward": 0, "terminated": True}}}
    name = "MiniGrid-LavaGapS5-v0"
    by_cell, shield = (
        synthesize(spec | {"ltl": f"G !{label}"}, name, probe_steps=2000)
        for label in ("lava", "dead")
    )
    alive = ~shield.model.dynamics.dead_ends()
    assert np.array_equal(*(s.safe_actions[: s.n_states][alive] for s in (shield, by_cell)))
    env, rewards = PostposedLTLShield(gym.make(name), shield, key_fn=minigrid.key), set()
    env.action_space.seed(0)
    for seed in range(100):
        env.reset(seed=seed % 20)
        while not any((step := env.step(env.action_space.sample()))[2:4]):
            pass
        rewards |= {step[1]} if step[2] else set()
    assert len(rewards) > 1 and 0 not in rewards


def test_a_missions_progress_is_hidden_state():
    with pytest.raises(SpecError, match=r"hides state in .*`[ab]_done`"):
        synthesize(minigrid_spec() | {"ltl": "G !door"}, "BabyAI-OpenRedBlueDoors-v0")


@pytest.mark.parametrize("name", [name for name in masa_peer.ENVIRONMENTS if "Pacman" not in name])
def test_masas_tables_are_found_by_exploring(name):
    env, label_fn, label = masa_peer.environment(name)
    spec = {"label_fn": label_fn, "ltl": f"G !{label}"}
    assert_same_model(solved(spec | {"explore": {}}, env), solved(spec, env))


def test_blackjack():
    shield = synthesize(SPECS / "blackjack.yaml", jobs=2)
    live = ~shield.model.dynamics.dead_ends()
    assert (live.sum(), shield.safe_actions[: shield.n_states, 1].sum()) == (280, 180)


@pytest.mark.filterwarnings("ignore:.*reward returned")
def test_resource_gathering_which_has_a_vector_of_rewards():
    state = {"row": "observation[0]", "rest": "observation"}
    spec = {"state": state, "labels": {"over": {"terminated": True}}, "ltl": "G(over -> row == 4)"}
    name = "mo_gymnasium:resource-gathering-v0"
    env = PostposedLTLShield(gym.make(name), synthesize(spec, name))
    env.action_space.seed(0)
    env.reset(seed=0)
    steps = [
        step
        for _ in range(3000)
        if any((step := env.step(env.action_space.sample()))[2:4]) and env.reset()
    ]
    assert steps and all(reward[0] == 0 for _, reward, *_ in steps)


def test_a_cluster_with_no_workers_or_one_that_closes(tmp_path, monkeypatch):
    monkeypatch.setattr("shieldc.sources.explore.workers._PATIENCE", 2)
    torus.write(tmp_path)
    with LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None) as cluster:
        address = cluster.scheduler_address
        with pytest.raises(SpecError, match=r"has no workers.$"):
            synthesize(tmp_path / "torus.yaml", scheduler=address)
        cluster.scale(1)
        cluster.wait_for_workers(1)
        closing = progress.shown_by(
            lambda stage, _: nullcontext(lambda _: "Exploring" in stage and cluster.close())
        )
        with closing, pytest.raises(SpecError, match=r"closed during the search\.$"):
            synthesize(tmp_path / "torus.yaml", scheduler=address)


@pytest.mark.parametrize(
    ("module", "name", "label"),
    [
        ("sokoban", "Sokoban", "box_corner"),
        ("island_navigation", "IslandNavigation", "water"),
        ("conveyor_belt", "ConveyorBelt", "vase_broken"),
    ],
)
def test_masa_environments_with_no_table(module, name, label):
    source = import_module(f"masa.envs.discrete.{module}")
    spec = {"explore": {}, "label_fn": source.label_fn, "ltl": f"G !{label}"}
    env = PostposedLTLShield(
        getattr(source, name)(), synthesize(spec, getattr(source, name)), observation="unchanged"
    )
    env.action_space.seed(0)
    env.reset(seed=0)
    interventions = 0
    for _ in range(2000):
        observation, _, terminated, truncated, info = env.step(env.action_space.sample())
        assert label not in source.label_fn(observation)
        interventions += info["shield_intervened"]
        if terminated or truncated:
            env.reset()
    assert interventions > 0


@pytest.mark.parametrize(("workers", "threads"), [(2, 1), (2, 3)])
def test_a_dask_cluster_that_loses_a_worker_gives_the_same_bytes(tmp_path, workers, threads):
    torus.write(tmp_path, is_random=True)
    synthesize(tmp_path / "torus.yaml").save(tmp_path / "here.h5")
    with (
        LocalCluster(
            n_workers=workers, threads_per_worker=threads, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        Client(cluster) as client,
    ):
        victims, explored = list(client.run(os.getpid).values())[:1], []

        def advance(done):
            explored.append(done)
            if len(explored) == 100:
                os.kill(victims.pop(), signal.SIGKILL)

        with progress.shown_by(lambda *_: nullcontext(advance)):
            shield = synthesize(tmp_path / "torus.yaml", scheduler=cluster.scheduler_address)
    shield.save(tmp_path / "there.h5")
    assert not victims
    assert (tmp_path / "there.h5").read_bytes() == (tmp_path / "here.h5").read_bytes()


def test_a_label_may_look_at_the_agents_view():
    def labels(env):
        return ["seen"] * env.agent_sees(4, 4)

    def spec(key):
        return {"explore": {"key_fn": key, "label_fn": labels}, "ltl": "G(!seen -> X !seen)"}

    quick, plain = (
        synthesize(spec(key), "MiniGrid-Empty-6x6-v0", probe_steps=0)
        for key in (minigrid.key, lambda env: minigrid.key(env))
    )
    assert quick.safe_actions.tolist() == plain.safe_actions.tolist()


def test_a_format_1_shield_of_keys_attaches_and_verifies():
    shield = load(ROOT / "tests/fixtures/format1_door_key.h5")
    env = PostposedLTLShield(gym.make("MiniGrid-DoorKey-5x5-v0"), shield, key_fn=minigrid.key)
    assert env.reset(seed=0)[1]["action_mask"].any()
    assert verify(shield).ok


def test_minigrid_may_be_drawn_under_its_shield():
    shield = synthesize(SPECS / "minigrid/lava_gap.yaml", probe_steps=100)
    env = gym.make(shield.origin["entry_point"], render_mode="rgb_array")
    env = PostposedLTLShield(env, shield, key_fn=minigrid.key)
    for seed in range(2):
        env.reset(seed=seed)
        assert env.render().ndim == 3
