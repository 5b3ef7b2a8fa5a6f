"""Build an exact model of a simulator by following its step from every state in reach."""
