"""From an entry point to a labelled model."""
