"""Build a model of a continuous simulator, on a grid, by bounding its own step over each cell."""
