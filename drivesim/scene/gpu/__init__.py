"""What `scene` does in Numba kernels, for arrays on a device, from the same formulas."""
