"""A shield compiler for safe reinforcement learning."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from shieldc.analysis.summary import summarize
    from shieldc.errors import SpecError
    from shieldc.synthesis import synthesize
    from shieldc_runtime import __version__

__all__ = ["SpecError", "__version__", "summarize", "synthesize"]

# Imported on first use, so that a command pays only for what it runs.
_HOMES = {
    "SpecError": "shieldc.errors",
    "__version__": "shieldc_runtime",
    "summarize": "shieldc.analysis.summary",
    "synthesize": "shieldc.synthesis",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'shieldc' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
