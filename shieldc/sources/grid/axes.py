"""Cut each variable's range into cells, on each of which every comparison has one value."""

from collections.abc import Collection, Iterable, Mapping
from functools import partial, reduce
from itertools import product
from math import inf, nextafter, prod

import numpy as np

from shieldc import limits
from shieldc.simulator.reading import holds
from shieldc.sources.classes import Classes, LabelClasses
from shieldc.spec.document import Spec
from shieldc.spec.formula import Comparison
from shieldc_runtime import ModelError
from shieldc_runtime.core.states import Axis, Variable

_SLIVER = 1e-6  # of a cell. An edge this near to a constant gives way to it.


def continuous_axis(spec: Spec, variable: Variable) -> Axis:
    """Return the axis of a variable that has `cells`, before comparisons cut it."""
    given = spec.continuous[variable.name]
    assert given.range is not None and given.cells is not None
    low, high = given.range
    edges = np.linspace(low, high, given.cells + 1)
    if not given.wrap:  # A simulator that clips to the range and stores float32 stays inside.
        edges[0], edges[-1] = min(low, float(np.float32(low))), max(high, float(np.float32(high)))
    edges[-1] = nextafter(edges[-1], inf)
    return Axis(
        variable,
        tuple(edges.tolist()),
        period=(high - low) * given.wrap,
        even=(low, (high - low) / given.cells, given.cells),
    )


def with_cuts(spec: Spec, axis: Axis, narrow: Collection[type]) -> Axis:
    """Add an edge wherever a comparison changes its truth. `narrow` is as for `_holds`."""
    name, edges, cuts = axis.variable.name, np.array(axis.edges), set[float]()
    for label, test in spec.comparisons.items():
        if name in test[::2]:
            holds_at = partial(_holds, test, spec.polarities[label], narrow, name)
            constants = (side for side in test[::2] if not isinstance(side, str))
            rounded = {float(kind(constant)) for constant in constants for kind in (float, *narrow)}
            tried = rounded | {nextafter(value, inf) for value in rounded}
            cuts |= {cut for cut in tried if holds_at(cut) != holds_at(nextafter(cut, -inf))}
    added = np.array([cut for cut in cuts if edges[0] < cut < edges[-1]])
    inner, sliver = edges[1:-1], _SLIVER * axis.even[1]
    kept = inner[np.abs(inner[:, None] - added).min(axis=1, initial=inf) > sliver]
    return axis._replace(
        edges=tuple(np.unique(np.concatenate([edges[[0, -1]], kept, added])).tolist())
    )


def _holds(
    test: Comparison, polarity: int, narrow: Collection[type], name: str, value: float
) -> bool:
    """Tell whether a comparison with a constant counts as true of a continuous variable's value.

    NumPy rounds the constant to the variable's own type, if that is among the `narrow` ones. So a
    float32 that is clipped at 0.9 is less than 0.9 as a double, and not in the simulator. Where the
    two disagree, the answer is the one that is worse for the property, or else NumPy's.
    """
    answers = []
    for kind in (float, *sorted(narrow, key=str)):
        left, right = (s if isinstance(s, str) else float(kind(s)) for s in (test.left, test.right))
        answers.append(holds(Comparison(left, test.operator, right), {name: value}))
    return {1: all(answers), -1: any(answers), 0: answers[-1]}[polarity]


def check_size(axes: list[Axis], n_actions: int) -> None:
    """Raise `ModelError` for a grid that is over the limit."""
    sizes = [axis.size for axis in axes]
    if prod(sizes) * n_actions > limits.GRID_CHOICES:
        raise ModelError(
            f"{' x '.join(f'{size:,}' for size in sizes)} cells x {n_actions:,} actions are over "
            f"the limit of {limits.GRID_CHOICES:,}. Use fewer cells, or fewer variables."
        )


def label_cells(
    spec: Spec, axes: tuple[Axis, ...], narrow: Mapping[str, Collection[type]]
) -> LabelClasses:
    """Return the comparisons that hold on each cell. `narrow` is by continuous variable."""
    # Finite variables come first, and may be compared with each other, so they go together.
    finite, tests = [axis for axis in axes if axis.values], spec.comparisons
    names = [axis.variable.name for axis in finite]
    own = {label: test for label, test in tests.items() if narrow.keys().isdisjoint(test[::2])}
    rows = (dict(zip(names, row, strict=True)) for row in product(*(a.values for a in finite)))
    parts = [_classes([label for label in own if holds(own[label], row)] for row in rows)]
    for axis in axes[len(finite) :]:
        name = axis.variable.name
        holds_at = {
            label: partial(_holds, test, spec.polarities[label], narrow[name], name)
            for label, test in tests.items()
            if name in test[::2]
        }
        cells = ([label for label in holds_at if holds_at[label](edge)] for edge in axis.edges[:-1])
        parts.append(_classes(cells))
    return reduce(_crossed, parts)


def _classes(each: Iterable[list[str]]) -> LabelClasses:
    seen: dict[frozenset[str], int] = {}
    return Classes(
        np.array([seen.setdefault(frozenset(labels), len(seen)) for labels in each]), list(seen)
    )


def _crossed(first: LabelClasses, second: LabelClasses) -> LabelClasses:
    values = [one | other for one in first.values for other in second.values]
    kind = np.min_scalar_type(len(values))
    outer = first.codes.astype(kind) * kind.type(len(second.values))
    return Classes(np.add.outer(outer, second.codes.astype(kind)).ravel(), values)
