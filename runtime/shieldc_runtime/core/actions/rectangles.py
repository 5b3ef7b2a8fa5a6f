"""Find a large rectangle of safe joint actions: a set for each part, all of whose mixes are safe.

A set of joint actions is an integer here, with a bit for each. Fixing the first part leaves a
*slice*, a set over the other parts. A rectangle is some slices, and a rectangle inside them all.
"""

from functools import reduce
from math import prod
from operator import and_

import numpy as np

from shieldc_runtime.core.records import Bools

Sides = tuple[tuple[int, ...], ...]  # for each part, the values that it may take

_SEARCH_STEPS = 200_000


def largest_rectangle(safe: Bools, sizes: tuple[int, ...]) -> Sides:
    """Return the sides of the largest rectangle, or of a large one if the search takes too long."""
    cells = int.from_bytes(np.packbits(safe, bitorder="little").tobytes(), "little")
    if not cells:
        return ((),) * len(sizes)
    grown = _grown(cells, cells, sizes)
    return _Search().larger(cells, sizes, _area(grown)) or grown


def _area(sides: Sides) -> int:
    return prod(map(len, sides))


def _slices(cells: int, sizes: tuple[int, ...]) -> list[int]:
    width = prod(sizes[1:])
    return [cells >> value * width & (1 << width) - 1 for value in range(sizes[0])]


def _grown(cells: int, seeds: int, sizes: tuple[int, ...]) -> Sides:
    """Grow a rectangle from each seed, widening one part after another. Return the largest."""
    if not sizes:
        return ()
    slices = _slices(cells, sizes)
    # Seeds whose other parts lie in the same slices get the same first side.
    groups: dict[tuple[int, ...], int] = {(): reduce(int.__or__, _slices(seeds, sizes))}
    for value, inside in enumerate(slices):
        split = (
            pair
            for side, group in groups.items()
            for pair in (((*side, value), group & inside), (side, group & ~inside))
        )
        groups = {side: group for side, group in split if group}
    return max(
        (
            (side, *_grown(reduce(and_, (slices[value] for value in side)), group, sizes[1:]))
            for side, group in groups.items()
        ),
        key=_area,
    )


class _Search:
    """Tries every intersection of slices that could beat the best so far, while its steps last."""

    def __init__(self) -> None:
        self._steps_left = _SEARCH_STEPS

    def larger(self, cells: int, sizes: tuple[int, ...], area: int) -> Sides | None:
        """Return the largest rectangle that has more than `area` joint actions, if one is found."""
        if not sizes:
            return ()
        slices, shared = _slices(cells, sizes), set[int]()
        for inside in slices:
            if self._steps_left > 0:
                shared |= {inside, *(inside & other for other in shared)}
                self._steps_left -= len(shared)
        sides = {
            common: tuple(at for at, inside in enumerate(slices) if common & inside == common)
            for common in shared - {0}
        }
        best = None
        for bound, common in sorted((-len(s) * c.bit_count(), c) for c, s in sides.items()):
            if -bound <= area:
                break
            rest = self.larger(common, sizes[1:], area // len(sides[common]))
            if rest is not None:
                best = (sides[common], *rest)
                area = _area(best)
        return best
