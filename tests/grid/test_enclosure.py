"""Wherever a real step lands, the model has it."""

import math
from random import Random

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.specs import solved
from shieldc import SpecError, synthesize
from shieldc_runtime import ModelMismatchError, PostposedLTLShield
from tests.grid.plants import Plant, cart, square

LEAVES = ["x", "y", "x", "y", "0.3", "-0.7", "(action - 1)", "rng.uniform(-0.1, 0.2)"]
FORMS = [
    "{} + {}", "{} - {}", "{} * {}", "0.6 * {} - {} / 3", "{} / (2 + abs({}))", "np.sin(5 * {})",
    "math.cos(3 * {})", "min({}, {})", "np.maximum({}, {})", "{} ** 2", "{} ** 3", "np.tanh({})",
    "np.sqrt(abs({}))", "np.exp({}) - 1", "{} % 0.4", "np.floor(3 * {}) / 4", "int(2 * {}) * 0.3",
    "{} if {} > {} else {}", "np.float32({})", "np.clip({}, -0.2, 0.5)", "math.atan2({}, {})",
    "np.array([0.5, -0.25]) @ np.array([{}, {}])", "np.sign({}) * 0.2", "np.hypot({}, {})",
]  # fmt: skip


def expression(random, depth):
    if not depth:
        return random.choice(LEAVES)
    return random.choice(FORMS).format(*(f"({expression(random, depth - 1)})" for _ in range(4)))


def assert_holds_every_step(shield, env, random, count):
    """From corners, edges and the inside of cells. Return how many of the steps were modelled."""
    grid, modelled = shield.model.states, 0
    for _ in range(count):
        spans = [axis.span(random.randrange(axis.size)) for axis in grid.axes]
        env.state = np.array(
            [random.choice([*span, random.uniform(*span)]) for span in spans], env.dtype
        )
        if np.abs(env.state).max() > 1:
            continue
        state, action = (
            shield.state_of(dict(zip("xy", env.state, strict=True))),
            random.randrange(3),
        )
        if action in shield.model.dynamics.enabled_in(state):
            target = shield.state_of(dict(zip("xy", env.step(action)[0], strict=True)))
            step = (np.array([value]) for value in (3 * state + action, target, 0.0, False))
            assert shield.model.match(*step)[0] >= 0
            modelled += 1
    return modelled


@pytest.mark.slow
@settings(max_examples=60)
@given(st.integers(0, 2**32), st.sampled_from([np.float64, np.float32]))
def test_random_programs(seed, dtype):
    random, scope = Random(seed), {"np": np, "math": math}
    parts = [f"np.clip({expression(random, random.randint(1, 2))}, -1, 1)" for _ in "xy"]
    source = f"def move(state, action, rng):\n x, y = state\n return {', '.join(parts)}"
    exec(compile(source, "program.py", "exec"), scope)
    env = Plant(scope["move"], dtype)
    assert assert_holds_every_step(solved(square(37), env), env, random, 300) > 100


def test_updates_in_place_round_as_the_array_does():
    def move(state, action, rng):
        state += np.array([0.1, 1e-9]) * (action - 1)
        state[1] = state[1] * 0.5
        return state

    env = Plant(move, np.float32)
    assert assert_holds_every_step(solved(square(20), env), env, Random(0), 2000) > 1000


def filled(state, action, rng):
    change = np.full_like(state, 0)
    change[0] = 0.3 * (action - 1)
    return np.where(state > 4, state, 0) + change + state / 2 + state.mean() / 9


def truncated(state, action, rng):
    state[0] = state[0] + 0.7 * (action - 1)
    return state


@pytest.mark.parametrize(("move", "dtype"), [(filled, np.float32), (truncated, np.int64)])
def test_an_array_keeps_its_type_whatever_is_stored(move, dtype):
    env = Plant(move, dtype)
    assert assert_holds_every_step(solved(square(21), env), env, Random(0), 500) > 300


def test_a_parameter_that_reset_draws_keeps_its_bounds():
    class Laden(Plant):
        def reset(self, **arguments):
            result = super().reset(**arguments)
            self.mass = self.np_random.uniform(0.9, 1.1)
            return result

        def step(self, action):
            return super().step(1 + (action - 1) / self.mass)

    assert synthesize(square(40), Laden(cart), probe_steps=2000).winning_region.mean() > 0.3


def test_linear_terms_cancel():
    shield = solved(square(100), Plant(lambda s, a, rng: (s[0] - 0.9 * s[0], s[1] - s[0] + s[0])))
    first, last = shield.model.dynamics.corners(slice(None))
    assert (last - first).max(axis=1).tolist() == [1, 2]


def test_a_hazard_a_millionth_of_a_cell_wide_is_found():
    def move(state, action, rng):
        is_hit = action == 2 and 0.5123 < state[0] < 0.5123 + 1e-7
        return state[0] / 2, 0.9 if is_hit else 0

    shield = synthesize(square(20, "G y < 0.5"), Plant(move), probe_steps=500)
    blocked = ~shield.safe_actions[: shield.n_states].reshape(20, 20, 3)
    assert np.argwhere(blocked[:, 10]).tolist() == [[15, 2]]


def test_what_no_variable_names_may_be_anything():
    env = Plant(lambda s, a, rng: (s[0] / 2 + (a == 2) * 1e-9 * s[1], s[1] + 1))
    spec = {"state": {"x": square(10)["state"]["x"]}, "ltl": "G true"}
    assert solved(spec, env).safe_actions[5].tolist() == [True, True, False]


@pytest.mark.parametrize("wraps_itself", [False, True])
def test_an_angle_wraps(wraps_itself):
    def move(state, action, rng):
        angle = state[0] + 0.5 * action
        angle = (angle + np.pi) % (2 * np.pi) - np.pi if wraps_itself else angle
        return angle, np.sin(state[0]) / 2

    spec = square(40)
    spec["state"]["x"] |= {"range": ["-pi", "pi"], "wrap": True}
    shield = synthesize(spec, Plant(move), probe_steps=3000)
    first, last = shield.model.dynamics.corners(slice(None))
    assert (last - first).max() <= 3
    assert shield.winning_region[: shield.n_states].all()


def test_a_step_that_is_not_periodic_cannot_pass_for_it():
    spec = square(10)
    spec["state"]["x"]["wrap"] = True
    shield = solved(spec, Plant(lambda s, a, rng: (s[0] + 0.5, s[0] / 100)))
    assert not shield.winning_region.any()


class Thermostat(gym.Env):
    observation_space, action_space = gym.spaces.Box(0, 40, (1,), float), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.heat, self.mode, self.log = self.np_random.uniform(19, 21), "off", []
        return np.array([self.heat]), {}

    def step(self, action):
        self.heat += 1.0 if self.mode == "on" else -0.7
        self.mode = "on" if action else "off"
        self.log.append(self.heat)
        return np.array([self.heat]), 0.0, False, False, {"cold": self.heat < 17}


HEAT = {"at": "env.heat", "range": [10, 30], "cells": 100}


def test_finite_variables_and_info_labels():
    state, labels = {"heat": HEAT, "mode": "env.mode"}, {"cold": {"info": "cold"}}
    spec = {"state": state, "labels": labels, "ltl": "G(!cold & heat < 24)"}
    shield = synthesize(spec, Thermostat(), probe_steps=2000)
    masks = [shield.start(shield.state_of({"heat": 18.1, "mode": m})).mask() for m in ("off", "on")]
    assert np.array(masks).tolist() == [[False, True], [True, True]]


def test_a_written_step_is_held_against_the_real_one():
    def step(values, action, rng):
        return {"heat": values["heat"] + (1.0 if values["on"] else -0.7), "on": action}

    class Sealed(Thermostat):
        def step(self, action):
            self.heat = float(np.linalg.solve([[1.0]], [self.heat])[0])
            return super().step(action)

        on = property(lambda self: int(self.mode == "on"))

    state = {"heat": HEAT | {"at": "observation[0]"}, "on": "env.on"}
    spec = {"state": state, "step": step, "initial": {"heat": [19, 21]}, "ltl": "G heat > 17"}
    env = PostposedLTLShield(Sealed(), synthesize(spec, Sealed(), probe_steps=500))
    env.reset(seed=0)
    assert min(env.step(0)[0]["orig"][0] for _ in range(200)) > 17
    with pytest.raises(ModelMismatchError, match="Correct `step`"):
        synthesize(spec | {"step": lambda values, action, rng: values | {"on": action}}, Sealed())
    with pytest.raises(SpecError, match=r"test_enclosure.py:\d+.*`step: module:fn`"):
        synthesize({"state": {"heat": HEAT}, "ltl": "G heat > 17"}, Sealed())


def test_every_swap_is_undone():
    before = dict(globals()), gym.spaces.Box.contains
    solved(square(5), Plant(cart))
    with pytest.raises(SpecError, match="`erf`"):
        solved(square(5), Plant(lambda s, a, rng: (math.erf(s[0]), 0)))
    assert (dict(globals()), gym.spaces.Box.contains) == before
