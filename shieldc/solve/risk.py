"""Bound the least probability of a violation.

Upper bounds start at 1 and fall to expectations that are rounded up. A shortcut is kept only
once it is shown to be inductive too. So they are sound wherever the work stops.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from shieldc import limits, progress
from shieldc.solve import kernels
from shieldc.solve.components import components
from shieldc.solve.game import Game
from shieldc.solve.kernels import INDEX
from shieldc.solve.open_game import OpenGame, open_states
from shieldc.solve.policies import improved_by_policies
from shieldc_runtime.core.records import Array
from shieldc_runtime.core.risk import SMALLEST

_FIRST_SWEEPS, _USUAL_SWEEPS = 3000, 100
_SOLVED_DIRECTLY = 1000  # states
_NEGLIGIBLE = 1e-6  # below this, changes count as absolute and not as relative
_NOISE = 2.0**-46
# Relative, on the way that the sweeps still seem to have to go. A slow drift can hide behind
# a fast one, so where it costs little they go on for longer.
_TOLERANCE, _TOLERANCE_IF_SMALL = 1e-7, 1e-13


def solve(game: Game, winning_region: Array, horizon: int | None) -> Array:
    """float[horizon + 1, Q * S] by steps left, or one row if there is no horizon."""
    if horizon is None:
        return upper_bound(game, winning_region)[None]
    bounds = np.empty((horizon + 1, len(winning_region)))
    with progress.stage("Bounding the risk", horizon + 1) as advance:
        for row, bound in zip(bounds, by_horizon(game, winning_region), strict=False):
            row[:] = bound
            advance(1)
    return bounds


def upper_bound(game: Game, winning_region: Array, work: int = limits.RISK_WORK) -> Array:
    """float[Q * S]. A component gets sweeps over at most about `work` outcomes."""
    return _settled(game, winning_region, work, from_above=True)


def lower_bound(game: Game, winning_region: Array, work: int) -> Array:
    """float[Q * S]. Often far too low: it tells only whether the upper bound may be loose."""
    return _settled(game, winning_region, work, from_above=False)


def by_horizon(game: Game, winning_region: Array) -> Iterator[Array]:
    """The bound for 0, 1, 2, ... more steps, each in the same float[Q * S]."""
    states = open_states(game, winning_region)
    steps = game.count_outcomes(states) + len(states) * game.n_actions
    opened = OpenGame.of(game, winning_region, states, kernels.runner(3 * steps), loops=True)
    dead_ends = np.diff(game.indptr[:: game.n_actions]) == 0
    values, scratch = dead_ends[states % game.n_states].astype(float), np.empty(len(states))
    bound = (~winning_region).astype(float)
    bound[states] = values
    while True:
        yield bound
        kernels.runner(steps)(_step_back, *opened[:5], values, scratch, states, bound)
        values, scratch = scratch, values


def _settled(game: Game, winning_region: Array, work: int, from_above: bool) -> Array:
    bound = (~winning_region).astype(float)
    if not len(game.ends) and not winning_region.any():
        return bound
    states = open_states(game, winning_region)
    run = kernels.runner(game.count_outcomes(states) * _USUAL_SWEEPS)
    order, offsets = components(game, winning_region, states, run)
    opened = OpenGame.of(game, winning_region, order, run, loops=False)
    values = np.full(len(order), float(from_above))

    scratch = np.empty_like(values), np.empty_like(values)

    def sweep(run: kernels.Runner, first: int, stop: int, sweeps: int) -> int:
        return int(
            run(
                _sweep,
                *opened[:5],
                values,
                *scratch,
                offsets,
                first,
                stop,
                (sweeps + 1) // 2,
                from_above,
            )
        )

    count, component = len(offsets) - 1, 0
    with progress.stage("Bounding the risk"):
        while (component := sweep(run, component, count, _FIRST_SWEEPS)) < count:
            begin, end = offsets[component : component + 2].tolist()
            small = from_above and end - begin <= _SOLVED_DIRECTLY
            if not (small and improved_by_policies(opened, begin, end, values)):
                size = game.count_outcomes(order[begin:end])
                sweeps = min(work // size, limits.RISK_SWEEPS)
                sweep(kernels.runner(sweeps * size), component, component + 1, sweeps)
                work -= work // 16  # so that many hard components cannot add up to hours
            component += 1
    bound[order] = values
    return bound


def _sweep(
    n_actions: int, indptr: Any, targets: Any, chances: Any, failing: Any,
    values: Any, previous: Any, proven: Any,
    offsets: Any, first: int, stop: int, max_rounds: int, from_above: bool,
) -> int:  # fmt: skip
    """Sweep each component in place, to and fro. Returns the first that does not settle.

    A round is linear in the component's outcomes. Once its falls shrink by a steady ratio, the
    values leap most of the way to where they are heading. That is a guess until a whole sweep
    raises none of them, which makes them inductive again. Else they go back to `proven`.
    """
    n_actions &= INDEX
    for component in range(first, stop):
        begin, end = offsets[component] & INDEX, offsets[component + 1]
        tolerance = _TOLERANCE_IF_SMALL if end - begin <= _SOLVED_DIRECTLY else _TOLERANCE
        settled, guessing, may_leap, deadline = False, False, from_above, 0
        fall = ratio = slowest = 0.0
        for round_ in range(max_rounds):
            for backwards in range(2 if end - begin > 1 else 1):
                rose = False
                for index in range(begin, end):
                    state = (begin + end - 1 - index if backwards else index) & INDEX
                    best, old = 1.0, values[state]
                    for choice in range(state * n_actions, (state + 1) * n_actions):
                        total = failing[choice]
                        for edge in range(indptr[choice], indptr[choice + 1]):
                            total += chances[edge] * values[targets[edge]]
                        best = min(best, total)
                    best = max(best, SMALLEST) if from_above else best * (1 - _NOISE)
                    rose |= best > old
                    if guessing or (best < old) == from_above:
                        values[state] = best
                    if not backwards:
                        previous[state] = old
                guessing &= rose

            earlier_fall, earlier_ratio, fall, change = fall, ratio, 0.0, 0.0
            for state in range(begin, end):
                step = abs(previous[state] - values[state])
                fall, change = fall + step, max(change, step / max(values[state], _NEGLIGIBLE))
            ratio = fall / earlier_fall if earlier_fall else 1.0
            steady = abs(ratio - earlier_ratio) < 0.1 * (1 - ratio)
            if guessing:
                if round_ >= deadline or round_ == max_rounds - 1:
                    guessing = may_leap = False
                    for state in range(begin, end):
                        values[state] = proven[state]
                continue
            # Changes that shrink by a ratio r add up to change / (1 - r).
            near = round_ > 1 and change < tolerance * (1 - max(ratio, slowest))
            if end - begin == 1 or change < _NOISE or near:
                settled = True
                break
            if may_leap and steady and ratio > 0.3 and round_ < max_rounds - 1:
                guessing, deadline, slowest, fall = True, 2 * round_ + 10, ratio, 0.0
                leap = 0.85 * ratio / (1 - ratio)
                for state in range(begin, end):
                    proven[state] = values[state]
                    guess = values[state] - leap * (previous[state] - values[state])
                    values[state] = max(guess, 0.05 * values[state])
        if not settled:
            return component
    return stop


def _step_back(
    n_actions: int, indptr: Any, targets: Any, chances: Any, failing: Any,
    after: Any, before: Any, states: Any, bound: Any,
) -> None:  # fmt: skip
    """The least expectation of `after` in each open state. Linear in their outcomes."""
    n_actions &= INDEX
    for state in range(len(before) & INDEX):
        best = 1.0
        for choice in range(state * n_actions, (state + 1) * n_actions):
            total = failing[choice]
            for edge in range(indptr[choice], indptr[choice + 1]):
                total += chances[edge] * after[targets[edge]]
            best = min(best, total)
        before[state] = bound[states[state]] = max(best, SMALLEST) if best > 0 else 0.0
