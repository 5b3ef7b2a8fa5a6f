from itertools import product
from math import prod

import numpy as np
import pytest

from shieldc_runtime.core.actions import ActionParts, rectangles


def parts(*sizes):
    return ActionParts(sizes, np.zeros(len(sizes), np.int64))


def largest_by_trying_all(safe):
    subsets = [[np.array(bits) for bits in product((False, True), repeat=n)] for n in safe.shape]
    areas = (block.size for sides in product(*subsets) if (block := safe[np.ix_(*sides)]).all())
    return max(areas)


@pytest.mark.parametrize("sizes", [(5,), (4, 5), (3, 2, 4), (2, 2, 2, 2), (1, 3, 1), (3, 3, 3)])
def test_the_rectangle_is_safe_and_the_largest(sizes):
    random, joint = np.random.default_rng(0), parts(*sizes)
    for share in [0, 1, *random.uniform(0.3, 0.97, 25)]:
        safe = random.random(prod(sizes)) < share
        inside = joint.rectangle(safe)
        assert not (inside & ~safe).any()
        assert inside.sum() == largest_by_trying_all(safe.reshape(sizes))
        assert inside.sum() == prod(side.sum() for side in joint.split(joint.sides(safe)))


@pytest.mark.parametrize("sizes", [(60, 60), (2,) * 12, (6, 6, 6, 6)])
def test_a_search_that_is_cut_off_gives_a_safe_rectangle_that_no_side_can_widen(sizes, monkeypatch):
    monkeypatch.setattr(rectangles, "_SEARCH_STEPS", 0)
    safe, joint = np.random.default_rng(1).random(sizes) < 0.95, parts(*sizes)
    sides = joint.split(joint.sides(safe.ravel()))
    assert safe[np.ix_(*sides)].all()
    for at, side in enumerate(sides):
        for value in np.flatnonzero(~side):
            assert not safe[np.ix_(*sides[:at], [value], *sides[at + 1 :])].all()


def test_a_repair_changes_the_fewest_parts():
    random, joint = np.random.default_rng(2), parts(3, 2, 4)
    every = list(product(range(3), range(2), range(4)))
    for proposed in range(24):
        safe = random.random(24) < 0.2
        safe[random.integers(24)] = True
        changes = [sum(np.not_equal(every[proposed], other)) for other in every]
        assert joint.repair(0, proposed, safe) == min(np.flatnonzero(safe), key=changes.__getitem__)
