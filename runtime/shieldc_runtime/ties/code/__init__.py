"""Read a simulator's code without running it: hash each function, and find what it can reach."""
