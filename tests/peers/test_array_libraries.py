"""The pure functions, with the arrays of JAX and torch."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch

from tests.runtime.play.walks import KINDS, follow, shield_of

pytestmark = pytest.mark.peers
STEPS = 30_000


@pytest.mark.parametrize("kind", KINDS)
def test_masks_are_an_episodes(kind):
    assert np.array_equal(*follow(kind, np, STEPS, 300))
    assert np.array_equal(*follow(kind, torch, STEPS, 300))
    ours, expected = follow(kind, jnp, STEPS, 300, lambda call: jax.jit(jax.vmap(call)))
    assert not (ours & ~expected).any()
    assert (ours != expected).mean() <= (0 if shield_of(kind).risk is None else 0.01)


def test_in_float32_prices_are_rounded_up_and_allowances_down():
    shield = shield_of("horizon")
    tables = shield.functional(jnp)._tables
    prices, exact = np.asarray(tables["prices"]), shield.guarantee.price_tables(shield).prices
    assert prices.dtype == np.float32
    assert (prices >= exact).all()
    assert (prices != exact).any()
    assert (np.asarray(tables["allowances"]) <= np.maximum(0.3 - shield.risk_bound, 0)).all()


def test_a_wide_integer_does_not_wrap_round(lake):
    assert not lake.functional(jnp).start(np.int64(2**32)).ok


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int8, torch.int16])
def test_narrow_actions_are_numbers_and_not_a_mask(lake, dtype):
    functions, states = lake.functional(torch), torch.full((4,), 8, dtype=dtype)
    for actions in ([1, 1, 1, 1], [0, 1, 2, 3]):
        after = functions.advance(
            functions.start(states), torch.tensor(actions, dtype=dtype), states
        )
        wide = functions.advance(
            functions.start(states.long()), torch.tensor(actions), states.long()
        )
        assert after.ok.tolist() == wide.ok.tolist()
    edge = torch.full((4,), 16, dtype=dtype)
    after = functions.advance(functions.start(edge), torch.ones(4, dtype=dtype), edge)
    assert not lake.safe_actions[16, 1]
    assert not after.ok.any()
