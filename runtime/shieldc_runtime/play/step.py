"""The step of a shield, as pure functions over arrays with one row for each episode."""

from typing import NamedTuple

import numpy as np

from shieldc_runtime.core.compiled import Compiled
from shieldc_runtime.core.guarantees import Memory
from shieldc_runtime.core.records import Bools, Floats, Ints


class Carry(NamedTuple):
    """The state of some episodes, a row for each. Where `ok` is false, the rest means nothing."""

    state: Ints
    automaton_state: Ints
    product_state: Ints
    letter: Ints  # the last one that the monitor read
    allowed: Bools  # [n, A]
    violated: Bools
    cut_short: Bools  # by the guarantee
    ok: Bools
    memory: Memory


def start(shield: Compiled, states: Ints) -> Carry:
    """Begin episodes. One is not `ok` if its start is unknown or loses."""
    known = np.clip(states, 0, shield.n_states - 1).astype(np.int64)
    product = shield.product_at_start(known)
    allowed, memory = shield.guarantee.begin(shield, product)
    letters, no = shield.step_tables.state_letters[known], np.zeros(len(states), bool)
    ok = (known == states) & shield.can_start(product)
    return Carry(known, product // shield.n_states, product, letters, allowed, no, no, ok, memory)


def advance(
    shield: Compiled, carry: Carry, actions: Ints, states: Ints, rewards: Floats, terminated: Bools
) -> Carry:
    """Follow one step of each episode, whose action the caller has checked against its mask.

    An episode stops being `ok` if the model lacks its step, or an ending that leaves a debt.
    """
    model, guarantee, tables = shield.model, shield.guarantee, shield.step_tables
    outcomes = model.match(carry.state * shield.n_actions + actions, states, rewards, terminated)
    ok = carry.ok & (outcomes >= 0)
    if not ok.all():
        states, outcomes = np.where(ok, states, 0), np.maximum(outcomes, 0)
    if tables.unlabelled_states is not None:
        states = tables.successors.first_targets[outcomes].astype(np.int64)
    letters = model.letters_at(outcomes, states)
    before = carry.automaton_state
    after = tables.transitions.take(before * tables.n_letters + letters).astype(np.int64)
    product = after * shield.n_states + states
    allowed, memory = guarantee.proceed(shield, carry.memory, actions, product)
    violated, cut_short = carry.violated, carry.cut_short
    if tables.masks is None:
        violated = shield.violates(before, letters, states, terminated)
        cut_short = ~terminated & (guarantee.has_expired(memory) | ~allowed.any(axis=1))
    if terminated.any():
        allowed[terminated] = False
        ok &= ~terminated | model.absorbs(states, terminated) | ~shield.leaves_debt(before, letters)
    return Carry(states, after, product, letters, allowed, violated, cut_short, ok, memory)
