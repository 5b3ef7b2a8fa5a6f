import random

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

from benchmarks.specs import lake_spec, never, solved
from shieldc import SpecError, diff, limits, summarize, synthesize, verify
from shieldc_runtime import LosingStateError, ModelMismatchError, PreemptiveLTLShield
from shieldc_runtime.core.states import key_text
from tests.helpers import assert_same_model, cli, python
from tests.runtime.envs.trajectories import assert_same_trajectories
from tests.sources import torus


class Corridor(gym.Env):
    """Left, right or wait. Cell 4 is a pit. `slips(env)` says whether a step goes right instead."""

    action_space = gym.spaces.Discrete(3)
    observation_space = gym.spaces.Discrete(5)

    def __init__(self, slips=lambda env: False, starts=1):
        self.slips, self.starts = slips, starts

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell, self.waited = 0, 0
        self.layout = int(self.np_random.integers(self.starts))
        self.legacy, self.python = np.random.RandomState(seed), random.Random(seed)
        return self.cell, {}

    def step(self, action):
        self.waited = self.waited + 1 if action == 2 else 0
        self.cell = max(self.cell + (1 if self.slips(self) else [-1, 1, 0][action]), 0)
        return self.cell, -float(action == 2), self.cell == 4, False, {}

    def key(self):
        return self.cell, f"layout {self.layout}"


def pit(env):
    return ["pit"] * (env.cell == 4)


def corridor_spec(**options):
    return {"explore": {"label_fn": pit, **options}, "dfa": never("pit")}


@pytest.mark.parametrize("map_name", ["4x4", "8x8"])
def test_exploring_the_dry_lake_gives_the_masks_of_its_table(map_name):
    spec = lake_spec(is_slippery=False, map_name=map_name)
    read, explored = synthesize(spec), synthesize(spec | {"explore": {}})
    ice = np.flatnonzero(np.isin(read.ties.tiles, [ord("S"), ord("F")]))
    assert np.array_equal(explored.safe_actions[ice], read.safe_actions[ice])
    PreemptiveLTLShield(gym.make("FrozenLake-v1", is_slippery=False, map_name=map_name), explored)
    with pytest.raises(ModelMismatchError, match="does not lie inside"):
        PreemptiveLTLShield(gym.make("FrozenLake-v1", map_name=map_name), explored)
    with pytest.raises(LosingStateError, match="not explored"):
        explored.start(read.n_states - 1)


def test_labels_may_read_rewards(cliff):
    spec = {"explore": {}, "labels": {"cliff": {"reward": -100}}, "dfa": never("cliff")}
    assert np.array_equal(
        solved(spec, "CliffWalking-v1").safe_actions[:37], cliff.safe_actions[:37]
    )


@pytest.mark.parametrize(
    ("name", "kwargs"),
    [
        ("FrozenLake-v1", {}),
        ("FrozenLake8x8-v1", {"success_rate": 0.8}),
        ("CliffWalkingSlippery-v1", {}),
        ("Taxi-v4", {"is_rainy": True}),
    ],
)
def test_exploring_gives_the_tables_own_probabilities_and_masks(name, kwargs):
    label = {"tiles": "H"} if "Lake" in name else {"reward": [-10, -100]}
    spec = {"env": {"entry_point": name, "kwargs": kwargs}, "labels": {"x": label}, "ltl": "G !x"}
    assert_same_model(solved(spec | {"explore": {}}), solved(spec))
    PreemptiveLTLShield(gym.make(name, **kwargs), solved(spec | {"explore": {}, "risk": 0.1}))


def test_a_key_that_hides_state_is_refused():
    with pytest.raises(
        SpecError, match=r"hides state in `waited` \(\d or 4\): from key 0, action 2"
    ):
        solved(corridor_spec(), Corridor(lambda env: env.waited == 5))
    with pytest.raises(SpecError, match=r"`cell`.*has had the labels \[\], and .*'pit'.*key_fn"):
        solved(corridor_spec(key_fn=lambda env: min(env.cell, 3)), Corridor())
    whole = corridor_spec(key_fn=lambda env: (env.cell, min(env.waited, 5)))
    assert synthesize(whole, Corridor(lambda env: env.waited == 5)).n_states > 20


def test_an_unexplored_layout_is_announced_and_refused_at_reset():
    few, many = (
        synthesize(corridor_spec(key_fn="env.key", resets=n), Corridor(starts=5)) for n in (1, 60)
    )
    assert "still finding new layouts" in summarize(few).warnings[0]
    assert not any("layouts" in warning for warning in summarize(many).warnings)
    assert "20 states are new" in str(diff(few, many))
    env = PreemptiveLTLShield(Corridor(starts=5), few, key_fn=Corridor.key)
    assert env.reset(seed=0)[0]["orig"] == 0
    with pytest.raises(ModelMismatchError, match="was not explored"):
        env.reset(seed=1)
    with pytest.raises(ModelMismatchError, match="key_fn="):
        PreemptiveLTLShield(Corridor(), few)
    assert many.start(many.state_of((3, "layout 2"))).mask().tolist() == [True, False, True]


def test_vector_lanes_with_a_key_fn():
    shield = solved(corridor_spec(key_fn=Corridor.key, resets=20), Corridor(starts=2))

    def make():
        return gym.wrappers.TimeLimit(Corridor(starts=2), 9)

    mode = gym.vector.AutoresetMode.NEXT_STEP
    assert_same_trajectories(make, shield, SyncVectorEnv, mode, "postposed", key_fn=Corridor.key)
    mode = gym.vector.AutoresetMode.SAME_STEP
    assert_same_trajectories(make, shield, AsyncVectorEnv, mode, "postposed", key_fn=Corridor.key)


def test_an_observation_that_is_not_a_number_is_its_own_key():
    def make():
        space = gym.spaces.Dict(at=gym.spaces.Box(0, 4, (1,), int))
        return gym.wrappers.TransformObservation(Corridor(), lambda s: {"at": np.array([s])}, space)

    shield = synthesize(corridor_spec(), make())
    env = PreemptiveLTLShield(make(), shield)
    env.reset(seed=0)
    assert [env.step(1)[4]["action_mask"][1] for _ in range(3)] == [True, True, False]
    assert verify(shield, corridor_spec(), make()).ok


def test_keys_are_plain():
    assert key_text((np.int8(1), [True, "é"], b"x", np.array(2))) == "(1, (1, '\\xe9'), b'x', 2)"
    assert key_text(np.zeros(2)) != key_text(np.zeros((2, 1)))
    assert key_text(np.float32([[1, 0.1]])) == key_text([(True, 0.1)]) == "((1, 0.1),)"


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (corridor_spec(key_fn=lambda env: (env.cell, env.waited), max_states=50), "more than 50"),
        (corridor_spec(key_fn=lambda env: [env]), "but one has a Corridor"),
        (corridor_spec(key_fn=lambda env: env.nothing), "AttributeError"),
        (corridor_spec(label_fn=lambda env: "pit"), "bare string"),
        (corridor_spec(key_fn="env.key") | {"labels": {"x": {"states": 1}}}, "order of its own"),
        (corridor_spec() | {"initial": 0}, "does not go with explor"),
        (corridor_spec(reset=3), "Did you mean 'resets'"),
    ],
)
def test_mistakes(spec, message):
    with pytest.raises(SpecError, match=message):
        solved(spec, Corridor())


@pytest.mark.slow
def test_jobs_give_the_same_bytes_and_every_command_works(folder, monkeypatch):
    monkeypatch.setattr("shieldc.sources.explore.workers._SLOW", 0)
    torus.write(folder)
    for jobs in (1, 3):
        assert cli("synth", "torus.yaml", "--jobs", jobs, "-o", f"{jobs}.h5").exit_code == 0
    assert (folder / "1.h5").read_bytes() == (folder / "3.h5").read_bytes()
    for arguments in (
        ["verify", "--spec", "torus.yaml"],
        ["simulate", "--spec", "torus.yaml", "--episodes", 3],
        ["inspect"],
        ["explain"],
        ["diff", "3.h5"],
        ["plot", "-o", "torus.svg"],
        ["export", "-o", "torus.umb"],
    ):
        assert cli(*arguments, "1.h5").exit_code == 0


def test_a_layout_that_the_key_hides_is_caught_on_seeds_that_were_not_searched():
    def hazard(env):
        return ["pit"] * (env.cell == 4 - env.layout)

    with pytest.raises(SpecError, match="hides state in `layout`"):
        synthesize(corridor_spec(label_fn=hazard, resets=1), Corridor(starts=2))


def test_attach_compares_the_map_that_labels_were_read_from():
    def make(*desc):
        return gym.make("FrozenLake-v1", desc=desc, is_slippery=False)

    spec = corridor_spec(label_fn=lambda env: ["pit"] * bool(env.desc.flat[env.s] == b"H"))
    with pytest.raises(ModelMismatchError, match="tile of state 1"):
        PreemptiveLTLShield(make("SH", "GF"), synthesize(spec, make("SG", "HF")))


def test_a_transition_label_function_cannot_misread_the_searchs_numbers():
    spec = corridor_spec(key_fn="env.key")
    waiting = solved(
        spec | {"transition_label_fn": lambda s, a, t, r, e: ["pit"] * (r < 0)}, Corridor()
    )
    assert waiting.start(0).mask().tolist() == [True, True, False]
    with pytest.raises(SpecError, match="order of its own"):
        solved(spec | {"transition_label_fn": lambda s, a, t, r, e: ["pit"] * (t == 2)}, Corridor())


@pytest.mark.slow
def test_a_continuous_simulator_is_given_up_early(monkeypatch, folder):
    monkeypatch.setattr(limits, "EXPLORED_FLOAT_STATES", 100)
    with pytest.raises(SpecError, match=r"`reset` cannot be followed: .*continuous.*resets: 1000"):
        solved({"ltl": "G true"}, "CartPole-v1")
    (folder / "pole.yaml").write_text("explore: {resets: 1}\nltl: G true")
    with pytest.raises(SpecError, match="more than 100 states"):
        solved("pole.yaml", "CartPole-v1")


KILLED = """
import multiprocessing, os, contextlib, shieldc
from shieldc import progress
from shieldc.sources.explore import workers

workers._SLOW = 0

def advance(done):
    if children := multiprocessing.active_children():
        print(*(child.pid for child in children), flush=True)
        os.kill(os.getpid(), 9)

with progress.shown_by(lambda *_: contextlib.nullcontext(advance)):
    shieldc.synthesize("torus.yaml", jobs=2)
"""


def test_workers_end_when_their_parent_is_killed(folder):
    torus.write(folder)
    workers = python("-c", KILLED).stdout.split()  # It returns once they have closed their output.
    assert len(workers) == 2
