"""Every way of asking a successor set where an outcome leads gives the same answer."""

import numpy as np
import pytest

from shieldc_runtime import load
from tests.helpers import ROOT


@pytest.mark.parametrize("name", ["format2_lake_risk", "format2_pendulum"], ids=["listed", "boxes"])
def test_membership_is_that_of_the_listed_states(name):
    sets = load(ROOT / f"tests/fixtures/{name}.h5").model.dynamics
    states = np.arange(sets.n_states)
    enabled = np.flatnonzero(sets.enabled())
    for choice in np.random.default_rng(0).choice(enabled, 5):
        outcomes = np.arange(*sets.indptr[choice : choice + 2])
        found = sets.find(
            np.full(len(states), choice), states, lambda tried, _: np.ones(len(tried), bool)
        )
        assert set(states[found >= 0]) == set(sets.listed(outcomes)[1])
        for outcome in outcomes.tolist():
            expected = sets.listed(np.array([outcome]))[1].tolist()
            assert sets.first_targets[outcome] == min(expected)
            assert states[sets.contain(sets.arrays, outcome, states)].tolist() == expected
            assert [s for s in range(-1, len(states) + 1) if sets.leads_to(outcome, s)] == expected
