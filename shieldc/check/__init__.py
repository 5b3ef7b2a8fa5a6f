"""Check a shield with code that shares nothing with the solvers."""
