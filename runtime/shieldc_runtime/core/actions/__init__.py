"""Action spaces: how the actions of an environment are numbered, with a file for each kind."""

from shieldc_runtime.core.actions.cells import ActionCells
from shieldc_runtime.core.actions.discrete import DiscreteActions
from shieldc_runtime.core.actions.joint import ActionParts
from shieldc_runtime.core.actions.space import Action, ActionSpace, Replacement, as_action
from shieldc_runtime.core.actions.team import Team

__all__ = [
    "Action",
    "ActionCells",
    "ActionParts",
    "ActionSpace",
    "DiscreteActions",
    "Replacement",
    "Team",
    "as_action",
]
