"""Make the policies that `simulate` plays."""

import inspect
from collections.abc import Callable
from functools import cache
from random import Random
from typing import Any

import numpy as np

from shieldc.errors import SpecError
from shieldc.model.steering import Roadmap
from shieldc.simulator.user_code import describe
from shieldc_runtime import Episode, Shield
from shieldc_runtime.core.actions import Action
from shieldc_runtime.envs.games import GONE, TURN

# Proposes an action, given the observation and the running episode.
Policy = Callable[[object, Episode], Action]

_MAX_DEPTH = 2000
_STRETCH = 30  # steps, on average
_RANDOM_SHARE = 0.1  # the share of free steps that are random, which breaks cycles


def random_policy(shield: Shield, random: Random) -> Policy:
    """Propose any enabled action, safe or not."""
    enabled_in = cache(shield.model.dynamics.enabled_in)
    return lambda _, episode: _sent(shield, random.choice(enabled_in(episode.state)), random)


def _sent(shield: Shield, action: int, random: Random) -> Action:
    """Return what a wrapper takes for an action. In a cell, that is an end or a random point."""
    actions = shield.model.actions.as_single_agent
    return actions.sample(action, lambda _: random.choice((0, 1, random.random())))


def _pushing_policy(shield: Shield, random: Random) -> Policy:
    """Push one way for a stretch, and go on pushing against the shield, as a grid has no map."""
    enabled_in, held = cache(shield.model.dynamics.enabled_in), 0

    def propose(observation: object, episode: Episode) -> Action:
        nonlocal held
        actions = enabled_in(episode.state)
        if held not in actions or random.random() < 1 / _STRETCH:
            held = random.choice([actions[0], actions[-1], random.choice(actions)])
        return _sent(shield, held, random)

    return propose


def reckless_policy(shield: Shield, random: Random) -> Policy:
    """Propose the riskiest allowed action, or else head for states where actions are blocked."""
    if not shield.model.dynamics.has_single_targets:
        return _pushing_policy(shield, random)
    shape = shield.monitor.n_states, shield.n_states, shield.n_actions
    allowed = shield.widest_masks().reshape(shape)
    edge = np.asarray((allowed & ~shield.safe_actions.reshape(shape)).any(axis=(0, 2)))
    if not edge.any():
        blocked = shield.model.dynamics.enabled() & ~allowed
        blocks = np.asarray(allowed.any(axis=2) & blocked.any(axis=2))
        at_first = blocks[shield.product_starts[0] // shield.n_states]
        edge = at_first if at_first.any() else np.asarray(blocks.any(axis=0))
    roadmap = Roadmap(shield.model, shield.model.starts, _MAX_DEPTH)
    goals = np.flatnonzero(edge[roadmap.states])
    # One stretch of the edge may be all that the nearest route ever shows, so some lead elsewhere.
    far = [goals[-1 - len(goals) // 10 :], goals[len(goals) // 2 :]]
    routes = [roadmap.route(chosen) for chosen in (goals, *far)]
    current: tuple[Episode | None, int] = None, 0

    def choose(episode: Episode) -> int:
        nonlocal current
        if current[0] is not episode:
            current = episode, current[1] + 1
        actions = episode.allowed.nonzero()[0].tolist()
        prices = shield.guarantee.prices(episode.memory)
        if prices is not None and prices[riskiest := max(actions, key=prices.item)] > 0:
            return int(riskiest)
        route, position = routes[current[1] % len(routes)], roadmap.position[episode.state]
        if route.distances[position] <= 0 or random.random() < _RANDOM_SHARE:
            return int(random.choice(actions))
        return int(min(actions, key=route.costs[position].tolist().__getitem__))

    return lambda _, episode: _sent(shield, choose(episode), random)


def users_policy(function: Callable[..., object], shield: Shield) -> Policy:
    """Call `function(observation, mask)`, or `function(observation)` if it needs no mask."""
    parameters = list(inspect.signature(function).parameters.values())[1:2]
    takes_mask = any(p.default is p.empty or p.name == "mask" for p in parameters)
    actions = shield.model.actions
    played = actions.as_single_agent

    def propose(observation: object, episode: Episode) -> Action:
        try:
            if actions.team is not None:
                seen: Any = observation
                observation = {a: own for a, own in seen["orig"].items() if a not in (GONE, TURN)}
            mask = played.learner_mask(episode.allowed)
            action = function(observation, *[mask] * takes_mask)
            return actions.parse(action) if actions.team else actions.checked(action)
        except Exception as error:
            raise SpecError(f"The policy failed: {describe(error)}") from error

    return propose
