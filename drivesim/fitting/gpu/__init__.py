"""What `fitting.kernels` does in a training step, for arrays on a device, from the same formulas."""
