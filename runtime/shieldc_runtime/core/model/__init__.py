"""The labelled model, the monitor, and the safety game on their product."""

from shieldc_runtime.core.model.coalitions import for_coalition
from shieldc_runtime.core.model.labelling import LabelFn, Labelling, Letter, classify, label_set
from shieldc_runtime.core.model.model import Model, outcome_ends, same_reward
from shieldc_runtime.core.model.monitor import Deadline, Monitor
from shieldc_runtime.core.model.signals import REWARD_TOLERANCE, Signals
from shieldc_runtime.core.model.solution import Solution

__all__ = [
    "REWARD_TOLERANCE",
    "Deadline",
    "LabelFn",
    "Labelling",
    "Letter",
    "Model",
    "Monitor",
    "Signals",
    "Solution",
    "classify",
    "for_coalition",
    "label_set",
    "outcome_ends",
    "same_reward",
]
