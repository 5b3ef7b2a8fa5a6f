"""Say which variable of a grid to widen or to refine, where a state loses."""

import numpy as np

from shieldc.reports.summary import forbidden_states
from shieldc_runtime.core.model import Model, Monitor
from shieldc_runtime.core.successors import UNBOUNDED, Boxes

_SAMPLE = 20_000  # boxes


def advise_on_grid(model: Model, boxes: Boxes, monitor: Monitor, last_state: int) -> list[str]:
    """Advise on a loss whose forced path comes to `last_state`. A grid only errs towards losing."""
    grid, advice = boxes.grid, []
    forbidden = forbidden_states(model, monitor).reshape(boxes.shape)
    for code in np.unique(boxes.exits.reshape(boxes.n_states, -1)[last_state]).tolist():
        is_unbounded, at = divmod(code, UNBOUNDED)
        if is_unbounded:
            return [
                f"A step leaves `{grid.axes[at - 1].variable.name}` with no bound. It "
                "depends on a changing number that `state` does not name, or on a draw that is "
                "not clipped, or it may be NaN, or the step may raise."
            ]
        edge, axis = grid.coordinates(last_state), grid.axes[at - 1]
        edge[at - 1] = (axis.size - 1) * (2 * edge[at - 1] >= axis.size)
        # There is no use in widening a range into what the property forbids.
        if at and not forbidden[tuple(edge)]:
            advice.append(f"Widen the range of `{axis.variable.name}`: a step here may leave it.")
    if count := boxes.n_outcomes:
        outcomes = np.linspace(0, count - 1, min(_SAMPLE, count)).astype(int)
        states = (np.searchsorted(boxes.indptr, outcomes, side="right") - 1) // boxes.n_actions
        first, last = boxes.corners(outcomes)
        moves = np.abs((first + last) / 2 - np.unravel_index(states, boxes.shape)).mean(axis=1)
        cut = [at for at, axis in enumerate(grid.axes) if axis.edges]
        coarsest = min(cut, key=lambda at: (not moves[at], moves[at]))
        advice.append(
            f"Refine `{grid.axes[coarsest].variable.name}` first: a step moves it by only "
            f"{moves[coarsest]:.1f} cells on average, and rounding to whole cells adds one."
        )
    return advice
