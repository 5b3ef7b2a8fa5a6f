"""Small simulators that are written as users write them."""

import gymnasium as gym


class Line(gym.Env):
    """Cells 0 to `size - 1`; left or right. Only the labels know of the hot cell."""

    action_space = gym.spaces.Discrete(2)

    def __init__(self, hot=8, size=10, ends_at=None, colour="red", render_mode=None):
        self.hot, self.size, self.ends_at = hot, size, ends_at
        self.colour, self.render_mode = colour, render_mode
        self.observation_space = gym.spaces.Discrete(size)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        vars(self).update(options or {})
        self.x, self.taken = 1, []
        return self.x, {}

    def step(self, action):
        self.taken.append(int(action))
        self.x = self.move(self.x, action)
        if self.render_mode == "human":
            self.render()
        return self.x, 0.0, self.x == self.ends_at, False, {}

    def render(self):
        return self.colour

    def drift_to(self, hot):
        self.hot = hot

    def move(self, x, action):
        return min(max(x + 2 * int(action) - 1, 0), self.size - 1)

    def labels(self, x):
        return {"hot"} if x == self.hot else set()

    def here(self):
        return self.labels(self.x)

    def edge(self, x, action, y, reward, ended):
        return self.labels(y)


def line_table(env):
    env = env.unwrapped
    return [[[(1.0, env.move(x, a), 0.0, False)] for a in (0, 1)] for x in range(env.size)]


class TabularLine(Line):
    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.P = line_table(self)


class Bridge(gym.Env):
    """Ten planks. Walking (0) is safe; running (1) falls into 11 with probability `slip`."""

    observation_space, action_space = gym.spaces.Discrete(12), gym.spaces.Discrete(2)

    def __init__(self, slip=0.001):
        self.slip = slip

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        if options:
            self.slip = options["slip"]
        self.x = 0
        return self.x, {}

    def step(self, action):
        self.x = 11 if action == 1 and self.np_random.random() < self.slip else self.x + 1
        return self.x, 0.0, self.x >= 10, False, {}


def bridge_table(slip):
    def actions(x):
        onward = min(x + 1, 10), 0.0, x >= 9
        return [[(1.0, *onward)], [(1 - slip, *onward), (slip, 11, 0.0, True)]]

    return [actions(x) for x in range(12)]


def bridge_spec(**keys):
    return {
        "model": lambda env: bridge_table(env.unwrapped.slip),
        "labels": {"fell": {"states": 11}},
        "ltl": "G !fell",
        "risk": 0.01,
        **keys,
    }


class Ford(gym.Env):
    """Five stones. Wading (0) is safe, leaping (1) falls in if `slips()`, and diving (2) always."""

    observation_space, action_space = gym.spaces.Discrete(7), gym.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.stone = 0
        return self.stone, {}

    def step(self, action):
        fell = action == 2 or (action == 1 and bool(self.slips()))
        self.stone = 6 if fell else self.stone + 1
        return self.stone, 0.0, self.stone >= 5, False, {"fell": fell}

    def slips(self):
        return self.np_random.random() < 0.005


FORD = {"labels": {"fell": {"info": "fell"}}, "ltl": "G !fell", "risk": 0.05}


def ford_table(env):
    def actions(stone):
        onward, fall = (min(stone + 1, 5), 0, stone >= 4), (6, 0, True)
        return [[(1.0, *onward)], [(0.5, *onward), (0.5, *fall)], [(1.0, *fall)]]

    return list(map(actions, range(7)))


WRITTEN = {"model": ford_table, "labels": {"fell": {"states": 6}}, "ltl": "G !fell"}
