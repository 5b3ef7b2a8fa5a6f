"""Get a model of an environment: from its own table, a written one, or a search."""
