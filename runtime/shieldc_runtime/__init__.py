"""Load shields compiled by shieldc, and enforce them."""

from shieldc_runtime.dynamics import Dynamics
from shieldc_runtime.episode import Episode
from shieldc_runtime.errors import (
    ArgumentError,
    ArtifactError,
    LosingStateError,
    MissingLabelsError,
    ModelError,
    ModelMismatchError,
    ResetNeededError,
    ShieldError,
    UnsafeActionError,
)
from shieldc_runtime.replacements import highest_score, random_safe
from shieldc_runtime.shield import Shield, load
from shieldc_runtime.vector.wrapper import VectorShield
from shieldc_runtime.watching import (
    LabelledEnv,
    MonitorSafety,
    ProbabilisticSafety,
    ProbabilisticSafetyEnv,
)
from shieldc_runtime.wrappers import PostposedLTLShield, PreemptiveLTLShield

__version__ = "0.1.0"

__all__ = [
    "ArgumentError",
    "ArtifactError",
    "Dynamics",
    "Episode",
    "LabelledEnv",
    "LosingStateError",
    "MissingLabelsError",
    "ModelError",
    "ModelMismatchError",
    "MonitorSafety",
    "PostposedLTLShield",
    "PreemptiveLTLShield",
    "ProbabilisticSafety",
    "ProbabilisticSafetyEnv",
    "ResetNeededError",
    "Shield",
    "ShieldError",
    "UnsafeActionError",
    "VectorShield",
    "highest_score",
    "load",
    "random_safe",
]
