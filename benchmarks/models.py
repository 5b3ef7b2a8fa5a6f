"""The models that are timed, each as an environment and a spec."""

import pickle
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import gymnasium as gym
import numpy as np

from benchmarks.specs import deadline, never
from shieldc_runtime import Dynamics

CACHE = Path.home() / ".cache" / "shieldc-benchmarks"


class Simulator(gym.Env):
    """Plays a `Dynamics`, whose outcomes it takes as equally likely."""

    def __init__(self, dynamics, start=0, sizes=None):
        self.dynamics, self._start_state = dynamics, start
        sizes = sizes or (dynamics.n_states, dynamics.n_actions)
        self.observation_space, self.action_space = map(gym.spaces.Discrete, sizes)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = self._start_state
        return self.state, {}

    def step(self, action):
        choice = self.state * self.dynamics.n_actions + action
        outcome = self.np_random.integers(*self.dynamics.indptr[choice : choice + 2])
        self.state = int(self.dynamics.targets[outcome])
        return self.state, 0.0, False, False, {}


class Dictionaries(gym.Env):
    """Exposes MASA's successor dictionaries."""

    has_successor_states_dict = True

    def __init__(self, successors, probabilities, n_states, start):
        self.tables, self._start_state = (successors, probabilities), start
        self.observation_space = gym.spaces.Discrete(n_states)
        self.action_space = gym.spaces.Discrete(len(probabilities) // n_states)

    def get_successor_states_dict(self):
        return self.tables


@dataclass
class Case:
    name: str
    dynamics: Dynamics
    labels: dict  # name -> bool[S]
    dfa: dict
    start: int = 0

    def env(self):
        return Simulator(self.dynamics, self.start)

    def spec(self, **keys):
        return {
            "model": lambda env: env.dynamics,
            "label_fn": self.label_fn(),
            "dfa": self.dfa,
            **keys,
        }

    def label_fn(self):
        sets = [frozenset()] * self.dynamics.n_states
        for name, holds in self.labels.items():
            for state in np.flatnonzero(holds).tolist():
                sets[state] |= {name}
        return sets.__getitem__

    def dictionaries(self):
        dynamics, successors, probabilities = self.dynamics, {}, {}
        n_actions = dynamics.n_actions
        for state in range(dynamics.n_states):
            indptr = dynamics.indptr[state * n_actions : (state + 1) * n_actions + 1]
            span = slice(indptr[0], indptr[-1])
            listed, columns = np.unique(dynamics.targets[span], return_inverse=True)
            vectors = np.zeros((n_actions, len(listed)))
            vectors[np.repeat(np.arange(n_actions), np.diff(indptr)), columns] = (
                dynamics.probabilities[span]
            )
            successors[state] = listed.tolist()
            probabilities |= {
                (state, action): vectors[action].copy() for action in range(n_actions)
            }
        return Dictionaries(successors, probabilities, dynamics.n_states, self.start)


def uniform(targets):
    """From int[S, A, k]: each choice has k equally likely outcomes."""
    n_states, n_actions, width = targets.shape
    indptr = np.arange(0, targets.size + 1, width)
    return Dynamics(n_states, n_actions, indptr, targets.ravel(), np.full(targets.size, 1 / width))


def grid(side, slippery):
    rows, columns = np.divmod(np.arange(side * side, dtype=np.int32), side)
    moves = [(0, -1), (1, 0), (0, 1), (-1, 0)]
    reached = np.stack(
        [
            np.clip(rows + r, 0, side - 1) * side + np.clip(columns + c, 0, side - 1)
            for r, c in moves
        ],
        axis=1,
    )
    return reached[:, (np.arange(4)[:, None] + ([-1, 0, 1] if slippery else [0])) % 4]


def scattered(size, share, seed):
    chosen = np.random.default_rng(seed).random(size) < share
    chosen[0], chosen[-1] = False, True
    return chosen


def lake(side, holes, seed, havens=0.0):
    """In a haven the agent stays for ever, as on a goal."""
    labels, targets = {"hole": scattered(side * side, holes, seed)}, grid(side, True)
    resting = np.flatnonzero(scattered(side * side, havens, seed + 1))
    targets[resting] = resting[:, None, None]
    name = f"lake {side}x{side}, {holes:.1%} holes" + (f", {havens:.1%} havens" if havens else "")
    return Case(name, uniform(targets), labels, never("hole"))


def battery(side, n_monitor_states, seed, slippery=False):
    """Be on a charger at least every so many steps."""
    steps = n_monitor_states - 2
    labels = {"charger": scattered(side * side, 1 / steps**2, seed)}
    labels["charger"][0] = True
    name = f"{'slippery ' * slippery}battery {side}x{side}, {n_monitor_states} monitor states"
    return Case(name, uniform(grid(side, slippery)), labels, deadline("true", "charger", steps))


def chain(size):
    targets = np.minimum(np.arange(size) + 1, size - 1).reshape(-1, 1, 1)
    return Case(
        f"chain {size:,} deep", uniform(targets), {"end": np.arange(size) == size - 1}, never("end")
    )


def hub(width, seed):
    """State 0 can go anywhere; the others step along a ring or return."""
    ring = np.stack([np.arange(1, width) % (width - 1) + 1, np.zeros(width - 1, int)], axis=1)
    targets = np.concatenate([np.arange(width), np.arange(width // 2, width), ring.ravel()])
    lengths = np.concatenate([[width, width - width // 2], np.ones(ring.size, int)])
    dynamics = Dynamics(
        width, 2, np.append(0, lengths.cumsum()), targets, np.repeat(1 / lengths, lengths)
    )
    return Case(
        f"one state with {width:,} successors",
        dynamics,
        {"bad": scattered(width, 0.01, seed)},
        never("bad"),
    )


def random_graph(size, n_actions, width, bad, seed, havens=0.0):
    targets = np.random.default_rng(seed).integers(
        size, size=(size, n_actions, width), dtype=np.int32
    )
    resting = np.flatnonzero(scattered(size, havens, seed + 2))
    targets[resting, 0] = resting[:, None]
    name = f"random graph, {size:,} states, {n_actions} actions"
    return Case(name, uniform(targets), {"bad": scattered(size, bad, seed + 1)}, never("bad"))


def roaming(size, n_actions, bad, seed):
    """Each state has 8 successors near it, of which each action can reach three."""
    random = np.random.default_rng(seed)
    near = (
        np.arange(size)[:, None] + random.integers(1, 120, (size, 8)).cumsum(axis=1) - 500
    ) % size
    chosen = random.random((size, n_actions, 8)).argsort(axis=2)[..., :3]
    targets = np.take_along_axis(near[:, None], chosen, axis=2)
    name = f"{size:,} states with 8 successors each"
    return Case(name, uniform(targets), {"bad": scattered(size, bad, seed + 1)}, never("bad"))


@cache
def pacman():
    """MASA's Pacman as dictionaries, and its label function. Importing it takes minutes."""
    file = CACHE / "pacman.pickle"
    if not file.exists():
        from masa.envs.tabular import pacman

        env = pacman.Pacman()
        successors, probabilities = env.get_successor_states_dict()
        labels = [set(pacman.label_fn(state)) for state in range(env.observation_space.n)]
        CACHE.mkdir(parents=True, exist_ok=True)
        file.write_bytes(
            pickle.dumps((dict(successors), dict(probabilities), labels, env._start_state))
        )
    successors, probabilities, labels, start = pickle.loads(file.read_bytes())
    return Dictionaries(successors, probabilities, len(labels), start), labels.__getitem__
