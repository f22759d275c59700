"""What `weather` does in OpenCV and in Numba kernels, for arrays on a device."""
