from dataclasses import dataclass, replace
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv

from benchmarks.specs import SPECS, lake_spec, solved
from shieldc import SpecError, inspect, synthesize, verify
from shieldc_runtime import ModelMismatchError, PostposedLTLShield, VectorShield, load
from shieldc_runtime.ties.walk import memo
from tests.helpers import ROOT
from tests.ties.simulators import Bridge, Line, TabularLine, bridge_spec, bridge_table, line_table

quickly = partial(synthesize, probe_steps=500)
HOT = {"transition_label_fn": "env.edge", "ltl": "G !hot"}


def started(env, shield, **options):
    return PostposedLTLShield(env, shield).reset(seed=0, **options)[1]["action_mask"].any()


@pytest.mark.parametrize("probe_steps", [0, 500])
def test_another_value_is_refused_with_both_values_and_the_remedy(probe_steps, tmp_path):
    synthesize(bridge_spec(initial=0), Bridge(), probe_steps=probe_steps).save(tmp_path / "a.h5")
    shield, message = load(tmp_path / "a.h5"), r"`slip` is 0\.02, not 0\.001.*may_vary: \[slip\]"
    with pytest.raises(ModelMismatchError, match=message):
        PostposedLTLShield(Bridge(0.02), shield)
    env = PostposedLTLShield(Bridge(), shield)
    for options in ({"slip": 0.02}, None):
        with pytest.raises(ModelMismatchError, match=message):
            env.reset(options=options)
    env.reset(options={"slip": 0.001})
    assert inspect(shield).parameters == {"step": "that of Bridge", "slip": "0.001"}


def test_may_vary_is_the_users_word():
    assert started(Bridge(0.0005), quickly(bridge_spec(may_vary="slip"), Bridge()))
    with pytest.raises(SpecError, match=r"unknown attribute 'slpi'. Did you mean 'slip'"):
        quickly(bridge_spec(may_vary="slpi"), Bridge())


@pytest.mark.parametrize(
    "keys",
    [
        {"label_fn": "env.labels"},
        {"transition_label_fn": "env.edge"},
        {"explore": {}, "label_fn": "env.labels"},
        {"explore": {"label_fn": "env.here"}},
        {"explore": {"label_fn": lambda env: env.here()}},
    ],
)
def test_a_moved_hazard_is_refused(keys):
    shield = quickly({"ltl": "G !hot", **keys}, TabularLine())
    with pytest.raises(ModelMismatchError):
        PostposedLTLShield(TabularLine(hot=4), shield)
    with pytest.raises(ModelMismatchError, match="`hot` is 4, not 8"):
        started(TabularLine(), shield, options={"hot": 4})


def test_what_step_never_reads_is_free():
    shield = quickly(HOT, TabularLine())
    assert started(TabularLine(colour="blue", render_mode="human"), shield)
    assert started(TabularLine(hot=np.float32(8)), shield)


def test_another_step_is_refused():
    class Windy(TabularLine):
        def step(self, action):
            return super().step(1)

    class Renamed(TabularLine):
        pass

    shield = quickly(HOT, TabularLine())
    assert started(Renamed(), shield)
    with pytest.raises(ModelMismatchError, match="`step` is that of Windy, not that of Line"):
        started(Windy(), shield)
    assert started(Windy(), quickly(HOT | {"may_vary": "step"}, TabularLine()))


@dataclass
class Weather:
    gust: float = 0.0
    name: str = "calm"


class Exposed(Line):
    """Reads `weather.gust` and `STORM` only where no probe goes, and `wind` if there is one."""

    STORM = 0

    def __init__(self, weather=None, callback=len):
        super().__init__()
        self.weather, self.callback, self.rescues = weather or Weather(), callback, 0

    def step(self, action):
        self.callback([getattr(self, "wind", 0)])
        if self.x < 0:
            self.rescues += 1
            self.x += self.weather.gust + self.STORM
        return super().step(action)


def test_reads_in_untaken_branches_in_objects_and_of_absent_attributes_count():
    shield = quickly(HOT | {"model": line_table}, Exposed())
    counted = Exposed()
    counted.rescues = 3
    assert started(counted, shield)
    for name, value in (("weather", Weather(0.5)), ("STORM", 1), ("wind", 2), ("callback", max)):
        env = Exposed()
        setattr(env, name, value)
        with pytest.raises(ModelMismatchError, match=f"its `{name}"):
            started(env, shield)


class Spot:
    __slots__ = ("x",)

    def __init__(self, x):
        self.x = x


@pytest.mark.parametrize(
    ("hold", "read"),
    [
        (Spot, lambda env: env.held.x),
        (lambda x: [Spot(x)], lambda env: env.held[0].x),
        (lambda x: {"at": x, "dtype": np.float32, "log": print}, lambda env: env.held["at"]),
        (lambda x: type("Config", (), {"x": x}), lambda env: env.held.x),
    ],
)
def test_a_parameter_is_found_however_it_is_held(hold, read):
    def make(x):
        env = TabularLine()
        env.held = hold(x)
        return env

    spec = {
        "explore": {"label_fn": lambda env: ["hot"] * (env.x == env.where(env))},
        "ltl": "G !hot",
    }
    TabularLine.where = staticmethod(read)
    try:
        shield = quickly(spec, make(8))
        assert started(make(8), shield)
        with pytest.raises(ModelMismatchError, match="its `held"):
            started(make(4), shield)
    finally:
        del TabularLine.where


def test_a_key_of_a_config_may_vary_and_a_rare_count_does():
    class Configured(TabularLine):
        def __init__(self, **config):
            self.config, self.wins = {"name": "a", "push": 0, **config}, 0
            super().__init__()

        def step(self, action):
            if self.x < self.config["push"]:
                self.wins += 1
            return *super().step(action)[:4], {"wins": self.wins}

    shield, env = quickly(HOT | {"may_vary": "config.name"}, Configured()), Configured(name="b")
    env.wins = 1
    assert started(env, shield)
    for config in ({"push": 1}, {"wind": 1}):
        with pytest.raises(ModelMismatchError, match=r"its `config\."):
            started(Configured(**config), shield)


def test_a_subclass_may_not_replace_what_step_or_the_labels_call():
    class Other(TabularLine):
        def labels(self, x):
            return set()

    with pytest.raises(ModelMismatchError, match="`labels` is that of Other, not that of Line"):
        started(Other(), quickly(HOT, TabularLine()))


def test_a_small_table_that_is_edited_in_place_is_checked_again():
    env = PostposedLTLShield(TabularLine(), quickly(HOT, TabularLine()))
    env.reset()
    env.unwrapped.P[0][0] = [(1.0, 8, 0.0, False)]
    with pytest.raises(ModelMismatchError, match="does not lie inside"):
        env.reset()


def test_a_value_that_reset_sets_is_compared_after_it():
    class Late(Line):
        def reset(self, *, seed=None, options=None):
            self.ends_at = -self.hot
            return super().reset(seed=seed)

    shield = quickly({"model": line_table, "labels": {"x": {"states": 9}}, "ltl": "G !x"}, Late())
    assert started(Late(), shield)
    with pytest.raises(ModelMismatchError, match="`ends_at` is -3, not -8"):
        started(Late(hot=3), shield)


def test_a_model_built_from_what_play_changes_is_refused():
    class Drifting(Bridge):
        def reset(self, *, seed=None, options=None):
            return super().reset(seed=seed, options={"slip": 0.001 + 1e-6 * (seed % 2)})

    with pytest.raises(ModelMismatchError, match="built from `slip`, which changes during play"):
        quickly(bridge_spec(), Drifting())


class Clumsy(gym.Wrapper):
    def __init__(self, env, haste):
        super().__init__(env)
        self.haste = haste

    def step(self, action):
        return self.env.step(1 if self.np_random.random() < self.haste else action)


def test_the_arguments_of_a_wrapper_in_the_model_are_bound():
    def model(env):
        _, run = zip(*bridge_table(0.001 * env.haste), strict=True)
        return [[run[x], bridge_table(0.001)[x][1]] for x in range(12)]

    shield = quickly(bridge_spec(model=model), Clumsy(Bridge(), 0.5))
    assert started(Clumsy(Bridge(), 0.5), shield)
    with pytest.raises(ModelMismatchError, match=r"`Clumsy\.haste` is 0\.9, not 0\.5"):
        started(Clumsy(Bridge(), 0.9), shield)
    with pytest.raises(ModelMismatchError, match="inside Clumsy"):
        started(Bridge(), shield)


def test_a_table_that_a_reset_replaces_is_checked_again():
    shield = solved(lake_spec() | {"risk": 0.2})
    env = PostposedLTLShield(gym.make("FrozenLake-v1"), shield)
    env.unwrapped.P = gym.make("FrozenLake-v1").unwrapped.P
    env.reset()
    env.unwrapped.P = gym.make("FrozenLake-v1", success_rate=0.5).unwrapped.P
    with pytest.raises(ModelMismatchError, match="with probability"):
        env.reset()


def test_a_small_map_that_is_edited_in_place_is_checked_again(lake):
    env = PostposedLTLShield(gym.make("FrozenLake8x8-v1"), lake)
    env.unwrapped.desc[0, 1] = b"H"
    with pytest.raises(ModelMismatchError, match="tile of state 1"):
        env.reset()


def test_resets_read_a_bounded_amount_of_a_large_value_and_still_find_an_edit(monkeypatch):
    class Mapped(TabularLine):
        def __init__(self):
            super().__init__()
            self.terrain = np.zeros(1_000_000, np.uint8)

        def move(self, x, action):
            return super().move(x + int(getattr(self, "terrain", [0])[0]), action)

    env, read = PostposedLTLShield(Mapped(), quickly(HOT, Mapped())), []
    monkeypatch.setattr(memo, "crc32", lambda data, crc=memo.crc32: read.append(data) or crc(data))
    for _ in range(200):
        env.reset()
    assert sum(map(len, read)) < 200 * 30_000
    env.unwrapped.terrain[-1] = 1
    with pytest.raises(ModelMismatchError, match="`terrain`"):
        [env.reset() for _ in range(100)]


@pytest.mark.parametrize("vector", [SyncVectorEnv, AsyncVectorEnv])
@pytest.mark.parametrize("autoreset", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
def test_lanes_are_checked_as_they_are_at_attach_and_at_each_reset(vector, autoreset):
    shield = quickly(HOT, TabularLine())
    lanes = vector([lambda: gym.wrappers.TimeLimit(TabularLine(), 1)] * 2, autoreset_mode=autoreset)
    lanes.set_attr("hot", [8, 4])
    with pytest.raises(ModelMismatchError, match=r"Lane 1.*`hot` is 4"):
        VectorShield(lanes, shield)
    lanes.set_attr("hot", 8)
    envs = VectorShield(lanes, shield)
    envs.reset()
    lanes.call("drift_to", 4)
    with pytest.raises(ModelMismatchError, match=r"Lane [01].*`hot` is 4"):
        [envs.step([0, 0]) for _ in range(2)]
    envs.close(terminate=True)


class NativeLakes(gym.vector.VectorEnv):
    num_envs = 1

    def __init__(self, *desc):
        lake = gym.make("FrozenLake-v1", desc=desc, is_slippery=False).unwrapped
        self.P, self.desc = lake.P, lake.desc
        self.single_observation_space = self.observation_space = lake.observation_space
        self.single_action_space = self.action_space = lake.action_space


def test_a_native_vector_environment_is_checked_by_its_table_or_refused():
    shield = solved(lake_spec(desc=["SG", "FH"], is_slippery=False))
    VectorShield(NativeLakes("SG", "FH"), shield)
    with pytest.raises(ModelMismatchError, match="tile of state 1"):
        VectorShield(NativeLakes("SH", "FG"), shield)
    opaque = NativeLakes("SG", "FH")
    del opaque.P
    with pytest.raises(ModelMismatchError, match='vectorization_mode="sync"'):
        VectorShield(opaque, shield)


def test_attach_reads_nothing_outside_the_digest():
    shield = quickly({"label_fn": "env.labels", "ltl": "G !hot"}, TabularLine())
    for origin in ({}, {"explored": {"states": 1}}):
        with pytest.raises(ModelMismatchError, match="label_fn gives"):
            PostposedLTLShield(TabularLine(), replace(shield, origin=origin), label_fn=lambda s: [])


@pytest.mark.parametrize(("name", "env"), [("taxi", "Taxi-v4"), ("lake_risk", "FrozenLake-v1")])
def test_format_1_attaches_verifies_and_saves_as_it_was(name, env, tmp_path):
    file = ROOT / f"tests/fixtures/format1_{name}.h5"
    shield = load(file)
    assert started(gym.make(env), shield)
    assert verify(shield).ok
    assert "format" in verify(shield, SPECS / f"{name}.yaml").stale[0]
    shield.save(tmp_path / "again.h5")
    assert (tmp_path / "again.h5").read_bytes() == file.read_bytes()


class Drone:
    def __init__(self, reach):
        self.reach, self.flown = reach, 0


@pytest.mark.parametrize("hold", [lambda d: {"a": d}, lambda d: {0: d}, lambda d: [d]])
def test_objects_in_a_collection_count_field_by_field(hold):
    class Fleet(gym.Env):
        action_space, observation_space = gym.spaces.Discrete(2), gym.spaces.Discrete(9)

        def __init__(self, reach):
            self.drones = hold(Drone(reach))

        def reset(self, *, seed=None, options=None):
            return 0, {}

        def step(self, action):
            (drone,) = self.drones.values() if isinstance(self.drones, dict) else self.drones
            drone.flown += 1
            return drone.reach + int(action), 0.0, False, False, {}

    shield = synthesize({"labels": {"x": {"states": 3}}, "ltl": "G !x"}, Fleet(2), probe_steps=99)
    PostposedLTLShield(Fleet(2), shield).reset()
    with pytest.raises(ModelMismatchError, match=r"`drones\.\w\.reach` is 3, not 2"):
        PostposedLTLShield(Fleet(3), shield)
