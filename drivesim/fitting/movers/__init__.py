"""Find and track the moving objects of a log that has no boxes."""

from drivesim.fitting.movers.search import find_movers

__all__ = ["find_movers"]
