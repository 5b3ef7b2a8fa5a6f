"""Refuse a game that is too large to solve, or that lacks what its guarantee needs."""

from shieldc import limits
from shieldc.spec.document import Spec
from shieldc_runtime.core.model import Model, Monitor


def check_solvable(spec: Spec, model: Model, monitor: Monitor) -> None:
    """Note each limit that the game is over."""
    sizes = monitor.n_states, model.dynamics.n_states, model.dynamics.n_actions
    if sizes[0] * sizes[1] * sizes[2] > limits.TABLE_ENTRIES:
        spec.problems.add(
            spec.properties[0].place,
            "{:,} monitor states x {:,} states x {:,} actions".format(*sizes)
            + f" are over the table's limit of {limits.TABLE_ENTRIES:,} entries. "
            "Use smaller bounds, or a coarser model.",
        )
    if spec.fields.risk is not None and model.dynamics.probabilities is None:
        spec.problems.add(("risk",), "risk needs probabilities, and the model gives none.")
    layers = (spec.fields.horizon or 0) + 1
    if spec.fields.risk is not None and layers * sizes[0] * sizes[1] > limits.RISK_BOUNDS:
        spec.problems.add(
            ("horizon",) if layers > 1 else ("risk",),
            f"{layers:,} x {sizes[0] * sizes[1]:,} bounds (steps x product states) are over the "
            f"limit of {limits.RISK_BOUNDS:,}. Use a shorter horizon, or a coarser model.",
        )
