"""Load shields compiled by shieldc, and enforce them."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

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

if TYPE_CHECKING:
    from shieldc_runtime.envs.teams import CoalitionLTLShield as CoalitionLTLShield

__version__ = "0.2.0"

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


def __getattr__(name: str) -> Any:
    if name != "CoalitionLTLShield":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from shieldc_runtime.envs.teams import CoalitionLTLShield  # It imports PettingZoo.

    return CoalitionLTLShield


warn_if_installed_twice(Path(__file__).parent.parent)
