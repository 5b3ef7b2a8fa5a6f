"""Check a grid's table against its boxes, by counting the unsafe cells in each with prefix sums."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from shieldc_runtime import Shield
from shieldc_runtime.core.records import Bools, Ints
from shieldc_runtime.core.successors import Boxes

_BLOCK = 1 << 18  # boxes


def pairs(choices: Ints, n_actions: int) -> Ints:
    """Return a row of a product state and an action for each choice."""
    return np.column_stack(np.divmod(choices, n_actions))


def grid_faults(shield: Shield, boxes: Boxes) -> Iterator[tuple[str, Ints]]:
    """Yield each kind of fault, with the product states, or `pairs`, that have it."""
    size, width, allowed = shield.n_states, shield.n_actions, shield.safe_actions
    disagreeing = np.flatnonzero(allowed.any(axis=1) != shield.winning_region)
    yield "the region and the table disagree", disagreeing
    impossible = allowed.reshape(-1, size, width) & ~boxes.enabled()
    yield "an allowed action can leave the grid", pairs(np.flatnonzero(impossible), width)
    for q in np.flatnonzero(~shield.monitor.accepting).tolist():
        for choices in _leaving_choices(shield, boxes, q):
            yield (
                "an allowed action can leave the region",
                pairs(q * size * width + choices.astype(np.int64), width),
            )


def _leaving_choices(shield: Shield, boxes: Boxes, q: int) -> Iterator[Ints]:
    """Yield the allowed choices, in one monitor state, that can leave the winning region."""
    model, monitor, size = shield.model, shield.monitor, shield.n_states
    allowed = shield.safe_actions[q * size : (q + 1) * size].ravel()
    choices = np.arange(len(allowed), dtype=np.int32).repeat(np.diff(boxes.indptr))
    ends = np.zeros(len(choices), bool) if model.ends is None else model.ends
    # Boxes that agree in these two have the same unsafe cells.
    kinds = 2 * model.letters_of(slice(None)).astype(np.int32) + ends
    if model.labelling.of_outcome is None:
        kinds %= 2
    for kind in np.flatnonzero(np.bincount(kinds)):
        outcomes = np.flatnonzero((kinds == kind) & allowed[choices])
        if not len(outcomes):
            continue
        letters = model.letters_at(outcomes[:1], cells := np.arange(size))
        after = monitor.transitions[q].astype(np.int64)[letters]
        stays = (
            monitor.safe_endings[q][letters]
            if kind % 2
            else shield.winning_region[after * size + cells]
        )
        sums = _prefix_sums((~stays | monitor.accepting[after]).reshape(boxes.shape))
        for at in range(0, len(outcomes), _BLOCK):
            some = outcomes[at : at + _BLOCK]
            yield choices[some[_count(sums, *boxes.corners(some)) > 0]]


def _prefix_sums(flags: Bools) -> Ints:
    sums = np.pad(flags, [(1, 0)] * flags.ndim).astype(np.int32)
    for axis in range(flags.ndim):
        sums.cumsum(axis, out=sums)
    return sums


def _count(sums: Ints, first: Ints, last: Ints) -> Ints:
    total = np.zeros(first.shape[1], np.int64)
    for sides in product((0, 1), repeat=sums.ndim):
        corner = tuple(
            first[axis] if is_low else last[axis] + 1 for axis, is_low in enumerate(sides)
        )
        total += (-1) ** sum(sides) * sums[corner]
    return total
