"""What can be reached in two ways stays one thing in a copy, or the simulator is refused."""

import dataclasses
import functools
import heapq
import itertools
import json
import math
import random
from collections import namedtuple
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest

from benchmarks.specs import solved
from shieldc import SpecError
from tests.ties.simulators import FORD, Ford

CERTAIN = FORD | {"risk": None}
START, WEAR = np.zeros(1, int), np.zeros(10_000)


class Stony(Ford):
    """Writes its place into what `make` gives, and slips where `read` finds that place to be 2."""

    def __init__(self, make, write, read):
        vars(self).update(make(), write=write, read=read)

    def reset(self, **arguments):
        self.write(self, 0)
        return super().reset(**arguments)

    def step(self, action):
        self.write(self, self.stone)
        return super().step(action)

    def slips(self):
        return self.read(self) == 2


def leaps(env):
    shield = solved(CERTAIN, env)
    return [bool(shield.start(stone).mask()[1]) for stone in range(4)]


def with_part(whole, part):
    return lambda: {"whole": (made := whole()), "part": part(made)}


def into_part(env, number):
    env.part[0] = number


def into_whole(env, number):
    env.whole[1][0] = number


@pytest.mark.parametrize(
    "whole",
    [
        lambda: np.zeros((2, 3)),
        lambda: np.zeros((2, 3), order="F"),
        lambda: np.zeros((2, 100)),
        lambda: [[0] * 50, [0] * 50],
    ],
)
def test_a_row_stays_a_part_of_its_table(whole):
    make = with_part(whole, lambda table: table[1])
    assert leaps(Stony(make, into_part, lambda env: env.whole[1][0])) == [True, True, False, True]
    assert leaps(Stony(make, into_whole, lambda env: env.part[0])) == [True, True, False, True]


def test_so_does_a_view_of_a_dictionary_but_an_iterator_is_refused():
    def write(env, number):
        env.whole[0] = number

    viewed = Stony(with_part(lambda: {0: 0}, dict.values), write, lambda env: max(env.part))
    assert leaps(viewed) == [True, True, False, True]
    make = with_part(lambda: [0], lambda cell: itertools.repeat(cell))
    with pytest.raises(SpecError, match=r"`part` holds (on to `whole`|a repeat)"):
        leaps(Stony(make, write, lambda env: next(env.part)[0]))


def push_and_pop(env, number):
    queue = env.whole
    heapq.heapreplace(queue, number)


def add_at(env, number):
    counts = env.whole
    np.add.at(counts, 0, number - counts[0])


@pytest.mark.parametrize(
    ("whole", "write"), [(lambda: [0] + [9] * 99, push_and_pop), (lambda: np.zeros(200), add_at)]
)
def test_a_large_value_is_not_shared_with_code_that_writes_past_its_guard(whole, write):
    env = Stony(lambda: {"whole": whole()}, write, lambda env: env.whole[0])
    assert leaps(env) == [True, True, False, True]


def test_a_global_stays_one_with_the_attribute_that_holds_it():
    with pytest.raises(SpecError, match="changes `START`"):
        leaps(Stony(lambda: {"part": START}, into_part, lambda env: START[0]))


def test_a_large_global_is_read_before_a_reset_can_mend_it():
    def wear(env, number):
        WEAR[0] = number

    with pytest.raises(SpecError, match="changes `WEAR`"):
        leaps(Stony(dict, wear, lambda env: WEAR[0]))


def test_a_cache_is_refused_only_if_it_could_be_stale():
    class Cached(Ford):
        @functools.cache  # noqa: B019
        def is_mossy(self, stone):
            return stone == 2

        def slips(self):
            return self.is_mossy(self.stone)

    class Stale(Ford):
        @functools.cache  # noqa: B019
        def slips(self):
            return self.stone == 2

    assert leaps(Cached()) == [True, True, False, True]
    with pytest.raises(SpecError, match=r"`slips` at test_aliases.py:\d+ is cached.* stone"):
        leaps(Stale())


def test_an_attribute_is_not_taken_away_from_code_that_lists_them():
    class Heating(Ford):
        def slips(self):
            vars(self)["heat"] = vars(self).get("heat", 0) + 1
            return vars(self).get("heat", 0) > 30_000

    with pytest.raises(SpecError, match="`heat`"):
        leaps(Heating())


class Catching(Ford):
    def __init__(self, attempt):
        self.attempt = attempt

    def slips(self):
        try:
            return self.attempt(self.np_random.uniform(-1e-6, 1)) > 9
        except Exception:
            return True


@pytest.mark.parametrize(
    "attempt", [lambda u: math.sqrt(u), lambda u: math.log(u + 1e-7), lambda u: 1 // int(u + 1)]
)
def test_a_handler_is_followed_where_the_real_function_raises(attempt):
    assert leaps(Catching(attempt)) == [False] * 4


def test_one_that_hides_an_error_of_tracing_is_refused():
    with pytest.raises(SpecError, match=r"test_aliases.py:\d+: it catches a TypeError"):
        leaps(Catching(lambda u: len(json.dumps(u)) * 0))


def test_a_subclass_of_random_elsewhere_does_no_harm():
    class Loaded(random.Random):
        def __init__(self):
            pass

    loaded = Loaded()
    assert leaps(Ford()) == [False] * 4
    assert 0 <= loaded.random() < 1


def test_what_fills_a_log_still_runs():
    class Logging(Ford):
        def reset(self, **arguments):
            self.log, self.splashes = [], 0
            return super().reset(**arguments)

        def splash(self):
            self.splashes += 1

        def slips(self):
            self.splashes = 0
            self.log.extend(self.splash() for _ in range(self.stone))
            return self.splashes == 2

    assert leaps(Logging()) == [True, True, False, True]


def test_equal_numbers_of_other_types_are_not_one():
    class Wrapping(Ford):
        def reset(self, **arguments):
            self.depth = 0
            return super().reset(**arguments)

        def step(self, action):
            result = super().step(action)
            self.depth = np.uint8(0) if action else 0
            return result

        def slips(self):
            return self.stone == 2 and np.subtract(self.depth, 1) > 0

    with pytest.raises(SpecError, match="hides state"):
        leaps(Wrapping())


def test_attributes_keep_their_order_for_code_that_lists_them():
    def make():
        return {"part": [0], "whole": SimpleNamespace(second=2, first=0)}

    env = Stony(make, into_part, lambda env: next(iter(vars(env.whole).values())))
    assert leaps(env) == [False] * 4


def test_a_hidden_number_that_multiplies_itself_is_no_count():
    class Doubling(Ford):
        size = 1

        def slips(self):
            self.size = self.size * 10
            return self.size > 1e25

    with pytest.raises(SpecError, match="size"):
        leaps(Doubling())


@dataclasses.dataclass(frozen=True)
class Job:
    id: object
    weight: int = dataclasses.field(default=0, compare=False)


@dataclasses.dataclass(frozen=True)
class Boxed:
    id: object


Pair = namedtuple("Pair", ["id"])


class Lagging(Ford):
    """Keeps `wrap(whether it has just leapt)`, and slips if `read` finds that it has."""

    def __init__(self, wrap, read):
        self.wrap, self.read = wrap, read

    def reset(self, **arguments):
        self.kept = self.wrap(False)
        return super().reset(**arguments)

    def step(self, action):
        result = super().step(action)
        self.kept = self.wrap(bool(action == 1))
        return result

    def slips(self):
        return self.read(self.kept)


@pytest.mark.parametrize(
    ("wrap", "read"),
    [
        (lambda leapt: Job(0, int(leapt)), lambda job: job.weight == 1),
        (lambda leapt: Boxed(1.0 if leapt else 1), lambda box: type(box.id) is float),
        (lambda leapt: Pair(1.0 if leapt else 1), lambda pair: type(pair.id) is float),
        (lambda leapt: {1.0 if leapt else 1: 0}, lambda keys: type(min(keys)) is float),
    ],
)
def test_values_that_are_equal_but_not_alike_are_hidden_state(wrap, read):
    with pytest.raises(SpecError, match="hides state"):
        leaps(Lagging(wrap, read))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # NumPy 2.5 advises against it.
def test_an_array_that_is_reshaped_in_place_keeps_its_new_shape():
    def write(env, number):
        env.whole.shape = (2, 2) if number == 2 else (4,)

    env = Stony(lambda: {"whole": np.zeros(4)}, write, lambda env: env.whole.ndim)
    assert leaps(env) == [True, True, False, True]


def test_a_space_that_steps_edit_is_refused():
    def write(env, number):
        env.box.high[0] = 1 + number

    env = Stony(lambda: {"box": gym.spaces.Box(0, 1, (1,))}, write, lambda env: env.box.high[0])
    with pytest.raises(SpecError, match="changes the space `box`"):
        leaps(env)


@pytest.mark.parametrize(
    ("make", "holds"),
    [
        (lambda: {"one": [0] * 80, "two": [0] * 80}, lambda env: env.one is not env.two),
        (lambda: {"rows": [[0] * 10] * 10}, lambda env: env.rows[0] is env.rows[1]),
        (lambda: {"map": np.zeros((20, 20), order="F")}, lambda env: np.isfortran(env.map)),
    ],
)
def test_a_large_constant_keeps_its_identity_and_its_layout(make, holds):
    env = Stony(make, lambda env, number: None, lambda env: env.stone * holds(env))
    assert leaps(env) == [True, True, False, True]


def test_state_in_any_attribute_of_a_space_is_refused():
    def make():
        (space := gym.spaces.Discrete(2)).last = 0
        return {"space": space}

    env = Stony(make, lambda env, n: setattr(env.space, "last", n), lambda env: env.space.last)
    with pytest.raises(SpecError, match="changes the space `space`"):
        leaps(env)
