"""Solvers. They take arrays, and know nothing of YAML, Gymnasium or HDF5."""
