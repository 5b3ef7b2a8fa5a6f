import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.specs import avoiding, lake_spec, never, solved
from shieldc import kernels, summarize, synthesize, verify
from shieldc.solve import sweeps
from shieldc.solve.game import Game
from shieldc.solve.safety import steps_to_violation
from shieldc_runtime import Dynamics
from tests.helpers import TableEnv, moves
from tests.oracles import games


@settings(max_examples=200)
@given(games(), st.sampled_from([-100, 0.7, 100]))
def test_agrees_with_the_set_based_oracle(either_kernel, monkeypatch, game, spare_sweeps):
    monkeypatch.setattr(sweeps, "_SPARE", spare_sweeps)
    shield = solved(game.spec(), game.env())
    winning, safe, fell = game.solve()
    assert np.array_equal(shield.winning_region, winning)
    assert np.array_equal(shield.safe_actions, safe)
    assert steps_to_violation(Game.of(shield.model, shield.monitor)).tolist() == fell


@pytest.mark.parametrize(
    ("entry_point", "kwargs", "label", "states", "winning", "safe"),
    [
        ("FrozenLake-v1", {}, {"tiles": "H"}, 16, 5, 8),
        ("FrozenLake-v1", {"success_rate": 1.0}, {"tiles": "H"}, 16, 12, 39),
        ("FrozenLake8x8-v1", {}, {"tiles": "H"}, 64, 28, 61),
        ("CliffWalking-v1", {}, {"reward": -100}, 48, 48, 152),
        ("Taxi-v4", {}, {"reward": -10}, 500, 500, 2032),
    ],
)
def test_known_values(entry_point, kwargs, label, states, winning, safe):
    shield = synthesize({"labels": {"x": label}, "dfa": never("x")}, entry_point, env_kwargs=kwargs)
    assert shield.n_states == states
    assert (shield.winning_region.sum(), shield.safe_actions.sum()) == (winning, safe)


def test_a_trap_that_is_safe_now_and_doomed_later_is_blocked():
    env = TableEnv(moves([[0], [1]], [[2], [2]], [[3], [2, 3]], [[3], [3]]))
    assert solved(avoiding(3), env).start(0).mask().tolist() == [True, False]


def test_the_rarest_outcome_counts():
    table = moves([[0], [0]], [[1], [1]])
    table[0][1].append((1e-300, 1, 0, False))
    assert solved(avoiding(1), TableEnv(table)).start(0).mask().tolist() == [True, False]


def test_a_deep_chain_loses_all_along():
    size = 300_000
    chain = Dynamics(size, 1, np.arange(size + 1), np.minimum(np.arange(size) + 1, size - 1))
    spec = avoiding(size - 1, model=lambda env: chain, state_fn=int, initial=0)
    assert not solved(spec, TableEnv(moves([[0]]))).winning_region.any()


def test_warns_when_no_ending_is_in_reach(either_kernel):
    assert "no ending in reach" in summarize(solved(lake_spec())).warnings[0]
    assert summarize(solved(lake_spec(map_name="8x8"))).warnings == []
    only_holes_end_it = lake_spec(desc=["SFF", "FFF", "FFH"])
    assert summarize(solved(only_holes_end_it)).warnings == []


@pytest.mark.parametrize(
    ("formula", "count"),
    [
        ("G !hole & !goal", 1),
        ("G !hole | goal", 1),
        ("G(!hole & !goal)", 0),
        ("!goal -> G !hole", 0),
    ],
)
def test_warns_of_a_guard_that_fell_outside_its_operator(formula, count):
    warnings = summarize(solved(lake_spec({"ltl": formula}, map_name="8x8"))).warnings
    assert sum("goal` is checked only at reset" in warning for warning in warnings) == count


def test_a_state_that_itself_violates_is_not_counted_as_winning():
    summary = summarize(solved(avoiding(1), TableEnv(moves([[0], [1]], [[0], [0]]))))
    assert (summary.winning_states, summary.safe_actions, summary.blocked_actions) == (1, 1, 1)
    by_hop = {"labels": {"bad": {"states": 1}, "hop": {"actions": 1}}, "ltl": "G(bad -> hop)"}
    assert summarize(solved(by_hop, TableEnv(moves([[0], [1]], [[0], [0]])))).winning_states == 2


def test_warns_when_nothing_is_blocked():
    shield = solved(lake_spec({"dfa": never("hole & goal")}))
    assert "nothing is blocked" in summarize(shield).warnings[0]
    assert "nothing is blocked" in summarize(solved(lake_spec({"ltl": "!hole"}))).warnings[0]


@pytest.mark.parametrize("seed", range(12))
def test_sweeps_over_some_blocks_and_on_all_cores_agree_with_the_work_list(monkeypatch, seed):
    monkeypatch.setattr(kernels, "_STEPS_WORTH_A_THREAD", 1)
    random, size = np.random.default_rng(seed), 20_000
    lengths = random.choice(4, 2 * size, p=[0.002, 0.5, 0.3, 0.198])
    lengths[-300 * (seed % 2) - 1 :] = 0
    sources = np.repeat(np.arange(2 * size) // 2, lengths)
    targets = np.clip(sources + random.integers(-90, 90, len(sources)), 0, size - 1)
    nearby = Dynamics(size, 2, np.append(0, lengths.cumsum()), targets)
    bad = random.choice(size, 100 * (seed + 1))
    spec = avoiding(*bad, model=lambda env: nearby, state_fn=int, initial=0)
    if seed % 3 == 0:
        spec |= {"dfa": None, "ltl": "G(bad -> G[1:2] !bad)"}
    shield = solved(spec, TableEnv(moves([[0], [0]])))
    depths = steps_to_violation(Game.of(shield.model, shield.monitor))
    violated = shield.monitor.accepting.repeat(size)
    assert np.array_equal(shield.winning_region, (depths == 0) & ~violated)
    assert verify(shield, allow_losing_starts=True).ok
