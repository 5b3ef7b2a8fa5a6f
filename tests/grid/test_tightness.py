"""Two ways to write one plant win alike, and a long step needs little memory."""

import math
import tracemalloc

import gymnasium as gym
import numpy as np
import pytest

from benchmarks.specs import solved
from tests.grid.plants import Plant, square


class Pushed(Plant):
    """A cart, on which `push(env, y)` acts beside the action."""

    def __init__(self, push):
        super().__init__(None)
        self.push = push

    def reset(self, **arguments):
        self.gust = 0.0
        return super().reset(**arguments)

    def step(self, action):
        x, y = self.state
        y = 0.9 * y + 0.2 * (action - 1) + 0.02 * self.push(self, y)
        self.state = np.array([x + 0.2 * y, y])
        self.steps += 1
        return self.state, 0.0, False, False, {}


def share(env, spec=None):
    shield = solved(spec or square(60), env)
    return shield.winning_region.sum() / shield.n_states


def filtered(env, y):
    env.gust += 0.5 * (env.np_random.uniform(-1, 1) - env.gust)
    return env.gust


def clamped(env, y):
    env.gust = max(-1.0, min(1.0, env.gust + y))
    return env.gust


@pytest.mark.parametrize(
    "push",
    [
        lambda env, y: env.np_random.triangular(-1, 0, 1),
        lambda env, y: 2 * env.np_random.beta(2, 2) - 1,
        lambda env, y: y / abs(y) if y != 0 else 0.0,
        lambda env, y: np.linalg.norm([y, y / 9]),
        lambda env, y: np.where(y > 0, np.sqrt(y), 0),
        lambda env, y: min(env.steps / 100, 1),
        lambda env, y: math.sin(0.1 * env.steps),
        filtered,
        clamped,
    ],
)
def test_a_push_within_one_costs_no_more_than_any_such_push(push):
    assert (
        share(Pushed(push))
        > share(Pushed(lambda env, y: env.np_random.uniform(-1, 1))) - 0.02
        > 0.3
    )


def test_a_push_that_may_be_nan_or_may_raise_loses():
    def stored(env, y):
        before, env.gust = env.gust, np.sqrt(y)
        return np.clip(before, 0, 1)

    def raising(env, y):
        if y >= 0.5:
            raise OverflowError("too fast")
        return 0

    assert share(Pushed(stored)) == share(Pushed(lambda env, y: np.cos(np.log(0 * y)))) == 0
    allowed = solved(square(20), Pushed(raising)).safe_actions[:400].reshape(20, 20, 3)
    assert allowed[10, :15].any(axis=1).all()
    assert not allowed[:, 15:].any()


def test_a_variable_that_decays_to_the_end_of_its_range_stays_inside():
    spec = square(20)
    spec["state"]["y"]["range"] = [0, 1]
    assert share(Plant(lambda s, a, rng: (s[0] / 2, s[1] - 0.05 * s[1])), spec) == 1


def test_a_float32_angle_that_wraps_itself_is_as_tight_as_a_double():
    def move(state, action, rng):
        spin = state[1] + 0.05 * (np.sin(state[0]) + action - 1)
        return (state[0] + 0.5 * spin + np.pi) % (2 * np.pi) - np.pi, spin

    spec = square(100, "G(x > -1 & x < 1)")
    spec["state"]["x"] |= {"range": ["-pi", "pi"], "wrap": True}
    assert share(Plant(move, np.float32), spec) == pytest.approx(
        share(Plant(move), spec), abs=0.002
    )
    assert share(Plant(move), spec) > 0.02


@pytest.mark.slow
def test_an_intermediate_is_freed_after_its_last_use():
    def integrate(state, action, rng):
        x, y = state
        for _ in range(600):
            x, y = x + 1e-4 * np.sin(y), y * np.cos(1e-2 * x)
        return x, y

    tracemalloc.start()
    try:
        solved(square(100), Plant(integrate, actions=gym.spaces.Discrete(1)))
        assert tracemalloc.get_traced_memory()[1] < 60e6  # All intermediates would take 400 MB.
    finally:
        tracemalloc.stop()


def test_a_hidden_number_has_the_range_of_all_that_is_stored_in_it():
    def gusty(env, y):
        before = env.gust
        env.gust = env.np_random.laplace() if env.np_random.random() < 0.1 else 0.5 * env.gust
        return before

    assert share(Pushed(gusty)) == 0


def test_a_matrix_of_the_simulators_takes_traced_numbers_in_any_way():
    class Linear(Plant):
        def step(self, action):
            self.buffer[:] = self.matrix.dot(self.state) / 2 + self.matrix @ [*self.state] / 2
            self.state = self.buffer.copy()
            return self.state, 0.0, False, False, {}

    plant = Linear(None)
    plant.matrix, plant.buffer = np.array([[0.5, 0.2], [0, 0.5]]), np.zeros(2)
    assert share(plant) == 1
