"""Guarantees: what a shield promises, with a file for each kind."""

from shieldc_runtime.core.guarantees.guarantee import Guarantee, Memory
from shieldc_runtime.core.guarantees.risk import SMALLEST, RiskBounded

__all__ = ["SMALLEST", "Guarantee", "Memory", "RiskBounded"]
