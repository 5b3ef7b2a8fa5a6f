"""Questions about a compiled shield."""
