"""Random games, and their solutions worked out slowly from the definitions."""

from dataclasses import dataclass
from itertools import product
from random import Random

import numpy as np
from hypothesis import assume
from hypothesis import strategies as st

from benchmarks.specs import solved
from tests.helpers import TableEnv

LETTERS = [frozenset(letter) for letter in ("", "a", "b", "t", "ab", "at", "bt", "abt")]


@dataclass
class RandomGame:
    """Labels `a` and `b` are of states, and `t` is of transitions whose reward is 1."""

    table: list
    state_labels: list
    delta: dict  # (q, letter) -> q; the monitor stays where there is no entry
    n_monitor_states: int
    accepting: set
    absorb: bool

    def env(self):
        return TableEnv(self.table)

    def spec(self, **keys):
        used = frozenset().union(*self.entered_labels(), self.transition_labels())
        guards = {letter: self.guard(letter, used) for letter in LETTERS if letter <= used}
        return {
            "label_fn": self.state_labels.__getitem__,
            "labels": {"t": {"reward": 1}} if "t" in used else {},
            "on_termination": "absorb" if self.absorb else "stop",
            "dfa": {
                "states": range(self.n_monitor_states),
                "initial": 0,
                "accepting": self.accepting,
                "transitions": [
                    {"from": q, "to": target, "when": guards[letter]}
                    for (q, letter), target in self.delta.items()
                    if letter in guards
                ],
            },
            **keys,
        }

    @staticmethod
    def guard(letter, used):
        return " & ".join([*(n if n in letter else f"!{n}" for n in sorted(used)), "true"])

    def entered_labels(self):
        entries = (entry for actions in self.table for row in actions for entry in row)
        return [self.state_labels[s] for s in {0, *(target for p, target, *_ in entries if p > 0)}]

    def transition_labels(self):
        entries = (entry for actions in self.table for row in actions for entry in row)
        return {"t" for p, _, reward, _ in entries if p > 0 and reward == 1}

    def step(self, q, letter):
        return q if q in self.accepting else self.delta.get((q, frozenset(letter)), q)

    def successors(self, q, state, action):
        """(probability, next), where next is a (q, state) pair, "safe" or "violation"."""
        for p, target, reward, terminated in self.table[state][action]:
            if p > 0:
                after = self.step(q, self.state_labels[target] | ({"t"} if reward == 1 else set()))
                if terminated and self.absorb:
                    for _ in range(self.n_monitor_states):
                        after = self.step(after, self.state_labels[target])
                if after in self.accepting:
                    yield p, "violation"
                else:
                    yield p, "safe" if terminated else (after, target)

    def product(self):
        """{(q, state): [successors of each action]}, in the order of the product states."""
        return {
            (q, state): [list(self.successors(q, state, a)) for a in range(len(self.table[0]))]
            for q, state in product(range(self.n_monitor_states), range(len(self.table)))
        }

    def solve(self):
        """The winning region, the safe actions, and the round in which each state fell."""
        graph = self.product()
        winning = {pair for pair in graph if pair[0] not in self.accepting}
        fell = dict.fromkeys(graph, 0)

        def safe(successors):
            return bool(successors) and all(to == "safe" or to in winning for _, to in successors)

        rounds = 0
        while losers := {pair for pair in winning if not any(map(safe, graph[pair]))}:
            rounds += 1
            winning -= losers
            fell |= dict.fromkeys(losers, rounds)
        actions = [[pair in winning and safe(row) for row in graph[pair]] for pair in graph]
        return np.array([pair in winning for pair in graph]), np.array(actions), list(fell.values())


def random_game(seed, n_states, n_actions, n_monitor_states, rare=1e-300):
    random = Random(seed)
    ending, disabled = random.choice([0, 0.05, 0.3]), random.choice([0, 0.05, 0.3])
    rewarding = random.choice([0, 0.3])

    def entry(p):
        reward = int(random.random() < rewarding)
        return p, random.randrange(n_states), reward, random.random() < ending

    def row():
        if random.random() < disabled:
            return random.choice([[], [entry(0.0)]])
        weights = [random.randint(1, 9) for _ in range(random.choice([1, 1, 2, 3]))]
        entries = [entry(weight / sum(weights)) for weight in weights]
        if random.random() < 0.2:
            p, *rest = entries.pop()
            entries += [(p / 2, *rest)] * 2
        entries += [entry(p) for p in (0.0, rare) if random.random() < 0.1]
        random.shuffle(entries)
        return entries

    size = n_monitor_states
    accepting = set(random.sample(range(1, size), min(size - 1, random.randint(1, 1 + size // 8))))
    counting, density = random.random() < 0.5, random.choice([0.3, 0.9])
    game = RandomGame(
        table=[[row() for _ in range(n_actions)] for _ in range(n_states)],
        state_labels=[{n for n in "ab" if random.random() < 0.3} for _ in range(n_states)],
        delta={
            (q, letter): (q + 1) % size if counting and letter else random.randrange(size)
            for q, letter in product(range(size), LETTERS)
            if random.random() < density and (letter or size > 3)
        },
        n_monitor_states=size,
        accepting=accepting,
        absorb=random.random() < 0.7,
    )
    met = set().union(*game.entered_labels())  # A label that no episode can meet is refused.
    game.state_labels = [labels & met for labels in game.state_labels]
    return game


def games(max_monitor_states=200, **options):
    word_edges = [
        size for size in (7, 8, 31, 32, 63, 64, 126, 127, 200) if size <= max_monitor_states
    ]
    return st.builds(
        random_game,
        st.integers(0, 2**32),
        st.integers(1, 9),
        st.integers(1, 4),
        st.integers(1, min(5, max_monitor_states))
        | st.sampled_from([2, *word_edges])
        | st.integers(1, max_monitor_states),
        **{name: st.just(value) for name, value in options.items()},
    )


def solved_within(game, horizon, **keys):
    """Skips a game whose random monitor has a deadline past the horizon."""
    deadline = solved(game.spec(), game.env()).monitor.deadline
    assume(horizon is None or deadline is None or deadline.step <= horizon)
    return solved(game.spec(horizon=horizon, **keys), game.env())
