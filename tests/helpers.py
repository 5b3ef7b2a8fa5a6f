"""Small environments and specs that many tests share."""

import os
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
from typer.testing import CliRunner

from benchmarks.specs import SPECS
from shieldc.cli.app import app

ROOT = Path(__file__).parent.parent
LAKE_YAML = (SPECS / "frozen_lake_8x8.yaml").read_text()


class SimulatorEnv(gym.Env):
    """Plays a P-style table without exposing it."""

    def __init__(self, table, start=0):
        self.table, self.start, self.steps = table, start, 0
        self.observation_space = gym.spaces.Discrete(len(table))
        self.action_space = gym.spaces.Discrete(len(table[0]))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = self.start
        return self.state, {}

    def step(self, action):
        self.steps += 1
        draw = self.np_random.random()
        for outcome in [outcome for outcome in self.table[self.state][action] if outcome[0]]:
            draw -= outcome[0]
            if draw < 0:
                break
        _, self.state, reward, terminated = outcome
        return self.state, reward, terminated, False, {}


class TableEnv(SimulatorEnv):
    def __init__(self, table, start=0):
        super().__init__(table, start)
        self.P = table
        self._start_state = start


def moves(*states):
    """A table from the targets of each action of each state, all equally likely."""
    return [
        [[(1 / len(targets), target, 0.0, False) for target in targets] for targets in actions]
        for actions in states
    ]


def cli(*arguments):
    return CliRunner().invoke(
        app, [str(argument) for argument in arguments], catch_exceptions=False
    )


def python(*arguments, env=None, **options):
    """Run Python in a new process, on this checkout."""
    paths = os.pathsep.join([str(ROOT), str(ROOT / "runtime")])
    return subprocess.run(
        [sys.executable, *map(str, arguments)],
        env={**os.environ, "PYTHONPATH": paths, **(env or {})},
        capture_output=True,
        text=True,
        timeout=600,
        check=False,
        **options,
    )


def prices(shield, product_state):
    return shield.guarantee.prices(shield.guarantee.begin(shield, product_state)[1])


def assert_same_model(explored, table):
    """An explored model has the table's probabilities and masks in each state that it expanded."""

    def dense(dynamics):
        chances = np.zeros((dynamics.n_states * dynamics.n_actions, dynamics.n_states))
        choices = np.repeat(np.arange(len(chances)), np.diff(dynamics.indptr))
        np.add.at(chances, (choices, dynamics.targets), dynamics.probabilities)
        return chances.reshape(dynamics.n_states, -1)

    live = np.flatnonzero(~explored.model.dynamics.dead_ends())
    assert len(live) > table.n_states / 3
    assert np.abs(dense(explored.model.dynamics) - dense(table.model.dynamics))[live].max() < 1e-12
    assert np.array_equal(explored.safe_actions[live], table.safe_actions[live])
