import copy
import pickle
from collections import Counter

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given

import shieldc_runtime as runtime
from benchmarks.specs import avoiding, lake_spec, never, solved
from shieldc_runtime import (
    LosingStateError,
    ModelMismatchError,
    PostposedLTLShield,
    PreemptiveLTLShield,
    UnsafeActionError,
    highest_score,
    random_safe,
)
from tests.helpers import SimulatorEnv, TableEnv, moves
from tests.oracles import games

BOTH = pytest.mark.parametrize("wrapper", [PreemptiveLTLShield, PostposedLTLShield])
FORK = moves([[1], [0], [0], [0]], [[1]] * 4)  # only action 0 is unsafe


def fork(wrapper=PostposedLTLShield, **options):
    env = wrapper(TableEnv(FORK), solved(avoiding(1), TableEnv(FORK)), **options)
    env.reset(seed=0)
    return env


def propose(env, random):
    if isinstance(env, PreemptiveLTLShield):
        return random.choice(np.flatnonzero(env.action_masks()))
    return random.integers(env.action_space.n)


@BOTH
@pytest.mark.parametrize(
    ("name", "env_id", "violates"),
    [
        ("lake", "FrozenLake8x8-v1", lambda reward, ended: ended and reward == 0),
        ("cliff", "CliffWalking-v1", lambda reward, ended: reward == -100),
        ("taxi", "Taxi-v4", lambda reward, ended: reward == -10),
    ],
)
def test_random_play_never_violates(wrapper, name, env_id, violates, request):
    env, random = wrapper(gym.make(env_id), request.getfixturevalue(name)), np.random.default_rng(0)
    env.reset(seed=0)
    for _ in range(5000):
        _, reward, terminated, truncated, _ = env.step(propose(env, random))
        assert not violates(reward, terminated)
        if terminated or truncated:
            env.reset()


@BOTH
@given(games(8))
def test_the_monitor_follows_the_oracle_and_never_accepts(wrapper, game):
    env = wrapper(game.env(), solved(game.spec(), game.env()))
    random, size = np.random.default_rng(0), len(game.table)
    q = game.step(0, game.state_labels[0])
    if not game.solve()[0][q * size]:
        with pytest.raises(LosingStateError):
            env.reset()
        return
    assert env.reset(seed=0)[0] == q * size
    for _ in range(30):
        observation, reward, terminated, _, info = env.step(propose(env, random))
        letter = game.state_labels[env.unwrapped.state] | ({"t"} if reward else set())
        q = game.step(q, letter)
        assert (observation, info["labels"]) == (q * size + env.unwrapped.state, letter)
        assert q not in game.accepting
        if terminated:
            break


def test_an_unsafe_action_raises_before_the_move_and_may_be_tried_again():
    env = fork(PreemptiveLTLShield)
    with pytest.raises(UnsafeActionError, match=r"Safe actions: \[1, 2, 3\]"):
        env.step(0)
    assert env.unwrapped.steps == 0
    assert env.step(1)[0] == 0


@BOTH
@pytest.mark.parametrize("action", [-1, 4, 1.0, "1", None, True, np.True_, np.array([1]), [1]])
def test_what_is_not_an_action(wrapper, action):
    env = fork(wrapper)
    with pytest.raises(ValueError, match="not an action"):
        env.step(action)
    assert env.unwrapped.steps == 0


@pytest.mark.parametrize("action", [np.int8(2), np.uint64(2), np.array(2)])
def test_numpy_actions(action):
    assert fork().step(action)[4]["shield_executed_action"] == 2


def test_info_has_the_same_keys_and_types_on_reset_and_step(taxi):
    env = PostposedLTLShield(gym.make("Taxi-v4"), taxi, mask_dtype=np.int8)
    first = env.reset(seed=0)[1]
    second = env.step(np.int64(5))[4]
    assert {k: type(v) for k, v in first.items()} == {k: type(v) for k, v in second.items()}
    assert (first["shield_proposed_action"], first["shield_intervened"]) == (-1, False)
    assert (second["shield_proposed_action"], second["shield_intervened"]) == (5, True)
    assert second["shield_executed_action"] == 0
    assert second["labels"] == {"south", "vertical"}
    assert np.array_equal(second["env_action_mask"], env.unwrapped.action_mask(env.unwrapped.s))
    assert env.action_masks()[env.action_space.sample(mask=second["action_mask"])]


def test_masks_are_fresh_and_tables_are_read_only():
    env = fork(replacement=lambda state, proposed, mask: mask.fill(True) or 1)
    env.step(0)[4]["action_mask"][:] = True
    env.action_masks()[:] = True
    assert env.action_masks().tolist() == [False, True, True, True]
    for table in (
        env.safe_actions,
        env.winning_region,
        pickle.loads(pickle.dumps(env.shield)).safe_actions,
    ):
        with pytest.raises(ValueError, match="read-only"):
            table[0] = True


def test_observation_modes(lake):
    def first(mode):
        env = PreemptiveLTLShield(gym.make("FrozenLake8x8-v1"), lake, observation=mode)
        observation = env.reset(seed=0)[0]
        assert observation in env.observation_space
        return env.observation_space, observation

    assert first(None) == first("product") == (gym.spaces.Discrete(128), 0)
    assert first("unchanged") == (gym.spaces.Discrete(64), 0)
    assert first("dict")[1].keys() == {"orig", "automaton", "action_mask"}
    with pytest.raises(ValueError, match="observation must be one of"):
        first("flat")


def test_the_end_of_an_episode():
    table = [[[(1, 0, 0, False)], [(1, 0, 0, True)]], *moves([[1], [1]])]
    env = PreemptiveLTLShield(
        gym.wrappers.TimeLimit(TableEnv(table), 1), solved(avoiding(1), TableEnv(table))
    )
    for action, mask in [(None, None), (0, [True, True]), (1, [False, False])]:
        if action is not None:
            env.reset()
            assert env.step(action)[4]["action_mask"].tolist() == mask
        for call in (env.action_masks, lambda: env.step(0)):
            with pytest.raises(RuntimeError, match="Reset"):
                call()


@pytest.mark.parametrize(
    ("real", "message"),
    [
        ((1, 1, 5, False), "leads to state 1"),
        ((1, 0, 5, True), "ending, but"),
        ((1, 0, 5.001, False), "reward 5.001"),
        ((1, 0, np.nan, False), "reward nan"),
        ((1, 7, 5, False), "leads to state 7"),
        ((1, 0.5, 5, False), "not a state"),
    ],
)
def test_a_step_outside_the_model_raises_and_needs_a_reset(real, message):
    table = [[[(1, 0, 5, False)]], [[(1, 1, -1, False)]]]
    shield = solved({"labels": {"x": {"reward": -1}}, "dfa": never("x")}, TableEnv(table))
    env = PreemptiveLTLShield(SimulatorEnv([[[real]], [[]]]), shield)
    env.reset()
    with pytest.raises(ModelMismatchError, match=message):
        env.step(0)
    with pytest.raises(RuntimeError, match="Reset"):
        env.step(0)


def test_with_terminal_ending_sooner_is_fine_and_going_on_is_not():
    dynamics = runtime.Dynamics(3, 1, [0, 2, 3, 4], [0, 1, 2, 2])
    spec = avoiding(2, model=lambda env: dynamics, terminal="end", initial=0)
    spec["labels"]["end"] = {"states": 1}
    shield = solved(spec, SimulatorEnv([[[]]] * 3))
    shield.start(0).advance(0, 0, terminated=True)
    shield.start(0).advance(0, 1, terminated=True)
    with pytest.raises(ModelMismatchError, match="going on"):
        shield.start(0).advance(0, 1)


def test_an_episode_with_no_environment(cliff):
    episode = cliff.start(36)
    assert episode.mask().tolist() == [True, False, True, True]
    with pytest.raises(UnsafeActionError):
        episode.advance(1, 36, -100)
    with pytest.raises(ValueError, match="reward="):
        episode.advance(0, 24)
    episode.advance(0, 24, np.float32(-1.0000001))
    assert episode.state == 24
    with pytest.raises(ModelMismatchError):
        episode.advance(0, 47, -1)
    with pytest.raises(RuntimeError, match="Reset"):
        episode.mask()
    with pytest.raises(ModelMismatchError, match="starts in state -1"):
        cliff.start(-1)


def test_a_losing_start_is_refused():
    with pytest.raises(LosingStateError, match="state 4"):
        solved(lake_spec()).start(4)


def executed(env, count):
    return [env.step(0)[4]["shield_executed_action"] for _ in range(count)]


def test_random_safe_is_uniform_and_has_its_own_generator():
    straight = executed(fork(replacement=random_safe(3)), 3000)
    assert all(900 < count < 1100 for count in Counter(straight).values())
    env = fork(replacement=random_safe(3))
    interrupted = executed(env, 10)
    env.reset(seed=0)
    env.step(1)
    assert interrupted + executed(env, 10) == straight[:20]


def test_highest_score():
    calls = []
    env = fork(replacement=highest_score(lambda state: calls.append(state) or [np.nan, 1, 2, 2]))
    env.step(1)
    assert (executed(env, 1), calls) == ([2], [0])


@pytest.mark.parametrize(
    ("replacement", "error"),
    [
        (lambda *_: 0, UnsafeActionError),
        (lambda *_: -1, ValueError),
        (lambda *_: None, ValueError),
        (highest_score(lambda _: [0, np.nan, 0, 0]), ValueError),
        (highest_score(lambda _: [0, 1]), ValueError),
    ],
)
def test_a_bad_replacement_is_caught_before_the_move(replacement, error):
    env = fork(replacement=replacement)
    with pytest.raises(error):
        env.step(0)
    assert env.unwrapped.steps == 0


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_goes_on_where_the_original_stood(clone):
    env = fork(replacement=random_safe(1))
    executed(env, 5)
    assert executed(clone(env), 20) == executed(env, 20)


def test_every_error_is_a_shield_error_and_pickles():
    for name in [name for name in runtime.__all__ if name.endswith("Error")]:
        error = pickle.loads(pickle.dumps(getattr(runtime, name)("text")))
        assert isinstance(error, runtime.ShieldError)
        assert str(error) == "text"
