"""Run a simulator's own code once for each way in which it can go."""
