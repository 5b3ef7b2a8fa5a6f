"""No model rests on the order of a set, and code that cannot tell that order is not refused."""

import copy
import random
from collections import Counter, defaultdict, namedtuple
from dataclasses import dataclass, field

import gymnasium as gym
import numpy as np
import pytest

from benchmarks.specs import solved
from shieldc import SpecError
from shieldc_runtime import PostposedLTLShield

NAMES, BY_ROOM, NUMBERS = {"north", "south"}, {0: {"north", "south"}}, {8, 0, 3}
Pair = namedtuple("Pair", "first second")


@dataclass(frozen=True)
class Bag:
    items: frozenset

    def __lt__(self, other):
        return False


@dataclass
class Record:
    tags: set = field(default_factory=set)


BAG = Bag(frozenset(["a", "bb"]))


def thinned(size, kept):
    """A set whose table is larger than that of a new one with the same members."""
    cells = {(x, y) for x in range(size) for y in range(size)}
    for cell in sorted(cells)[kept:]:
        cells.discard(cell)
    return cells


class Ring(gym.Env):
    """Moves on by what `move` gives."""

    action_space, observation_space = gym.spaces.Discrete(3), gym.spaces.Discrete(8)

    def __init__(self, move):
        self.move, self.large = move, thinned(20, 70)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.few, self.many = 0, thinned(4, 3), thinned(6, 14)
        self.numbers, self.texts, self.weights = {0, 1, 2}, {"a", "bb"}, {0.1, 0.2, 0.3}
        self.frozen, self.groups = frozenset([0, 8]), defaultdict(set)
        self.pair, self.bag = Pair(1, self.frozen), Bag(self.frozen)
        self.keyed, self.bags = {self.frozen: 1}, {self.bag, Bag(frozenset())}
        self.worth, self.letters = {"a": 0.1, "bb": 0.2, "c": 0.3}, {"a", "bb", "c"}
        self.huge = {"a": 1e16, "bb": 1.0, "c": -1e16}
        return self.place, {}

    def step(self, action):
        self.place = int(self.place + self.move(self, action)) % 8
        return self.place, 0.0, False, False, {}

    def distance(self, cell):
        across = abs(cell[0] - self.place)
        return across + cell[1]


def round_robin(env, action):
    env.numbers.add(taken := env.numbers.pop())
    return taken


def last_seen(env, action):
    for x, y in env.many:  # noqa: B007
        pass
    return y


def overwritten(env, action):
    grid = np.zeros(9)
    for _, y in env.few:
        grid[y] = 1
        grid[y + 1] = 2
    return grid[1]


def spreading(env, action):
    grid = np.zeros(9)
    grid[0], same = 1, grid
    for _, y in env.few:
        if same[y]:
            grid[y + 1] = 1
    return grid.sum()


def first_that_fits(env, action):
    for _, y in env.few:
        if y >= action:
            return y
    return 0


def counted_until(env, action):
    count = 0
    for _, y in env.few:
        count += 1
        if y == action:
            break
    return count


def through_a_dictionary(env, action):
    seen = {}
    for cell in env.few:
        seen[cell] = 1
    return next(iter(seen))[1]


def through_another_set(env, action):
    seen = set()
    for _, y in env.few:
        seen.add(8 * y)
    return next(iter(seen)) // 8


def grouped(env, action):
    env.groups[0].update(["a", "bb"])
    return len(next(iter(env.groups.pop(0))))


def rounded(env, action):
    total = 0.0
    for weight in env.weights:
        total += weight
    return total <= 0.6


def doors():
    return {"a", "bb"}


def first_of(items):
    return next(iter(items))


def with_texts_added(env, action):
    found = {1}
    found.add("a")
    return found.pop() == 1


def in_a_retry_loop(env, action):
    turns = {0, 1, 2}
    while env.np_random.random() < 0.7:
        turns.add(turns.pop())
    return turns.pop()


def joined(env, action):
    flat = []
    for cell in env.few:
        flat += cell
    return flat[1]


def through_a_held_dictionary(env, action):
    env.keyed.clear()
    for cell in env.few:
        env.keyed[cell] = 1
    return next(iter(env.keyed))[1]


def spread(cells, old, new):
    for _, y in cells:
        if old[y]:
            new[y + 1] = 1
    return new.sum()


def extended(env, action):
    listed = []
    listed += NAMES
    return listed[0] == "north"


def updated(env, action):
    entries = {}
    entries.update({("key", 1), ("key", 2)})
    return entries["key"]


def in_a_field(env, action):
    (record := Record()).tags.update(["a", "bb"])
    return len(record.tags.pop())


def with_a_default(env, action, names=frozenset(["a", "bb"])):
    return len(next(iter(names)))


TELLING = {
    "a view": lambda env, action: len(next(iter(env.worth.keys() - ["c"]))),
    "in a global object": lambda env, action: len(next(iter(BAG.items))),
    "counted": lambda env, action: Counter(NAMES).most_common(1)[0][0] == "north",
    "floats by key": lambda env, action: np.cumsum([env.huge[k] for k in env.letters])[-1],
    "a seeded choice": lambda env, action: random.Random(1).choice(list(env.few))[1],
    "sorted with ties": lambda env, action: len(sorted(env.bags)[0].items),
    "aliased arguments": lambda env, action: spread(env.few, grid := np.eye(9)[0], grid),
    "pop": round_robin,
    "first": lambda env, action: next(iter(env.few))[1],
    "listed": lambda env, action: list(env.few)[action][1],
    "large and shared": lambda env, action: list(env.large)[action][1],
    "a tie": lambda env, action: min(env.few, key=lambda cell: abs(cell[1] - 0.5))[1],
    "unpacked": lambda env, action: [*env.few][action][1],
    "copied": lambda env, action: next(iter(copy.deepcopy(env.few)))[1],
    "made anew": lambda env, action: next(iter(set(env.few)))[1],
    "a difference": lambda env, action: next(iter(env.few - {(0, 0)}))[1],
    "reflected": lambda env, action: next(iter({(0, 7)} | env.few))[1],
    "unbound": lambda env, action: next(iter(set.union(env.few, [])))[1],
    "starred": lambda env, action: next(iter({*env.few}))[1],
    "merged": lambda env, action: next(iter({(0, 7)}.union(env.few)))[1],
    "comprehended": lambda env, action: next(iter({8 * y for _, y in env.few})) // 8,
    "frozen": lambda env, action: next(iter(env.frozen)) // 8,
    "in a tuple": lambda env, action: next(iter(env.pair.second)) // 8,
    "in a record": lambda env, action: next(iter(env.bag.items)) // 8,
    "in a key": lambda env, action: next(iter(next(iter(env.keyed)))) // 8,
    "texts": lambda env, action: len(next(iter(env.texts))),
    "new texts": lambda env, action: len(set(["a", "bb"]).pop()),  # noqa: C405
    "texts in braces": lambda env, action: [len(text) for text in {"a", "bb"}][0],  # noqa: RUF015
    "returned and passed": lambda env, action: len(first_of(doors())),
    "global": lambda env, action: next(iter(NAMES)) == "north",
    "inside a global": lambda env, action: next(iter(BY_ROOM[0])) == "north",
    "weighted": lambda env, action: env.np_random.choice(list(env.numbers), p=[0.5, 0.3, 0.2]),
    **{
        move.__name__: move
        for move in (
            last_seen, overwritten, spreading, first_that_fits, counted_until, through_a_dictionary,
            through_another_set, grouped, with_texts_added, rounded, in_a_retry_loop, joined,
            through_a_held_dictionary, extended, updated, in_a_field, with_a_default,
        )
    },
}  # fmt: skip


@pytest.mark.parametrize("name", TELLING)
def test_a_step_that_can_tell_the_order_is_refused_with_its_line(name):
    with pytest.raises(SpecError, match=r"at test_sets.py:\d+: .*order of a .*set.*sorted"):
        solved({"ltl": "G true"}, Ring(TELLING[name]))


def painted(env, action):
    grid = np.zeros((20, 20))
    for x, y in env.many:
        grid[x, y] = 1
    for cell in env.large:
        grid[cell] = 2
    return grid[:, action].sum() + 1


def searched(env, action):
    for cell in env.many:
        gap = env.distance(cell)
        if gap == action:
            return 3
    return 1


def tallied(env, action):
    count, nearest, fine = 0, 99, 0.0
    for x, y in env.many:
        nearest = min(nearest, abs(x - env.place) + y)
        if y == action:
            count += x
            fine -= 0.1
    return count + nearest


def respawned(env, action):
    free = list(env.many - {(0, action)})
    at = env.np_random.integers(len(free))
    return free[at][1]


def flooded(env, action):
    pending, order = set(), []
    pending.update(range(action, 40, 3))
    while pending:
        order.append(pending.pop())
    return order[2]


def collected(env, action):
    env.few = {cell for cell in env.few if cell[1] != action}
    return len(env.few) + ((0, 1) in env.few)


def in_any_order(env, action):
    product = 1
    for _, y in env.few:
        product = product * (y + action)
    return product


def grown(env, action):
    cells, mask = set(env.many), np.zeros(400)
    for x, y in list(cells):
        for across, down in ((0, 1), (1, 0)):
            cells.add((x + across, y + down))
    mask[[20 * x + y for x, y in cells]] = 1
    return mask.sum() + action + 1


BLIND = {
    "products": lambda env, action: sum(x * y << 1 for x, y in env.many) + action,
    "no ties": lambda env, action: min(env.many, key=lambda c: (abs(c[1] - action), c))[1],
    "a sample": lambda env, action: random.sample(list(env.many), 1)[0][1],
    "sorted": lambda env, action: sorted(env.many)[action][1],
    "nearest": lambda env, action: min(env.distance(cell) for cell in env.large) + action,
    "any": lambda env, action: any(y == env.place for _, y in env.many) + action,
    "a count": lambda env, action: sum(1 for _, y in env.many if y > action),
    "a choice": lambda env, action: random.choice(list(env.many))[1],
    "types": lambda env, action: isinstance(env.few, set) + (type(env.frozen) is frozenset),
    "global numbers": lambda env, action: list(NUMBERS)[action] + 1,
    "global texts": lambda env, action: ("north" in NAMES) + len(sorted(BY_ROOM[0])[0]),
    "numbers in braces": lambda env, action: next(iter({env.place + 9, action})),
    **{
        move.__name__: move
        for move in (painted, searched, tallied, respawned, flooded, grown, in_any_order)
    },
}


@pytest.mark.parametrize("name", BLIND)
def test_a_step_that_cannot_tell_the_order_plays_as_its_model_says(name):
    play(solved({"ltl": "G true"}, Ring(BLIND[name])), Ring(BLIND[name]))


def test_a_set_that_steps_rebuild_can_be_a_part_of_the_key():
    def key(env):
        return env.place, tuple(sorted(env.few))

    shield = solved({"ltl": "G true", "explore": {"key_fn": key}}, Ring(collected))
    play(shield, Ring(collected), key_fn=key)


def play(shield, env, **options):
    env, choose = PostposedLTLShield(env, shield, **options), random.Random(0).randrange
    places = set()
    for seed in range(5):
        env.reset(seed=seed)
        places |= {env.step(choose(3)) and env.unwrapped.place for _ in range(40)}
    assert len(places) > 1


def test_sets_whose_members_are_equal_but_of_other_types_are_told_apart():
    def move(env, action):
        was_whole, env.numbers = isinstance(min(env.numbers), int), {1.0 if action else 1}
        return was_whole

    with pytest.raises(SpecError, match="hides state in `numbers`"):
        solved({"ltl": "G true"}, Ring(move))


class Drift(gym.Env):
    action_space, observation_space = gym.spaces.Discrete(1), gym.spaces.Box(-1, 1, (), float)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.pushes = 0.0, {0, 1, 2}
        return self.x, {}

    def step(self, action):
        self.pushes.add(push := self.pushes.pop())
        self.x = 0.3 * push
        return self.x, 0.0, False, False, {}


def test_on_a_grid_every_order_counts():
    state = {"x": {"at": "env.x", "range": [-1, 1], "cells": 20}}
    for limit, wins in ((0.5, False), (0.75, True)):
        shield = solved({"state": state, "ltl": f"G(x < {limit})"}, Drift())
        assert shield.can_start(shield.product_starts).all() == wins
