"""Lossless codes for numbers that lie on grids of powers of two. docs/scene-coding.md gives the format."""
