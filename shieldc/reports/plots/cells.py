"""Draw the winning region and the allowed actions of a grid, over two of its variables."""

from math import ceil

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import ListedColormap
from matplotlib.figure import SubFigure
from matplotlib.patches import Patch

from shieldc.names import Names
from shieldc.text import shortened
from shieldc_runtime.core.cells import ByCells

_LOSING, _FREE = "#f6d7a8", "#bfe3d0"
_MAX_PIXELS = 1000  # on each axis
_NAMED_ACTIONS = 3  # With more, the colour says how many are allowed.


def draw_cells(figure: SubFigure, names: Names, monitor_states: list[int], columns: int) -> None:
    """Draw a panel for each of these monitor states. Other variables are as at the middle start."""
    shield, grid = names.shield, names.shield.model.states
    assert isinstance(grid, ByCells)
    shown = [at for at, axis in enumerate(grid.axes) if axis.edges][:2]
    start = grid.coordinates(int(shield.model.starts[len(shield.model.starts) // 2]))
    cut = tuple(slice(None) if at in shown else cell for at, cell in enumerate(start))
    edges = [np.array(grid.axes[at].edges) for at in shown] + [np.arange(2)] * (2 - len(shown))
    # Cells need not be equal, so each pixel looks its own up.
    pixels = [np.linspace(e[0], e[-1], 2 * _MAX_PIXELS + 1)[1::2] for e in edges]
    cells = np.ix_(
        *(np.searchsorted(e, p, "right") - 1 for e, p in zip(edges, pixels, strict=True))
    )
    weights, captions = _legend(names)
    between = colormaps["viridis"](np.linspace(0.15, 0.75, len(captions) - 2))
    colours = ListedColormap([_LOSING, *between, _FREE])
    panels = figure.subplots(ceil(len(monitor_states) / columns), columns, squeeze=False).ravel()
    for axes in panels[len(monitor_states) :]:
        axes.set_axis_off()
    used: set[int] = set()
    for axes, q in zip(panels, monitor_states, strict=False):
        allowed = shield.safe_actions.reshape(-1, *grid.shape, shield.n_actions)[q][cut]
        values = (allowed @ weights).reshape(len(edges[0]) - 1, -1)[cells].T
        used.update(np.flatnonzero(np.bincount(values.ravel())).tolist())
        extent = edges[0][0], edges[0][-1], edges[1][0], edges[1][-1]
        axes.imshow(
            values, colours, vmin=0, vmax=len(captions) - 1, origin="lower", extent=extent,
            aspect="auto", interpolation="nearest",
        )  # fmt: skip
        others = [a.describe(start[at]) for at, a in enumerate(grid.axes) if at not in shown]
        axes.set_title(shortened(", ".join([shield.monitor.names[q], *others]), 60))
        axes.set_xlabel(shortened(grid.axes[shown[0]].variable.name))
        if len(shown) > 1:
            axes.set_ylabel(shortened(grid.axes[shown[1]].variable.name))
        else:
            axes.set_yticks([])
    listed = sorted(used)[:: 1 + len(used) // 10]
    handles = [Patch(color=colours(value), label=captions[value]) for value in listed]
    figure.legend(handles=handles, loc="outside lower center", ncols=4, frameon=False)


def _legend(names: Names) -> tuple[np.typing.NDArray[np.int64], list[str]]:
    """Return what each allowed action adds to a cell's value, and a caption for each value."""
    count = names.shield.n_actions
    if count > _NAMED_ACTIONS:
        weights, captions = np.ones(count, np.int64), [f"{n} allowed" for n in range(1, count)]
    else:
        weights = 1 << np.arange(count)
        sets = (np.flatnonzero(value & weights) for value in range(1, 2**count - 1))
        captions = [f"only {' or '.join(map(str, actions))}" for actions in sets]
    return weights, ["losing", *captions, "any action"]
