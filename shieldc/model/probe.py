"""Play the real simulator, steering towards the choices not yet tried, because a model can lie."""

from collections.abc import Callable, Iterator
from functools import cache
from itertools import cycle
from random import Random
from typing import NamedTuple

import numpy as np

from shieldc import progress
from shieldc.model.exact import ExactCheck
from shieldc.model.steering import Roadmap, Route
from shieldc.sources.live import LiveTracer
from shieldc.sources.observer import Observer
from shieldc.sources.source import Source
from shieldc_runtime import ModelMismatchError
from shieldc_runtime.core.model import Model
from shieldc_runtime.core.records import Bools, Ints

# Short episodes see many starts, and long ones reach far. They take turns.
_EPISODE_LIMITS = (20, 20, 20, 20, 100, 100, 1000)
_STEPS_BETWEEN_CHECKS = 1000
_MAX_ROUTES, _MIN_ROUTES, _ROUTE_WORK = 30, 3, 10_000_000
_RANDOM_SHARE = 0.03  # the share of steered steps that are random, which breaks cycles
_LEFT_MODEL = "the simulator left its model"


class Probed(NamedTuple):
    """The starts and steps that the probe saw as it played the simulator."""

    starts: Ints
    choices: Ints  # by step
    outcomes: Ints  # by step
    terminated: Bools  # by step
    coverage: float  # the share of the choices in reach that were tried
    exact: float  # the share of them whose exact outcomes were compared
    time_limit: int | None  # the step at which every long episode was truncated


_NONE = np.zeros(0, np.int64)
UNPROBED = Probed(_NONE, _NONE, _NONE, _NONE > 0, 0.0, 0.0, None)


class Probe:
    """Plays the simulator, and raises `ModelMismatchError` at a step that the model lacks."""

    def __init__(
        self,
        model: Model,
        source: Source,
        observer: Observer,
        after_reset: Callable[[], None],
        steps: int,
    ) -> None:
        self._model, self._source, self._after_reset = model, source, after_reset
        self._reset, self._step, self._read_state = observer.reset, observer.step, source.read_state
        self._enabled_in, self._random = cache(model.dynamics.enabled_in), Random(0)
        self._sent = source.environment.sent
        self._untried: dict[int, list[int]] = {}  # actions, by visited state
        self._starts: list[int] = []
        self._unchecked: list[tuple[int, int, float, bool]] = []
        self._checked = [np.zeros((3, 0), np.int64)]
        self._longest, self._truncated_at = 0, set[int]()
        self._steps_left = steps
        self._episodes = zip(cycle(source.seeds(steps)), cycle(_EPISODE_LIMITS))
        spec, runs = source.spec, steps * source.is_worth_tracing
        idle = observer.wrappers.idle()
        self._tracer = LiveTracer(source.environment, source.read_outcome, idle, runs)
        has_risk = spec.fields.risk is not None
        self._exact = ExactCheck(model, self._tracer, source.remedy, probabilities=has_risk)

    def run(self) -> Probed:
        """Play at random to find the starts, then steer while there is something left to try."""
        steps = self._steps_left
        with progress.stage("Probing the simulator", steps) as self._advance, self._tracer:
            try:
                self._play_for(steps // 4 + 1)
                reach = min(self._truncated_at, default=steps)
                self._roadmap = Roadmap(self._model, np.array(self._starts), reach - 1)
                for route, share in self._routes():
                    self._play_for(int(self._steps_left * share), route)
                self._play_for(self._steps_left)
            finally:
                self._check()  # After an error too: a step outside the model would be its cause.
        if self._exact.mismatch is not None:  # A real step is plainer evidence, so it goes first.
            raise self._exact.mismatch
        choices, outcomes, terminated = np.concatenate(self._checked, axis=1)
        limit = self._longest if self._truncated_at == {self._longest} else None
        starts = np.array(self._starts, np.int64)
        exact = np.array(sorted(self._exact.choices), np.int64)
        shares = self._coverage(np.append(choices, exact)), self._coverage(exact)
        return Probed(starts, choices, outcomes, terminated > 0, *shares, limit)

    def _routes(self) -> Iterator[tuple[Route, float]]:
        """Yield routes to what is untried, each with the share of the remaining steps for it."""
        roadmap = self._roadmap
        count = np.clip(_ROUTE_WORK // roadmap.route_cost, _MIN_ROUTES, _MAX_ROUTES)
        for number in range(count):
            has_untried = np.asarray(roadmap.enabled.any(axis=1))
            done = roadmap.position[[s for s, untried in self._untried.items() if not untried]]
            has_untried[done[done >= 0]] = False
            goals = np.flatnonzero(has_untried)
            if not len(goals):
                return
            if number % 3 == 0:
                goals = goals[-1 - len(goals) // 50 :]  # the farthest
            elif number % 3 == 1:
                goals = goals[self._random.sample(range(len(goals)), 1 + len(goals) // 2000)]
            yield roadmap.route(goals), 1 / (count - number)

    def _play_for(self, steps: int, route: Route | None = None) -> None:
        """Play whole episodes until about this many steps have passed."""
        while steps > 0 and self._steps_left > 0:
            taken = max(self._play(*next(self._episodes), route), 1)
            steps, self._steps_left = steps - taken, self._steps_left - taken
            self._advance(taken)
            if len(self._unchecked) >= _STEPS_BETWEEN_CHECKS:
                self._check()

    def _play(self, seed: int, limit: int, route: Route | None) -> int:
        n_states, n_actions = self._model.dynamics.n_states, self._model.dynamics.n_actions
        random, state = self._random.random, self._read_state(self._reset(seed))
        self._after_reset()
        if not 0 <= state < n_states:
            raise ModelMismatchError(f"{_LEFT_MODEL}: a reset gave state {state}, which it lacks.")
        self._starts.append(state)
        # Half of the steered episodes go straight to their goal, and half try things on the way.
        tries_new, extra_steps, length = route is None or len(self._starts) % 2 == 0, 0, 0
        if route is not None:
            limit = extra_steps = 20 + 4 * route.distances[self._roadmap.position[state]]
        while length < min(limit, self._steps_left) and (actions := self._enabled_in(state)):
            untried = self._untried.get(state)
            if untried is None:
                untried = self._untried[state] = actions.copy()
                self._exact.visit(state, actions)
            position = -1 if route is None else self._roadmap.position[state]
            distance = -1 if route is None else route.distances[position]
            tries_new = tries_new or distance <= 0
            if tries_new and untried:
                action = untried[int(random() * len(untried))]
            elif route is not None and distance > 0 and random() > _RANDOM_SHARE:
                action = int(route.costs[position].argmin())
            else:
                action = actions[int(random() * len(actions))]
            if action in untried:
                untried.remove(action)
                limit = max(limit, length + extra_steps)
            observation, reward, terminated, truncated, info = self._step(self._sent(action))
            choice, state = state * n_actions + action, self._read_state(observation)
            counted = self._model.signal(reward, info)
            self._unchecked.append((choice, state, counted, bool(terminated)))
            length += 1
            if truncated:
                self._truncated_at.add(length)
            if terminated or truncated or not 0 <= state < n_states:
                break
        self._longest = max(self._longest, length)
        return length

    def _check(self) -> None:
        unchecked, self._unchecked = self._unchecked, []
        if unchecked:
            columns = list(map(np.array, zip(*unchecked, strict=True)))
            outcomes = self._model.match(*columns)
            if outcomes.min() < 0:
                error = self._model.mismatch(_LEFT_MODEL, *unchecked[outcomes.argmin()])
                raise ModelMismatchError(
                    f"{error} A shield for it would not be sound. {self._source.remedy}"
                )
            self._checked.append(np.array([columns[0], outcomes, columns[3]]))

    def _coverage(self, choices: Ints) -> float:
        tried, roadmap = np.unique(choices), self._roadmap
        if not roadmap.is_whole:
            return len(tried) / int(np.count_nonzero(self._model.dynamics.enabled()))
        on_map = roadmap.position[tried // self._model.dynamics.n_actions] >= 0
        return int(np.count_nonzero(on_map)) / max(int(np.count_nonzero(roadmap.enabled)), 1)
