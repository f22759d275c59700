"""Splatting on a GPU, from the same Projectors and Blenders: Triton kernels around gsplat's lists and compositor."""
