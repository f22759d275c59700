"""The places at which the remedy for one degradation has its say."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from drivesim.fitting.kernels.photometric import Weights
from drivesim.logs.log import Log
from drivesim.render.camera import AS_RECORDED, Look
from drivesim.sensors.camera import Camera
from drivesim.state.findings import Finding

if TYPE_CHECKING:
    from drivesim.fitting.evidence import Evidence, Photo

Planes = tuple[np.ndarray, np.ndarray]  # an image [4, height, width] and its alpha, or the gradients of both
PullBack = Callable[[Planes], Planes]


@dataclass(frozen=True, eq=False)
class View:
    """One training step: what to draw, and what to compare it with."""

    photo: "Photo"
    fraction: float  # of the run that is done
    camera: Camera  # to draw with
    poses: np.ndarray  # from `part_poses`
    rates: np.ndarray | None  # from `part_rates`
    planes: np.ndarray  # uint8 [3, height, width]: the photo, which early steps take at half its size
    depth_codes: np.ndarray  # of the size of `planes`
    loss: Weights
    look: Look = AS_RECORDED
    weights: np.ndarray | None = None  # float32, of the size of `planes`: how much each pixel counts, from 0 to 1


class Remedy:
    """It looks for its degradation in `screened` or in `examined`, and sets `finding` if that is there.

    Only then are the other methods called. Each does nothing unless it is overridden.
    """

    def __init__(self, certain: bool) -> None:
        self.certain = certain  # the user has named it, so that the least sign of it counts
        self.finding: Finding | None = None

    def screened(self, log: Log, held_out: frozenset[int]) -> Log:
        """Before poses are refined. Gives the log that all later stages work from."""
        return log

    def for_alignment(self, log: Log) -> Log:
        """The log that poses alone are refined on. Its cameras keep their sizes."""
        return log

    def examined(self, evidence: "Evidence") -> "Evidence":
        """After poses are refined. Gives the evidence that all later stages work from."""
        return evidence

    def for_seeding(self, evidence: "Evidence") -> "Evidence":
        """The evidence that the cameras' Gaussians are seeded from."""
        return evidence

    def staged(self, view: View) -> View:
        """Before each drawing."""
        return view

    def degraded(self, view: View, drawn: Planes) -> tuple[Planes, PullBack]:
        """What the camera made of a drawing, and the way back for gradients. Neither changes its argument.

        After the last remedy, the planes must have the size of the view's.
        """
        return drawn, lambda pulls: pulls
