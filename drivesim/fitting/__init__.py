"""Reconstruction: from a log to a scene."""
