"""Reconstructing a long log in overlapping stretches, so that time grows with its length and memory does not."""
