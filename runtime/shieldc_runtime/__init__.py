"""Load shields compiled by shieldc, and enforce them."""

from pathlib import Path

from shieldc_runtime.core.dynamics import Dynamics
from shieldc_runtime.core.errors import (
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
from shieldc_runtime.envs.monitors import (
    LabelledEnv,
    MonitorSafety,
    ProbabilisticSafety,
    ProbabilisticSafetyEnv,
)
from shieldc_runtime.envs.vector.wrapper import VectorShield
from shieldc_runtime.envs.wrappers import PostposedLTLShield, PreemptiveLTLShield
from shieldc_runtime.installation import warn_if_installed_twice
from shieldc_runtime.play.episode import Episode
from shieldc_runtime.play.replacements import highest_score, random_safe
from shieldc_runtime.shield import Shield, load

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

warn_if_installed_twice(Path(__file__).parent.parent)
