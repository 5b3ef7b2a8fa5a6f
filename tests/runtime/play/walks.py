"""Shields of every kind, and random walks through their models with the masks of `Episode`."""

from functools import cache
from typing import NamedTuple

import numpy as np

from benchmarks.specs import SPECS, lake_spec, solved
from specs.warehouse import Warehouse
from tests.grid.plants import Plant, cart, square

HOLE = {"ltl": "G !hole"}
KINDS = {
    "plain": lambda: solved(SPECS / "frozen_lake_8x8.yaml"),
    "reward": lambda: solved(SPECS / "cliff_walking.yaml"),
    "by state": lambda: solved(
        lake_spec({"ltl": "G(!hole & (edge -> X !edge))"}, is_slippery=False)
        | {"transition_label_fn": lambda s, a, t, r, e: ["edge"] * (s == 1 and a == 2)}
    ),
    "deadline": lambda: solved(SPECS / "lake_deadline.yaml"),
    "risk": lambda: solved(lake_spec(HOLE | {"risk": 0.2})),
    "horizon": lambda: solved(lake_spec(HOLE | {"risk": 0.3, "horizon": 12})),
    "variables": lambda: solved(
        {
            "state": {"stock": "env.stock", "day": "env.day"},
            "labels": {"out": {"info": "unserved"}},
            "ltl": "G !out",
            "risk": 0.2,
            "horizon": 6,
        },
        Warehouse(shelves=14),
    ),
    "grid": lambda: solved(square(70, "G(x < 0.8)"), Plant(cart)),
    "grid labels": lambda: solved(
        square(30, "G(push -> X !push) & G(x > -0.6)", labels={"push": {"actions": 2}}), Plant(cart)
    ),
}


class Walk(NamedTuple):
    """A row for each call: a start where the action is -1, and else a step."""

    actions: np.ndarray
    states: np.ndarray
    rewards: np.ndarray
    ends: np.ndarray
    infos: np.ndarray  # as bits
    masks: np.ndarray  # afterwards
    violated: np.ndarray


@cache
def shield_of(kind):
    return KINDS[kind]()


@cache
def walk(kind, length):
    shield, random, rows, episode = shield_of(kind), np.random.default_rng(0), [], None
    model, dynamics = shield.model, shield.model.dynamics
    states = np.arange(shield.n_states)
    starts = states[shield.can_start(shield.product_at_start(states))]
    keys = model.signals.info if model.signals else ()
    for pick, other, third, restart in random.random((length, 4)).tolist():
        if episode is None or episode.over or restart < 0.02:
            episode = shield.start(int(starts[int(pick * len(starts))]))
            rows.append((-1, episode.state, 0.0, False, 0, episode.mask(), False))
            continue
        allowed = np.flatnonzero(episode.allowed)
        action = int(allowed[int(pick * len(allowed))])
        first, stop = dynamics.indptr[episode.state * shield.n_actions + action :][:2]
        outcome = first + int(other * (stop - first))
        targets = dynamics.listed(np.array([outcome]))[1]
        target, ended = int(targets[int(third * len(targets))]), bool(model.ends[outcome])
        reward = 0.0 if dynamics.rewards is None else float(dynamics.rewards[outcome])
        bits = int(reward) if keys else 0
        episode.advance(
            action, target, reward, ended, {k: bits >> i & 1 for i, k in enumerate(keys)}
        )
        rows.append(
            (
                action,
                target,
                reward,
                ended,
                bits,
                episode.allowed & (not episode.over),
                episode.violated,
            )
        )
    return Walk(*map(np.array, zip(*rows, strict=True)))


def follow(kind, xp, length, lanes=50, compile=lambda function: function):
    """Play a walk in lanes, each from a start. Return the carries' masks and the walk's."""
    shield, steps = shield_of(kind), walk(kind, length)
    pure, keys = shield.functional(xp), shield.model.signals.info if shield.model.signals else ()

    @compile
    def call(carry, action, state, reward, ended, bits):
        info = {key: bits >> at & 1 for at, key in enumerate(keys)}
        after, fresh = pure.advance(carry, action, state, reward, ended, info), pure.start(state)
        carry = type(after)(
            *(xp.where(action < 0, a, b) for a, b in zip(fresh, after, strict=True))
        )
        return carry, pure.mask(carry)

    starts = np.flatnonzero(steps.actions < 0)
    firsts = starts[np.searchsorted(starts, np.arange(lanes) * (length // lanes), "right") - 1]
    rows = firsts + np.arange(length // lanes)[:, None]
    carry, masks = pure.start(xp.asarray(steps.states[firsts])), []
    for row in rows:
        carry, mask = call(carry, *(xp.asarray(column[row]) for column in steps[:5]))
        masks.append(np.asarray(mask))
        assert np.array_equal(
            np.asarray(carry.violated & carry.ok), steps.violated[row] & np.asarray(carry.ok)
        )
    return np.array(masks), steps.masks[rows]
