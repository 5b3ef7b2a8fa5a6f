"""Check the parts of a spec that ask for a grid."""

from collections.abc import Iterable
from math import prod

from shieldc import limits
from shieldc.errors import Place, Problems
from shieldc.spec import schema
from shieldc.spec.formula import Formula
from shieldc.text import unknown
from shieldc_runtime.core.states import Variable

_NOT_ON_A_GRID = {
    "risk": "a grid has no probabilities",
    "model": "the step is traced",
    "state_fn": "the variables find the cell",
    "terminal": "the simulator says where episodes end",
    "label_fn": "it could differ within a cell. Compare a variable instead",
    "transition_label_fn": "it could differ within a cell. Compare a variable instead",
}


def check_no_grid(fields: schema.SpecFile, problems: Problems) -> None:
    """Note the keys that need a grid, in a spec that has none."""
    has_ranges = isinstance(fields.initial, dict)
    given = {"step": fields.step, "actions": fields.actions, "initial": has_ranges}
    for key in filter(given.get, given):
        problems.add((key,), f"this `{key}` needs a grid: give a variable of `state` its `cells`.")
    if has_ranges:
        problems.raise_any()


def check_grid(
    fields: schema.SpecFile,
    variables: tuple[Variable, ...],
    label_nodes: Iterable[tuple[Place, Formula]],
    problems: Problems,
) -> None:
    """Note what does not go with a grid."""
    cut = {name: given for name, given in (fields.state or {}).items() if given.cells}
    for key, reason in _NOT_ON_A_GRID.items():
        if getattr(fields, key) is not None:
            problems.add((key,), f"{key} does not go with `cells`: {reason}.")
    for key in sorted(fields.explore.model_fields_set - {"ignore"} if fields.explore else ()):
        problems.add(("explore", key), f"explore.{key} does not go with `cells`. Remove it.")
    if prod(given.cells or 1 for given in cut.values()) > limits.GRID_CHOICES:
        limit = f"the limit of {limits.GRID_CHOICES:,} cells x actions"
        problems.add(("state",), f"the grid is over {limit}. Use fewer cells, or fewer variables.")
    for variable in variables:
        if variable.in_observation and variable.path and fields.step is None:
            problems.add(
                ("state", variable.name),
                "on a grid, a variable names where the simulator keeps it, as in env.state[0]. "
                "One in the observation needs a `step` function.",
            )
    for name, label in (fields.labels or {}).items():
        allowed = {"actions"} if fields.step else {"actions", "reward", "info", "terminated"}
        for key in sorted(label.model_fields_set - allowed):
            problems.add(("labels", name, key), f"{key} cannot be used here. Compare a variable.")
    for place, node in label_nodes:
        sides = node.comparison[::2] if node.comparison else ()
        if cut.keys() & set(sides) and all(isinstance(side, str) for side in sides):
            problems.add(place, f"{node.label} could differ within a cell. Compare with a number.")
    if isinstance(fields.initial, dict):
        for name in fields.initial.keys() - cut.keys():
            problems.add(("initial", name), unknown("variable with cells", name, list(cut)))
        for name in cut.keys() - fields.initial.keys():
            problems.add(("initial",), f"initial needs a value or a range for {name!r}.")
    elif fields.initial is not None:
        problems.add(("initial",), "on a grid, initial gives a range for each variable, by name.")
