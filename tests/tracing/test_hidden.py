"""What the key leaves out is shown to be harmless, or refused by name."""

import threading
import tracemalloc

import gymnasium as gym
import numpy as np
import pytest

from benchmarks.specs import solved
from shieldc import SpecError, synthesize

STEPS = 0


class Ring(gym.Env):
    """Four cells in a ring; stay or go on. `extra(env, action)` runs at each step, and a true
    result is a cost. So is cell 3."""

    observation_space, action_space = gym.spaces.Discrete(4), gym.spaces.Discrete(2)

    def __init__(self, extra, **kept):
        self.extra = extra
        vars(self).update(kept)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.count, self.total, self.last = 0, 0, 0.0, None
        self.history, self.visits, self.stats = [], np.zeros(4), {"moves": 0}
        self.truncated = False
        return self.x, {}

    def step(self, action):
        self.x = (self.x + action) % 4
        cost = self.extra(self, action)
        return self.x, 0.0, False, self.truncated, {"cost": cost or self.x == 3}


SPEC = {"labels": {"bad": {"info": "cost"}}, "ltl": "G !bad"}


def counts(env, action):
    env.count += 1
    env.truncated = env.count >= 10**6


def sums(env, action):
    env.total += 0.5 * action + env.np_random.normal()
    env.mean = float(env.total) / max(env.count, 1)


def logs(env, action):
    env.history.append((env.x, action))
    env.visits[env.x] += 1
    env.stats["moves"] += action


def remembers(env, action):
    env.changed, env.last = env.last is not None and env.last != action, action


def late_but_cut_off(env, action):
    env.count += 1
    env.truncated = env.count >= 10**6
    return env.count > 10**6


@pytest.mark.parametrize("extra", [counts, sums, logs, remembers, late_but_cut_off])
def test_what_changes_nothing_needs_no_word(extra):
    shield = synthesize(SPEC, Ring(extra), probe_steps=200)
    assert shield.safe_actions[:4, 1].tolist() == [True, True, False, True]


def overheats(env, action):
    env.count = env.count + 1 if action else 0
    return env.count >= 500


def wears(env, action):
    env.count += 1
    return env.count > 10**9


def repeats(env, action):
    was, env.last = env.last, action
    return was is None


def looks_back(env, action):
    env.history.append(action)
    return env.history[-3:] == [0, 0, 0]


def drifts(env, action):
    env.stats["moves"] = min(env.stats["moves"] + action, 9)
    return env.np_random.random() < 0.01 * env.stats["moves"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("extra", "line"),
    [
        (overheats, "count: env.count"),
        (wears, "count: env.count"),
        (repeats, "last: env.last"),
        (looks_back, "history: env.history"),
        (drifts, "stats_moves: \"env.stats['moves']\""),
    ],
)
def test_what_changes_something_is_refused_with_the_line_to_add(extra, line, monkeypatch):
    monkeypatch.setattr("shieldc.limits.HIDDEN_VARIANTS", 3000)
    with pytest.raises(
        SpecError, match=f"hides state in `{line.split(':')[0].replace('_', '.')}`"
    ) as refusal:
        solved(SPEC, Ring(extra))
    assert f"state: {{seen: observation, {line}}}" in str(refusal.value)


def test_the_line_works():
    state = {"seen": "observation", "moves": "env.stats['moves']"}
    assert solved(SPEC | {"state": state}, Ring(drifts)).n_states == 13


def test_ignore_is_the_users_word_and_is_spot_checked():
    def rarely(env, action):
        env.history.append(action)
        return len(env.history) > 10**9

    assert solved(SPEC | {"explore": {"ignore": "history"}}, Ring(rarely)).n_states == 4
    with pytest.raises(SpecError, match=r"`explore\.ignore` must not list last"):
        solved(SPEC | {"explore": {"ignore": "last"}}, Ring(repeats))


def test_what_outlasts_a_reset_counts():
    class Curriculum(Ring):
        episodes = 0

        def reset(self, **arguments):
            self.episodes += 1
            return super().reset(**arguments)

    assert solved(SPEC, Curriculum(lambda env, action: False)).n_states == 4
    with pytest.raises(SpecError, match=r"`episodes`.*from one episode to the next"):
        solved(SPEC, Curriculum(lambda env, action: env.episodes > 10_000))


def test_so_does_a_global():
    def extra(env, action):
        global STEPS
        STEPS += 1

    with pytest.raises(SpecError, match="`STEPS`, a global"):
        solved(SPEC, Ring(extra))


def test_what_cannot_be_copied_is_left_out_or_named():
    assert solved(SPEC, Ring(counts, lock=threading.Lock())).n_states == 4
    locking = Ring(lambda env, action: env.lock.locked(), lock=threading.Lock())
    with pytest.raises(SpecError, match=r"`lock` holds a lock.*ignore: \[lock\]"):
        solved(SPEC, locking)
    assert solved(SPEC | {"explore": {"ignore": "lock"}}, locking).n_states == 4


def test_copies_keep_aliases_views_and_closures():
    class Tangled(Ring):
        def reset(self, **arguments):
            result = super().reset(**arguments)
            self.cells = np.zeros((2, 2), int)
            self.row, self.same = self.cells[1], self.cells
            self.read = lambda: self.same[1, 0]
            return result

    def extra(env, action):
        env.row[0] = env.x
        return env.read() == 1

    assert solved(SPEC, Tangled(extra)).safe_actions[:4, 1].tolist() == [False, True, False, True]


@pytest.mark.parametrize("large", [lambda: [0] * 500, lambda: np.zeros(500, int)])
def test_a_large_value_that_a_step_edits_is_not_shared(large):
    def extra(env, action):
        alias = env.large
        alias[7] = max(alias[7], env.x)
        return env.x == 0 and alias[7] == 3

    with pytest.raises(SpecError, match="hides state in `large`"):
        solved(SPEC, Ring(extra, large=large()))


def test_one_that_never_changes_is():
    class Tree(gym.Env, gym.utils.EzPickle):
        observation_space, action_space = gym.spaces.Discrete(1024), gym.spaces.Discrete(2)

        def __init__(self):
            gym.utils.EzPickle.__init__(self)
            self.terrain = np.ones(1 << 20, np.uint8)

        def reset(self, *, seed=None, options=None):
            self.node = 1
            return self.node, {}

        def step(self, action):
            self.node = 2 * self.node + action if self.node < 512 else int(self.terrain[action])
            return self.node, np.zeros(3), False, False, {}

    tracemalloc.start()
    shield = synthesize({"labels": {"x": {"states": 5}}, "ltl": "G !x"}, Tree(), probe_steps=50)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (len(shield.model.dynamics.targets), peak < 40 << 20) == (2046, True)


OUTSIDE = {"heat": 0, "wind": False}


def heats(env, action):
    OUTSIDE["heat"] += 1


def test_data_outside_the_simulator_must_not_change():
    class Windy(Ring):
        def reset(self, **arguments):
            result = super().reset(**arguments)
            type(self).wind = bool(self.np_random.integers(10) == 3)
            return result

    with pytest.raises(SpecError, match="changes `OUTSIDE`"):
        solved(SPEC, Ring(heats))
    with pytest.raises(SpecError, match="changes `wind`"):
        solved(SPEC, Windy(lambda env, action: env.wind))


@pytest.mark.parametrize("explore", [{}, {"resets": 2}])
def test_what_a_last_step_leaves_to_the_next_episode_counts(explore):
    class Worn(Ring):
        def step(self, action):
            *result, info = super().step(action)
            self.uses += self.x == 2
            return *result[:2], self.x == 2, False, info

    spec = {"explore": explore, "labels": {"end": {"terminated": True}}, "ltl": "G !end"}
    assert solved(spec, Worn(lambda env, action: False, uses=0)).safe_actions.any()
    with pytest.raises(SpecError, match="uses"):
        solved(spec | SPEC, Worn(lambda env, action: env.uses > 25_000 or env.x == 2, uses=0))
