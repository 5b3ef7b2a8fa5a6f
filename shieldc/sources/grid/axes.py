"""Cut each variable's range into cells, on each of which every comparison has one value."""

from functools import reduce
from itertools import product
from math import inf, nextafter, prod

import numpy as np

from shieldc import limits
from shieldc.sources.classes import Classes, LabelClasses
from shieldc.sources.reading import holds
from shieldc.spec.document import Spec
from shieldc_runtime import ModelError
from shieldc_runtime.core.cells import Axis
from shieldc_runtime.core.variables import Variable

_SLIVER = 1e-6  # of a cell. An edge this near to a constant gives way to it.


def continuous_axis(spec: Spec, variable: Variable) -> Axis:
    """Return the axis of a variable that has `cells`."""
    given = spec.continuous[variable.name]
    assert given.range is not None and given.cells is not None
    low, high = given.range
    edges = np.linspace(low, high, given.cells + 1)
    if not given.wrap:  # A simulator that clips to the range and stores float32 stays inside.
        edges[0], edges[-1] = min(low, float(np.float32(low))), max(high, float(np.float32(high)))
    edges[-1] = nextafter(edges[-1], inf)
    cuts = np.array([cut for cut in _cuts(spec, variable.name) if edges[0] < cut < edges[-1]])
    inner, sliver = edges[1:-1], _SLIVER * (high - low) / given.cells
    kept = inner[np.abs(inner[:, None] - cuts).min(axis=1, initial=inf) > sliver]
    edges = np.unique(np.concatenate([edges[[0, -1]], kept, cuts]))
    return Axis(
        variable,
        tuple(edges.tolist()),
        period=(high - low) * given.wrap,
        even=(low, (high - low) / given.cells, given.cells),
    )


def _cuts(spec: Spec, name: str) -> set[float]:
    """Return each least value at which a comparison with this variable changes its truth."""
    return {
        cut
        for test in spec.comparisons.values()
        if name in test[::2]
        for side in test[::2]
        if not isinstance(side, str)
        for cut in (float(side), nextafter(side, inf))
        if holds(test, {name: cut}) != holds(test, {name: nextafter(cut, -inf)})
    }


def check_size(axes: list[Axis], n_actions: int) -> None:
    """Raise `ModelError` for a grid that is over the limit."""
    sizes = [axis.size for axis in axes]
    if prod(sizes) * n_actions > limits.GRID_CHOICES:
        raise ModelError(
            f"{' x '.join(f'{size:,}' for size in sizes)} cells x {n_actions:,} actions are over "
            f"the limit of {limits.GRID_CHOICES:,}. Use fewer cells, or fewer variables."
        )


def label_cells(spec: Spec, axes: tuple[Axis, ...]) -> LabelClasses:
    """Return the comparisons that hold on each cell."""
    names = [axis.variable.name for axis in axes]
    tests = {label: (test, set(names) & set(test[::2])) for label, test in spec.comparisons.items()}
    # Finite variables come first, and may be compared with each other, so they go together.
    finite = [axis for axis in axes if axis.values]
    groups = [(names[: len(finite)], list(product(*(axis.values for axis in finite))))]
    groups += [([a.variable.name], [(e,) for e in a.edges[:-1]]) for a in axes[len(finite) :]]
    parts = []
    for group, rows in groups:
        own = {label: test for label, (test, used) in tests.items() if used <= set(group)}
        seen: dict[frozenset[str], int] = {}
        values = (dict(zip(group, row, strict=True)) for row in rows)
        found = (frozenset(label for label in own if holds(own[label], v)) for v in values)
        parts.append(Classes(np.array([seen.setdefault(f, len(seen)) for f in found]), list(seen)))
    return reduce(_crossed, parts)


def _crossed(first: LabelClasses, second: LabelClasses) -> LabelClasses:
    values = [one | other for one in first.values for other in second.values]
    kind = np.min_scalar_type(len(values))
    outer = first.codes.astype(kind) * kind.type(len(second.values))
    return Classes(np.add.outer(outer, second.codes.astype(kind)).ravel(), values)
