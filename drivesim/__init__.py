"""Reconstruct a driving log as Gaussians, then drive in it with camera, LiDAR and weather."""
