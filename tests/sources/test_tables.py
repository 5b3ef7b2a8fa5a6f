"""Tables and arguments in the forms that people have them in."""

import gymnasium as gym
import numpy as np
import pytest
from scipy import sparse

from benchmarks.specs import avoiding, lake_spec
from shieldc import SpecError, simulate, synthesize, verify
from shieldc_runtime import (
    ArgumentError,
    LosingStateError,
    ModelMismatchError,
    PostposedLTLShield,
    VectorShield,
    load,
)
from tests.helpers import SimulatorEnv, TableEnv, moves

LINE = moves([[0], [1]], [[0, 1], [2]], [[1], [2, 3]], [[2], [3]])


def dense(table=LINE):
    array = np.zeros((len(table), len(table[0]), len(table)))
    for state, action in np.ndindex(array.shape[:2]):
        for chance, target, _, _ in table[state][action]:
            array[state, action, target] += chance
    return array


def with_p(table, played=LINE, start=2):
    env = TableEnv(played, start)
    env.P = table
    return env


def compiled(env, **keys):
    return synthesize(avoiding(0, **keys), env, probe_steps=200)


@pytest.mark.parametrize(
    "form",
    [
        lambda p: p,
        lambda p: p.astype(np.float32),
        lambda p: p.tolist(),
        lambda p: p.swapaxes(0, 1),
        lambda p: list(p.swapaxes(0, 1)),
        lambda p: dict(enumerate(p.swapaxes(0, 1))),
        lambda p: [sparse.csr_matrix(matrix) for matrix in p.swapaxes(0, 1)],
        lambda p: np.array([sparse.dok_array(matrix) for matrix in p.swapaxes(0, 1)] + [0], object)[
            :2
        ],
    ],
)
def test_matrices_give_the_same_model(form):
    expected, env = compiled(TableEnv(LINE, 2)), with_p(form(dense()))
    for shield in compiled(env), compiled(SimulatorEnv(LINE, 2), model=lambda _: form(dense())):
        assert np.array_equal(shield.safe_actions, expected.safe_actions)
        assert shield.hashes["probabilities"] == expected.hashes["probabilities"]
        PostposedLTLShield(env, shield)


@pytest.mark.parametrize(
    ("table", "played", "message"),
    [
        (dense(square := moves([[0], [0]], [[1], [1]])), square, "could be"),
        (dense().swapaxes(1, 2), LINE, r"shape \(4, 4, 2\) but must be"),
        (np.ones((3, 3, 3)), LINE, "no transition table, add `explore"),
        ([sparse.eye_array(3)] * 2, LINE, r"2 sparse matrices of shape \(4, 4\)"),
        (dense() * 0.99, LINE, "sum to 0.99.*an outcome may be missing"),
    ],
)
def test_unclear_matrices_are_refused(table, played, message):
    with pytest.raises(SpecError, match=message):
        compiled(with_p(table, played, 1))


class Mirror(gym.ActionWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.P = [actions[::-1] for actions in LINE]

    def action(self, action):
        return 1 - action


def test_a_wrappers_own_table_describes_it():
    shield = compiled(Mirror(TableEnv(LINE, 2)))
    assert shield.safe_actions[1].tolist() == [True, False]
    assert simulate(shield, avoiding(0), Mirror(TableEnv(LINE, 2)), episodes=2).ok
    with pytest.raises(ModelMismatchError, match="inside Mirror"):
        PostposedLTLShield(TableEnv(LINE, 2), shield)
    stale = Mirror(TableEnv(LINE, 2))
    stale.P = list(LINE)
    with pytest.raises(ModelMismatchError, match="does not lie inside"):
        PostposedLTLShield(stale, shield)
    stale.P = stale.env.P
    with pytest.raises(SpecError, match="Mirror changes actions"):
        compiled(stale)


def test_a_p_that_is_no_table_is_passed_over():
    env = gym.Wrapper(TableEnv(LINE, 2))
    for env.P in (0.5, np.eye(2)):
        assert compiled(env).digest == compiled(TableEnv(LINE, 2)).digest


@pytest.mark.parametrize("steps", [0, 100])
def test_tiles_are_refused_where_a_wrapper_numbers_the_states_anew(steps):
    class Turned(gym.ObservationWrapper):
        def observation(self, state):
            return 15 - state

    env = Turned(gym.make("FrozenLake-v1"))
    rows = [env.unwrapped.P[15 - state].values() for state in range(16)]
    env.P = [[[(p, 15 - t, r, e) for p, t, r, e in own] for own in row] for row in rows]
    with pytest.raises(SpecError, match="Turned changes observations"):
        synthesize(lake_spec(), env, probe_steps=steps)


def ending(target, seen):
    """From 2, action 1 ends the episode in state `seen`, for which the table has `target`."""
    played, table = ([[list(own) for own in actions] for actions in LINE] for _ in range(2))
    played[2][1], table[2][1] = [(1.0, seen, 1.0, True)], [(1.0, target, 1.0, True)]
    return with_p(table, played)


@pytest.mark.filterwarnings("ignore:.*observation")
@pytest.mark.parametrize(("target", "seen"), [(-1, 3), (-1, -1), (None, 2), (-1, 1)])
def test_an_ending_may_have_a_placeholder(target, seen, tmp_path):
    compiled(ending(target, seen)).save(tmp_path / "a.h5")
    shield = load(tmp_path / "a.h5")
    assert shield.safe_actions[1:3].tolist() == [[False, True], [True, True]]
    assert verify(shield, avoiding(0), ending(target, seen)).ok
    env = PostposedLTLShield(ending(target, seen), shield)
    envs = VectorShield(gym.vector.SyncVectorEnv([lambda: ending(target, seen)]), shield)
    env.reset(), envs.reset()
    assert env.step(1)[:3] == tuple(value[0] for value in envs.step([1])[:3]) == (1, 1, True)
    pure = shield.functional(np)
    assert [bool(pure.advance(pure.start(2), 1, s, 1, True).ok) for s in (seen, 0)] == [True, False]


def test_a_placeholder_cannot_hide_a_label():
    with pytest.raises(ModelMismatchError, match="needs its real target"):
        compiled(ending(-1, 0))
    with pytest.raises(SpecError, match="placeholder"):
        compiled(ending(-1, 3), transition_label_fn=lambda *step: ())
    with pytest.raises(SpecError, match="targets must be states"):
        compiled(ending(4, 4))
    with pytest.raises(SpecError, match="targets must be states"):
        compiled(with_p([[[(1.0, -1, 0, False)]] * 2] * 4))


def with_rest(stay, slip):
    rest = 1 - stay - slip
    return with_p([[[*own, (rest, 0, 0.0, False)] for own in actions] for actions in LINE])


def test_rounding_below_zero_is_zero_and_above_it_is_pointed_at():
    expected = compiled(TableEnv(LINE, 2)).hashes["support"]
    for kind in (float, np.float32):
        assert (
            compiled(with_rest(kind(0.9), np.nextafter(1 - kind(0.9), kind(1)))).hashes["support"]
            == expected
        )
    with pytest.raises(LosingStateError, match=r"only through tiny.*state 2.*state 0.*5.6e-17"):
        compiled(with_rest(0.7, 0.3))
    with pytest.raises(SpecError, match="not negative"):
        compiled(with_rest(0.9, 0.101))


@pytest.mark.parametrize("text", ["flase", "false", "True", "", "0"])
def test_text_is_no_boolean(text):
    def make(**kwargs):
        return gym.make("FrozenLake-v1", **kwargs)

    for env in (None, make):
        with pytest.raises(SpecError, match="is_slippery takes true or false"):
            synthesize(lake_spec(is_slippery=text), env)


def test_an_argument_that_may_be_text_or_boolean_takes_text():
    def make(mode: bool | str = False):
        return TableEnv(LINE, 2)

    synthesize(avoiding(0), make, env_kwargs={"mode": "auto"}, probe_steps=0)


def test_an_old_gym_environment_is_called_so(lake):
    class Old:
        def reset(self):
            return 0

        def step(self, action):
            return 0, 0.0, False, {}

    class HalfPorted(TableEnv):
        def step(self, action):
            return super().step(action)[:4]

    for env in (Old, Old(), HalfPorted(LINE, 2)):
        with pytest.raises(SpecError, match="old `gym`"):
            compiled(env)
    with pytest.raises(ArgumentError, match="old `gym`"):
        PostposedLTLShield(Old(), lake)


def test_a_start_that_the_probe_added_is_called_so():
    with pytest.raises(LosingStateError, match=r"(?s)not in `initial`.*a real reset.*allow-losing"):
        compiled(TableEnv(LINE, 0), initial=2)
