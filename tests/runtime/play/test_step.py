import numpy as np
from hypothesis import assume, given
from hypothesis import strategies as st

from shieldc_runtime import ModelMismatchError
from shieldc_runtime.play import step
from tests.oracles import games, solved_within

GUARANTEES = st.sampled_from([(None, None), (0.9, None), (0.9, 4)])
FIELDS = ("state", "automaton_state", "product_state", "letter", "violated", "cut_short")


@given(games(8), GUARANTEES, st.randoms(use_true_random=False))
def test_the_scalar_episode_is_the_pure_step(game, guarantee, random):
    shield = solved_within(game, guarantee[1], risk=guarantee[0])
    carry = step.start(shield, np.array([0, -1, shield.n_states]))
    assert carry.ok.tolist() == [shield.can_start(shield.product_starts[0]), False, False]
    assume(carry.ok[0])
    carry, episode, env = step.start(shield, np.array([0])), shield.start(0), game.env()
    env.reset(seed=0)
    for _ in range(30):
        action = random.choice(np.flatnonzero(episode.mask()))
        state, reward, terminated, _, _ = env.step(action)
        if random.random() < 0.05:
            state = random.randrange(-1, shield.n_states + 1)
        arrays = (np.array([value]) for value in (action, state, reward, terminated))
        carry = step.advance(shield, carry, *arrays)
        try:
            episode.advance(action, state, reward, terminated)
        except ModelMismatchError:
            assert not carry.ok[0]
            return
        assert carry.ok[0]
        assert [getattr(carry, name)[0] for name in FIELDS] == [
            getattr(episode, name) for name in FIELDS
        ]
        np.testing.assert_equal(
            [part[0] for part in (carry.allowed, *carry.memory)], [episode.allowed, *episode.memory]
        )
        if episode.over or state != env.state:
            return
