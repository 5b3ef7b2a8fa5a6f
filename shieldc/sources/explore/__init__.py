"""Build a model by searching a deterministic simulator."""
