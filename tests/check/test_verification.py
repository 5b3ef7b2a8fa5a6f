from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given

from benchmarks.specs import lake_spec, never, solved
from shieldc import verify
from shieldc_runtime.core import rows
from tests.helpers import cli
from tests.oracles import games


def allowing(shield, state, action):
    table, region = shield.safe_actions.copy(), shield.winning_region.copy()
    table[state, action] = region[state] = True
    return replace(shield, safe_actions=table, winning_region=region)


@given(games(8))
def test_the_solvers_table_passes_and_any_one_more_action_fails(monkeypatch, game):
    monkeypatch.setattr(rows, "BLOCK_ENTRIES", 16)
    shield = solved(game.spec(), game.env())
    assert verify(shield, allow_losing_starts=True).ok
    assert verify(shield).ok == shield.can_start(shield.product_at_start(shield.model.starts)).all()
    blocked = np.argwhere(~shield.safe_actions)
    for state, action in np.random.default_rng(0).permutation(blocked)[:10]:
        assert not verify(allowing(shield, state, action), allow_losing_starts=True).ok


def test_an_unsafe_table_with_a_correct_digest_is_caught(lake, lake_file):
    assert cli("verify", lake_file).exit_code == 0
    allowing(lake, 11, 1).save(lake_file)
    result = cli("verify", lake_file)
    assert result.exit_code == 1
    assert "can leave the region: action 1 (down) in state 11 (row 1, column 3)" in result.stdout


def test_a_region_with_no_safe_action_is_caught(lake):
    assert "disagree" in verify(replace(lake, safe_actions=np.zeros((128, 4), bool))).faults[0]


@pytest.mark.parametrize(
    ("spec", "stale"),
    [
        (lake_spec({"ltl": "G !hole"}), []),
        (lake_spec(is_slippery=False), ["dynamics"]),
        (lake_spec(success_rate=0.5), ["dynamics (probabilities)"]),
        (lake_spec(reward_schedule=[2, 0, 0]), ["dynamics (rewards)"]),
        (lake_spec({"dfa": never("hole | goal")}), ["property"]),
        (lake_spec() | {"initial": [0, 1]}, ["start states"]),
        (lake_spec() | {"label_fn": lambda s: ["hole"] * (s == 4)}, ["labels"]),
        (lake_spec() | {"label_fn": lambda s: ["wet"] * (s == 4)}, ["labels"]),
        (
            lake_spec({"dfa": never("goal"), "label_fn": lambda s: ["wet"] * (s == 4)}),
            ["labels", "property"],
        ),
    ],
)
def test_staleness_names_the_part_that_changed(spec, stale):
    report = verify(solved(lake_spec()), spec)
    assert (report.stale, report.ok) == (stale, not stale)
