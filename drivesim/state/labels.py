"""The ground truth of one state of the world. It is that of clear air and sound sensors, whatever the weather."""

from dataclasses import dataclass

import numpy as np

from drivesim.state.frame import RangeImage

# A pixel's, ray's or voxel's class is an index into this. Actors' classes are their tracks' labels.
CLASSES = (
    *("empty", "ground", "static", "car", "van", "truck", "bus", "tram", "pedestrian", "cyclist", "other"),
    *("ego", "weather"),
)
EMPTY, GROUND, STATIC, EGO, WEATHER = map(CLASSES.index, ("empty", "ground", "static", "ego", "weather"))
ACTOR_CLASSES = CLASSES[STATIC + 1 : EGO]
NO_INSTANCE = 0  # an actor's instance number is its place in the scene's actors, from 1, and so the same in every frame


def class_of(label: str) -> int:
    """The class of an actor with this label."""
    return CLASSES.index(label if label in ACTOR_CLASSES else "other")


@dataclass(frozen=True, eq=False)
class Box:
    """An actor at the state's time."""

    name: str
    label: str
    instance: int
    annotated: bool  # by the log's makers; else it is model-labelled, found by reconstruction
    size_m: tuple[float, float, float]  # length, width, height
    ego_from_box: np.ndarray
    velocity_m_s: np.ndarray  # over the ground, in the ego's axes
    points: dict[str, int]  # by LiDAR: how many returns it gives in clear air


@dataclass(frozen=True, eq=False)
class ImageBox:
    """An actor that shows in an image. Extents are left, top, right and bottom, within the image."""

    box: Box
    visible_px: tuple[float, float, float, float]
    whole_px: tuple[float, float, float, float]  # with nothing in front of it
    pixels: int
    occlusion: float  # the share of it, within the image, that other things hide
    truncation: float  # the share of its 3D box that lies outside the image


@dataclass(frozen=True, eq=False)
class ImageLabels:
    boxes: tuple[ImageBox, ...]
    instances: np.ndarray  # uint16 [height, width]
    classes: np.ndarray  # uint8 [height, width]; the sky is empty
    depth_m: np.ndarray  # float32 [height, width], as the Camera defines it; inf for the sky, 0 where unknown
    # These two are None unless dense labels were asked for.
    normals: np.ndarray | None  # float32 [height, width, 3], unit, in the camera's axes and facing it; 0 with no depth
    flow_px: np.ndarray | None  # float32 [height, width, 2]: how far each pixel's point moves over `flow_s`, or NaN
    flow_s: float


@dataclass(frozen=True, eq=False)
class SweepLabels:
    """On the LiDAR's grid of [beams, columns]."""

    instances: np.ndarray  # uint16
    classes: np.ndarray  # uint8; what each ray meets, whether it returns or not

    def of_points(self, sweep: RangeImage) -> SweepLabels:
        """One label for each point of `sweep.scan`, in any weather. Returns from the weather are of that class."""
        returned = np.nonzero(sweep.range_m)
        instances, classes = self.instances[returned], self.classes[returned]
        if sweep.clutter is not None:
            instances[sweep.clutter[returned]], classes[sweep.clutter[returned]] = NO_INSTANCE, WEATHER
        return SweepLabels(instances, classes)


@dataclass(frozen=True, eq=False)
class Occupancy:
    classes: np.ndarray  # uint8 [along x, along y, along z], in the ego's frame
    corner_m: tuple[float, float, float]  # the lowest corner of voxel [0, 0, 0]
    voxel_m: float


@dataclass(frozen=True, eq=False)
class Labels:
    boxes: tuple[Box, ...]
    images: dict[str, ImageLabels]
    sweeps: dict[str, SweepLabels]
    occupancy: Occupancy | None  # None unless dense labels were asked for
