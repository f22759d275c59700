"""Fitting a clean scene to a degraded log: draw it clean, degrade the drawing, and compare that with the photo."""
