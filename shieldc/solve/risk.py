"""Bound the least probability of a violation that a policy can achieve from each state.

Upper bounds start at 1 and fall to expectations that are rounded up. So they stay inductive:
every state has an action whose expected bound is at most the state's own. A shortcut is kept
only once it is shown to be inductive too, so the bounds are sound wherever the work stops.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from shieldc import limits, progress
from shieldc.kernels import INDEX, runner
from shieldc.solve.chains import SMALL
from shieldc.solve.components import find_components
from shieldc.solve.game import Game
from shieldc.solve.open_game import OpenGame, open_states
from shieldc.solve.policies import improve_by_policies
from shieldc_runtime.core.guarantees import SMALLEST
from shieldc_runtime.core.records import Bools, Floats, Ints

_FIRST_SWEEPS, _USUAL_SWEEPS = 3000, 100
_NEGLIGIBLE = 1e-6  # below this, changes count as absolute and not as relative
_NOISE = 2.0**-46
# Relative, on the way that the sweeps still seem to have to go. A slow drift can hide behind
# a fast one, so they go on for longer where that costs little, or where some outcome is rare.
_TOLERANCE, _TOLERANCE_IF_SMALL = 1e-7, 1e-13


class _Bounds(NamedTuple):
    """Holds the bounds that value iteration works on, one for each state of an `OpenGame`."""

    values: Floats
    previous: Floats  # the values before the latest round
    proven: Floats  # the values before the latest leap
    offsets: Ints  # component `c` has the states from `offsets[c]` up to `offsets[c + 1]`
    from_above: bool  # whether these are upper bounds, which fall, or lower bounds, which rise
    tolerance: float  # in a large component


def solve(game: Game, winning_region: Bools, horizon: int | None) -> Floats:
    """Return upper bounds on the risk of each product state, for each number of steps left.

    The shape is [horizon + 1, Q * S], or [1, Q * S] if there is no horizon.
    """
    if horizon is None:
        return upper_bound(game, winning_region)[None]
    bounds = np.empty((horizon + 1, len(winning_region)))
    with progress.stage("Bounding the risk", horizon + 1) as advance:
        for row, bound in zip(bounds, by_horizon(game, winning_region), strict=False):
            row[:] = bound
            advance(1)
    return bounds


def upper_bound(game: Game, winning_region: Bools, work: int = limits.RISK_WORK) -> Floats:
    """Return an upper bound on the risk of each product state, with no limit on the steps.

    A strongly connected component that is slow to settle is left after about `work` outcomes.
    """
    return _iterate(game, winning_region, work, from_above=True)


def lower_bound(game: Game, winning_region: Bools, work: int) -> Floats:
    """Return a lower bound on the risk of each product state, with `work` as in `upper_bound`.

    It is often far too low: it tells only whether the upper bound may be loose.
    """
    return _iterate(game, winning_region, work, from_above=False)


def by_horizon(game: Game, winning_region: Bools) -> Iterator[Floats]:
    """Yield upper bounds on the risk within 0, 1, 2, ... steps, reusing one float[Q * S]."""
    states = open_states(game, winning_region)
    steps = game.count_outcomes(states) + len(states) * game.graph.n_actions
    opened = OpenGame.of(game, winning_region, states, runner(3 * steps), loops=True)
    dead_ends = np.diff(game.graph.indptr[:: game.graph.n_actions]) == 0
    values, scratch = dead_ends[states % game.graph.n_states].astype(float), np.empty(len(states))
    bound = (~winning_region).astype(float)
    bound[states] = values
    while True:
        yield bound
        runner(steps)(_step_back, opened, values, scratch, states, bound)
        values, scratch = scratch, values


def _iterate(game: Game, winning_region: Bools, work: int, from_above: bool) -> Floats:
    """Bound the risk by value iteration, one strongly connected component at a time."""
    result = (~winning_region).astype(float)
    if not len(game.graph.ends) and not winning_region.any():
        return result
    states = open_states(game, winning_region)
    size = game.count_outcomes(states)
    order, offsets = find_components(game, winning_region, states, runner(3 * size))
    largest = np.diff(offsets).max(initial=0)  # A deep component takes a sweep for each state.
    run = runner(game.count_outcomes(order) * int(np.clip(largest, _USUAL_SWEEPS, _FIRST_SWEEPS)))
    opened = OpenGame.of(game, winning_region, order, run, loops=False)
    values = np.full(len(order), float(from_above))
    tolerance = np.clip(1e-5 * game.probabilities.min(initial=1), _TOLERANCE_IF_SMALL, _TOLERANCE)
    bounds = _Bounds(values, values.copy(), values.copy(), offsets, from_above, float(tolerance))
    count, component = len(offsets) - 1, 0
    with progress.stage("Bounding the risk"):
        while (component := run(_sweep, opened, bounds, component, count, _FIRST_SWEEPS)) < count:
            begin, end = offsets[component : component + 2].tolist()
            if not (from_above and improve_by_policies(opened, begin, end, values)):
                size = game.count_outcomes(order[begin:end])
                sweeps = min(work // size, limits.RISK_SWEEPS)
                runner(sweeps * size)(_sweep, opened, bounds, component, component + 1, sweeps)
                work -= work // 16  # so that many hard components cannot add up to hours
            component += 1
    result[order] = values
    return result


def _sweep(game: OpenGame, bounds: _Bounds, first: int, stop: int, max_sweeps: int) -> int:
    """Update the values of components `first` up to `stop` in place, until each settles.

    Returns the first component that does not settle in `max_sweeps`, or else `stop`. A round is a
    sweep forwards and one backwards. Once the falls of successive rounds shrink by a steady
    ratio, the values leap most of the way to where they are heading.

    Invariant: upper bounds are inductive, except while `guessing`, when `proven` is. A leap is a
    guess until a whole sweep raises no value; if that takes too long, the leap is undone.
    Cost: each sweep is linear in the component's outcomes.
    """
    _, indptr, targets, chances, failing, _ = game
    values, previous, proven, offsets, from_above, usual_tolerance = bounds
    n_actions, max_rounds = game.n_actions & INDEX, (max_sweeps + 1) // 2
    for component in range(first, stop):
        begin, end = offsets[component] & INDEX, offsets[component + 1]
        tolerance = _TOLERANCE_IF_SMALL if end - begin <= SMALL else usual_tolerance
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


def _step_back(game: OpenGame, after: Floats, before: Floats, states: Ints, bound: Floats) -> None:
    """Write each state's least expectation of `after` to `before`, and to `bound` at `states`.

    Invariant: if `after` bounds the risk within k steps, `before` bounds it within k + 1.
    Cost: linear in the outcomes of the game.
    """
    _, indptr, targets, chances, failing, _ = game
    n_actions = game.n_actions & INDEX
    for state in range(len(before) & INDEX):
        best = 1.0
        for choice in range(state * n_actions, (state + 1) * n_actions):
            total = failing[choice]
            for edge in range(indptr[choice], indptr[choice + 1]):
                total += chances[edge] * after[targets[edge]]
            best = min(best, total)
        before[state] = bound[states[state]] = max(best, SMALLEST) if best > 0 else 0.0
