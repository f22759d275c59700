"""Scores of a scene against its log, and against the truth where there is one."""

from drivesim.evaluate.off_path import evaluate_off_path
from drivesim.evaluate.on_path import evaluate

__all__ = ["evaluate", "evaluate_off_path"]
