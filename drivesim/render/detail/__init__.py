"""Levels of detail: of each run of neighbouring Gaussians, a camera draws the coarsest copy that looks the same."""
