"""Bound the least probability of a violation.

Upper bounds start at 1 and only fall, to an expectation that is rounded up. So they are
inductive, and sound, wherever the work stops.
"""

from typing import Any

import numpy as np

from shieldc import limits, progress
from shieldc.solve import kernels
from shieldc.solve.components import components
from shieldc.solve.open_game import OpenGame
from shieldc.solve.policies import improved_by_policies
from shieldc_runtime.records import Array
from shieldc_runtime.risk import SMALLEST

_EPSILON = 2.0**-52
# Relative, on the way that the sweeps still seem to have to go. A slow drift can hide behind
# a fast one, so where it costs little they go on for longer.
_TOLERANCE, _TOLERANCE_IF_SMALL = 1e-8, 1e-13
_FIRST_SWEEPS = 200
_SOLVED_DIRECTLY = 1000  # states


def solve(game: OpenGame, horizon: int | None) -> Array:
    """float[horizon + 1, Q * S], or one row if there is no horizon."""
    values = upper_bounds(game)[None] if horizon is None else bounds_by_horizon(game, horizon)
    return values.take(game.numbers, axis=1)


def upper_bounds(game: OpenGame, work: int = limits.RISK_WORK) -> Array:
    """float[n + 2]. Each component gets sweeps over at most about `work` outcomes."""
    return _settled(game, work, from_above=True)


def lower_bounds(game: OpenGame, work: int) -> Array:
    """float[n + 2]. Often far too low; they tell only whether an upper bound may be loose."""
    return _settled(game, work, from_above=False)


def bounds_by_horizon(game: OpenGame, horizon: int) -> Array:
    """float[horizon + 1, n + 2]: row `t` is for `t` more steps."""
    values = np.zeros((horizon + 1, game.size + 2))
    values[:, -1] = 1.0
    values[0, : game.size] = np.diff(game.indptr[:: game.n_actions]) == 0
    run = kernels.runner((len(game.targets) + game.size) * horizon)
    with progress.stage("Bounding the risk", horizon) as advance:
        for steps in range(horizon):
            run(_step_back, *game[:4], values[steps], values[steps + 1])
            advance(1)
    return values


def _settled(game: OpenGame, work: int, from_above: bool) -> Array:
    run = kernels.runner(len(game.targets) * _FIRST_SWEEPS)
    order, offsets = components(game, run)
    values = np.append(np.ones(game.size), [0.0, 1.0])
    if not from_above:
        values[order] = 0.0

    def sweep(run: kernels.Runner, first: int, stop: int, sweeps: int) -> int:
        unsettled: int = run(
            _sweep, *game[:4], values, order, offsets, first, stop, sweeps, from_above
        )
        return unsettled

    count, component = len(offsets) - 1, 0
    with progress.stage("Bounding the risk"):
        while (component := sweep(run, component, count, _FIRST_SWEEPS)) < count:
            states = order[offsets[component] : offsets[component + 1]]
            small = from_above and len(states) <= _SOLVED_DIRECTLY
            if not (small and improved_by_policies(game, states, values)):
                firsts = states.astype(np.int64) * game.n_actions
                outcomes = int((game.indptr[firsts + game.n_actions] - game.indptr[firsts]).sum())
                sweeps = min(work // outcomes, limits.RISK_SWEEPS)
                sweep(kernels.runner(sweeps * outcomes), component, component + 1, sweeps)
                work -= work // 16  # so that many hard components cannot add up to hours
            component += 1
    return values


def _sweep(
    n_actions: int, indptr: Any, targets: Any, weights: Any, values: Any,
    order: Any, offsets: Any, first: int, stop: int, max_sweeps: int, from_above: bool,
) -> int:  # fmt: skip
    """Sweep each component in place, to and fro. Returns the first that does not settle.

    A choice is repeated until it leaves its state, so a slow self-loop costs one sweep, and a
    component of one state is exact at once. A sweep is linear in the component's outcomes.
    """
    rounding = _EPSILON if from_above else -_EPSILON
    for component in range(first, stop):
        begin, end = offsets[component], offsets[component + 1]
        tolerance = _TOLERANCE_IF_SMALL if end - begin <= _SOLVED_DIRECTLY else _TOLERANCE
        earlier = change = 0.0
        for sweep in range(max_sweeps):
            for index in range(begin, end):
                state = order[begin + end - 1 - index if sweep % 2 else index]
                best = 1.0
                for choice in range(state * n_actions, (state + 1) * n_actions):
                    total = mass = 0.0
                    for edge in range(indptr[choice], indptr[choice + 1]):
                        if targets[edge] != state:
                            total += weights[edge] * values[targets[edge]]
                            mass += weights[edge]
                    if mass > 0:
                        terms = indptr[choice + 1] - indptr[choice]
                        best = min(best, total / mass * (1 + (terms + 2) * rounding))
                best, old = max(best, SMALLEST), values[state]
                if best < old if from_above else best > old:
                    values[state] = best
                    change = max(change, abs(old - best) / max(old, best))
            if end - begin == 1 or change < 64 * _EPSILON:
                break
            if sweep % 2:
                # Changes that shrink by a ratio r add up to change / (1 - r).
                if sweep > 4 and change * earlier < tolerance * (earlier - change):
                    break
                earlier, change = change, 0.0
        else:
            return component
    return stop


def _step_back(
    n_actions: int, indptr: Any, targets: Any, weights: Any, after: Any, before: Any
) -> None:
    """The least expectation of `after`, rounded up, in each open state. Linear in the game."""
    for state in range(len(before) - 2):
        best = 1.0
        for choice in range(state * n_actions, (state + 1) * n_actions):
            total = mass = 0.0
            for edge in range(indptr[choice], indptr[choice + 1]):
                total += weights[edge] * after[targets[edge]]
                mass += weights[edge]
            if mass > 0:
                terms = indptr[choice + 1] - indptr[choice]
                best = min(best, total / mass * (1 + (terms + 2) * _EPSILON))
        before[state] = max(best, SMALLEST) if best > 0 else 0.0
