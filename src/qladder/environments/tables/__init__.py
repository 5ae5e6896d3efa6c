"""Playing a model in Numba."""
