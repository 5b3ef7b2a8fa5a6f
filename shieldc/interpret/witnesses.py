"""Find numbers for a program's inputs that take one branch, however rare it is.

The search keeps some boxes of inputs in which the conditions may hold. It tries a point in each,
and then cuts them all up, dropping the pieces in which intervals show that the conditions fail.
"""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from shieldc.interpret.concrete import evaluate
from shieldc.interpret.intervals import Enclosure
from shieldc.program import Conditions, Input, Value
from shieldc.program.primitives import Interval, Number, is_float

Boxes = NDArray[np.float64]  # [input, box]

_BOXES, _ROUNDS, _HALVINGS, _TRIED = 64, 7, 4, 3
_ORDINARY = (
    1e3  # A number that may be anything is looked for below this, unless it cannot be there.
)


def find_witness(
    conditions: Conditions, inputs: Iterable[Input], known: Enclosure
) -> dict[Input, Number] | None:
    """Return a number for each input, if some are found. `known` is under the conditions."""
    inputs, random = list(inputs), np.random.default_rng(0)
    ranges = np.array([_searched(each) for each in known.all_bounds(inputs)]).reshape(-1, 2)
    lows, highs = (np.repeat(ranges[:, [end]], _BOXES, axis=1) for end in (0, 1))
    tested = {each for condition in conditions for each in condition.test.inputs}
    splittable = [at for at, each in enumerate(inputs) if each in tested]
    for number in range(_ROUNDS if splittable else 1):
        for _ in range(_HALVINGS if number else 0):
            lows, highs = _halved(lows, highs, random.choice(splittable, lows.shape[1]))
        count, points = lows.shape[1], lows + random.random(lows.shape) * (highs - lows)
        # A test for equality holds only at a round number, or at an end.
        points[:, 1::2] = np.clip(np.round(points, number // 2), lows, highs)[:, 1::2]
        if _takes(conditions, point := _point(inputs, points[:, 0])):
            return point
        kept = _possible(
            conditions, inputs, np.hstack([lows, points]), np.hstack([highs, points]), known
        )
        for column in kept[kept >= count][:_TRIED] - count:
            if _takes(conditions, point := _point(inputs, points[:, column])):
                return point
        if not len(kept := random.permutation(kept[kept < count])[:_BOXES]):
            break
        lows, highs = lows[:, kept], highs[:, kept]
    return None


def _point(inputs: Sequence[Input], numbers: Iterable[float]) -> dict[Input, Number]:
    return {each: _as_kind(each, number) for each, number in zip(inputs, numbers, strict=True)}


def _searched(interval: Interval) -> tuple[float, float]:
    low, high = (-np.inf, np.inf) if np.isnan(interval[0]) else map(float, interval)
    middle = min(max(low, 0.0), high)
    reach = max(_ORDINARY, abs(middle))
    return max(low, middle - reach), min(high, middle + reach)


def _is_dense(given: Input) -> bool:
    return is_float(given.kind) and given.distribution.is_dense


def _as_kind(given: Input, number: float) -> Number:
    low, high = given.distribution.bounds
    return given.kind(min(max(number if _is_dense(given) else round(number), low), high))


def _takes(conditions: Conditions, point: dict[Input, Number]) -> bool:
    try:
        truths = evaluate([condition.test for condition in conditions], point)
    except (ArithmeticError, TypeError, ValueError):
        return False
    return truths == [condition.truth for condition in conditions]


def _halved(lows: Boxes, highs: Boxes, rows: NDArray[np.int64]) -> tuple[Boxes, Boxes]:
    at = rows, np.arange(len(rows))
    upper_lows, lower_highs = lows.copy(), highs.copy()
    upper_lows[at] = lower_highs[at] = (lows[at] + highs[at]) / 2
    return np.hstack([lows, upper_lows]), np.hstack([lower_highs, highs])


def _possible(
    conditions: Conditions, inputs: Sequence[Input], lows: Boxes, highs: Boxes, known: Enclosure
) -> NDArray[np.int64]:
    """List the boxes in which the conditions may hold."""
    given: dict[Value, Interval] = {
        each: (low, high) if _is_dense(each) else (np.round(low), np.round(high))
        for each, low, high in zip(inputs, lows, highs, strict=True)
    }
    enclosure: Enclosure | None = Enclosure(known.forms, given, np.arange(lows.shape[1]))
    for condition in conditions:
        enclosure = enclosure and enclosure.assuming(condition)
    if enclosure is None:
        return np.zeros(0, np.int64)
    return np.extract(np.broadcast_to(enclosure.possible, enclosure.cells.shape), enclosure.cells)
