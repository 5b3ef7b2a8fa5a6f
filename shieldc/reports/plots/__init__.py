"""Draw a shield: its winning region and moves on a grid, and its monitor as a graph."""

import pathlib
from functools import partial
from importlib.util import find_spec
from math import ceil

import numpy as np

from shieldc.names import Names
from shieldc.reports.plots.planes import plane_of
from shieldc_runtime import ArgumentError, Shield
from shieldc_runtime.artifact.files import replacing
from shieldc_runtime.shield import Path, as_shield

_MAX_PANELS = 12
_STYLE = {
    "text.parse_math": False,  # Names from a spec are text, whatever signs they hold.
    "text.usetex": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "shieldc",
    "font.size": 9,
}


def plot(shield: Shield | Path, path: Path, shape: tuple[int, int] | None = None) -> bool:
    """Draw a shield's monitor and, if its states lie in a plane, a map of what it allows.

    Args:
        shield: A shield, or the path of its artifact.
        path: The file to write, whose name ends in .png or .svg.
        shape: (rows, columns), for a model that is a grid and does not say so.

    Returns:
        Whether the picture has a map.

    Raises:
        ArgumentError: The file name or the shape is wrong, or matplotlib is not installed.
        ArtifactError: The artifact cannot be read, or the file cannot be written.
    """
    kind = pathlib.Path(path).suffix.lower().lstrip(".")
    if kind not in ("png", "svg"):
        raise ArgumentError(f"{path}: a plot's name must end in .png or .svg.")
    if find_spec("matplotlib") is None:
        raise ArgumentError("Plots need matplotlib. Install it with: pip install matplotlib")
    import matplotlib
    from matplotlib.figure import Figure

    from shieldc.reports.plots.cells import draw_cells
    from shieldc.reports.plots.graph import draw_monitor
    from shieldc.reports.plots.grid import draw_maps

    shield = as_shield(shield)
    names = Names(shield, shape)
    if shape is not None:
        _check_shape(shield, shape)
    plane = plane_of(shield)
    draw = partial(draw_cells, plane=plane) if plane else draw_maps
    sides = (4, 5) if plane else names.shape
    with matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
        graph_size = min(2.6 + 0.45 * shield.monitor.n_states, 10)
        if sides is None:
            figure = Figure(figsize=(graph_size + 2, graph_size), layout="constrained")
            draw_monitor(figure.add_subplot(), shield)
        else:
            live = np.flatnonzero(~shield.monitor.accepting)
            shown = live[np.linspace(0, len(live) - 1, min(len(live), _MAX_PANELS)).astype(int)]
            aspect = np.clip(sides[1] / sides[0], 0.4, 3)
            columns = ceil((len(shown) / aspect) ** 0.5)
            side = 4.2 if len(shown) == 1 else 2.6
            width = columns * side * aspect**0.5
            height = ceil(len(shown) / columns) * (side / aspect**0.5 + 0.3) + 0.6
            ratios = [width, graph_size + 1]
            figure = Figure(figsize=(sum(ratios), max(height, graph_size)), layout="constrained")
            maps, graph = figure.subfigures(1, 2, squeeze=False, width_ratios=ratios)[0]
            draw(maps, names, shown.tolist(), columns)
            if len(shown) < len(live):
                maps.suptitle(f"{len(shown)} of {len(live):,} unviolated monitor states")
            draw_monitor(graph.add_subplot(), shield)
        with replacing(path) as stream:
            metadata = {"Date": None} if kind == "svg" else {}
            figure.savefig(stream, format=kind, dpi=130, metadata=metadata)
    return sides is not None


def _check_shape(shield: Shield, shape: tuple[int, int]) -> None:
    if shield.model.states.resolution is not None:
        raise ArgumentError("This shield's variables give its shape. Leave out the shape.")
    if shield.model.states.identities is not None:
        raise ArgumentError("The states of this explored model are keys, not cells of a grid.")
    if min(shape) < 1 or shape[0] * shape[1] != shield.n_states:
        raise ArgumentError(
            f"A {shape[0]}x{shape[1]} grid does not have {shield.n_states:,} cells."
        )
