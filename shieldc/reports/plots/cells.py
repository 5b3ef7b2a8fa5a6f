"""Draw the winning region and the allowed actions over two variables."""

from math import ceil

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import ListedColormap
from matplotlib.figure import SubFigure
from matplotlib.patches import Patch

from shieldc.names import Names
from shieldc.reports.plots.planes import Plane
from shieldc.reports.summary import forbidden_states
from shieldc.text import shortened

_LOSING, _FREE = "#f6d7a8", "#bfe3d0"
_MAX_PIXELS = 1000  # on each axis
_LEGEND_WIDTH = 70  # characters
_NAMED_ACTIONS = 3  # With more, the colour says how many are allowed.


def draw_cells(
    figure: SubFigure, names: Names, monitor_states: list[int], columns: int, plane: Plane
) -> None:
    """Draw a panel for each of these monitor states, coloured by the actions that are allowed."""
    shield, edges = names.shield, plane.edges
    # Cells need not be equal, so each pixel looks its own up.
    pixels = [np.linspace(e[0], e[-1], 2 * _MAX_PIXELS + 1)[1::2] for e in edges]
    cells = (np.searchsorted(e, p, "right") - 1 for e, p in zip(edges, pixels, strict=True))
    at_pixels, states = np.ix_(*cells), plane.states
    masks = shield.widest_masks().reshape(-1, shield.n_states, shield.n_actions)
    is_forbidden = forbidden_states(shield.model, shield.monitor)[states]
    weights, captions = _legend(names)
    between = colormaps["viridis"](np.linspace(0.15, 0.75, len(captions) - 2))
    colours = ListedColormap([_LOSING, *between, _FREE])
    panels = figure.subplots(ceil(len(monitor_states) / columns), columns, squeeze=False).ravel()
    for axes in panels[len(monitor_states) :]:
        axes.set_axis_off()
    used: set[int] = set()
    for axes, q in zip(panels, monitor_states, strict=False):
        values = np.ma.masked_where(states < 0, (masks[q][states] @ weights) * ~is_forbidden)
        used.update(np.flatnonzero(np.bincount(values.compressed())).tolist())
        extent = edges[0][0], edges[0][-1], edges[1][0], edges[1][-1]
        axes.imshow(
            values[at_pixels].T, colours, vmin=0, vmax=len(captions) - 1, origin="lower",
            extent=extent, aspect="auto", interpolation="nearest",
        )  # fmt: skip
        axes.set_title(shortened(", ".join([shield.monitor.names[q], *plane.others]), 60))
        axes.locator_params(steps=[1, 2, 5, 10])
        axes.set_xlabel(shortened(plane.variables[0]))
        if len(plane.variables) > 1:
            axes.set_ylabel(shortened(plane.variables[1]))
        else:
            axes.set_yticks([])
    listed = sorted(used)[:: 1 + len(used) // 10]
    handles = [Patch(color=colours(value), label=captions[value]) for value in listed]
    across = _LEGEND_WIDTH // (max(len(captions[value]) for value in listed) + 4)
    compact = {"frameon": False, "handlelength": 1, "columnspacing": 1}
    figure.legend(handles=handles, loc="outside lower center", ncols=across, **compact)


def _legend(names: Names) -> tuple[np.typing.NDArray[np.int64], list[str]]:
    """Return what each allowed action adds to a cell's value, and a caption for each value."""
    count = names.shield.n_actions
    if count > _NAMED_ACTIONS:
        weights, captions = np.ones(count, np.int64), [f"{n} allowed" for n in range(1, count)]
    else:
        weights = 1 << np.arange(count)
        sets = (np.flatnonzero(value & weights) for value in range(1, 2**count - 1))
        captions = [f"only action {' or '.join(map(str, actions))}" for actions in sets]
    return weights, ["losing", *captions, "any action"]
