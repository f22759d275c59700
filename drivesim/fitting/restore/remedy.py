"""The places at which the remedy for one degradation has its say."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from drivesim.compute.threads import parallel_map
from drivesim.fitting.kernels.photometric import Weights
from drivesim.logs.log import Capture, Log
from drivesim.render.camera import AS_RECORDED, Look
from drivesim.scene.gaussians import Gaussians
from drivesim.scene.response import Exposure
from drivesim.sensors.camera import Camera
from drivesim.state.findings import Finding

if TYPE_CHECKING:
    from drivesim.fitting.evidence import Evidence, Photo

Planes = tuple[np.ndarray, np.ndarray]  # an image [4, height, width] and its alpha, or the gradients of both
PullBack = Callable[[Planes], Planes]


@dataclass(frozen=True, eq=False)
class View:
    """One training step: what to draw, and what to compare it with."""

    photo: Photo
    fraction: float  # of the run that is done
    camera: Camera  # to draw with
    poses: np.ndarray  # from `part_poses`
    rates: np.ndarray | None  # from `part_rates`
    planes: np.ndarray  # uint8 [3, height, width]: the photo, which early steps take at half its size
    depth_codes: np.ndarray  # of the size of `planes`
    loss: Weights
    exposure: np.ndarray  # the photo's three gains and three offsets, which are applied after all remedies
    gap_colour: np.ndarray  # where no Gaussian is
    thrift: float  # the weight of `pinhole.haziness`
    look: Look = AS_RECORDED


class Remedy:
    """It looks for its degradation in `screened` or in `examined`, and sets `finding` if that is there.

    Only then are the other methods called. Each does nothing unless it is overridden.
    """

    softens = False  # the photos' finest detail is lost, and with it the pattern of the sensor's mosaic
    veils = False  # what it found is left in the photos, so a picture has to be rendered under it to match them

    def __init__(self, certain: bool) -> None:
        self.certain = certain  # the user has named it, so that the least sign of it counts
        self.finding: Finding | None = None

    def screened(self, log: Log, held_out: frozenset[int]) -> Log:
        """Before poses are refined. Gives the log that all later stages work from."""
        return log

    def for_alignment(self, log: Log) -> Log:
        """The log that poses alone are refined on. Its cameras keep their sizes."""
        return log

    def examined(self, evidence: Evidence) -> Evidence:
        """After poses are refined. Gives the evidence that all later stages work from."""
        return evidence

    def for_seeding(self, evidence: Evidence) -> Evidence:
        """The evidence that the cameras' Gaussians are seeded from."""
        return evidence

    def seeded(
        self, photo: Photo, grid: Camera, inverse_depth: np.ndarray, pixels: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The inverse depths and the sRGB colours, from 0 to 1, of the seeds in a coarse copy of a photo."""
        return inverse_depth, pixels

    def staged(self, view: View) -> View:
        """Before each drawing."""
        return view

    def degraded(self, view: View, drawn: Planes) -> tuple[Planes, PullBack]:
        """What the camera made of a drawing, and the way back for gradients. Neither changes its argument.

        After the last remedy, the planes must have the size of the view's.
        """
        return drawn, lambda pulls: pulls

    def excused(self, view: View, ours: Callable[[], np.ndarray]) -> View:
        """With `ours()`, the picture as uint8 planes, in place of those pixels of the photo that are not to count."""
        return view

    def finished(self, evidence: Evidence, parts: list[Gaussians]) -> list[Gaussians]:
        """After training: the sky, the ground, the static world and each actor. It may still amend its `finding`."""
        return parts

    def unsmoothed(self, photo: Photo, theirs: np.ndarray, ours: np.ndarray) -> np.ndarray:
        """A photo's uint8 planes with all the fine detail that its sensor gave, to find the mosaic's pattern in."""
        return theirs

    def recorded(self, camera: str, exposure: Exposure) -> Exposure:
        """With what the scene is to keep of a camera's faults."""
        return exposure


def evenly[Item](items: Sequence[Item], count: int) -> list[Item]:
    """At most so many, from the first to the last."""
    return [items[k] for k in np.unique(np.linspace(0, len(items) - 1, min(count, len(items))).round().astype(int))]


def nearest_training[Data](
    captures: Sequence[Capture[Data]], capture: Capture[Data], held_out: frozenset[int], count: int
) -> list[Capture[Data]]:
    """The others that are nearest in time and not held out."""
    others = [other for other in captures if other is not capture and other.frame not in held_out]
    return sorted(others, key=lambda other: abs(other.time_s - capture.time_s))[:count]


def changed[Data](
    captures: Mapping[str, Sequence[Capture[Data]]], change: Callable[[str, Capture[Data]], Data]
) -> dict[str, tuple[Capture[Data], ...]]:
    """A log's images or scans, each worked out now from its sensor's name and the old one."""

    def new(name: str, capture: Capture[Data]) -> Capture[Data]:
        return replace(capture, load=partial(lambda data: data, change(name, capture)))

    return {name: tuple(parallel_map(partial(new, name), found)) for name, found in captures.items()}
