"""Solve the safety game on a grid, at a cost that follows its boxes and not the cells in them.

The grid is cut into tiles of 32 cells, so that the losses in a tile are the bits of one word.
When a tile gains a loss, each box that overlaps it is tested against that word.
"""

from math import prod
from typing import NamedTuple

import numpy as np

from shieldc.kernels import INDEX, read_only, runner
from shieldc_runtime.core import rows
from shieldc_runtime.core.model import Model, Monitor
from shieldc_runtime.core.records import Bools, Ints
from shieldc_runtime.core.successors import Boxes

_TILE_BITS = 5
_WIDEST = 1 << _TILE_BITS


class _Tiles(NamedTuple):
    total: int
    shape: Ints  # of the grid, in cells
    shifts: Ints  # by axis: a tile is `1 << shift` cells wide
    counts: Ints  # by axis: how many tiles
    bands: Ints  # [axes * _WIDEST * _WIDEST]: the bits of a tile from one place to another
    of_cell: Ints
    bit_of_cell: Ints


class _Overlaps(NamedTuple):
    firsts: Ints  # by box
    lasts: Ints
    offsets: Ints  # by tile, into `boxes`
    boxes: Ints


class _Rules(NamedTuple):
    """A box's kind says whether it ends the episode, and what transition labels it has."""

    n_letters: int
    n_actions: int
    choices: Ints  # by box
    kinds: Ints  # by box
    kind_ends: Bools
    kind_letters: Ints  # [K * L], by the letter of the target's own labels
    state_letters: Ints
    violates: Bools  # [Q * K * L]: whether an outcome is unsafe, whatever follows
    accepting: Bools
    origin_offsets: Ints  # [Q * L + 1]: by monitor state and the letter that leads into it
    origins: Ints


class _Losses(NamedTuple):
    safe: Bools  # [Q * S * A]
    left: Ints  # [Q * S]: how many actions are still safe
    depths: Ints  # [Q * S]
    bad: Ints  # [Q * K * tiles]: the cells that a box of each kind must not meet
    lost: Ints  # a queue of product states
    dirty: Ints  # a stack of `q * tiles + tile`
    is_dirty: Bools
    corner: Ints  # of the tile at hand


def solve(model: Model, boxes: Boxes, monitor: Monitor) -> tuple[Bools, Bools, Ints]:
    """Return the winning region, the safe actions, and the steps for which each loss holds out."""
    tiles, rules = _tiles(boxes.shape), _rules(model, boxes, monitor)
    run = runner((20 * boxes.n_outcomes + 4 * boxes.n_states) * monitor.n_states)
    ends = read_only(boxes.firsts), read_only(boxes.lasts)
    offsets, scratch = np.zeros(tiles.total + 2, np.int64), np.zeros(3 * len(boxes.shape), np.int64)
    run(_index, tiles, _Overlaps(*ends, offsets, np.zeros(0, np.int32)), scratch)
    overlaps = _Overlaps(*ends, np.cumsum(offsets), np.empty(offsets.sum(), np.int32))
    run(_index, tiles, overlaps, scratch)

    safe = (~monitor.accepting[:, None] & boxes.enabled().ravel()).ravel()
    n_product, n_words = monitor.n_states * boxes.n_states, monitor.n_states * tiles.total
    left, depths, lost = (np.zeros(n_product, np.int32) for _ in range(3))
    bad, dirty = np.zeros(n_words * len(rules.kind_ends), np.int64), np.zeros(n_words, np.int64)
    run(
        _push,
        tiles,
        overlaps,
        rules,
        _Losses(safe, left, depths, bad, lost, dirty, dirty > 0, scratch),
    )
    return left > 0, safe.reshape(n_product, -1), depths


def _tiles(shape: tuple[int, ...]) -> _Tiles:
    shifts = [0] * len(shape)
    for _ in range(_TILE_BITS):  # Long axes take turns, so that a tile is about square.
        long = [axis for axis, size in enumerate(shape) if size > 4 << shifts[axis]] or [0]
        shifts[min(reversed(long), key=shifts.__getitem__)] += 1
    widths = [1 << shift for shift in shifts]
    counts = [-(-size // width) for size, width in zip(shape, widths, strict=True)]
    places, ends = np.indices(widths).reshape(len(shape), 1, 1, -1), np.arange(_WIDEST)
    inside = (ends[:, None, None] <= places) & (places <= ends[:, None])
    along = np.ix_(*(np.arange(size, dtype=np.int32) for size in shape))
    of_cell = sum((cell >> shifts[at]) * prod(counts[at + 1 :]) for at, cell in enumerate(along))
    bits = sum(
        (cell % widths[at] * prod(widths[at + 1 :])).astype(np.uint8)
        for at, cell in enumerate(along)
    )
    arrays = shape, shifts, counts, inside @ (1 << ends), of_cell, bits
    return _Tiles(prod(counts), *(read_only(np.asarray(array)) for array in arrays))


def _rules(model: Model, boxes: Boxes, monitor: Monitor) -> _Rules:
    labelling, transitions = model.labelling, monitor.transitions
    n_letters = len(labelling.letters)
    kinds, kind_letters = np.zeros(boxes.n_outcomes, np.int32), np.arange(n_letters)[None]
    if labelling.of_outcome is not None:
        kind_letters, of_letter = np.unique(labelling.joined, axis=0, return_inverse=True)
        kinds = of_letter.astype(np.int32).ravel()[labelling.of_outcome]
    kind_ends = np.zeros(len(kind_letters), bool)
    if model.ends is not None and model.ends.any():
        kinds += model.ends * np.int32(len(kind_letters))
        kind_letters, kind_ends = np.tile(kind_letters, (2, 1)), np.append(kind_ends, ~kind_ends)
    violates = monitor.accepting[transitions][:, kind_letters]
    violates |= kind_ends[:, None] & ~monitor.safe_endings[:, kind_letters]
    moves = (transitions * n_letters + np.arange(n_letters)).ravel()
    arrays = (
        np.arange(len(boxes.indptr) - 1, dtype=np.int32).repeat(np.diff(boxes.indptr)),
        kinds,
        kind_ends,
        kind_letters,
        labelling.of_state.astype(np.int32),
        violates,
        monitor.accepting,
        rows.indptr_of(np.bincount(moves, minlength=moves.size)),
        np.argsort(moves, kind="stable") // n_letters,
    )
    return _Rules(n_letters, boxes.n_actions, *map(read_only, arrays))


def _index(tiles: _Tiles, overlaps: _Overlaps, scratch: Ints) -> None:
    """Count the boxes that overlap each tile or, once there is room for them, list them.

    Counting adds at `offsets[tile + 2]`. Listing then moves `offsets[tile + 1]` to its place.
    """
    _, shape, shifts, counts, _, of_cell, _ = tiles
    firsts, lasts, offsets, boxes = overlaps
    n_axes, is_listing = len(shape), len(boxes) > 0
    for box in range(len(firsts)):
        tile, last = of_cell[firsts[box] & INDEX] & INDEX, of_cell[lasts[box] & INDEX] & INDEX
        if tile != last:  # An odometer: its place, its start and its end on each axis.
            first_cell, last_cell = firsts[box] & INDEX, lasts[box] & INDEX
            for axis in range(n_axes - 1, -1, -1):
                size = shape[axis] & INDEX
                scratch[axis] = scratch[n_axes + axis] = first_cell % size >> shifts[axis]
                scratch[2 * n_axes + axis] = last_cell % size >> shifts[axis]
                if axis:
                    first_cell, last_cell = first_cell // size, last_cell // size
        while True:
            if is_listing:
                boxes[offsets[tile + 1]] = box
                offsets[tile + 1] += 1
            else:
                offsets[tile + 2] += 1
            if tile == last:
                break
            axis, stride = n_axes - 1, 1
            while scratch[axis] == scratch[2 * n_axes + axis]:
                tile -= (scratch[axis] - scratch[n_axes + axis]) * stride
                scratch[axis] = scratch[n_axes + axis]
                axis, stride = axis - 1, stride * counts[axis]
            scratch[axis] += 1
            tile += stride


def _push(tiles: _Tiles, overlaps: _Overlaps, rules: _Rules, losses: _Losses) -> None:
    """Find the losses round by round.

    Invariant: a safe choice has no box that meets a bad cell, except in a dirty tile.
    Cost: for each tile, its boxes times the rounds in which it gains a loss, which are at most 32.
    """
    n_tiles, shape, shifts, counts, bands, of_cell, bit_of_cell = tiles
    firsts, lasts, offsets, boxes = overlaps
    n_letters, n_actions, choices, kinds, kind_ends, kind_letters, state_letters = rules[:7]
    violates, accepting, origin_offsets, origins = rules[7:]
    safe, left, depths, bad, lost, dirty, is_dirty, corner = losses
    n_states, n_kinds, n_axes, n_lost, n_dirty = len(of_cell), len(kind_ends), len(shape), 0, 0
    for q in range(len(accepting)):
        for cell in range(0 if accepting[q] else n_states):
            product = q * n_states + cell
            for action in range(n_actions):
                left[product] += safe[product * n_actions + action]
            if not left[product]:
                lost[n_lost] = product
                n_lost += 1
            for kind in range(n_kinds):
                if violates[(q * n_kinds + kind) * n_letters + state_letters[cell]]:
                    bad[(q * n_kinds + kind) * n_tiles + of_cell[cell]] |= 1 << bit_of_cell[cell]
                    is_dirty[q * n_tiles + of_cell[cell]] = True
    for word in range(len(is_dirty)):
        if is_dirty[word]:
            dirty[n_dirty] = word
            n_dirty += 1

    depth = n_pushed = 0
    while n_dirty or n_pushed < n_lost:
        depth += 1
        while n_dirty:
            n_dirty -= 1
            is_dirty[dirty[n_dirty]] = False
            q, tile = divmod(dirty[n_dirty], n_tiles)
            rest = tile
            for axis in range(n_axes - 1, -1, -1):
                rest, corner[axis] = rest // counts[axis], rest % counts[axis] << shifts[axis]
            for entry in range(offsets[tile], offsets[tile + 1]):
                box = boxes[entry] & INDEX
                choice = q * n_states * n_actions + choices[box]
                if not safe[choice]:
                    continue
                met = bad[(q * n_kinds + kinds[box]) * n_tiles + tile]
                first, last = firsts[box] & INDEX, lasts[box] & INDEX
                for axis in range(n_axes - 1, -1, -1):
                    size = shape[axis] & INDEX
                    low = max(first % size - corner[axis], 0)
                    high = min(last % size - corner[axis], _WIDEST - 1)
                    met &= bands[(axis * _WIDEST + low) * _WIDEST + high]
                    if not (met and axis):
                        break
                    first, last = first // size, last // size
                if met:
                    safe[choice] = False
                    left[choice // n_actions] -= 1
                    if not left[choice // n_actions]:
                        lost[n_lost] = choice // n_actions
                        n_lost += 1
        while n_pushed < n_lost:
            depths[lost[n_pushed]] = depth
            after, cell = divmod(lost[n_pushed] & INDEX, n_states)
            n_pushed += 1
            for kind in range(n_kinds):
                move = after * n_letters + kind_letters[kind * n_letters + state_letters[cell]]
                for at in range(
                    origin_offsets[move], origin_offsets[move + 1] * (not kind_ends[kind])
                ):
                    word = origins[at] * n_tiles + of_cell[cell]
                    bad[(origins[at] * n_kinds + kind) * n_tiles + of_cell[cell]] |= (
                        1 << bit_of_cell[cell]
                    )
                    if not is_dirty[word]:
                        is_dirty[word], dirty[n_dirty] = True, word
                        n_dirty += 1
