"""Draw the winning region and the allowed moves on a map."""

from math import ceil
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, ListedColormap, LogNorm
from matplotlib.figure import SubFigure
from matplotlib.patches import Patch

from shieldc.names import Names
from shieldc.reports.summary import forbidden_states
from shieldc.text import shortened
from shieldc_runtime.core.records import Bools

_CELL_COLOURS = {"winning": "#bfe3d0", "doomed": "#f6d7a8", "violation": "#b5485d"}
_LEAST_SHOWN = 1e-9
_MARK_COLOUR = "#20303c"
_MAX_DETAILED_CELLS = 1100


def draw_maps(figure: SubFigure, names: Names, monitor_states: list[int], columns: int) -> None:
    """Draw a map for each of these monitor states, coloured by what wins or by least risk."""
    shield = names.shield
    forbidden, allowed = forbidden_states(shield.model, shield.monitor), shield.widest_masks()
    colours: dict[str, Any] = {
        "cmap": ListedColormap(list(_CELL_COLOURS.values())),
        "vmin": 0,
        "vmax": 2,
    }
    if shield.risk_bound is not None:
        blend = LinearSegmentedColormap.from_list("risk", list(_CELL_COLOURS.values()))
        positive = shield.risk_bound[shield.risk_bound > 0]
        lowest = np.clip(positive.min(initial=1) / 10, _LEAST_SHOWN, 0.1)
        colours = {"cmap": blend, "norm": LogNorm(lowest, 1)}
    panels = figure.subplots(ceil(len(monitor_states) / columns), columns, squeeze=False).ravel()
    for axes in panels[len(monitor_states) :]:
        axes.set_axis_off()
    for axes, q in zip(panels, monitor_states, strict=False):
        product = slice(q * shield.n_states, (q + 1) * shield.n_states)
        if shield.risk_bound is None:
            values = np.where(forbidden, 2, ~shield.winning_region[product])
        else:
            values = np.where(forbidden, 1, np.maximum(shield.risk_bound[product], _LEAST_SHOWN))
        image = axes.imshow(values.reshape(names.shape), interpolation="nearest", **colours)
        axes.set_title(shortened(shield.monitor.names[q], 36))
        axes.locator_params(integer=True, min_n_ticks=1)
        axes.tick_params(length=0, labelsize=7)
        _draw_details(axes, names, allowed[product] & ~forbidden[:, None])
    if shield.risk is not None:
        title = f"least risk; arrows fit the allowance of risk {shield.risk:g}"
        figure.colorbar(
            image, ax=panels, location="bottom", label=title, format="%g", shrink=0.8, aspect=30
        )
        return
    handles = [Patch(color=colour, label=kind) for kind, colour in _CELL_COLOURS.items()]
    figure.legend(handles=handles, loc="outside lower center", ncols=3, frameon=False)


def _draw_details(axes: Axes, names: Names, allowed: Bools) -> None:
    assert names.shape is not None
    height, width = names.shape
    if height * width > _MAX_DETAILED_CELLS:
        return
    axes.hlines(np.arange(height - 1) + 0.5, -0.5, width - 0.5, "white", linewidth=0.8)
    axes.vlines(np.arange(width - 1) + 0.5, -0.5, height - 0.5, "white", linewidth=0.8)
    rows, columns = np.divmod(np.arange(height * width), width)
    for action, (down, right) in names.moves.items():
        at = allowed[:, action]
        axes.quiver(
            columns[at], rows[at], 0.4 * right, 0.4 * down, color=_MARK_COLOUR,
            angles="xy", scale_units="xy", scale=1, units="xy", width=0.04, headwidth=4,
        )  # fmt: skip
    # A dot stands for allowed actions that have no direction.
    still = np.delete(allowed, list(names.moves), axis=1).any(axis=1)
    axes.plot(
        columns[still], rows[still], ".", color=_MARK_COLOUR, markersize=50 / max(height, width)
    )
    tiles = names.shield.ties.tiles
    if tiles is not None:
        commonest = np.bincount(tiles.ravel()).argmax()
        for state in np.flatnonzero(tiles.ravel() != commonest):
            x, y, tile = columns[state] - 0.42, rows[state] - 0.42, chr(tiles.flat[state])
            axes.text(
                x,
                y,
                shortened(tile),
                va="top",
                color=_MARK_COLOUR,
                size=min(9, 70 / max(height, width)),
            )
