"""The fast route finds what replay does, takes simulators as people write them, and gives way."""

import functools
import math
import operator
from collections import defaultdict, deque, namedtuple
from dataclasses import dataclass
from enum import Enum
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest

from benchmarks.simulators import Queues, Supplies, Yard
from benchmarks.specs import SPECS, solved
from shieldc import SpecError, limits, progress, summarize, synthesize
from shieldc.interpret.compiled import assembler, kernel
from shieldc.program.primitives import find
from shieldc.sources.explore import growth
from shieldc_runtime import ModelMismatchError, PostposedLTLShield
from tests.sources.routes import are_alike, by_route

MAP = ["..#.....L.", ".L..#.....", "....L..#.."]
MOVES = {0: (0, 1), 1: (1, 0), 2: (0, -1)}
ROUTE = [(0, 1), (1, 1), (2, 1), (2, 2), (1, 2), (0, 2)]
LAVA, MEMO = {"depth": 9}, {}
TILES, HEIGHTS = [*[{"depth": 0}] * 7, LAVA, LAVA, {}], [*[0.5] * 7, float("nan"), 1.0, 2.0]
DEFAULTS = defaultdict(int, {1: 2})
IDLE, FULL, HIDDEN = 0, 4, {"generator": np.random.default_rng(0)}
Place = namedtuple("Place", "x y")
Mode = Enum("Mode", "slow fast")


@dataclass(frozen=True)
class Point:
    x: int
    y: int


class Walker(gym.Env):
    """Keeps `at` as `make` builds it, and moves by what `move` gives."""

    action_space, observation_space = gym.spaces.Discrete(3), gym.spaces.MultiDiscrete([10, 10])
    RISE = (0, 1, 1, 2, 0, 3, 1, 0, 2, 1)

    def __init__(self, move=None, make=lambda x, y: (x, y), read=tuple):
        self.move, self.make, self.read = move or (lambda env, x, y: 1), make, read
        self.walls, self.depth = {(1, 1), (4, 2), (7, 7)}, np.arange(100).reshape(10, 10) % 7
        self.cells = np.array([list(row) for row in MAP])
        self.links = {x: [(0.5, (x + 1) % 10), (0.5, x // 2)] for x in range(10)}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.at, self.steps, self.coins, self.mode = self.make(0, 0), 0, {(2, 0), (3, 1)}, Mode.slow
        return np.array([0, 0]), {}

    def step(self, action):
        x, y = self.read(self.at)
        slip = int(self.np_random.random() < 0.25)
        x, y = int(x + self.move(self, x, y) + slip) % 10, int(y + action) % 10
        self.at, self.steps = self.make(x, y), self.steps + 1
        return np.array([x, y]), 0.0, False, self.steps >= 50, {"wet": x == 9 and y > 4}


WET = {"labels": {"wet": {"info": "wet"}}, "ltl": "G !wet"}


def assert_fast_and_right(spec, make=lambda: None):
    compiled = by_route("program", spec, make())
    assert compiled.origin["explored"].get("obstacle") is None
    assert compiled.origin["explored"]["route"] == "program"
    assert are_alike(by_route("replay", spec, make()), compiled)
    return compiled


def fields(at):
    return at.x, at.y


@pytest.mark.parametrize(
    ("make", "read"),
    [
        (lambda x, y: [x, y], tuple),
        (lambda x, y: np.array([x, y]), tuple),
        (lambda x, y: np.array([x, y], np.int8), tuple),
        (lambda x, y: np.array([[x], [y]], np.float32), lambda at: at[:, 0]),
        (lambda x, y: {"x": x, "y": float(y)}, lambda at: at.values()),
        (lambda x, y: SimpleNamespace(x=x, y=y), fields),
        (lambda x, y: 10 * x + y, lambda at: divmod(at, 10)),
        (Place, fields),
        (Point, fields),
    ],
)
def test_state_may_be_kept_in_any_usual_way(make, read, either_kernel):
    assert assert_fast_and_right(WET, lambda: Walker(None, make, read)).n_states == 100


def collects(env, x, y):
    env.coins.discard((x, y))
    return 1


def switches(env, x, y):
    env.mode = Mode.fast if x > 4 else Mode.slow
    return 1 + (env.mode is Mode.fast)


def outside(env, x, y):
    try:
        return env.depth[x + 3, y - 12]
    except IndexError:
        return 1


def linked(env, x, y):
    chances, targets = zip(*env.links[x], strict=True)
    return env.np_random.choice(targets, p=chances) + 1


def matches(env, x, y):
    match TILES[x]:
        case {"depth": 9}:
            return 2
    return 1


MOVING = {
    "a space": lambda env, x, y: 1 + gym.spaces.Discrete(5).contains(x),
    "a signed zero": lambda env, x, y: 1 + (math.atan2((x - 5) * 0.0, -1.0) > 0),
    "a drawn zero": lambda env, x, y: np.copysign(1, np.round(env.np_random.uniform(-0.4, 0.1))),
    "a small draw": lambda env, x, y: [1, 5, 2][d] if (d := env.np_random.poisson(1)) < 3 else 1,
    "draws of two types": lambda env, x, y: sum(map(env.np_random.choice, ([0, 1], [0.0, 1.0]))),
    "a NaN": lambda env, x, y: 1 + (HEIGHTS[x] in [HEIGHTS[7]]),
    "a map of texts": lambda env, x, y: 1 + (MAP[y % 3][x] == "#"),
    "an array of texts": lambda env, x, y: 1 + (env.cells[y % 3, x] == "L"),
    "an array": lambda env, x, y: env.depth[x, y] + env.depth[y][-x],
    "a dictionary": lambda env, x, y: MOVES.get(x, (2, 1))[1] + 1,
    "a class's tuple": lambda env, x, y: env.RISE[y],
    "a set of places": lambda env, x, y: 1 + ((x, y) in env.walls),
    "a list of places": lambda env, x, y: 1 + ((x, y) in ROUTE) + ROUTE[y % 6][0],
    "clipped demand": lambda env, x, y: max(x - env.np_random.poisson(1 + y % 2), 0),
    "two draws": lambda env, x, y: min(env.np_random.poisson(1), 2) + env.np_random.integers(2),
    "a chance by state": lambda env, x, y: env.np_random.random() < 0.05 * x + 0.1,
    "noise": lambda env, x, y: round(np.clip(env.np_random.normal(0.1 * y, 1), -2, 2)),
    "floats": lambda env, x, y: int(3 * np.sin(x) + y / 3),
    "a distance": lambda env, x, y: np.linalg.norm(np.array([x - 4, y - 4])) < 3,
    "bits": lambda env, x, y: (x & y) | (1 << (y % 3)),
    "negative quotients": lambda env, x, y: (x - 5) // 3 + (y - 5) % -4 + abs(y - 3),
    **{move.__name__: move for move in (collects, switches, outside, linked, matches)},
}


@pytest.mark.parametrize("name", MOVING)
def test_a_step_may_use_tables_sets_and_draws(name):
    assert_fast_and_right(WET, lambda: Walker(MOVING[name]))


@pytest.mark.parametrize("name", ["warehouse", "fickle_taxi", "teams/robots", "drone", "courier"])
def test_shipped_specs_are_the_same_by_either_route(name):
    assert_fast_and_right(SPECS / f"{name}.yaml")


def test_keys_of_several_layouts_and_their_comparisons():
    def key(env):
        x, y = env.at
        return ("far", x / 4, (y,)) if x > 5 else {"x": x, "y": y, "mode": env.mode}

    assert_fast_and_right({**WET, "explore": {"key_fn": key}}, Walker)
    state = {"x": "env.at[0]", "y": "env.at[1]"}
    spec = {"state": state, "ltl": "G(x != y | x < 2.5 | y >= 4)"}
    assert_fast_and_right(spec, lambda: Walker(None, lambda x, y: (x, y * 1.0)))


def test_a_variable_may_be_a_set_or_a_deque_but_no_object():
    def make():
        return Walker(collects, lambda x, y: deque([x, y]))

    spec = {**WET, "state": {"at": "env.at", "coins": "env.coins"}}
    env = PostposedLTLShield(make(), assert_fast_and_right(spec, make))
    env.reset(seed=0)
    assert not any(env.step(step % 3)[4]["wet"] for step in range(45))
    with pytest.raises(SpecError, match=r"state.at: .*has a Point.*Name its parts"):
        solved(spec, Walker(None, Point, fields))


def test_a_reset_may_overwrite_the_state_in_place():
    class Tidy(Queues):
        def __init__(self):
            super().__init__(4)
            self.waiting = np.ones(3, int)

        def reset(self, *, seed=None, options=None):
            gym.Env.reset(self, seed=seed)
            self.waiting[:], self.broken = 0, False
            return self.observe(), {}

    class Untidy(Tidy):
        def reset(self, *, seed=None, options=None):
            last = self.waiting[2]
            super().reset(seed=seed)
            self.waiting[2] = last == 4
            return self.observe(), {}

    class Exact(Tidy):
        def reset(self, *, seed=None, options=None):
            was_full = getattr(self, "last", 0) is FULL
            super().reset(seed=seed)
            self.waiting[2], self.last = was_full, 0
            return self.observe(), {}

        def step(self, action):
            self.last = int(self.waiting[2])
            return super().step(action)

    class Marked(Tidy):
        def step(self, action):
            self.mark = "played"
            return super().step(action)

    spec = {"state": {"w": "env.waiting", "b": "env.broken", "last": "env.last"}, "ltl": "G true"}
    assert len(solved(spec, Exact()).model.starts) == 2
    assert_fast_and_right({"ltl": "G true"}, Marked)
    assert len(assert_fast_and_right({"ltl": "G true"}, Tidy).model.starts) == 1
    assert len(solved({"ltl": "G true"}, Untidy()).model.starts) == 2


def test_what_no_label_reads_is_sliced_away(monkeypatch):
    class Drawn(Yard):
        def step(self, action):
            _, reward, terminated, truncated, info = super().step(action)
            noise = self.np_random.normal() * self.np_random.integers(10**6)
            return self.picture(), reward + noise, terminated, truncated, info

        def picture(self):
            image = np.zeros((self.side, self.side))
            image[self.place[0], self.place[1]] = 1
            return image

    spec = {**Yard.SPEC, "state": {"place": "env.place"}}
    assert solved(spec, Drawn(60, 0)).origin["explored"]["route"] == "program"


def test_nothing_is_sliced_from_a_step_that_another_reads():
    class Base(Walker):
        def step(self, action):
            observation, reward, terminated, truncated, _ = Walker.step(self, action)
            return observation, reward, terminated, truncated, {"ground": self.ground()}

        def ground(self):
            return None if self.at[0] == 9 else "dry"

    class Reading(Base):
        def step(self, action):
            *result, info = super().step(action)
            return *result, {"wet": info["ground"] is None}

    assert_fast_and_right(WET, Reading)


def test_a_frame_may_change_around_an_array():
    assert_fast_and_right(WET, lambda: Walker(switches, lambda x, y: np.array([x, y])))


@functools.cache
def doubled(number):
    return 2 * number


@pytest.mark.parametrize(
    ("move", "obstacle"),
    [
        (lambda env, x, y: doubled(x), "`doubled` is cached"),
        (lambda env, x, y: 1 + (x is IDLE), "whether one number `is` another"),
        (lambda env, x, y: 1 + (TILES[x] is LAVA), "`is` another"),
        (lambda env, x, y: 1 + operator.is_(x, 7), "`is` another"),
        (lambda env, x, y: 1 + isinstance((6 - x) ** 0.5, complex), "root of a negative"),
        (lambda env, x, y: int(functools.reduce(lambda a, _: a * 1.0, range(5000), x)) + 1, "long"),
        (lambda env, x, y: DEFAULTS[x] + 1, "defaultdict"),
        (lambda env, x, y: (x + 1) * 99991 * 99991 % 7, "very large number"),
        (lambda env, x, y: np.array([0.1, 0.2, 0.7]) @ np.array([x, y, x]) > 3, "adds up floats"),
    ],
)
def test_replay_takes_over_and_the_summary_says_why(move, obstacle):
    shield = by_route("program", WET, Walker(move))
    assert are_alike(shield, by_route("replay", WET, Walker(move)))
    assert obstacle in str(summarize(shield))


def test_a_wrong_instruction_is_noticed(monkeypatch):
    monkeypatch.setitem(assembler._NATIVE, find(np.add, 2), [kernel.SUBTRACT, 0, 1])
    shield = by_route("program", WET, Walker())
    assert "differs from a real one" in shield.origin["explored"]["obstacle"]
    assert shield.n_states == 100


class Late(Queues):
    """Does something else far from the start, where the first replayed states do not reach."""

    def __init__(self, event):
        super().__init__(12)
        self.event = event

    def reset(self, **arguments):
        self.wear = 0
        return super().reset(**arguments)

    def step(self, action):
        if self.waiting.min() == self.size:
            self.event(self)
        return super().step(action)


def wears(env):
    env.broken, env.wear = env.wear == 2, min(env.wear + 1, 2)


def counts(env):
    env.wear += 1


def test_what_happens_only_far_from_the_start_is_judged_as_in_replay():
    assert solved({"ltl": "G true"}, Late(counts)).origin["explored"]["route"] == "program"
    with pytest.raises(SpecError, match="hides state in `wear`"):
        solved({"ltl": "G true"}, Late(wears))
    with pytest.raises(SpecError, match="raised KeyError"):
        solved({"ltl": "G true"}, Late(lambda env: MOVES[env.waiting[0]]))
    with pytest.raises(SpecError, match="changes `MEMO`"):
        solved({"ltl": "G true"}, Late(lambda env: MEMO.setdefault("first", env.waiting[0])))
    with pytest.raises(SpecError, match="cannot reach"):
        solved({"ltl": "G true"}, Late(lambda env: HIDDEN["generator"].normal()))


def test_a_large_shield_plays_and_checks_each_start():
    shield = synthesize(Supplies.SPEC, Supplies(20), probe_steps=300)
    assert shield.origin["explored"]["route"] == "program"
    env = PostposedLTLShield(Supplies(20), shield)
    env.reset(seed=0)
    assert not any(env.step(0)[2] for _ in range(200))
    with pytest.raises(ModelMismatchError, match="size"):
        PostposedLTLShield(Supplies(21), shield).reset()


def test_a_search_with_no_end_names_what_drives_it(monkeypatch):
    monkeypatch.setattr(limits, "EXPLORED_STATES", 50_000)
    spec = {"state": {"at": "env.at", "t": "env.steps"}, **WET}
    with pytest.raises(
        SpecError, match=r"than 50,000 states. `t` drives .* 9\d.\d states for each"
    ):
        solved(spec, Walker())


def keeps_drawing(env, x, y):
    while env.np_random.random() < 2:
        pass


def keeps_choosing(env, x, y):
    while True:
        env.np_random.integers(2)


@pytest.mark.parametrize(
    ("move", "cause"),
    [
        (lambda env, x, y: env.np_random.integers(2, size=60).sum(), "more than 200,000 ways"),
        (keeps_drawing, "draws over 1,000 times"),
        (keeps_choosing, "loop that no draw can end"),
    ],
)
def test_a_step_that_cannot_be_finished_is_refused_after_few_runs(move, cause, monkeypatch):
    monkeypatch.setattr(limits, "DRAWS", 1000)
    with pytest.raises(SpecError, match=cause):
        solved(WET, Walker(move))


def test_a_long_chain_of_draws_with_few_ways_is_followed():
    def move(env, x, y):
        tries = (count for count in range(30) if env.np_random.integers(5))
        return next(tries, 0) if (x, y) == (3, 3) else 1

    assert by_route("replay", WET, Walker(move)).n_states == 100


def test_long_work_reports_its_progress_to_the_log(monkeypatch, caplog):
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_LINES", 1e-3)
    monkeypatch.setattr(growth, "_PATIENCE", 0)
    with caplog.at_level("INFO", "shieldc"):
        solved({"ltl": "G true", "explore": {"max_states": 10**12}}, Queues(8))
    assert "Exploring states: " in caplog.text
    assert "The search may not finish" in caplog.text


def test_a_float_that_never_repeats_is_given_up(monkeypatch):
    class Cooling(Walker):
        def step(self, action):
            self.steps = 0.9 * self.steps + action
            return np.array([0, 0]), 0.0, False, False, {}

    monkeypatch.setattr(limits, "EXPLORED_FRACTIONS", 2000)
    with pytest.raises(SpecError, match=r"2,000 fractions .* `heat` drives .* `range` and `cells`"):
        solved({"state": {"heat": "env.steps"}, "ltl": "G true"}, Cooling())
