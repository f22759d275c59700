"""The rows of `run.py`. They import drivesim only as they run, since a process inherits its parent's peak of memory."""

from rows import library, stepping, commands, long_runs  # noqa: F401, I001, as that is the table's order
from rows.table import ROWS, Figure, Inputs

__all__ = ["ROWS", "Figure", "Inputs"]
