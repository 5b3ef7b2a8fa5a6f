"""Say which variable of a grid to widen or to refine, where a state loses."""

import numpy as np

from shieldc.reports.summary import forbidden_states
from shieldc_runtime.core.boxes import UNBOUNDED, GridModel
from shieldc_runtime.core.monitor import Monitor

_SAMPLE = 20_000  # boxes


def exit_of(model: GridModel, state: int, action: int) -> str | None:
    """Name the variable whose range a choice may leave, if there is one."""
    axis = int(model.dynamics.exits[state * model.dynamics.n_actions + action]) % UNBOUNDED
    return model.states.axes[axis - 1].variable.name if axis else None


def advise_on_grid(model: GridModel, monitor: Monitor, last_state: int) -> list[str]:
    """Advise on a loss whose forced path comes to `last_state`. A grid only errs towards losing."""
    boxes, advice = model.dynamics, []
    forbidden = forbidden_states(model, monitor).reshape(boxes.shape)
    for code in np.unique(boxes.exits.reshape(boxes.n_states, -1)[last_state]).tolist():
        is_unbounded, at = divmod(code, UNBOUNDED)
        if is_unbounded:
            return [
                f"A step leaves `{model.states.axes[at - 1].variable.name}` with no bound. It "
                "depends on a changing number that `state` does not name, or on a draw that is "
                "not clipped, or it may be NaN."
            ]
        edge, axis = model.states.coordinates(last_state), model.states.axes[at - 1]
        edge[at - 1] = (axis.size - 1) * (2 * edge[at - 1] >= axis.size)
        # There is no use in widening a range into what the property forbids.
        if at and not forbidden[tuple(edge)]:
            advice.append(f"Widen the range of `{axis.variable.name}`: a step here may leave it.")
    if len(boxes.targets):
        count = len(boxes.targets)
        outcomes = np.linspace(0, count - 1, min(_SAMPLE, count)).astype(int)
        states = (np.searchsorted(boxes.indptr, outcomes, side="right") - 1) // boxes.n_actions
        first, last = boxes.corners(outcomes)
        moves = np.abs((first + last) / 2 - np.unravel_index(states, boxes.shape)).mean(axis=1)
        cut = [at for at, axis in enumerate(model.states.axes) if axis.edges]
        coarsest = min(cut, key=lambda at: (not moves[at], moves[at]))
        advice.append(
            f"Refine `{model.states.axes[coarsest].variable.name}` first: a step moves it by only "
            f"{moves[coarsest]:.1f} cells on average, and rounding to whole cells adds one."
        )
    return advice
