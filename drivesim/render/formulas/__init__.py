"""How each sensor sees a scene's Gaussians, as formulas for the splatting kernels."""
