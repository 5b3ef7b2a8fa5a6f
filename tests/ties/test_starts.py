"""What `step` reads, and the state does not name, is held at each start to what synthesis saw."""

import copy
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

from shieldc import SpecError, synthesize
from shieldc_runtime import ModelMismatchError, PostposedLTLShield, VectorShield
from tests.ties.simulators import FORD, WRITTEN, Ford

quickly = partial(synthesize, probe_steps=300)


class Worn(Ford):
    def __init__(self, first_wear=0.002):
        self.first_wear = first_wear

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.wear = self.first_wear
        vars(self).update(options or {})
        return self.stone, {}

    def step(self, action):
        self.wear += 0.001
        return super().step(action)

    def slips(self):
        return self.np_random.random() < self.wear


@pytest.mark.parametrize("spec", [FORD, WRITTEN])
def test_an_argument_that_only_reset_reads_and_its_options_are_checked(spec):
    shield, message = quickly(spec, Worn()), r"starts: its `wear` is 0\.5.*may_vary: \[wear\]"
    env = PostposedLTLShield(Worn(), shield)
    for each in (env, copy.deepcopy(env)):
        each.reset()
        with pytest.raises(ModelMismatchError, match=message):
            each.reset(options={"wear": 0.5})
    with pytest.raises(ModelMismatchError, match=message):
        PostposedLTLShield(Worn(0.5), shield).reset()
    with pytest.raises(ModelMismatchError, match=f"Lane 1.*{message}"):
        VectorShield(SyncVectorEnv([Worn, partial(Worn, 0.5)]), shield).reset()
    PostposedLTLShield(Worn(0.5), quickly(spec | {"may_vary": "wear"}, Worn())).reset()


def test_any_explored_state_can_be_a_start_with_its_own_values():
    env = PostposedLTLShield(Worn(), quickly(FORD, Worn()))
    assert env.reset(options={"stone": 1, "wear": 0.002 + 0.001})[0] == 1
    with pytest.raises(ModelMismatchError, match="`wear`"):
        env.reset(options={"stone": 1})


def test_a_hidden_counter_may_start_anywhere_within_what_was_shown():
    class Timed(Worn):
        def reset(self, *, seed=None, options=None):
            return super().reset(seed=seed, options={"clock": 0, **(options or {})})

        def step(self, action):
            self.clock += 1
            *result, _, info = Ford.step(self, action)
            self.stone %= 4
            return (
                self.stone,
                *result[1:],
                self.clock >= 1000,
                {"fell": info["fell"] or self.clock > 1000},
            )

    env = PostposedLTLShield(Timed(), quickly(FORD, Timed()))
    env.reset(options={"clock": 700})
    with pytest.raises(ModelMismatchError, match="`clock` is 5000"):
        env.reset(options={"clock": 5000})


class Boat(gym.Env):
    action_space, observation_space = gym.spaces.Discrete(2), gym.spaces.Box(-9, 9, (1,))

    def __init__(self, strongest=0.02):
        self.strongest = strongest

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        side = 1 if self.np_random.random() < 0.5 else -1
        self.x, self.wind = 0.0, side * self.np_random.uniform(0.01, self.strongest)
        vars(self).update(options or {})
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.x += (0.1 if action else -0.1) + self.wind
        return np.zeros(1, np.float32), 0.0, False, False, {}


BOAT = {"state": {"x": {"at": "env.x", "range": [-2, 2], "cells": 100}}, "ltl": "G(x > -1 & x < 1)"}


def test_on_a_grid_an_unnamed_number_must_lie_in_one_of_its_ranges():
    env = PostposedLTLShield(Boat(), quickly(BOAT, Boat()))
    for options in ({"wind": 0.015}, {"wind": -0.015, "x": 0.3}, None):
        env.reset(options=options)
    for options in ({"wind": 0.5}, {"wind": 0.0}, {"wind": np.nan}, {"x": np.float32(0)}):
        with pytest.raises(ModelMismatchError, match=f"`{next(iter(options))}` is"):
            env.reset(options=options)


def sailing(values, action, rng):
    return {"x": values["x"] + (0.1 if action else -0.1) + rng.uniform(-0.03, 0.03)}


def test_a_written_model_takes_the_few_values_that_resets_draw_and_refuses_many():
    spec = BOAT | {"step": sailing, "initial": {"x": 0}}
    env = PostposedLTLShield(Boat(0.01), synthesize(spec, Boat(0.01), probe_steps=5000))
    assert len({env.reset(seed=seed) and env.unwrapped.wind for seed in range(20)}) == 2
    with pytest.raises(ModelMismatchError, match="`wind`"):
        env.reset(options={"wind": 0.5})
    with pytest.raises(SpecError, match=r"wind, which resets leave.*may_vary: \[wind\]"):
        quickly(spec, Boat())
    PostposedLTLShield(Boat(), quickly(spec | {"may_vary": "wind"}, Boat())).reset()


EPISODES = [0]


class NeverReset(Worn):
    wear = 0.0
    reset = Ford.reset


class Ageing(Ford):
    def reset(self, **arguments):
        EPISODES[0] += 1
        return super().reset(**arguments)

    def slips(self):
        return self.np_random.random() < EPISODES[0] / 1e6


class LongTailed(Worn):
    def reset(self, *, seed=None, options=None):
        result = super().reset(seed=seed)
        self.wear = self.np_random.poisson(1) / 1000
        return result


class Drawn(Worn):
    def reset(self, *, seed=None, options=None):
        result = super().reset(seed=seed)
        self.wear = self.np_random.uniform(0, 0.01)
        return result


@pytest.mark.parametrize(
    ("kind", "name"),
    [(NeverReset, "wear"), (Ageing, "EPISODES"), (Drawn, "wear"), (LongTailed, "wear")],
)
def test_a_written_model_refuses_what_no_reset_pins_down(kind, name):
    with pytest.raises(SpecError, match=rf"may_vary: \[{name}\]"):
        quickly(WRITTEN, kind())
    assert PostposedLTLShield(kind(), quickly(WRITTEN | {"may_vary": name}, kind())).reset()[0] == 0


def test_but_not_scratch_values_nor_those_that_go_with_the_state():
    class Scattered(Worn):
        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            self.stone = int(self.np_random.integers(4))
            self.wear = self.first_wear * (1 + self.stone)
            return self.stone, {}

        def slips(self):
            self.draw = self.np_random.random()
            return self.draw < self.wear

    env = PostposedLTLShield(Scattered(), shield := quickly(WRITTEN, Scattered()))
    for _ in range(20):
        env.reset()
        env.step(0)
    with pytest.raises(ModelMismatchError, match="`wear`"):
        PostposedLTLShield(Scattered(0.2), shield).reset()


def test_with_no_probe_all_that_reset_reads_is_tied():
    shield = synthesize(WRITTEN | {"initial": 0}, Worn(), probe_steps=0)
    PostposedLTLShield(Worn(), shield).reset()
    with pytest.raises(ModelMismatchError, match="`first_wear`"):
        PostposedLTLShield(Worn(0.5), shield)


def test_lanes_that_share_their_state_are_stopped_before_a_step_from_the_wrong_one():
    class Shared(Ford):
        def __init__(self, where):
            self.where = where

        stone = property(lambda self: self.where[0], lambda self, at: self.where.__setitem__(0, at))

    shield, where = quickly(FORD, Shared([0])), [0]
    apart = VectorShield(SyncVectorEnv([lambda: Shared([0])] * 2), shield)
    together = VectorShield(SyncVectorEnv([lambda: Shared(where)] * 2), shield)
    apart.reset()
    together.reset()
    assert apart.step([0, 0])[0].tolist() == [1, 1]
    with pytest.raises(ModelMismatchError, match=r"Another environment.*`where`"):
        together.step([0, 0])
    assert where == [1]
    first, second = (PostposedLTLShield(Shared(where), shield) for _ in range(2))
    for env in (first, second, first):  # Whole episodes may take turns.
        env.reset()
        env.step(0)
    second.reset()
    with pytest.raises(ModelMismatchError, match="Another environment"):
        first.step(0)
    assert copy.deepcopy(first).reset()[0] == 0


def test_books_that_a_step_keeps_are_free_with_a_written_model():
    class Counting(Ford):
        def __init__(self):
            self.stats, self.visits, self.steps = {"wins": 0}, np.zeros(7), 0

        def step(self, action):
            *result, info = super().step(action)
            self.stats["wins"] += self.stone == 5
            self.visits[self.stone] += 1
            self.steps = self.steps + 1
            info.update({"totals": {"steps": self.steps}}, visits=self.visits)
            return *result, dict(info, stats=self.stats)

    env = PostposedLTLShield(Counting(), quickly(WRITTEN, Counting()))
    for _ in range(3):
        env.reset()
        env.step(0)
    assert env.unwrapped.steps == 3


def test_another_start_frees_only_what_stands_for_the_state():
    class Placed(Worn):
        def reset(self, *, seed=None, options=None):
            self.stone, self.wear = ({"stone": 0, "wear": 0} | (options or {})).values()
            return self.stone, {}

    env = PostposedLTLShield(Placed(), quickly(WRITTEN, Placed()))
    assert env.reset(options={"stone": 1})[0] == 1
    with pytest.raises(ModelMismatchError, match="`wear`"):
        env.reset(options={"stone": 1, "wear": 0.5})


@pytest.mark.parametrize("pack", [list, np.array])
@pytest.mark.parametrize("at", ["env.state[0]", "observation[0]"])
def test_a_value_that_is_packed_with_a_variable_is_checked(pack, at):
    class Packed(Boat):
        def reset(self, *, seed=None, options=None):
            self.state = pack([0.0, self.strongest])
            return np.array(self.state[:1]), {}

        def step(self, action):
            self.state[0] += (0.1 if action else -0.1) + self.state[1]
            return np.array(self.state[:1]), 0.0, False, False, {}

    state = {"x": BOAT["state"]["x"] | {"at": at}}
    shield = quickly(BOAT | {"state": state, "step": sailing}, Packed())
    PostposedLTLShield(Packed(), shield).reset()
    with pytest.raises(ModelMismatchError, match="`state`"):
        PostposedLTLShield(Packed(0.5), shield).reset()


def test_noise_that_sampled_resets_cannot_show_is_refused():
    class Noisy(Ford):
        def reset(self, *, seed=None, options=None):
            result = super().reset(seed=seed)
            self.noise = self.np_random.random(5)
            return result

        def slips(self):
            return self.noise[self.stone] < 1e-6

    with pytest.raises(SpecError, match=r"left `noise`.*Draw it in `step`"):
        quickly(FORD | {"explore": {"resets": 20}}, Noisy())


@pytest.mark.parametrize("explore", [{}, {"resets": 2}])
@pytest.mark.parametrize(
    ("make", "count", "read"),
    [
        (lambda: {"wins": 0}, lambda kept: kept.update(wins=kept["wins"] + 1), lambda k: k["wins"]),
        (lambda: np.zeros(1, int), lambda kept: np.add(kept, 1, out=kept), lambda k: k[0]),
        (list, lambda kept: kept.insert(0, 1), len),
    ],
)
def test_a_count_that_only_a_last_step_raises_carries_over(explore, make, count, read):
    class Curriculum(Ford):
        def __init__(self):
            self.kept = make()

        def step(self, action):
            result = super().step(action)
            if self.stone == 5:
                count(self.kept)
            return result

        def slips(self):
            return self.np_random.random() < (0.5 if read(self.kept) >= 5000 else 0.005)

    with pytest.raises(SpecError, match="kept"):
        quickly(FORD | {"explore": explore}, Curriculum())


@pytest.mark.parametrize("explore", [{}, {"resets": 2}])
def test_one_that_decides_nothing_may_grow(explore):
    class Scored(Ford):
        def __init__(self):
            self.stats = {"wins": 0}

        def step(self, action):
            *result, info = super().step(action)
            if self.stone == 5:
                self.stats["wins"] += 1
                self.last_win = action
            return *result, info | self.stats

    env = PostposedLTLShield(Scored(), quickly(FORD | {"explore": explore}, Scored()))
    for _ in range(50):
        env.reset()
        while not env.step(0)[2]:
            pass
    assert env.unwrapped.stats == {"wins": 50}


class Schedule:
    calls = 0

    def __call__(self):
        self.calls += 1
        return 0.005 if self.calls < 10**9 else 0.5


SCHEDULE = Schedule()


def test_a_global_object_that_counts_is_refused():
    class Scheduled(Ford):
        def slips(self):
            return self.np_random.random() < SCHEDULE()

    with pytest.raises(SpecError, match="changes `SCHEDULE`"):
        quickly(FORD, Scheduled())


class Seeded(Ford):
    def __init__(self, own_seed=None):
        self.own_seed = own_seed

    def reset(self, *, seed=None, options=None):
        return super().reset(seed=self.own_seed if seed is None else seed)


def test_a_seed_of_its_own_is_refused_under_a_risk():
    with pytest.raises(ModelMismatchError, match="a seed of its own"):
        quickly(FORD, Seeded(3))
    quickly(FORD | {"risk": None}, Seeded(3))
    env = PostposedLTLShield(Seeded(3), quickly(FORD, Seeded()))
    env.reset()
    env.step(1)
    with pytest.raises(ModelMismatchError, match="a seed of its own"):
        env.reset()


class Slippery(Worn):
    colour = "grey"

    def slips(self):
        return self.np_random.random() < self.wear + self.first_wear


def test_setting_an_attribute_is_checked_at_once_and_undone():
    env = PostposedLTLShield(gym.wrappers.TimeLimit(Slippery(), 9), quickly(FORD, Slippery()))
    outer = gym.wrappers.RecordEpisodeStatistics(env)
    outer.reset()
    for name, value in (("colour", "red"), ("first_wear", 0.002), ("unheard_of", 1)):
        outer.set_wrapper_attr(name, value)
    for name in ("first_wear", "wear", "stone"):
        with pytest.raises(ModelMismatchError, match=f"`{name}`"):
            outer.set_wrapper_attr(name, 1)
    assert (env.unwrapped.first_wear, env.unwrapped.colour, outer.step(0)[0]) == (0.002, "red", 1)


@pytest.mark.parametrize("vector", [SyncVectorEnv, AsyncVectorEnv])
def test_so_is_setting_one_in_lanes(vector):
    envs = VectorShield(lanes := vector([Slippery] * 2), quickly(FORD, Slippery()))
    envs.reset()
    envs.set_attr("colour", "red")
    for holder in (envs, lanes):
        assert envs.step([0, 0])[0].all()
        with pytest.raises(ModelMismatchError, match=r"Lane 1.*`first_wear` is 1"):
            holder.set_attr("first_wear", [0.002, 1])
    envs.close(terminate=True)
