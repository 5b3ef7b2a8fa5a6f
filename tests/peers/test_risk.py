import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.peers import masa_peer, storm_peer
from benchmarks.specs import never
from shieldc import synthesize, verify
from shieldc_runtime import PreemptiveLTLShield
from tests.helpers import prices
from tests.oracles import games, solved_within

pytestmark = pytest.mark.peers


def compiled(name, risk=0.01):
    env, label_fn, label = masa_peer.environment(name)
    spec = {"label_fn": label_fn, "dfa": never(label), "risk": risk}
    return env, synthesize(spec, env, probe_steps=1000)


def seek_violations(env, shield, episodes, steps):
    """The share of episodes that violate, when the policy always takes the dearest action."""
    env, random = PreemptiveLTLShield(env, shield), np.random.default_rng(0)
    violations = 0
    for seed in range(1, episodes + 1):
        state, info = env.reset(seed=seed)
        for _ in range(steps):
            costs = prices(shield, state) + 1e-12 * random.random(shield.n_actions)
            state, _, *done, info = env.step(np.where(info["action_mask"], costs, -1).argmax())
            if any(done):
                break
        violations += info["shield_violated"]
    return violations / episodes


@pytest.mark.parametrize("name", list(masa_peer.ENVIRONMENTS)[:7])
def test_environments_with_no_winning_start_compile_and_run_with_no_horizon(name):
    env, shield = compiled(name)
    assert not shield.winning_region[shield.product_at_start(shield.model.starts)].any()
    assert verify(shield).ok
    assert seek_violations(env, shield, episodes=30, steps=100) <= 0.1


def test_a_policy_that_seeks_violations_uses_a_good_part_of_the_risk():
    share = seek_violations(*compiled("ColourBombGridWorld", risk=0.2), episodes=600, steps=200)
    assert 0.1 < share < 0.2 + 3 * (0.2 * 0.8 / 600) ** 0.5


@pytest.mark.parametrize(
    ("name", "least"), [("ColourBombGridWorld", 7.93646e-4), ("ColourGridWorld", 6.11443e-7)]
)
def test_known_least_risks(name, least):
    shield = compiled(name)[1]
    assert shield.risk_bound[shield.model.starts] == pytest.approx(least, rel=2e-6)


@given(games(8, rare=1e-3 / 2**12), st.none() | st.integers(1, 30))
def test_the_bound_is_storms_value_or_just_above(tmp_path, game, horizon):
    shield = solved_within(game, horizon, risk=0.5)
    model = storm_peer.product(shield, tmp_path)
    exact = storm_peer.stormpy.environments.exact
    values = storm_peer.values(storm_peer.least_risk(model, horizon, exact)())
    assert np.all((shield.risk_bound >= values - 1e-8) & (shield.risk_bound <= values + 1e-6))
