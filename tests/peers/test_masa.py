import numpy as np
import pytest

from benchmarks.peers import masa_peer
from benchmarks.specs import SPECS, deadline, never, solved
from shieldc import SpecError, synthesize
from shieldc_runtime import PostposedLTLShield

pytestmark = pytest.mark.peers


def assert_same_tables(env, label_fn, dfa):
    ours = solved({"label_fn": label_fn, "dfa": dfa}, env)
    theirs = masa_peer.shielded(env, label_fn, dfa)
    assert np.array_equal(ours.winning_region, theirs.winning_region)
    assert np.array_equal(ours.safe_actions, theirs.safe_actions)
    return ours


@pytest.mark.parametrize("name", masa_peer.ENVIRONMENTS)
def test_tables_equal_masas(name):
    env, label_fn, label = masa_peer.environment(name)
    assert_same_tables(env, label_fn, never(label))
    assert_same_tables(env, label_fn, deadline(label, f"(!{label})", 3))


@pytest.mark.parametrize("slip", [0, 0.1])
@pytest.mark.parametrize("steps", [4, 20, 70])
def test_tables_equal_masas_with_a_deadline(slip, steps):
    env, label_fn, _ = masa_peer.environment("ColourBombGridWorldV2", slip_prob=slip)
    assert assert_same_tables(env, label_fn, deadline("bomb", "medic", steps)).winning_region.any()


@pytest.mark.parametrize(
    ("name", "kwargs", "states", "winning", "safe", "starts_win"),
    [
        ("ColourBombGridWorld", {"slip_prob": 0}, 81, 81, 390, True),
        ("BridgeCrossing", {}, 400, 140, 700, False),
        ("MiniPacman", {}, 9248, 6150, 25326, True),
    ],
)
def test_known_values(name, kwargs, states, winning, safe, starts_win):
    env, label_fn, label = masa_peer.environment(name, **kwargs)
    spec = {"label_fn": label_fn, "dfa": never(label)}
    shield = synthesize(spec, env, allow_losing_starts=True, probe_steps=2000)
    assert (shield.n_states, shield.winning_region.sum()) == (states, winning)
    assert shield.safe_actions.sum() == safe
    assert shield.winning_region[shield.model.starts].all() == starts_win


def test_array_observations_through_a_state_fn():
    from masa.envs.discrete import mini_pacman_with_coins as coins

    shield = synthesize(SPECS / "masa/mini_pacman_with_coins.yaml", probe_steps=1000)
    env = PostposedLTLShield(coins.MiniPacmanWithCoins(), shield, state_fn=coins.safety_abstraction)
    env.action_space.seed(0)
    env.reset(seed=1)
    for _ in range(2000):
        observation, _, terminated, _, _ = env.step(env.action_space.sample())
        assert not coins.label_fn(observation["orig"])
        if terminated:
            env.reset()


def test_pacmans_exit_cannot_dodge_a_deadline():
    env, label_fn, _ = masa_peer.environment("MiniPacman")
    with pytest.raises(SpecError, match="could end with the property unmet"):
        synthesize({"label_fn": label_fn, "ltl": "F[0:60] food", "risk": 0.01}, env)
