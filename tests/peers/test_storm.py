import numpy as np
import pytest
from hypothesis import given

from benchmarks.peers import storm_peer
from benchmarks.specs import SPECS, solved
from shieldc import synthesize, verify
from tests.oracles import games

pytestmark = pytest.mark.peers


def assert_storm_agrees(shield, folder):
    model = storm_peer.product(shield, folder)
    region = storm_peer.region(model, storm_peer.solver(model)())
    assert np.array_equal(region, shield.winning_region)
    assert list(model.initial_states) == sorted(shield.product_at_start(shield.model.starts))


# Listed cell by cell, the ball has over a billion outcomes.
LISTABLE = sorted(path for path in SPECS.rglob("*.yaml") if path.stem != "bouncing_ball")


@pytest.mark.parametrize("spec", LISTABLE, ids=lambda path: path.stem)
def test_storm_finds_the_same_region_for_every_example(spec, tmp_path):
    shield = synthesize(spec)
    assert verify(shield).ok
    assert_storm_agrees(shield, tmp_path)


@given(games(8, rare=1e-9))
def test_storm_finds_the_same_region_in_random_games(tmp_path, game):
    assert_storm_agrees(solved(game.spec(), game.env()), tmp_path)
