"""Load shields compiled by shieldc, and enforce them."""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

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
from shieldc_runtime.core.successors import Dynamics
from shieldc_runtime.envs.wrappers import PostposedLTLShield, PreemptiveLTLShield
from shieldc_runtime.installation import warn_if_installed_twice
from shieldc_runtime.play.episode import Episode
from shieldc_runtime.play.replacements import highest_score, random_safe
from shieldc_runtime.shield import Shield, load

if TYPE_CHECKING:
    from shieldc_runtime.envs.monitors import (
        LabelledEnv,
        MonitorSafety,
        ProbabilisticSafety,
        ProbabilisticSafetyEnv,
    )
    from shieldc_runtime.envs.teams.wrapper import CoalitionLTLShield as CoalitionLTLShield
    from shieldc_runtime.envs.vector.wrapper import VectorShield

__version__ = "0.3.0"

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


# Imported on first use, so that a program pays only for what it runs. Teams need PettingZoo.
_MODULE_OF = {
    "CoalitionLTLShield": "teams.wrapper",
    "LabelledEnv": "monitors",
    "MonitorSafety": "monitors",
    "ProbabilisticSafety": "monitors",
    "ProbabilisticSafetyEnv": "monitors",
    "VectorShield": "vector.wrapper",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _MODULE_OF:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.envs.{_MODULE_OF[name]}"), name)


warn_if_installed_twice(Path(__file__).parent.parent)
