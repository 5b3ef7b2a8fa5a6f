"""Solving and verifying boxes, against the same model listed cell by cell."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.grids import boost
from benchmarks.specs import solved
from shieldc import kernels, verify
from shieldc.solve import safety
from shieldc.solve.game import Game
from shieldc_runtime import Dynamics
from shieldc_runtime.core import rows
from shieldc_runtime.core.model import Labelling, Model
from shieldc_runtime.core.states import StateMap
from tests.grid.plants import Plant, cart, square


def listed(model):
    """The model as a table, by loops over each box's cells."""
    boxes, shape = model.dynamics, model.dynamics.shape
    targets, letters, ends, counts = [], [], [], []
    for box in range(boxes.n_outcomes):
        first, last = (np.unravel_index(c[box], shape) for c in (boxes.firsts, boxes.lasts))
        span = tuple(slice(low, high + 1) for low, high in zip(first, last, strict=True))
        cells = np.arange(boxes.n_states).reshape(shape)[span].ravel()
        targets += cells.tolist()
        letters += model.letters_at(np.full(len(cells), box), cells).tolist()
        ends += [boxes.terminated[box]] * len(cells)
        counts.append(len(cells))
    indptr = rows.indptr_of(np.array(counts))[boxes.indptr].astype(np.int32)
    arrays = {
        "indptr": indptr,
        "targets": np.array(targets, np.int32),
        "terminated": np.array(ends),
    }
    table = Dynamics.restore(vars(boxes) | arrays)
    labelling = Labelling(
        model.labelling.letters, model.labelling.of_state, np.array(letters, np.uint8)
    )
    return Model(table, labelling, model.starts, None, False, StateMap(), model.actions)


class Ending(Plant):
    def step(self, action):
        observation, reward, _, truncated, info = super().step(action)
        return observation, reward, self.state[0] > 0.7, truncated, info


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("kind", [Plant, Ending])
@pytest.mark.parametrize(
    "ltl",
    [
        "G(x < 0.8)",
        "G(x > 0.2 -> F[0:6] x < 0.1)",
        "G(push -> G[1:2] !push) & G(x > -0.6)",
        "G(push & y > 0.3 -> X y < 0.5)",
    ],
)
def test_masks_and_depths_are_those_of_the_listed_model(ltl, kind, compiled, monkeypatch):
    monkeypatch.setattr(kernels, "_interpreted_steps_left", 0 if compiled else 10**12)
    spec = square(23, ltl, labels={"push": {"actions": 2}})
    spec["state"]["y"]["cells"] = 41
    shield = solved(spec, kind(cart))
    game = Game.of(listed(shield.model), shield.monitor)
    assert 0 < shield.winning_region.sum() < shield.safe_actions.sum()
    assert np.array_equal(safety.solve(game)[1], shield.safe_actions)
    depths = safety.steps_to_violation(Game.of(shield.model, shield.monitor))
    assert np.array_equal(safety.steps_to_violation(game), depths)
    assert verify(shield, allow_losing_starts=True).ok

    blocked = ~shield.safe_actions & shield.winning_region[:, None]
    for product, action in np.argwhere(blocked)[::97]:
        loosened = shield.safe_actions.copy()
        loosened[product, action] = True
        assert not verify(replace(shield, safe_actions=loosened), allow_losing_starts=True).ok


@pytest.mark.parametrize("cells", [(70,), (9, 14, 11)])
def test_other_numbers_of_variables(cells):
    class Chain(Plant):
        def reset(self, **arguments):
            super().reset(**arguments)
            self.state = np.zeros(len(cells))
            return self.state, {}

    def move(state, action, rng):
        return 0.5 * state + 0.3 * np.roll(state, 1) + 0.25 * (action - 1) + rng.uniform(-0.1, 0.1)

    state = {
        f"x{at}": {"at": f"env.state[{at}]", "range": [-1, 1], "cells": n}
        for at, n in enumerate(cells)
    }
    shield = solved({"state": state, "ltl": "G x0 < 0.4"}, Chain(move))
    assert shield.winning_region.any()
    table = safety.solve(Game.of(listed(shield.model), shield.monitor))[1]
    assert np.array_equal(table, shield.safe_actions)


def test_the_boost_converter():
    shield = boost(800, probe_steps=200)
    assert (shield.winning_region.sum(), verify(shield).ok) == (594_766, True)
