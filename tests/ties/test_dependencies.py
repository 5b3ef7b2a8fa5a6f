"""Each way of keeping a value is tied: another value is refused, and the advice works."""

import argparse
import collections
import dataclasses
import enum
import functools
import itertools
import operator
import os
import re
import socket
import sys
import weakref
from types import ModuleType

import gymnasium as gym
import numpy as np
import pydantic
import pytest
from scipy import stats

from shieldc import SpecError, synthesize
from shieldc_runtime import ModelMismatchError, PostposedLTLShield, load
from tests.ties.simulators import FORD, WRITTEN, Ford

quickly = functools.partial(synthesize, probe_steps=100)


def play(env, shield, episodes=2):
    env = PostposedLTLShield(env, shield)
    for _ in range(episodes):
        env.reset()
        while not any(env.step(0)[2:4]):
            pass


def waiver(error):
    return re.search(r"may_vary: \[(.*)\]`", str(error.value))[1].split(", ")


class Holding(Ford):
    def __init__(self, held, chance):
        self.held, self.chance = held, chance

    def slips(self):
        return self.np_random.random() < self.chance(self.held)


@dataclasses.dataclass(frozen=True)
class Frozen:
    slip: float


class Dry:
    def rate(self):
        return 0.005


class Icy(Dry):
    def rate(self):
        return 0.5


def scaled(slip, factor):
    return slip * factor


def with_default(slip):
    return lambda default=slip: default


def mossy(slip):
    kinds = enum.Enum("Moss", "THIN THICK")
    kinds.THIN.slip, kinds.THIN.next, kinds.THICK.next = slip, kinds.THICK, kinds.THIN
    return kinds.THIN


def validated(slip):
    class Step(pydantic.BaseModel):
        rate: float = 1.0

        @pydantic.field_validator("rate")
        @classmethod
        def scale(cls, rate):
            return rate * slip

    return Step


Pair = collections.namedtuple("Pair", "slip grip")
WAYS = {
    "getattr": (lambda p: argparse.Namespace(slip=p), lambda held: getattr(held, "slip", 0)),
    "computed name": (lambda p: Frozen(p), lambda held: getattr(held, "sl" + "ip".lower())),
    "named tuple": (lambda p: Pair(p, 1), lambda held: held[0]),
    "class": (lambda p: Dry() if p < 0.1 else Icy(), lambda held: held.rate()),
    "partial": (lambda p: functools.partial(scaled, p), lambda held: held(1)),
    "closure in a list": (lambda p: [lambda: p], lambda held: held[0]()),
    "default": (with_default, lambda held: held()),
    "enum": (lambda p: enum.Enum("Surface", {"WET": p}).WET, lambda held: held.value),
    "attribute of a member": (mossy, lambda held: held.slip),
    "pydantic default": (
        lambda p: pydantic.create_model("Step", slip=(float, p)),
        lambda held: held().slip,
    ),
    "pydantic validator": (validated, lambda held: held(rate=1).rate),
    "key with a default": (
        lambda p: collections.defaultdict(int, {"ice": 0} if p > 0.1 else {}),
        lambda held: 0.5 * ("ice" in held),
    ),
    "masked array": (lambda p: np.ma.array([p, 1], mask=[0, 1]), lambda held: held.filled()[0]),
    "space": (lambda p: gym.spaces.Box(0, p, (1,)), lambda held: float(held.high[0])),
    "distribution": (lambda p: stats.bernoulli(p), lambda held: held.args[0]),
    "large dictionary": (lambda p: dict.fromkeys(range(2000), p), lambda held: held[7]),
    "large array": (lambda p: np.full(100_000, p), lambda held: held[7]),
    "set": (lambda p: {p}, min),
    "tuple or list": (
        lambda p: [(1, 2)] if p < 0.1 else [[1, 2]],
        lambda h: 0.5 - ((1, 2) in h) / 2,
    ),
    "order": (
        lambda p: {0.005: 0, 0.5: 0} if p < 0.1 else {0.5: 0, 0.005: 0},
        lambda h: next(iter(h)),
    ),
    "narrow type": (
        lambda p: 250 if p < 0.1 else np.uint8(250),
        lambda held: 0.5 * (held * 2 < 500),
    ),
}


@pytest.mark.parametrize("way", WAYS)
def test_a_value_is_tied_however_it_is_held(way, tmp_path):
    hold, chance = WAYS[way]
    quickly(FORD, Holding(hold(0.005), chance)).save(tmp_path / "ford.h5")
    shield = load(tmp_path / "ford.h5")
    play(Holding(hold(0.005), chance), shield)
    with pytest.raises(ModelMismatchError, match="not the environment") as refusal:
        PostposedLTLShield(Holding(hold(0.5), chance), shield)
    waived = quickly(FORD | {"may_vary": "held"}, Holding(hold(0.005), chance))
    assert waiver(refusal)
    if way not in (
        "class",
        "enum",
        "pydantic default",
        "pydantic validator",
    ):  # These have a class of the same name, or other code.
        play(Holding(hold(0.5), chance), waived)


_slip_of = operator.attrgetter("slip")


class Sloped(Ford):
    def __init__(self, slip=0.005):
        self.slip = slip

    @functools.cached_property
    def cached(self):
        return self.slip

    def _get_info(self):
        return {"steep": self.slip}


class ByGetter(Sloped):
    def slips(self):
        return self.np_random.random() < _slip_of(self)


class ByLength(Sloped):
    def __len__(self):
        return round(1 / self.slip)

    def slips(self):
        return self.np_random.random() < 1 / len(self)


class ByCache(Sloped):
    def slips(self):
        return self.np_random.random() < self.cached


class ByInfo(Sloped):
    def slips(self):
        return self.np_random.random() < max(self._get_info().values())


class ByProperty(Sloped):
    @property
    def ground_info(self):
        return {"wet": self.slip}

    def slips(self):
        return self.np_random.random() < self.ground_info["WET".lower()]


class ByRendering(Sloped):
    def _render_moss(self, chances):
        chances[0] = self.slip

    def slips(self):
        self._render_moss(chances := [0])
        return self.np_random.random() < chances[0]


class ByProxy(Sloped):
    def __init__(self, slip=0.005):
        self.kept = argparse.Namespace(slip=slip)
        self.seen = weakref.proxy(self.kept)

    def slips(self):
        return self.np_random.random() < self.seen.slip


@pytest.mark.parametrize(
    ("kind", "spec"),
    [
        *itertools.product(
            [ByGetter, ByLength, ByCache, ByInfo, ByProperty, ByRendering], [FORD, WRITTEN]
        ),
        (ByProxy, WRITTEN),
    ],
)
def test_an_attribute_is_tied_however_it_is_asked_for(kind, spec):
    shield = quickly(spec, kind())
    play(kind(), shield)
    with pytest.raises(ModelMismatchError, match=r"slip` is 0\.5"):
        PostposedLTLShield(kind(0.5), shield)


def test_a_cache_may_be_empty_but_not_stale():
    (env := ByCache()).cached = 0.5
    with pytest.raises(ModelMismatchError, match=r"`cached` is 0\.5"):
        play(env, quickly(WRITTEN, ByCache()))


@pytest.mark.parametrize("spec", [FORD, WRITTEN])
def test_what_only_goes_into_info_is_free(spec):
    class Reporting(Holding):
        def step(self, action):
            result = super().step(action)[:4]
            info = {"seed": self.np_random_seed, "run": self.name}
            info["fell"] = self.stone == 6
            return *result, info

    first, second = (Reporting(0.005, float) for _ in range(2))
    first.name, second.name = "Monday", "Tuesday"
    play(second, quickly(spec, first))


def test_a_large_array_is_read_at_once_when_it_is_set_or_a_reset_edits_it():
    class Freezing(Holding):
        frost = 0

        def reset(self, **arguments):
            ice = self.held.ice
            ice[7] += self.frost
            return super().reset(**arguments)

    def attached(kind):
        first, second = (
            kind(argparse.Namespace(ice=np.zeros(100_000)), lambda held: held.ice[7]) for _ in "ab"
        )
        env = PostposedLTLShield(second, quickly(WRITTEN, first))
        for _ in range(3):
            env.reset()
            env.set_wrapper_attr("frost", 0)
        return env

    frozen, edited = attached(Freezing), attached(Holding)
    frozen.unwrapped.frost = edited.unwrapped.held.ice[7] = 0.5
    for call in (frozen.reset, lambda: edited.set_wrapper_attr("held", edited.unwrapped.held)):
        with pytest.raises(ModelMismatchError, match=r"`held\.ice`"):
            call()


SLIP = 0.005


def test_a_global_is_tied_at_attach_and_at_each_reset(monkeypatch):
    class Global(Ford):
        def slips(self):
            return self.np_random.random() < SLIP

    env = PostposedLTLShield(Global(), quickly(FORD, Global()))
    waived = quickly(FORD | {"may_vary": "SLIP"}, Global())
    env.reset()
    monkeypatch.setitem(globals(), "SLIP", 0.5)
    for call in (env.reset, lambda: PostposedLTLShield(Global(), env.shield)):
        with pytest.raises(ModelMismatchError, match=r"`SLIP` is 0\.5, not 0\.005"):
            call()
    play(Global(), waived)


def test_a_module_that_step_imports_and_a_variable_that_it_reads_are_tied(monkeypatch):
    class Importing(Ford):
        def slips(self):
            from riverbed import moss

            return self.np_random.random() < moss + float(os.environ.get("FORD_RAIN", 0))

    monkeypatch.setitem(sys.modules, "riverbed", riverbed := ModuleType("riverbed"))
    riverbed.moss = 0.005
    shield = quickly(FORD, Importing())
    play(Importing(), shield)
    monkeypatch.setenv("FORD_RAIN", "0.5")
    with pytest.raises(ModelMismatchError, match="`FORD_RAIN`"):
        play(Importing(), shield)
    monkeypatch.delenv("FORD_RAIN")
    riverbed.moss = 0.5
    with pytest.raises(ModelMismatchError, match="`moss`"):
        play(Importing(), shield)


def test_a_global_that_a_module_gains_in_play_is_found():
    weather = ModuleType("weather")

    class Asking(Ford):
        def slips(self):
            return self.np_random.random() < getattr(weather, "RAIN", 0.005)

    env = PostposedLTLShield(Asking(), quickly(FORD, Asking()))
    env.reset()
    weather.RAIN = 0.5
    with pytest.raises(ModelMismatchError, match="weather` has changed"):
        env.reset()


MOSS = collections.defaultdict(float, {1: 0.005})


def test_a_global_table_with_defaults_may_be_read():
    class Mossy(Ford):
        def slips(self):
            return self.np_random.random() < MOSS[self.stone]

    shield = quickly(FORD, Mossy())
    MOSS.pop(2)
    play(Mossy(), shield)


def test_metadata_and_a_parameter_that_step_assigns_are_tied():
    class Windy(Ford):
        def __init__(self, slip=0.005, wind=0.0):
            self.metadata, self.wind = {"render_modes": [], "slip": slip}, wind

        def slips(self):
            self.wind = min(self.wind, 1.0)
            return self.np_random.random() < self.metadata["slip"] + self.wind

    shield = quickly(FORD, Windy())
    gym.vector.SyncVectorEnv([lambda: PostposedLTLShield(Windy(), shield)]).reset()
    for name, other in (("metadata.slip", Windy(slip=0.5)), ("wind", Windy(wind=0.5))):
        with pytest.raises(ModelMismatchError, match=f"`{name}` is 0.5"):
            PostposedLTLShield(other, shield)


def test_a_method_that_is_patched_in_play_is_found_at_the_next_reset(monkeypatch):
    env = PostposedLTLShield(Ford(), quickly(FORD, Ford()))
    env.reset()
    monkeypatch.setattr(Ford, "slips", lambda self: True)
    with pytest.raises(ModelMismatchError, match=r"`slips` has changed.*may_vary: \[step\]"):
        env.reset()


def test_a_function_may_tap_step_but_not_steer_it():
    env, seen = PostposedLTLShield(ford := Ford(), quickly(FORD, Ford())), []
    step = ford.step

    def tapping(action):
        seen.append(action)
        return step(action)

    ford.step = tapping
    env.reset()
    assert (env.step(0)[0], seen) == (1, [0])

    def raining(action):
        env.unwrapped.reset()
        return step(action)

    def marking(action):
        marks.append(action)
        return step(action)

    ford.marks = marks = []
    for ford.step in (
        raining,
        marking,
        lambda action: step(2),
        lambda action: [step(action) for _ in "ab"][1],
    ):
        with pytest.raises(ModelMismatchError, match="`step` is that of this instance alone"):
            env.reset()


class Drawn(Ford):
    def __init__(self, render_mode=None):
        self.render_mode, self.window, self.slip = render_mode, None, 0.005

    def step(self, action):
        result = super().step(action)
        if self.render_mode == "human":
            self.draw()
        return result

    def draw(self):
        self.window = self.window or itertools.count()

    def slips(self):
        return self.np_random.random() < self.slip


def test_drawing_is_free_unless_it_changes_what_a_step_reads():
    class Distracted(Drawn):
        def draw(self):
            self.slip = 0.5

    class Boot:
        slip = 0.005

        def scuff(self):
            self.slip = 0.5

    class Scuffing(Drawn):
        def __init__(self, render_mode=None):
            self.render_mode, self.boot = render_mode, Boot()

        def draw(self):
            self.boot.scuff()

        def slips(self):
            return self.np_random.random() < self.boot.slip

    class Painting(Drawn):
        def __init__(self, render_mode=None):
            self.render_mode, self.moss = render_mode, np.full(2, 0.005)

        def draw(self):
            frame = np.flipud(self.moss)
            frame += 1

        def slips(self):
            return self.np_random.random() < self.moss[0]

    play(Drawn("human"), quickly(FORD, Drawn()))
    for kind in (Distracted, Scuffing, Painting):
        with pytest.raises(ModelMismatchError, match="`render_mode` is 'human', not None"):
            play(kind("human"), quickly(FORD, kind()))
    with pytest.raises(SpecError, match="render_mode"):
        quickly(FORD, Distracted("human"))


def test_what_cannot_be_compared_is_refused_unless_it_is_waived():
    class Remote(Ford):
        def __init__(self, link):
            self.link = link

        def slips(self):
            return self.link.fileno() < 0

    class Evaluating(Ford):
        def slips(self):
            return eval("False")

    with socket.socket() as link:
        for env in (Remote(link), Evaluating()):
            with pytest.raises(SpecError, match="cannot be compared") as refusal:
                quickly(WRITTEN, env)
            play(env, quickly(WRITTEN | {"may_vary": waiver(refusal)}, env))


def test_text_in_a_config_is_hashed_and_not_given_away(tmp_path):
    def make(key):
        return Holding(argparse.Namespace(slip=0.005, key=key), WAYS["getattr"][1])

    (shield := quickly(FORD, make("hunter2"))).save(tmp_path / "ford.h5")
    assert b"hunter2" not in (tmp_path / "ford.h5").read_bytes()
    with pytest.raises(ModelMismatchError, match=r"`held\.key` has changed"):
        play(make("other"), shield)


def fell(state):
    return ["fell"] * (state in WET)


WET = (6,)


def test_a_label_function_that_has_been_imported_is_tied(monkeypatch):
    shield = quickly({"label_fn": fell, "ltl": "G !fell", "risk": 0.05}, Ford())
    play(Ford(), shield)
    monkeypatch.setitem(globals(), "WET", (3, 6))
    with pytest.raises(ModelMismatchError, match="`fell` has changed"):
        play(Ford(), shield)


class Wind(gym.Wrapper):
    def __init__(self, env, chance):
        super().__init__(env)
        self.chance = chance

    def step(self, action):
        self.unwrapped.gust = bool(self.np_random.random() < self.chance)
        return self.env.step(action)


class Gusty(Ford):
    gust = False

    def slips(self):
        return self.gust


def test_a_wrapper_that_writes_to_the_simulator_belongs_to_the_model():
    shield = quickly(FORD, Wind(Gusty(), 1e-6))
    play(Wind(Gusty(), 1e-6), shield)
    for env, message in ((Wind(Gusty(), 0.5), r"Wind\.chance"), (Gusty(), "inside Wind")):
        with pytest.raises(ModelMismatchError, match=message):
            play(env, shield)


class Calming(Gusty):
    def reset(self, **arguments):
        self.gust = False
        return super().reset(**arguments)


class Paying(gym.RewardWrapper):
    def reward(self, reward):
        self.unwrapped.gust = self.unwrapped.stone == 2
        return reward


def transformed(env):
    return gym.wrappers.TransformReward(
        env, lambda reward: setattr(env, "gust", env.stone == 2) or 0
    )


@pytest.mark.parametrize("wrap", [Paying, transformed])
def test_so_does_one_that_writes_as_it_changes_a_reward(wrap):
    with pytest.raises(ModelMismatchError, match="`gust`"):
        play(wrap(Gusty()), quickly(FORD, Gusty()))
    shield = quickly(FORD, wrap(Calming()))
    play(wrap(Calming()), shield)
    assert [shield.start(state).mask()[1] for state in (1, 2)] == [True, False]


def test_one_that_holds_a_part_of_a_parameter_is_stopped():
    class Raining(gym.Wrapper):
        def __init__(self, env):
            super().__init__(env)
            self.ground = env.held["ground"]

        def step(self, action):
            self.ground["slip"] = 1
            return self.env.step(action)

    first, second = (Holding({"ground": {"slip": 0}}, lambda h: h["ground"]["slip"]) for _ in "ab")
    with pytest.raises(ModelMismatchError, match=r"`held\.ground\.slip`"):
        play(Raining(second), quickly(FORD, first), episodes=1)


def test_one_that_only_looks_does_not():
    class Logging(gym.Wrapper):
        def step(self, action):
            self.last = self.unwrapped.stone
            return self.env.step(action)

    shield = quickly(FORD, Logging(Ford()))
    assert shield.ties.wrappers.names == []
    play(Logging(Ford()), shield)


def test_one_that_is_not_in_the_model_is_stopped_before_the_step():
    class Pushing(gym.Wrapper):
        def step(self, action):
            self.unwrapped.stone += 1
            return self.env.step(action)

    shield = quickly(FORD, Gusty())
    play(Wind(Gusty(), 0), shield)
    for env, message in (
        (Wind(Gusty(), 1), "`gust` is True"),
        (Pushing(Gusty()), "changes `stone`"),
    ):
        with pytest.raises(ModelMismatchError, match=message):
            play(env, shield)
        assert env.unwrapped.stone <= 1


def test_a_wrapper_that_seldom_acts_is_in_the_model_only_if_it_is_tied():
    class Rescuing(gym.Wrapper):
        def step(self, action):
            return self.env.step(0 if self.np_random.random() < self.chance else action)

    for chance, expected in ((1e-9, []), (5e-4, ["Rescuing"])):
        env = Rescuing(Ford())
        env.chance = chance
        shield = synthesize(FORD, env)
        assert shield.ties.wrappers.names == expected
        assert (shield.hashes["support"] == quickly(FORD, Ford()).hashes["support"]) == (
            not expected
        )
