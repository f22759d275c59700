"""Poses, trajectories and boxes."""
