"""Follow episodes under a shield, with no environment."""
