"""Evaluate branches over the cells of a grid, and cover where each choice leads with boxes."""

from collections.abc import Iterator, Sequence
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np

from shieldc import progress
from shieldc.interpret import Enclosure, leaves, shared_in
from shieldc.program import Branch, Key, Program
from shieldc.program.primitives.intervals import End, Interval, magnitude
from shieldc_runtime.core.cores import map_on_cores
from shieldc_runtime.core.records import Array, Ints
from shieldc_runtime.core.states import ByCells
from shieldc_runtime.core.successors import UNBOUNDED, Boxes

_BLOCK = 1 << 16  # cells

_WILD = 10  # ranges. Bounds this far apart are as good as none.
_LOOK_BACK = 4  # boxes, for a duplicate

Span = tuple[End, End, End]  # on one axis: the first cell, the last, and where it applies


class _Piece(NamedTuple):
    choices: Ints
    firsts: Ints
    lasts: Ints
    kinds: Ints  # positions among the pairs of termination and signal


class Cover:
    """Turns the bounds of successors into boxes of one grid."""

    def __init__(self, states: ByCells, program: Program, whole: Enclosure) -> None:
        """`whole` is what is known over all cells together."""
        self._states, self._program, self._whole, shape = states, program, whole, states.shape
        self._n_finite = sum(bool(axis.values) for axis in states.axes)
        self._axes = states.axes[self._n_finite :]
        self._edges = [np.array(axis.edges) for axis in self._axes]
        self._strides = [prod(shape[at + 1 :]) for at in range(len(shape))]

    def boxes(self, n_actions: int, *, ends: bool, signals: bool) -> Boxes:
        """Return the dynamics. They keep which outcomes end, and their signals, as asked."""
        program, actions = self._program, range(n_actions)
        branches = {
            key: [program.sliced(key, action) for action in actions] for key in program.steps
        }
        every = [each for by_action in branches.values() for found in by_action for each in found]
        self._shared = shared_in(every, self._whole.forms)
        self._kinds = sorted({(branch.terminated, branch.signal) for branch in every})
        shape, self._n_actions = self._states.shape, n_actions
        self._exits = np.zeros(prod(shape) * n_actions, np.uint8)
        self._lengths = np.zeros(len(self._exits) + 1, np.int32)
        height, step = self._axes[0].size, max(_BLOCK // self._strides[self._n_finite], 1)
        blocks = [
            (self._offset(key), slice(top, min(top + step, height)), branches[key])
            for key in sorted(branches, key=self._offset)
            for top in range(0, height, step)
        ]
        pieces = []
        with progress.stage("Bounding steps", len(blocks)) as advance:
            for piece in map_on_cores(lambda block: self._block(*block), blocks, is_large=True):
                pieces.append(piece)
                advance(1)
        firsts, lasts, kinds = map(np.concatenate, zip(*pieces, strict=True))
        terminated, codes = zip(*self._kinds, strict=True)
        return Boxes.restore(
            {
                "n_states": prod(shape),
                "n_actions": n_actions,
                "indptr": np.cumsum(self._lengths, dtype=np.int32),
                "firsts": firsts,
                "probabilities": None,
                "rewards": np.array(codes, np.float32)[kinds] if signals else None,
                "terminated": np.array(terminated)[kinds] if ends else None,
                "grid": self._states,
                "lasts": lasts,
                "exits": self._exits,
            }
        )

    def cells_in(self, key: Key, bounds: Sequence[Interval]) -> Ints | str:
        """Return the cells that a box of values meets, or the variable whose range it leaves."""
        cells = np.array([self._offset(key)])
        for at, interval in enumerate(bounds):
            spans, is_outside = self._spans(at, interval)
            if is_outside:
                return self._axes[at].variable.name
            along = np.concatenate([np.arange(low, high + 1) for low, high, _ in spans])
            cells = np.add.outer(cells, along * self._strides[self._n_finite + at]).ravel()
        return cells

    def _offset(self, key: Key) -> int:
        parts = zip(self._states.axes, key, self._strides, strict=False)
        return sum(axis.values.index(value) * stride for axis, value, stride in parts)

    def _block(self, offset: int, band: slice, by_action: list[list[Branch]]) -> tuple[Array, ...]:
        bands = [band, *[slice(None)] * (len(self._axes) - 1)]
        lows = np.ix_(*(edges[:-1][part] for edges, part in zip(self._edges, bands, strict=True)))
        tops = np.ix_(*(edges[1:][part] for edges, part in zip(self._edges, bands, strict=True)))
        stride = self._strides[self._n_finite]
        first, stop = offset + band.start * stride, offset + band.stop * stride
        cells = np.arange(first, stop, dtype=np.int32).reshape([low.size for low in lows])
        axes = [(low, np.nextafter(top, -np.inf)) for low, top in zip(lows, tops, strict=True)]
        by_name = dict(zip(self._program.variables, axes, strict=True))
        given = {
            each: by_name[each.name] for each in self._program.inputs if each.role == "variable"
        }
        whole = Enclosure(self._whole.forms, self._whole.given | given, cells, shared=self._shared)
        pieces = list[_Piece]()
        with np.errstate(all="ignore"):
            for action, branches in enumerate(by_action):
                for enclosure, branch in leaves(whole, branches):
                    pieces += self._pieces(enclosure, branch, action)
        merged = _Piece(*map(np.concatenate, zip(*pieces, _NOTHING, strict=True)))
        order = np.argsort(merged.choices, kind="stable")
        order = order[self._exits.take(merged.choices.take(order)) == 0]
        merged = _Piece(*(column.take(order) for column in merged))
        if len(pieces) > len(by_action):
            merged = _without_duplicates(merged)
        first, stop = first * self._n_actions, stop * self._n_actions
        self._lengths[first + 1 : stop + 1] = np.bincount(
            merged.choices - first, None, stop - first
        )
        return merged[1:]

    def _pieces(self, enclosure: Enclosure, branch: Branch, action: int) -> Iterator[_Piece]:
        choices, alternatives = enclosure.cells * self._n_actions + action, []

        def where(values: End, chosen: End) -> Ints:
            spread = np.broadcast_to(values, choices.shape)
            return (
                spread.ravel() if chosen.all() else spread[np.broadcast_to(chosen, choices.shape)]
            )

        every = enclosure.all_bounds(branch.successors, [axis.period for axis in self._axes])
        for at, (axis, bounds) in enumerate(zip(self._axes, every, strict=True)):
            spans, is_outside = self._spans(at, bounds)
            alternatives.append(spans)
            if is_outside.any():
                is_wild = ~(bounds[1] - bounds[0] < _WILD * (axis.edges[-1] - axis.edges[0]))
                code = 1 + self._n_finite + at + UNBOUNDED * is_wild
                leaving = is_outside & enclosure.possible
                self._exits[where(choices, leaving)] = where(code, leaving)
        kind = self._kinds.index((branch.terminated, branch.signal))
        for box in product(*alternatives):
            first = last = np.int32(self._offset(branch.key))
            applies = enclosure.possible
            for (low, high, only), stride in zip(box, self._strides[self._n_finite :], strict=True):
                first, last, applies = first + low * stride, last + high * stride, applies & only
            yield _Piece(
                *(where(each, applies) for each in (choices, first, last, np.uint16(kind)))
            )

    def _spans(self, at: int, interval: Interval) -> tuple[list[Span], End]:
        """Return the runs of cells that an interval meets on an axis, and where it leaves it."""
        edges, period, (low, high) = self._edges[at], self._axes[at].period, interval
        if not period:
            inside = (low >= edges[0]) & (high < edges[-1])
            return [(_cell(edges, low), _cell(edges, high), np.True_)], ~inside
        margin = 1e-10 * (period + magnitude(interval))  # more than reducing a value rounds off
        shift = np.floor((low - margin - edges[0]) / period) * period
        is_all = ~(high - low + 4 * margin < period)
        low = np.where(is_all, edges[0], low - shift - 2 * margin)
        high = np.where(is_all, edges[0] + period - 1e-10 * period, high - shift + 2 * margin)
        spans: list[Span] = [(_cell(edges, low), _cell(edges, high), np.True_)]
        if np.any(crosses := high >= edges[0] + period):
            spans.append((np.int32(0), _cell(edges, high - period), crosses))
        return spans, np.isnan(interval[0])


_NOTHING = _Piece(*[np.zeros(0, np.int32)] * 3, np.zeros(0, np.uint16))  # type: ignore[call-arg]


def _cell(edges: Array, values: End) -> End:
    """Return the cell of each value, or the nearest. This is faster than a binary search."""
    guess = np.interp(values, edges[:-1], np.arange(len(edges) - 1.0))
    cells = np.fmax(guess, 0).astype(np.int32)
    return np.maximum(cells - (values < edges.take(cells)), 0)


def _without_duplicates(piece: _Piece) -> _Piece:
    is_new = np.ones(len(piece.choices), bool)
    for back in range(1, _LOOK_BACK + 1):
        is_same = piece.choices[back:] == piece.choices[:-back]
        if not is_same.any():
            break
        for column in piece[1:]:
            is_same &= column[back:] == column[:-back]
        is_new[back:] &= ~is_same
    return piece if is_new.all() else _Piece(*(column[is_new] for column in piece))
