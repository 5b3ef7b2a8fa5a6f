"""Play the real simulator at random, because a table can lie."""

from collections.abc import Callable
from random import Random
from typing import Any

import numpy as np

from shieldc import progress
from shieldc_runtime import ModelMismatchError
from shieldc_runtime.episode import as_state
from shieldc_runtime.model import Model
from shieldc_runtime.records import Array

# Short episodes see many starts, and long ones reach far. They take turns.
_EPISODE_LIMITS = (20, 20, 20, 20, 100, 100, 1000)
_LEFT = "the simulator left its model"

StateReader = Callable[[Any], Any] | None


def probe(env: Any, model: Model, read_state: StateReader, steps: int, seeds: int) -> Array:
    """The starts that resets with seeds below `seeds` showed. Raises if play leaves the model."""
    starts: list[int] = []
    player = _Player(env, model, read_state)
    with progress.stage("Probing the simulator", steps) as advance:
        while steps > 0:
            limit = min(steps, _EPISODE_LIMITS[len(starts) % len(_EPISODE_LIMITS)])
            try:
                start, taken = player.play(len(starts) % seeds, limit)
            except Exception:
                player.check()  # An earlier step outside the model would be the cause.
                raise
            if steps <= taken or len(player.seen) >= 1000:
                player.check()
            starts.append(start)
            steps -= taken
            advance(taken)
    return np.array(starts, np.int64)


class _Player:
    def __init__(self, env: Any, model: Model, read_state: StateReader) -> None:
        self.env = env
        self.model = model
        self.read_state = read_state
        self.random = Random(0).random
        self.enabled: dict[int, list[int]] = {}
        self.seen: list[tuple[int, int, float, bool]] = []

    def play(self, seed: int, limit: int) -> tuple[int, int]:
        """The start state, and the number of steps taken (at least one)."""
        n_states, n_actions = self.model.dynamics.n_states, self.model.dynamics.n_actions
        start = state = self.state(self.env.reset(seed=seed)[0])
        if not 0 <= start < n_states:
            raise ModelMismatchError(f"{_LEFT}: a reset gave state {start}, which it lacks.")
        taken = 0
        while taken < limit and (actions := self.actions(state)):
            action = actions[int(self.random() * len(actions))]
            observation, reward, terminated, truncated, _ = self.env.step(action)
            choice, state = state * n_actions + action, self.state(observation)
            self.seen.append((choice, state, float(reward), bool(terminated)))
            taken += 1
            if terminated or truncated or not 0 <= state < n_states:
                break
        return start, max(taken, 1)

    def check(self) -> None:
        if self.seen:
            outcomes = self.model.match(*map(np.array, zip(*self.seen, strict=True)))
            if outcomes.min() < 0:
                raise self.model.mismatch(_LEFT, *self.seen[outcomes.argmin()])
            self.seen.clear()

    def state(self, observation: Any) -> int:
        return as_state(observation if self.read_state is None else self.read_state(observation))

    def actions(self, state: int) -> list[int]:
        if state not in self.enabled:
            self.enabled[state] = self.model.dynamics.enabled_in(state)
        return self.enabled[state]
