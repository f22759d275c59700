"""Rendering on a GPU: the twins of the few Numba kernels, and the check that a GPU must pass before it is used."""
