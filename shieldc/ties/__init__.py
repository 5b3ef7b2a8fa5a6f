"""Record the code and the data that a model was derived from, for the wrappers to compare."""
