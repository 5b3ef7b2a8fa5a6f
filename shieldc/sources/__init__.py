"""Model sources: where a model comes from, and what ties it to a live environment."""
