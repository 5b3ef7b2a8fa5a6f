"""What a simulator computes with while it is traced: numbers, arrays and random generators."""

from shieldc.tracing.values import computing, shaping  # They register their rules.

__all__ = ["computing", "shaping"]
