"""A shield compiler for safe reinforcement learning."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from shieldc.api import synthesize as synthesize
    from shieldc.api import trace as trace
    from shieldc.check.simulation import simulate as simulate
    from shieldc.check.verification import verify as verify
    from shieldc.errors import ShieldWarning as ShieldWarning
    from shieldc.errors import SpecError as SpecError
    from shieldc.exporters import export as export
    from shieldc.reports.difference import diff as diff
    from shieldc.reports.explanation import explain as explain
    from shieldc.reports.inspection import inspect as inspect
    from shieldc.reports.plots import plot as plot
    from shieldc.reports.summary import summarize as summarize
    from shieldc_runtime import __version__ as __version__

# Imported on first use, so that a command pays only for what it runs.
_MODULE_OF = {
    "ShieldWarning": "shieldc.errors",
    "SpecError": "shieldc.errors",
    "__version__": "shieldc_runtime",
    "diff": "shieldc.reports.difference",
    "explain": "shieldc.reports.explanation",
    "export": "shieldc.exporters",
    "inspect": "shieldc.reports.inspection",
    "plot": "shieldc.reports.plots",
    "simulate": "shieldc.check.simulation",
    "summarize": "shieldc.reports.summary",
    "synthesize": "shieldc.api",
    "trace": "shieldc.api",
    "verify": "shieldc.check.verification",
}
__all__ = list(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'shieldc' has no attribute {name!r}")
    return getattr(import_module(_MODULE_OF[name]), name)


def __dir__() -> list[str]:
    return __all__
