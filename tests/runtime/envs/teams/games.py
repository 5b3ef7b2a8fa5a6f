"""Small games, and ways to play them under a shield."""

from itertools import product

import numpy as np
from gymnasium.spaces import Discrete
from pettingzoo import ParallelEnv


class TableGame(ParallelEnv):
    """Plays `targets[state, a, b, ...]`, a list of equally likely successors; illegal if empty."""

    def __init__(self, targets, legal):
        self.targets, self.legal = targets, legal
        self.possible_agents = list("abcd"[: len(legal)])
        self.spaces = [Discrete(own.shape[1]) for own in legal]
        self.random = np.random.default_rng(0)

    def action_space(self, agent):
        return self.spaces["abcd".index(agent)]

    observation_space = action_space

    def reset(self, seed=None, options=None):
        self.agents, self.at = list(self.possible_agents), 0
        return self.seen()

    def step(self, actions):
        successors = self.targets[(self.at, *(actions[agent] for agent in self.agents))]
        self.at = successors[self.random.integers(len(successors))]
        observations, infos = self.seen()
        no = dict.fromkeys(self.agents, False)
        return observations, dict.fromkeys(self.agents, 0.0), no, no, infos

    def seen(self):
        masks = zip(self.agents, self.legal, strict=True)
        infos = {agent: {"action_mask": own[self.at].astype(np.int8)} for agent, own in masks}
        return dict.fromkeys(self.agents, self.at), infos

    def table(self):
        moves = list(product(*(range(space.n) for space in self.spaces)))
        return [
            [
                [(1 / len(own), t, 0.0, False) for t in own]
                for own in (self.targets.get((s, *m), ()) for m in moves)
            ]
            for s in range(len(self.legal[0]))
        ]


def random_game(seed, size=7):
    random = np.random.default_rng(seed)
    legal = [random.random((size, count)) < 0.8 for count in random.integers(2, 4, 3)]
    for own in legal:
        own[:, 0] |= ~own.any(axis=1)
    weights = np.append(np.ones(size - 1), 0.25)
    targets = {
        (state, *move): random.choice(
            size, random.integers(1, 3), p=weights / weights.sum()
        ).tolist()
        for state in range(size)
        for move in product(*(np.flatnonzero(own[state]).tolist() for own in legal))
    }
    return TableGame(targets, legal)


def safe_by_definition(game, members, bad):
    """For each winning state, the members' actions that are safe whatever else is done."""
    region = set(range(len(game.legal[0]))) - {bad}
    while True:
        verdicts = {}
        for (state, *move), successors in game.targets.items():
            choice = state, tuple(move[at] for at in members)
            verdicts[choice] = verdicts.get(choice, True) and region.issuperset(successors)
        safe = {choice for choice, is_safe in verdicts.items() if is_safe and choice[0] in region}
        if region == (region := {state for state, _ in safe}):
            return safe


class Miners(ParallelEnv):
    """Each digs (1), rests (0) or goes home for good (2). Too much digging brings the roof down."""

    possible_agents, metadata, render_mode = ["ann", "bob"], {}, None

    def __init__(self):
        self.space = Discrete(3)

    def action_space(self, agent):
        return self.space

    observation_space = action_space

    def reset(self, seed=None, options=None):
        self.agents, self.strain = list(self.possible_agents), 0
        self.earned = dict.fromkeys(self.agents, 0)
        self.dug = dict.fromkeys(self.agents, False)
        return dict.fromkeys(self.agents, 0), {agent: {} for agent in self.agents}

    def step(self, actions):
        assert set(actions) == set(self.agents)
        self.dug = {agent: actions.get(agent) == 1 for agent in self.possible_agents}
        self.strain = min(max(self.strain + sum(self.dug.values()) - 1, 0), 2)
        for agent in self.agents:
            self.earned[agent] += self.dug[agent]
        left = {agent: actions[agent] == 2 for agent in self.agents}
        self.agents = [agent for agent in self.agents if not left[agent]]
        infos = {agent: {"collapse": self.strain == 2} for agent in left}
        seen, no = dict.fromkeys(left, self.strain), dict.fromkeys(left, False)
        return seen, dict.fromkeys(left, 0.0), left, no, infos


def play(env, steps, is_bad, outsider=None, seed=0):
    """Members play at random, from their masks if preemptive. Count the bad steps."""
    random, bad, infos = np.random.default_rng(seed), 0, {}
    is_masked = not getattr(env, "_is_postposed", True)
    for draws in random.random((steps, 1 + len(env.possible_agents))).tolist():
        if not infos or not env.agents:
            observations, infos = env.reset(seed=int(draws[0] * 1e9))
        actions = {}
        for agent, draw in zip(env.agents, draws[1:], strict=False):
            is_member = agent in getattr(env, "coalition", ())
            mask = infos[agent].get("action_mask") if is_masked or not is_member else None
            if isinstance(observations[agent], dict) and not is_member:
                mask = observations[agent]["action_mask"]
            options = range(env.action_space(agent).n) if mask is None else mask.nonzero()[0]
            actions[agent] = options[int(draw * len(options))] if len(options) else 0
        if is_masked and env._is_central:
            joint = np.flatnonzero(env.coalition_action_mask())
            chosen = env.shield.action_parts.action(joint[int(draws[0] * len(joint))])
            actions |= dict(zip(env.coalition, chosen, strict=True))
        if outsider is not None:
            actions |= outsider(env.unwrapped, actions)
        observations, rewards, _, _, infos = env.step(actions)
        bad += bool(is_bad(rewards, infos))
    return bad


WAYS = list(product(("preemptive", "postposed"), ("centralised", "decentralised")))
