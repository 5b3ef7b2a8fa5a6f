"""What every kind of action space must do."""

import pickle

import numpy as np
import pytest

from shieldc_runtime import ArgumentError
from shieldc_runtime.core.actions import ActionCells, ActionParts, DiscreteActions

SPACES = {
    "discrete": DiscreteActions(4),
    "joint": ActionParts((2, 2), np.array([1, -1], np.int8)),
    "cells": ActionCells(np.array([-1, 0], np.float32), np.array([1, 3], np.float32), 2),
}
every_kind = pytest.mark.parametrize("space", SPACES.values(), ids=SPACES)


@every_kind
def test_a_number_survives_the_round_trip(space):
    space = pickle.loads(pickle.dumps(space))
    for number in range(space.count):
        assert space.number(space.action(number)) == space.parse(number) == number
        only = np.arange(space.count) == number
        for share in (0, 0.3, 1):
            assert space.locate(space.sample(number, lambda _, s=share: s), only) == number


@every_kind
@pytest.mark.parametrize("given", [None, "left", [0, 0, 0], float("nan")])
def test_what_is_no_action_is_refused(space, given):
    with pytest.raises(ArgumentError):
        space.resolve(given)


@every_kind
def test_lanes_are_enforced_as_single_actions_are(space):
    allowed, proposals = np.array([True, False, False, True]), list(map(space.action, range(4)))
    singly = [space.enforce(action, allowed, lambda _: 3, False) for action in proposals]
    together = space.enforce_in_lanes(
        np.array(proposals),
        np.tile(allowed, (4, 1)),
        np.zeros(4, bool),
        lambda numbers, _: np.where(allowed[numbers], numbers, 3),
        False,
    )
    assert together[1].tolist() == [0, 3, 3, 3]
    for batch, each in zip(together, zip(*singly, strict=True), strict=True):
        assert np.array_equal(batch, each)


def test_joint_actions_agree_with_plain_numbers_and_cells_do_not():
    discrete, joint, cells = SPACES.values()
    assert all(space.agrees_with(space) for space in SPACES.values())
    assert joint.agrees_with(discrete)
    assert not joint.agrees_with(ActionParts((4,), np.zeros(1, int)))
    assert not cells.agrees_with(discrete)
