"""The first Gaussians, from scans and images."""
