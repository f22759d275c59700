"""Splatting: the CPU kernels and the plain torch reference that they are held to."""
