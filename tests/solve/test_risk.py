from copy import copy
from dataclasses import replace
from fractions import Fraction
from functools import cache

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from benchmarks.models import Simulator
from benchmarks.specs import SPECS, avoiding, lake_spec, solved
from shieldc import SpecError, diff, simulate, summarize, synthesize, verify
from shieldc.solve import risk
from shieldc_runtime import (
    Dynamics,
    LosingStateError,
    ModelMismatchError,
    PostposedLTLShield,
    PreemptiveLTLShield,
    VectorShield,
    load,
)
from tests.helpers import SimulatorEnv, TableEnv, cli, moves, prices
from tests.oracles import games, solved_within
from tests.runtime.envs.trajectories import assert_same_trajectories

HORIZONS = st.none() | st.integers(1, 6)


def exact_expectations(game, values):
    """For each product state, the least expectation of `values`, in rational numbers."""
    graph = game.product()
    value = dict(zip(graph, map(Fraction, values), strict=True)) | {"safe": 0, "violation": 1}

    def expected(row):
        return sum(Fraction(p) * value[to] for p, to in row) / sum(Fraction(p) for p, _ in row)

    return [
        1 if q in game.accepting else min(map(expected, filter(None, rows)), default=1)
        for (q, _), rows in graph.items()
    ]


@given(games(5))
def test_the_bound_is_exactly_inductive_and_is_the_fixed_point(either_kernel, game):
    shield = solved(game.spec(risk=0.5), game.env())
    assert verify(shield, allow_losing_starts=True).ok
    assert np.array_equal(shield.risk_bound == 0, shield.winning_region)
    for bound, expected in zip(
        shield.risk_bound, exact_expectations(game, shield.risk_bound), strict=True
    ):
        assert bound - 1e-9 <= expected <= Fraction(bound)


@given(games(5), st.integers(1, 6))
def test_with_a_horizon_it_is_the_exact_value_rounded_up(either_kernel, game, horizon):
    shield = solved_within(game, horizon, risk=0.5)
    assert verify(shield, allow_losing_starts=True).ok
    exact = [int(q in game.accepting or not any(rows)) for (q, _), rows in game.product().items()]
    for bounds in shield.guarantee.bounds:
        assert all(b - 1e-12 <= e <= Fraction(b) for b, e in zip(bounds, exact, strict=True))
        exact = exact_expectations(game, exact)


def worst_case(game, shield, steps):
    """The greatest probability of failure within `steps`, over all that the shield permits."""
    episodes = {}

    def note(episode):
        key = episode.product_state, episode.allowance, episode.memory[1]
        episodes[key] = episode
        return key

    @cache
    def value(key, steps):
        episode, worst = episodes[key], 0.0
        for action in np.flatnonzero(episode.mask()):
            total = 0.0
            outcomes = [entry for entry in game.table[episode.state][action] if entry[0]]
            verdicts = game.successors(episode.automaton_state, episode.state, action)
            for (p, target, reward, ended), (_, to) in zip(outcomes, verdicts, strict=True):
                after = copy(episode)
                after.advance(action, target, reward, ended)
                assert after.violated == (to == "violation")
                stuck = not ended and not any(e[0] for row in game.table[target] for e in row)
                if after.violated or stuck:
                    total += p
                elif not after.over and steps > 1:
                    total += p * value(note(after), steps - 1)
            worst = max(worst, total)
        return worst

    return value(note(shield.start(0)), steps)


@settings(max_examples=150)
@given(games(3), HORIZONS, st.sampled_from([0.05, 0.3, 0.7]))
def test_no_permitted_policy_exceeds_the_risk(game, horizon, limit):
    shield = solved_within(game, horizon, risk=limit)
    assume(shield.can_start(shield.product_at_start(shield.model.starts)).all())
    assert worst_case(game, shield, 6) <= limit + 1e-12


@pytest.mark.slow
def test_a_policy_that_seeks_violations_uses_most_of_the_risk_and_no_more():
    shield = synthesize(SPECS / "lake_risk.yaml")
    assert summarize(shield).warnings == []
    env = PreemptiveLTLShield(gym.make("FrozenLake-v1", max_episode_steps=300), shield)
    env.reset(seed=0)
    falls = goals = 0
    for _ in range(1500):
        state, info = env.reset()
        terminated = truncated = False
        while not (terminated or truncated):
            dearest = np.where(info["action_mask"], prices(shield, state), -1).argmax()
            state, reward, terminated, truncated, info = env.step(dearest)
        falls, goals = falls + info["shield_violated"], goals + reward
    assert 0.6 * 0.2 < falls / 1500 < 0.2 + 3 * (0.2 * 0.8 / 1500) ** 0.5
    assert goals > 0


@given(games(8))
def test_zero_risk_gives_the_zero_risk_masks(game):
    shield = solved(game.spec(risk=0), game.env())
    assert np.array_equal(shield.can_start(slice(None)), shield.winning_region)
    for state in np.flatnonzero(shield.winning_region).tolist():
        assert np.array_equal(prices(shield, state) <= 0, shield.safe_actions[state])


def test_a_risk_too_small_for_a_float_is_not_zero():
    table = moves([[0], [1]], [[0], [0]], [[0], [0]], [[3], [3]])
    for state in (1, 2):
        table[state] = [[(1.0, 0, 0, False), (1e-300, state + 1, 0, False)]] * 2
    for keys in ({}, {"horizon": 5}):
        episode = solved(avoiding(3, risk=0, **keys), TableEnv(table)).start(0)
        assert episode.mask().tolist() == [True, False]


def test_the_mass_tolerance_does_not_leak_into_the_bound():
    loop = 1 - 2e-6
    row = [(1e-7, 2, 0, False), (1e-6, 3, 0, False)]  # with the loop, 9e-7 short of 1
    table = [[[(loop, 1, 0, False), *row]], [[(loop, 0, 0, False), *row]], *moves([[2]], [[3]])]
    bound = solved(avoiding(3, risk=0.95), TableEnv(table)).risk_bound[0]
    assert 10 / 11 <= bound <= 10 / 11 + 1e-6


def test_a_slow_random_walk_is_solved_closely():
    walk = moves([[0]], *[[[state - 1, state + 1]] for state in range(1, 400)], [[400]])
    bound = solved(avoiding(400, risk=0.9), TableEnv(walk)).risk_bound[:401]
    assert np.all((bound >= np.arange(401) / 400) & (bound < np.arange(401) / 400 + 1e-6))


@pytest.mark.parametrize("sweeps", [1, 2, 7, 15, 21, 22, 30])
def test_the_bound_is_sound_wherever_the_work_stops(monkeypatch, sweeps):
    spec = lake_spec(map_name="8x8") | {"risk": 0.01}
    settled = solved(spec)
    monkeypatch.setattr(risk, "_FIRST_SWEEPS", sweeps)
    monkeypatch.setattr(risk, "improve_by_policies", lambda *_: False)
    monkeypatch.setattr(risk.limits, "RISK_SWEEPS", 0)
    rough = solved(spec)
    assert verify(rough).ok
    assert (rough.risk_bound >= settled.risk_bound - 1e-12).all()
    assert rough.risk_bound[18] > settled.risk_bound[18]
    between = (rough.risk_bound[18] + settled.risk_bound[18]) / 2
    with pytest.raises(LosingStateError, match="may still be loose"):
        synthesize(spec | {"initial": 18, "risk": float(between)}, probe_steps=0)


@pytest.mark.parametrize("horizon", [None, 20])
def test_verify_catches_a_bound_that_is_too_low(horizon):
    shield = solved(lake_spec() | {"risk": 0.2, "horizon": horizon})
    for state, fault in [(6, "not inductive"), (21, "below 1 at a violation")]:
        bounds = shield.guarantee.bounds.copy()
        bounds[-1, state] *= 1 - 1e-9
        assert fault in " ".join(
            verify(replace(shield, guarantee=replace(shield.guarantee, bounds=bounds))).faults
        )


LEAKY = [[[(0.999, 0, 0, False), (0.001, 1, 0, False)]], *moves([[1]])]


def test_a_losing_start_is_told_which_risk_or_horizon_works():
    with pytest.raises(LosingStateError, match=r"`risk: 0\.393` would work"):
        synthesize(lake_spec() | {"initial": 6})
    synthesize(lake_spec() | {"initial": 6, "risk": 0.393})
    with pytest.raises(LosingStateError, match=r"takes a horizon.*`horizon: 10`") as refusal:
        synthesize(avoiding(1, risk=0.01), TableEnv(LEAKY))
    assert "loose" not in str(refusal.value)
    synthesize(avoiding(1, risk=0.01, horizon=10), TableEnv(LEAKY))


def test_the_wrapper_truncates_at_the_horizon_a_violation_and_a_dead_end():
    def last_step(table, **keys):
        env = PostposedLTLShield(
            TableEnv(table), solved(avoiding(2, risk=0.9, **keys), TableEnv(table))
        )
        for seed in range(20):
            first, steps, truncated = env.reset(seed=seed)[1], 0, False
            while not truncated and steps < 5:
                _, _, _, truncated, info = env.step(0)
                steps += 1
            assert {k: type(v) for k, v in first.items()} == {k: type(v) for k, v in info.items()}
            if truncated:
                yield steps, info["shield_violated"], info["action_mask"].any()

    assert set(last_step(moves([[0]], [[1]], [[2]]), horizon=3)) == {(3, False, True)}
    assert set(last_step(moves([[1, 2]], [[1]], [[2]]))) == {(1, True, False)}
    assert set(last_step(moves([[1, 3]], [[1]], [[2]], [[]]))) == {(1, False, False)}


def test_attach_checks_the_probabilities():
    shield = solved(lake_spec() | {"risk": 0.2})
    PreemptiveLTLShield(gym.make("FrozenLake-v1", reward_schedule=(1, -1, -2)), shield)
    for kwargs in ({"success_rate": 0.34}, {"is_slippery": False}):
        with pytest.raises(ModelMismatchError, match="with probability"):
            PreemptiveLTLShield(gym.make("FrozenLake-v1", **kwargs), shield)


@pytest.mark.slow
@pytest.mark.parametrize("autoreset", [AutoresetMode.SAME_STEP, AutoresetMode.DISABLED])
@settings(max_examples=40)
@given(games(3), HORIZONS, st.sampled_from(["product", "dict"]))
def test_the_vector_shield_follows_the_single_one(autoreset, game, horizon, observation):
    shield = solved_within(game, horizon, risk=0.9)
    assume(shield.can_start(shield.product_at_start(shield.model.starts)).all())
    assert_same_trajectories(
        lambda: gym.wrappers.TimeLimit(game.env(), 7),
        shield, SyncVectorEnv, autoreset, "random", observation=observation,
    )  # fmt: skip


@pytest.mark.parametrize("vector", [SyncVectorEnv, AsyncVectorEnv])
@pytest.mark.parametrize("autoreset", AutoresetMode)
def test_a_lane_that_the_shield_ends_is_really_reset(vector, autoreset):
    shield = solved(lake_spec(is_slippery=False) | {"risk": 0, "horizon": 3})
    make = lambda: gym.make("FrozenLake-v1", is_slippery=False)  # noqa: E731
    assert_same_trajectories(make, shield, vector, autoreset, "random", steps=100)
    envs = VectorShield(vector([make], autoreset_mode=AutoresetMode.SAME_STEP), shield)
    envs.reset()
    assert [envs.step([2])[3][0] for _ in range(3)] == [False, False, True]
    assert envs.unwrapped.get_attr("s") == (0,)
    envs.close()


@pytest.mark.slow
def test_every_command_understands_them(folder):
    spec = SPECS / "lake_risk.yaml"
    assert "at most 0.2 an episode" in cli("synth", spec).stdout
    assert load("lake_risk.h5").risk_bound[6] == pytest.approx(11 / 28)
    assert cli("verify", "lake_risk.h5", "--spec", spec).exit_code == 0
    assert "probability at most 0.2" in cli("inspect", "lake_risk.h5").stdout
    assert "(price 0: allowed)" in cli("explain", "lake_risk.h5", "--state", 4).stdout
    result = cli("simulate", "lake_risk.h5", "--spec", spec)
    assert (result.exit_code, "promises at most 20%" in result.stdout) == (0, True)
    cli("plot", "lake_risk.h5", "-o", "risk.svg")
    assert "least risk" in (folder / "risk.svg").read_text()
    timid = solved(lake_spec() | {"risk": 0.01})
    assert diff(timid, "lake_risk.h5").allowed.count > 0
    assert verify(timid, lake_spec() | {"risk": 0.2}).stale == ["property (risk or horizon)"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"risk": 1}, "less than 1"),
        ({"risk": -0.1}, "greater than or equal to 0"),
        ({"risk": "1%"}, "expected a number"),
        ({"horizon": 5}, "Add one"),
        ({"risk": 0.1, "horizon": 0}, "greater than or equal to 1"),
        ({"risk": 0.1, "horizon": 10**6, "dfa": None, "ltl": "F[0:200] bad"}, "shorter horizon"),
        (
            {"risk": 0.1, "model": lambda env: Dynamics(2, 1, [0, 1, 2], [0, 1])},
            "needs probabilities",
        ),
    ],
)
def test_mistakes(keys, message):
    with pytest.raises(SpecError, match=message):
        solved(avoiding(1) | keys, TableEnv(LEAKY))


def test_a_wrapper_that_changes_actions_needs_a_model_of_its_own():
    sticky = gym.wrappers.StickyAction(gym.make("FrozenLake-v1"), 0.9)
    with pytest.raises(SpecError, match="StickyAction changes actions"):
        solved(lake_spec() | {"risk": 0.2}, sticky)


def test_a_simulator_with_other_probabilities_fails_the_probe_and_simulate():
    def leaking(p):
        return [[[(1 - p, 2, 0, True), (p, 1, 0, True)]], *moves([[1]], [[2]])]

    spec = avoiding(1, risk=0.02, model=lambda env: leaking(0.01), may_vary="table")
    shield = synthesize(spec, SimulatorEnv(leaking(0.01)))
    assert simulate(shield, spec, SimulatorEnv(leaking(0.01))).ok
    assert not simulate(shield, spec, SimulatorEnv(leaking(0.3))).ok
    with pytest.raises(ModelMismatchError, match="does not follow the model's probabilities"):
        synthesize(spec, SimulatorEnv(leaking(0.03)))


@pytest.mark.slow
@given(games(2))
def test_a_true_model_passes_the_test_of_frequencies(game):
    synthesize(game.spec(risk=0.5), game.env(), allow_losing_starts=True, probe_steps=500)


def least_risks(targets, chances):
    """Of a chain in which state 0 is bad and the last is safe."""
    size, width = targets.shape
    targets[0], targets[-1] = 0, size - 1
    indptr = np.arange(0, targets.size + 1, width)
    table = Dynamics(size, 1, indptr, targets.ravel(), np.tile(chances, size))
    shield = solved(avoiding(0, model=lambda env: table, risk=0.9), Simulator(table, size // 2))
    assert verify(shield).ok
    return shield.risk_bound[1 : size - 1]


@pytest.mark.parametrize("size", [3000, 30_000])
def test_a_long_fair_walk_gets_a_tight_bound(size):
    bounds = least_risks(np.arange(size)[:, None] + [-1, 1], [0.5, 0.5])
    ratios = bounds / (1 - np.arange(1, size - 1) / (size - 1))
    assert 1 <= ratios.min() <= ratios.max() < 1 + 1e-5


@pytest.mark.parametrize("is_ring", [True, False])
def test_rare_exits_get_a_tight_bound(is_ring):
    size, rare = 4000, 1e-7
    inside = np.random.default_rng(0).integers(size - 2, size=(size, 2))
    if is_ring:
        inside = (np.arange(size)[:, None] + [-2, 0]) % (size - 2)
    targets = np.column_stack([1 + inside, np.zeros(size, int), np.full(size, size - 1)])
    bounds = least_risks(targets, [0.5 - 5 * rare, 0.5 - 5 * rare, rare, 9 * rare])
    assert 0.1 <= bounds.min() <= bounds.max() < 0.1 * (1 + 1e-5)
