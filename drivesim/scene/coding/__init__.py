"""Lossless codes for numbers that lie on grids of powers of two. docs/reference/compression.md gives the format."""
