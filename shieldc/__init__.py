"""A shield compiler for safe reinforcement learning."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from shieldc.analysis.difference import diff as diff
    from shieldc.analysis.explanation import explain as explain
    from shieldc.analysis.inspection import inspect as inspect
    from shieldc.analysis.plots import plot as plot
    from shieldc.analysis.simulation import simulate as simulate
    from shieldc.analysis.summary import summarize as summarize
    from shieldc.analysis.umb import export as export
    from shieldc.analysis.verification import verify as verify
    from shieldc.errors import ShieldWarning as ShieldWarning
    from shieldc.errors import SpecError as SpecError
    from shieldc.synthesis import synthesize as synthesize
    from shieldc_runtime import __version__ as __version__

# Imported on first use, so that a command pays only for what it runs.
_HOMES = {
    "ShieldWarning": "shieldc.errors",
    "SpecError": "shieldc.errors",
    "__version__": "shieldc_runtime",
    "diff": "shieldc.analysis.difference",
    "explain": "shieldc.analysis.explanation",
    "export": "shieldc.analysis.umb",
    "inspect": "shieldc.analysis.inspection",
    "plot": "shieldc.analysis.plots",
    "simulate": "shieldc.analysis.simulation",
    "summarize": "shieldc.analysis.summary",
    "synthesize": "shieldc.synthesis",
    "verify": "shieldc.analysis.verification",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'shieldc' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
