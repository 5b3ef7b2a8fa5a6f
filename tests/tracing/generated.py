"""Random whole simulators, each with an oracle that runs its untouched code.

`python -m tests.tracing.generated finite 0 5000` tries a range of seeds, and so do `continuous`
and `both_routes`.
"""

import gc
import linecache
import math
import sys
import warnings
from collections import Counter, defaultdict
from itertools import pairwise, product
from random import Random

import numpy as np
from scipy import stats

from benchmarks.specs import solved
from shieldc import SpecError
from tests.sources.routes import are_alike, by_route

# Each way of storing `x` and `y`: how it is set up, where they are written, and where they are read.
STORES = [
    ("self.x = self.y = {zero}", "self.x self.y", "self.x self.y"),
    ("self.s = [{zero}] * 2", "self.s[0] self.s[1]", "self.s[0] self.s[1]"),
    (
        "self.s = [{zero}] * 2; self.same = self.s",
        "self.same[0] self.s[1]",
        "self.s[0] self.same[1]",
    ),
    ("self.d = dict(x={zero}, y={zero})", "self.d['x'] self.d['y']", "self.d['x'] self.d['y']"),
    ("self.body = Body({zero}, {zero})", "self.body.x self.body.y", "self.body.x self.body.y"),
    ("self.s = np.zeros(2, {wide})", "self.s[0] self.s[1]", "self.s[0] self.s[1]"),
    ("self.s = np.zeros(2, {narrow})", "self.s[0] self.s[1]", "self.s[0] self.s[1]"),
    (
        "self.s = np.zeros((2, 2), {wide})",
        "self.s[0][1] self.s.T[0][1]",
        "self.s[0][1] self.s[1][0]",
    ),
]
FINITE_STORES = [
    ("self.w = np.zeros((2, 90), int); self.row = self.w[1]", "self.row[0] self.row[1]", "self.w[1][0] self.w[1][1]"),
    ("self.w = np.zeros((2, 3), int, order='F'); self.row = self.w[1]", "self.row[0] self.row[1]", "self.w[1][0] self.w[1][1]"),
    ("self.w = [[0] * 40, [0] * 40]; self.row = self.w[1]", "self.row[0] self.w[0][1]", "self.w[1][0] self.w[0][1]"),
]  # fmt: skip
# Each is some lines that change `x`, `y` or both, with places for expressions.
STATEMENTS = [
    "x = {}",
    "y = {}",
    "x, y = y, {}",
    "if {test}:\n    x = {}\nelse:\n    y = {}",
    "x = helper({}, y)",
    "y = self.method({})",
    "pair = np.array([x, y]); view = pair[:1]; view[0] = {}; x = pair[0]",
    "pair = np.array([x, y]); same = np.asarray(pair); same *= 2; y = pair[1]",
    "pair = np.array([x, y], ndmin=2); other = pair.astype(pair.dtype); other[0, 0] = 1; x = pair[0, 0]",
    "pair = np.array([x, {}]); pair.astype(pair.dtype, copy=False)[0] = y; x = pair.sum()",
    "flags = np.zeros(2, bool); flags[0] = {test}; flags[1] = {test}; x = x + flags.sum()",
    "x, y = np.clip(np.array([x, y]) + np.array([{}, 1]), -1, 2).tolist()",
    "try:\n    x = x + int(math.sqrt({}) > 0.5)\nexcept ValueError:\n    y = {}",
    "try:\n    x = x + (1 / int({}) > 0)\nexcept ZeroDivisionError:\n    x = y",
    "try:\n    y = TABLE[int({}) % 5]\nexcept IndexError:\n    y = 1",
    "x = np.where({test}, x, {}).item()",
    "for _ in range(2):\n    x = min(x, {})",
    "self.log.append(x); self.steps += 1",
    "x = {} if self.box.contains(np.array([x], np.float32)) else y",
]  # fmt: skip
LOOKUPS = [
    "x = GRID[int(x) % 4][int(y) % 5] + {}",
    "y = self.heights[int({}) % 3, int(x) % 5 - 2] + y",
    "x = x + (MAP[int(y) % 2][int({}) % 9] in '#L')",
    "x, y = ROUTE[int({}) % 6]",
    "x = x + ((int(x), int({})) in PITS) + 2 * ((int(y), 1) in ROUTE)",
    "y = DOORS.get((int(x), int(y)), (1, 'key'))[0] + {}",
    "x = x + int(self.heights[int(y) % 3].sum() + WEIGHTS[int({}) % 5] * 3)",
    "try:\n    x = GRID[int({})][0]\nexcept IndexError:\n    x = y + 1",
    "x = x + int(np.linalg.norm(np.array([x, y]) - np.array([2, {}])) < 3)",
]  # fmt: skip
MORE_WHOLE = [
    "int({}) & 5",
    "1 << int({}) % 3",
    "int({} * 0.3 + 0.1)",
    "({}) ** 2",
    "divmod({}, -3)[1]",
]
TESTS = ["{} < {}", "{} >= {}", "({} > 0) & ({} < 1)", "not {} > {}", "({} > 0) is True", "action"]

WHOLE = [
    "{} + {}", "{} - {}", "{} * {}", "{} // 2", "{} % 3", "abs({})", "min({}, {})", "max({}, {})",
    "np.minimum({}, {})", "int({} > {})", "np.int8(np.int64({}) * 90) // 50", "int(np.sign({}))",
    "round({} / 2)", "np.uint8(np.int64({})) % 3", "sum([{}, {}, 1])", "-{}", "np.int64({}).item()",
]  # fmt: skip
OF_REALS = [
    "int({} < 0.25)", "int(np.clip(round({}), -2, 2))", "math.floor(max(min(2 * {}, 2), -2))",
    "int(abs({} - 1) > 0.5)", "int(np.searchsorted([0, 0.375, 2], {}))", "int(np.float32({}) > 0.5)",
    "int(np.argmax(np.cumsum([0.25, 0.5, 0.25]) > {}))", "int(np.digitize({}, [0.125, 0.5]))",
    "np.clip(np.array([{}]) * 2, -1, 1).astype(int)[0]", "int(math.exp(min({}, 1)) > 1)",
]  # fmt: skip
REAL = [
    "{} + {}", "{} - {}", "{} * {}", "0.6 * {} - {} / 3", "{} / (2 + abs({}))", "np.sin(5 * {})",
    "math.cos(3 * {})", "min({}, {})", "max({}, 0)", "np.maximum({}, {})", "{} ** 2", "{} ** 3",
    "np.tanh({})", "np.sqrt(abs({}))", "np.exp({}) - 1", "{} % 0.4", "np.floor(3 * {}) / 4",
    "int(2 * {}) * 0.3", "np.float32({})", "np.clip({}, -0.2, 0.5)", "math.atan2({}, {})",
    "np.array([0.5, -0.25]) @ np.array([{}, {}])", "np.sign({}) * 0.2", "math.hypot({}, {}, 0.1)",
    "np.linalg.norm([{}, {}])", "np.mean([{}, {}, 0.5])", "float(np.int8(np.int64(200 * {}))) / 128",
    "np.log(abs({}))", "np.float32({}).item() + 1e-9", "sum([{}, {}, 0.1])", "np.round({}, 1)",
    "0.2 * ({} > {})", "np.deg2rad(40 * {})", "{} // 0.3 * 0.1",
]  # fmt: skip
NOISE = [
    "rng.uniform(-0.1, 0.2)",
    "np.clip(rng.normal(), -1, 1)",
    "rng.beta(2, 2)",
    "rng.integers(2)",
    "np.clip(rng.laplace(), -9, 9)",
]

SOURCE = """
import dataclasses, math
import gymnasium as gym, numpy as np

TABLE = [2, 0, 1]
GRID = [[0, 1, 2, 3, 4], [5, 1, 1, 0, 2], [2, 2, 2, 2, 2], [6, 0, True, 3, 1.0]]
MAP, WEIGHTS = ["#..L..#..", "..#...L.#"], np.linspace(0, 1, 5)
ROUTE, PITS = [(0, 1), (2, 1), (3, 5), (4, 4), (6, 0), (1, 1)], {{(1, 1), (2, 0), (5, 3)}}
DOORS = {{(x, x % 3): (x + 2, "door") for x in range(6)}}

@dataclasses.dataclass
class Body:
    x: float
    y: float

def helper(first, second):
    return first - second

class Simulator(gym.Env):
    action_space, observation_space = gym.spaces.Discrete(2), gym.spaces.Discrete(1)
    box = gym.spaces.Box(-0.5, 1, (1,))

    def __init__(self):
        {set_up}
        self.steps, self.heights = 0, np.arange(15).reshape(3, 5) ** 2 % 7

    def method(self, number):
        return max(number, -number)

    def put(self, x, y):
        {written[0]}, {written[1]} = x, y

    def get(self):
        return {read[0]}, {read[1]}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.put({zero}, {zero})
        self.log, self.gust = [], 0.0
        return 0, {{}}

    def step(self, action):
        rng, (x, y) = self.np_random, self.get()
        {body}
        return 0, 0.0, bool({ends}), False, {{}}
"""


def _cells(distribution, low, high):
    """Every threshold above is a multiple of 1/8, so a cell's middle speaks for all of it."""
    edges = [-math.inf, *np.arange(low * 8, high * 8 + 1) / 8, math.inf]
    middles = [low - 1, *(np.arange(low * 8, high * 8) / 8 + 1 / 16), high + 1]
    masses = (distribution.cdf(b) - distribution.cdf(a) for a, b in pairwise(edges))
    return [(float(middle), mass) for middle, mass in zip(middles, masses, strict=True) if mass]


_POISSON = stats.poisson(1.5)
# Each draw, what makes a whole number of it, and its values with their probabilities.
DRAWS = [
    ("rng.random()", OF_REALS, _cells(stats.uniform(), 0, 1)),
    ("rng.uniform(-1, 1)", OF_REALS, _cells(stats.uniform(-1, 2), -1, 1)),
    ("rng.normal(0.5, 2)", OF_REALS, _cells(stats.norm(0.5, 2), -2, 2)),
    ("rng.integers(-1, 2)", ["{}"], [(np.int64(k), 1 / 3) for k in range(-1, 2)]),
    ("rng.choice([0, 2, 2], p=[0.1, 0.2, 0.7])", ["{}"], [(np.int64(0), 0.1), (np.int64(2), 0.9)]),
    ("rng.multinomial(1, [0.75, 0.0])", ["{}[1]"], [(np.array([1, 0]), 0.75), (np.array([0, 1]), 0.25)]),
    ("rng.poisson(1.5)", ["min({}, 3)", "max(2 - {}, 0)", "int({} == 1)"],
     [*((k, _POISSON.pmf(k)) for k in range(4)), (4, _POISSON.sf(3))]),
]  # fmt: skip


def _expression(random, forms, leaves, depth):
    if not depth:
        return random.choice(leaves)
    form = random.choice(forms)
    return form.format(*(f"({_expression(random, forms, leaves, depth - 1)})" for _ in range(3)))


def _statements(random, forms, leaves, statements=STATEMENTS):
    def expression():
        return f"({_expression(random, forms, leaves, random.randint(0, 2))})"

    lines = []
    for statement in random.choices(statements, k=random.randint(1, 3)):
        while "{test}" in statement:
            statement = statement.replace("{test}", random.choice(TESTS), 1)
        lines += statement.format(*(expression() for _ in range(6))).split("\n")
    return lines


def _made(seed, store, lines, ends, **types):
    set_up, written, read = store
    source = SOURCE.format(
        set_up=set_up.format(**types),
        written=written.split(),
        read=read.split(),
        body="\n        ".join(lines),
        ends=ends,
        **types,
    )
    file, scope = f"simulator{seed}.py", {"__name__": __name__}
    linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
    exec(compile(source, file, "exec"), scope)
    paths = [path.replace("self.", "env.") for path in read.split()]
    return scope["Simulator"], dict(zip("xy", paths, strict=True)), source


class Scripted:
    """A generator whose draws are these, whatever is asked for."""

    def __init__(self, numbers):
        self._numbers = iter(numbers)

    def __getattr__(self, name):
        return lambda *arguments, **options: next(self._numbers)


def _finite_simulator(seed, statements=STATEMENTS, forms=WHOLE, size=3):
    random = Random(seed)
    draws = [random.choice(DRAWS), random.choice(DRAWS[3:])][: random.randint(1, 2)]
    lines = [f"d{at} = {draw}" for at, (draw, _, _) in enumerate(draws)]
    drawn = [
        random.choice(uses).format(f"d{at}") for at, (_, uses, _) in enumerate(draws) for _ in "ab"
    ]
    lines += _statements(random, forms, ["x", "y", "action", "1", *drawn], statements)
    lines.append(f"self.put(int(x + {drawn[0]}) % {size}, int(y + action) % {size})")
    store, ends = random.choice(STORES + FINITE_STORES), random.choice(["False", "x > y + 1"])
    return draws, *_made(seed, store, lines, ends, zero=0, wide="int", narrow="np.int8")


def both_routes(seed):
    """Return the source of a simulator if the two routes differ, or raise `SpecError`."""
    larger = (STATEMENTS + LOOKUPS, WHOLE + MORE_WHOLE, 7) if seed % 2 else ()
    _, kind, paths, source = _finite_simulator(seed, *larger)
    spec = {"state": paths, "ltl": "G(x < 2 | y < 1)"}
    with warnings.catch_warnings(action="ignore"):
        replayed, compiled = (by_route(route, spec, kind()) for route in ("replay", "program"))
    if obstacle := compiled.origin["explored"].get("obstacle"):
        raise SpecError(obstacle)
    return None if are_alike(replayed, compiled) else source


def finite(seed):
    """Return the source of a simulator if its explored model is wrong, or raise `SpecError`."""
    draws, kind, paths, source = _finite_simulator(seed)
    with warnings.catch_warnings(action="ignore"):
        shield, env = solved({"state": paths, "ltl": "G true"}, kind()), kind()
        dynamics, pending = shield.model.dynamics, [(0, 0)]
        env.reset()
        for state, action in ((each, a) for each in pending for a in range(2)):
            expected = defaultdict(float)
            for row in product(*(values for _, _, values in draws)):
                env.put(*state)
                env._np_random = Scripted(number for number, _ in row)
                terminated, after = env.step(action)[2], tuple(map(int, env.get()))
                expected[str(after), terminated] += math.prod(chance for _, chance in row)
                pending += [after] if not terminated and after not in pending else []
            if str(state) not in shield.model.states.keys:
                return source
            choice, found = 2 * shield.model.states.keys.index(str(state)) + action, Counter()
            for at in range(*dynamics.indptr[choice : choice + 2]):
                key = shield.model.states.keys[dynamics.targets[at]], bool(dynamics.terminated[at])
                found[key] += dynamics.probabilities[at]
            errors = (abs(found[key] - expected.get(key, 0)) for key in {*found, *expected})
            if not found.keys() >= expected.keys() or max(errors) > 1e-6:
                return source
    return None


def continuous(seed):
    """Return the source of a simulator if its grid lacks a real step, or raise `SpecError`."""
    random = Random(seed)
    lines = [f"noise = {random.choice(NOISE)}"]
    leaves = ["x", "y", "x", "y", "0.3", "-0.7", "(2 * action - 1)", "noise"]
    if random.random() < 0.25:
        lines.append("self.gust = self.gust + 0.5 * (noise - self.gust)")
        leaves.append("self.gust")
    lines += _statements(random, REAL, leaves)
    lines.append("self.put(np.clip(x * 1.0, -1, 1), min(max(y * 1.0, -1.0), 1.0))")
    store, ends = random.choice(STORES), random.choice(["False", "x > 0.5"])
    kind, paths, source = _made(
        seed, store, lines, ends, zero=0.0, wide="float", narrow="np.float32"
    )
    state = {name: {"at": path, "range": [-1, 1], "cells": 15} for name, path in paths.items()}
    with warnings.catch_warnings(action="ignore"):
        model, env = solved({"state": state, "ltl": "G true"}, kind()).model, kind()
        grid = model.states
        for step in range(300):
            if step % 20 == 0:
                env.reset(seed=step)
            spans = [axis.span(random.randrange(axis.size)) for axis in grid.axes]
            numbers = [
                min(random.choice([*s, random.uniform(*s), round(s[0], 1)]), 1) for s in spans
            ]
            # The types that the simulator has come to keep its variables in stay as they are.
            env.put(*(type(was)(max(new, -1)) for was, new in zip(env.get(), numbers, strict=True)))
            cell, action = (
                grid.state_of(dict(zip("xy", env.get(), strict=True))),
                random.randrange(2),
            )
            if action not in model.dynamics.enabled_in(cell):
                continue
            try:
                terminated = env.step(action)[2]
            except (ArithmeticError, ValueError):  # It crashes, which is no violation in silence.
                env.reset(seed=step)
                continue
            if not np.all(np.isfinite(env.get())):
                return source
            target = grid.state_of(dict(zip("xy", env.get(), strict=True)))
            if (
                model.match(*map(np.array, ([2 * cell + action], [target], [0.0], [terminated])))
                < 0
            ):
                return source
            if terminated:
                env.reset(seed=step)
    return None


def tried(check, seeds):
    """Return the sources of the simulators whose models are wrong, and the refusals, by seed."""
    wrong, refused = {}, {}
    for seed in seeds:
        try:
            if source := check(seed):
                wrong[seed] = source
        except SpecError as error:
            refused[seed] = str(error)
    return wrong, refused


if __name__ == "__main__":
    gc.freeze()  # Each synthesis looks through all other objects for generators.
    seeds = range(int(sys.argv[2]), int(sys.argv[3]))
    wrong, refused = tried(globals()[sys.argv[1]], seeds)
    for seed, text in (refused | wrong).items():
        print(seed, text if seed in refused else text[text.index("    def step") :])
    print(f"{len(seeds)} simulators: {len(wrong)} wrong models, {len(refused)} refused")
