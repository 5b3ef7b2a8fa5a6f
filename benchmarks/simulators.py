"""Simulators as people write them, each with its spec and its model in PRISM's language."""

from dataclasses import dataclass
from itertools import product
from typing import ClassVar

import gymnasium as gym
import numpy as np

MOVES = np.array([(-1, 0), (0, 1), (1, 0), (0, -1)])


def module(variables, commands):
    """Each command is a guard, and outcomes: pairs of a probability and an update."""
    lines = [
        f"[a{number}] {guard} -> " + " + ".join(f"{p!r}:{update}" for p, update in outcomes) + ";"
        for number, (guard, outcomes) in enumerate(commands)
    ]
    return "\n".join(["mdp", "module model", *variables, *lines, "endmodule"])


def update(**values):
    return "&".join(f"({name}'={value})" for name, value in values.items())


class Queues(gym.Env):
    """One server works on three queues, and may break down. The state is in an array."""

    SPEC: ClassVar = {
        "state": {"waiting": "env.waiting", "first": "env.waiting[0]", "broken": "env.broken"},
        "ltl": "G(first < 20)",
    }
    ARRIVALS = 0.5, 0.3, 0.2

    def __init__(self, size):
        self.size = size
        self.action_space = gym.spaces.Discrete(4)  # Serve a queue, or repair.
        self.observation_space = gym.spaces.MultiDiscrete([size + 1] * 3 + [2])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.waiting, self.broken = np.zeros(3, int), False
        return self.observe(), {}

    def step(self, action):
        if action == 3:
            self.broken = False
        elif not self.broken:
            self.waiting[action] = max(self.waiting[action] - 3, 0)
            self.broken = self.np_random.random() < 0.1
        self.waiting[self.np_random.choice(3, p=self.ARRIVALS)] += 1
        self.waiting = np.minimum(self.waiting, self.size)
        return self.observe(), -float(self.waiting.sum()), False, False, {}

    def observe(self):
        return np.array([*self.waiting, self.broken])

    def prism(self):
        def arrivals(share, broken, **served):
            for name, chance in zip("abc", self.ARRIVALS, strict=True):
                joined = {name: f"min({served.get(name, name)}+1,{self.size})"}
                yield share * chance, update(**served | joined, broken=broken)

        commands = [("true", list(arrivals(1, "false")))]
        for name in "abc":
            served = {name: f"max({name}-3,0)"}
            working = [*arrivals(0.9, "false", **served), *arrivals(0.1, "true", **served)]
            commands += [("!broken", working), ("broken", list(arrivals(1, "true")))]
        queues = [f"{name}:[0..{self.size}] init 0;" for name in "abc"]
        return module([*queues, "broken:bool init false;"], commands)


class Yard(gym.Env):
    """A slippery grid, with pits in a map. The observation is the state, and steps are counted."""

    SPEC: ClassVar = {"labels": {"fell": {"info": "fell"}}, "ltl": "G !fell"}

    def __init__(self, side, seed, slip=0.1):
        self.side, self.slip, self.pitch = side, slip, 11 + 2 * (seed % 3)
        rows, columns = np.indices((side, side))
        self.pits = (3 * rows + 7 * columns) % self.pitch == 5
        self.observation_space = gym.spaces.Box(0, side - 1, (2,), np.int64)
        self.action_space = gym.spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.steps = np.zeros(2, np.int64), 0
        return self.place.copy(), {}

    def step(self, action):
        if self.np_random.random() < self.slip:
            action = (action + self.np_random.choice([-1, 1])) % 4
        self.place = np.clip(self.place + MOVES[action], 0, self.side - 1)
        self.steps += 1
        fell = bool(self.pits[tuple(self.place)])
        return self.place.copy(), -1.0, fell, self.steps >= 5000, {"fell": fell}

    def prism(self):
        def moved(action):
            pairs = zip("xy", MOVES[action % 4], strict=True)
            return update(**{v: f"min(max({v}+({d}),0),{self.side - 1})" for v, d in pairs})

        chances = {0: 1 - self.slip, -1: self.slip / 2, 1: self.slip / 2}
        guard = f"mod(3*x+7*y,{self.pitch})!=5"
        commands = [(guard, [(p, moved(a + by)) for by, p in chances.items()]) for a in range(4)]
        return module([f"{name}:[0..{self.side - 1}] init 0;" for name in "xy"], commands)


class Supplies(gym.Env):
    """A depot orders one of two goods each day. Demand is Poisson, and at most `MOST` are sold."""

    SPEC: ClassVar = {
        "state": {"nuts": "env.stock[0]", "bolts": "env.stock[1]", "day": "env.day"},
        "ltl": "G(nuts > 0 & bolts > 0)",
    }
    MOST, ORDER = 2, 6

    def __init__(self, size):
        self.size = size
        self.action_space = gym.spaces.Discrete(3)  # Order nuts, bolts or nothing.
        self.observation_space = gym.spaces.Box(0, 1, (2,), np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.stock, self.day, self.profit = [self.size // 2] * 2, 0, 0.0
        return self.observe(), {}

    def step(self, action):
        if action < 2:
            self.stock[action] = min(self.stock[action] + self.ORDER, self.size)
        sold = [min(self.np_random.poisson(2 if self.day > 4 else 1), self.MOST) for _ in "nb"]
        self.stock = [max(had - taken, 0) for had, taken in zip(self.stock, sold, strict=True)]
        self.day = (self.day + 1) % 7
        self.profit += (reward := sum(sold) - 0.01 * sum(self.stock))
        return self.observe(), reward, False, False, {}

    def observe(self):
        return np.array(self.stock, np.float32) / self.size

    def prism(self):
        def sales(mean, ordered):
            chances = [float(np.exp(-mean)), float(mean * np.exp(-mean))]
            for sold in product(enumerate([*chances, 1 - sum(chances)]), repeat=2):
                had = [f"min({v}+{self.ORDER},{self.size})" if v == ordered else v for v in "nb"]
                left = (f"max({each}-{k},0)" for each, (k, _) in zip(had, sold, strict=True))
                stock = dict(zip("nb", left, strict=True))
                yield sold[0][1] * sold[1][1], update(**stock, day="mod(day+1,7)")

        days = {"day<=4": 1, "day>4": 2}
        commands = [(when, list(sales(mean, v))) for v in "nb-" for when, mean in days.items()]
        stocks = [f"{name}:[0..{self.size}] init {self.size // 2};" for name in "nb"]
        return module([*stocks, "day:[0..6] init 0;"], commands)


@dataclass
class Cart:
    x: int
    y: int


class Carts(gym.Env):
    """Two carts, as small objects, move at once among shelves. The first may stall."""

    SPEC: ClassVar = {"labels": {"crash": {"info": "crash"}}, "ltl": "G !crash"}
    STEPS = (0, 0), (1, 0), (0, 1), (-1, 0), (0, -1)

    def __init__(self, side, seed):
        self.side, self.pitch = side, 4 + seed % 2
        self.shelves = {(x, y) for x in range(2, side, self.pitch) for y in range(1, side, 3)}
        self.action_space = gym.spaces.MultiDiscrete([5, 5])
        self.observation_space = gym.spaces.MultiDiscrete([side] * 4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.carts = [Cart(0, 0), Cart(0, self.side - 1)]
        return self.observe(), {}

    def step(self, actions):
        stalls = self.np_random.random() < 0.1
        for cart, action in zip(self.carts, (0 if stalls else actions[0], actions[1]), strict=True):
            across, down = self.STEPS[action]
            x, y = (cart.x + across) % self.side, (cart.y + down) % self.side
            if (x, y) not in self.shelves:
                cart.x, cart.y = x, y
        return self.observe(), 0.0, False, False, {"crash": self.carts[0] == self.carts[1]}

    def observe(self):
        return np.array([number for cart in self.carts for number in (cart.x, cart.y)])

    def prism(self):
        def moved(cart, step):
            x, y = (
                f"mod({v}{cart}+{d % self.side},{self.side})"
                for v, d in zip("xy", step, strict=True)
            )
            shelf = f"(mod({x},{self.pitch})=2&mod({y},3)=1)"
            places = {f"x{cart}": f"{shelf}?x{cart}:{x}", f"y{cart}": f"{shelf}?y{cart}:{y}"}
            return places if any(step) else {f"x{cart}": f"x{cart}"}

        commands = [
            (
                "true",
                [(p, update(**moved(0, s), **moved(1, b))) for p, s in ((0.9, a), (0.1, (0, 0)))],
            )
            for a, b in product(self.STEPS, repeat=2)
        ]
        starts = {"x0": 0, "y0": 0, "x1": 0, "y1": self.side - 1}
        return module(
            [f"{v}:[0..{self.side - 1}] init {at};" for v, at in starts.items()], commands
        )


class Trading(gym.Env):
    """A battery trades against a price that walks at random. A step counter is in the state."""

    SPEC: ClassVar = {
        "state": {"charge": "env.charge", "price": "env.price", "slot": "env.slot"},
        "ltl": "G(slot == 100 -> charge >= 50)",
    }

    def __init__(self, size, seed):
        self.size, self.rise = size, 0.3 + 0.01 * (seed % 10)
        self.action_space = gym.spaces.Discrete(3)  # Sell, wait or buy.
        self.observation_space = gym.spaces.Box(0, 1, (3,), np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.charge, self.price, self.slot = self.size // 2, self.size // 2, 0
        return self.observe(), {}

    def step(self, action):
        before, top = self.charge, self.size - 1
        self.charge = min(max(self.charge + action - 1, 0), top)
        self.price = min(
            max(self.price + (1 if self.np_random.random() < self.rise else -1), 0), top
        )
        self.slot = (self.slot + 1) % self.size
        return self.observe(), (before - self.charge) * self.price / 10, False, False, {}

    def observe(self):
        return np.array([self.charge, self.price, self.slot], np.float32) / self.size

    def prism(self):
        def outcome(action, move):
            charge, price = (
                f"min(max({v},0),{self.size - 1})" for v in (f"c+{action}-1", f"p{move}")
            )
            return update(c=charge, p=price, t=f"mod(t+1,{self.size})")

        moves = {"+1": self.rise, "-1": 1 - self.rise}
        commands = [
            ("true", [(p, outcome(a, move)) for move, p in moves.items()]) for a in range(3)
        ]
        starts = {"c": self.size // 2, "p": self.size // 2, "t": 0}
        return module(
            [f"{v}:[0..{self.size - 1}] init {at};" for v, at in starts.items()], commands
        )
