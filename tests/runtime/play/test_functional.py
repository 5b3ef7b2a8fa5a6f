"""The pure functions, with NumPy's arrays."""

import numpy as np
import pytest

from shieldc_runtime import ArgumentError
from tests.runtime.play.walks import KINDS, follow, shield_of


@pytest.mark.parametrize("kind", KINDS)
def test_masks_are_an_episodes(kind):
    ours, expected = follow(kind, np, 5000)
    assert 0 < expected.mean() < 1
    assert np.array_equal(ours, expected)


@pytest.mark.parametrize(
    ("action", "state", "terminated"),
    [
        (4, 17, False),
        (-1, 17, False),
        (0, 64, False),
        (0, -1, False),
        (0, 3, False),
        (0, 8, True),
        (2, 17, False),
    ],
)
def test_ok_turns_false_for_good_where_an_episode_would_raise(action, state, terminated, lake):
    pure = lake.functional(np)
    assert pure.advance(pure.start(16), 0, 8).ok
    carry = pure.advance(pure.start(16), action, state, terminated=terminated)
    assert not carry.ok
    assert not pure.mask(carry).any()
    assert not pure.advance(carry._replace(state=np.int64(0)), 0, 0).ok


def test_losing_and_unknown_starts(lake):
    assert lake.functional(np).start(np.array([0, 19, 64, -1])).ok.tolist() == [
        True,
        False,
        False,
        False,
    ]
    assert lake.functional(np).start(np.uint8(63)).state == 63


def test_what_labels_read_is_required():
    for kind, name in (("reward", "reward="), ("variables", "info=")):
        pure = shield_of(kind).functional(np)
        with pytest.raises(ArgumentError, match=name):
            pure.advance(pure.start(0), 0, 0)
    with pytest.raises(ArgumentError, match="integers"):
        pure.start(np.nan)


def test_a_finished_carry_stays_finished():
    pure = shield_of("risk").functional(np)
    fallen = pure.advance(pure.start(1)._replace(allowance=1.0), 0, 5, terminated=True)
    later = pure.advance(fallen, 0, 0, terminated=None)
    assert (fallen.ok, fallen.over, fallen.violated) == (True, True, True)
    assert (later.ok, later.over, later.violated) == (False, True, True)


def test_a_column_is_not_broadcast(lake):
    pure, states = lake.functional(np), np.zeros(2, np.uint64)
    with pytest.raises(ArgumentError, match="shape"):
        pure.advance(pure.start(states), states[:, None], states)
