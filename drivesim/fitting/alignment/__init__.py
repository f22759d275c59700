"""Refine a log's ego poses, calibration, time offsets and tracks against its own scans and images."""

from drivesim.fitting.alignment.biases import unbiased
from drivesim.fitting.alignment.stages import Alignment, align

__all__ = ["Alignment", "align", "unbiased"]
