"""A jitted rollout of the slippery lake. First: shieldc synth specs/frozen_lake_8x8.yaml"""

import gymnasium as gym
import jax
import jax.numpy as jnp

from shieldc_runtime import load

shield = load("frozen_lake_8x8.h5").functional(jnp)
tiles = gym.make("FrozenLake8x8-v1").unwrapped.desc.ravel()
HOLES, GOAL, MOVES = jnp.asarray(tiles == b"H"), 63, jnp.array([(0, -1), (1, 0), (0, 1), (-1, 0)])


def step(carry, key):
    choosing, slipping = jax.random.split(key)
    action = jax.random.categorical(choosing, jnp.where(shield.mask(carry), 0, -jnp.inf))
    move = MOVES[(action + jax.random.randint(slipping, (), -1, 2)) % 4]
    row, column = jnp.clip(jnp.array(jnp.divmod(carry.state, 8)) + move, 0, 7)
    state = row * 8 + column
    after = shield.advance(carry, action, state, terminated=HOLES[state] | (state == GOAL))
    restarted = jax.tree.map(
        lambda new, old: jnp.where(after.over, new, old), shield.start(0), after
    )
    return restarted, (HOLES[state], after.ok, state == GOAL)


@jax.jit
@jax.vmap
def rollout(key):
    return jax.lax.scan(step, shield.start(0), jax.random.split(key, 1000))[1]


falls, ok, goals = rollout(jax.random.split(jax.random.key(0), 64))
assert ok.all(), "the simulator left the shield's model"
print(f"violations: {falls.sum()}, goals: {goals.sum()}")
