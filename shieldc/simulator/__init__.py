"""Open a spec's simulator, run the user's code, and read states and labels off it."""
