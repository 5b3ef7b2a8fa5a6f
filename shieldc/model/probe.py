"""Play the real simulator at random, because a table can lie."""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import cycle
from random import Random
from typing import Any, NamedTuple

import numpy as np

from shieldc import progress
from shieldc_runtime import ModelMismatchError
from shieldc_runtime.model import Model
from shieldc_runtime.records import Array

# Short episodes see many starts, and long ones reach far. They take turns.
_EPISODE_LIMITS = (20, 20, 20, 20, 100, 100, 1000)
_STEPS_BETWEEN_CHECKS = 1000
_LEFT = "the simulator left its model"

StateReader = Callable[[Any], int]


class Probed(NamedTuple):
    starts: Array
    # By step.
    choices: Array
    outcomes: Array
    terminated: Array


def probe(
    reset: Callable[[int], Any],
    step: Callable[[int], tuple[Any, ...]],
    read_state: StateReader,
    model: Model,
    steps: int,
    seeds: Sequence[int],
    remedy: str,
) -> Probed:
    """Raises if a step has no outcome in the model."""
    n_states, n_actions = model.dynamics.n_states, model.dynamics.n_actions
    enabled_in, random = cache(model.dynamics.enabled_in), Random(0).random
    starts: list[int] = []
    unchecked: list[tuple[int, int, float, bool]] = []
    checked = [np.zeros((3, 0), np.int64)]

    def play(seed: int, limit: int) -> None:
        starts.append(state := read_state(reset(seed)))
        if not 0 <= state < n_states:
            raise ModelMismatchError(f"{_LEFT}: a reset gave state {state}, which it lacks.")
        while limit and (actions := enabled_in(state)):
            action, limit = actions[int(random() * len(actions))], limit - 1
            observation, reward, terminated, truncated, _ = step(action)
            choice, state = state * n_actions + action, read_state(observation)
            unchecked.append((choice, state, float(reward), bool(terminated)))
            if terminated or truncated or not 0 <= state < n_states:
                return

    def check() -> None:
        if unchecked:
            columns = list(map(np.array, zip(*unchecked, strict=True)))
            outcomes = model.match(*columns)
            if outcomes.min() < 0:
                error = model.mismatch(_LEFT, *unchecked[outcomes.argmin()])
                raise ModelMismatchError(f"{error} A shield for it would not be sound. {remedy}")
            checked.append(np.array([columns[0], outcomes, columns[3]]))
            unchecked.clear()

    episodes = zip(cycle(seeds), cycle(_EPISODE_LIMITS))
    with progress.stage("Probing the simulator", steps) as advance:
        try:
            while steps > 0:
                (seed, limit), before = next(episodes), len(unchecked)
                play(seed, min(limit, steps))
                steps -= (taken := max(len(unchecked) - before, 1))
                advance(taken)
                if len(unchecked) >= _STEPS_BETWEEN_CHECKS:
                    check()
        finally:
            check()  # After an error too: an earlier step outside the model would be its cause.
    choices, outcomes, terminated = np.concatenate(checked, axis=1)
    return Probed(np.array(starts, np.int64), choices, outcomes, terminated > 0)
