"""Detectors under a suite of conditions. See docs/perception.md."""

from drivesim.evaluate.perception.baseline import Baseline
from drivesim.evaluate.perception.detections import Box2D, Box3D
from drivesim.evaluate.perception.grid import render_suite
from drivesim.evaluate.perception.results import Results
from drivesim.evaluate.perception.run import perceive
from drivesim.evaluate.perception.sample import Sample
from drivesim.evaluate.perception.suite import Suite
from drivesim.evaluate.perception.tally import Thresholds

__all__ = ["Baseline", "Box2D", "Box3D", "Results", "Sample", "Suite", "Thresholds", "perceive", "render_suite"]
