"""What a detector returns, and the classes that it is scored in."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal

from pydantic import ConfigDict, NonNegativeFloat, ValidationError, field_validator
from pydantic.dataclasses import dataclass

from drivesim.errors import InputError

Kind = Literal["2d", "3d"]
SCORED = ("vehicle", "person")
_STRICT = ConfigDict(allow_inf_nan=False, extra="forbid")
# Data sets disagree on where a car ends and a truck begins, and on whether a rider is a pedestrian.
_CLASSES = {
    **dict.fromkeys(("car", "van", "truck", "bus", "tram", "train", "trailer", "construction_vehicle"), "vehicle"),
    **dict.fromkeys(("pedestrian", "cyclist", "motorcyclist", "rider", "person_sitting"), "person"),
}
# In nuScenes such a box holds its rider. In COCO the rider is a person of their own.
_RIDDEN = dict.fromkeys(("bicycle", "motorcycle"), "person")


@dataclass(frozen=True, config=_STRICT)
class Box2D:
    """An object in one camera's image."""

    camera: str
    label: str
    score: float
    box_px: tuple[float, float, float, float]  # left, top, right, bottom

    @field_validator("box_px")
    @classmethod
    def _ordered(cls, box_px: tuple[float, ...]) -> tuple[float, ...]:
        if box_px[2] < box_px[0] or box_px[3] < box_px[1]:
            raise ValueError("it must be left, top, right and bottom")
        return box_px


@dataclass(frozen=True, config=_STRICT)
class Box3D:
    """An object in the ego's frame, at the sample's time."""

    label: str
    score: float
    centre_m: tuple[float, float, float]
    size_m: tuple[NonNegativeFloat, NonNegativeFloat, NonNegativeFloat]  # length, width, height
    yaw_rad: float = 0.0


Detection = Box2D | Box3D
Detections = dict[int, list[Detection]]  # by frame


def class_of(box: Detection) -> str:
    """One of SCORED, or else its own label."""
    label = box.label.strip().lower()
    return _CLASSES.get(label, label if isinstance(box, Box2D) else _RIDDEN.get(label, label))


def first_fault(error: ValidationError) -> str:
    first = error.errors()[0]
    return ": ".join(filter(None, (".".join(map(str, first["loc"])), first["msg"])))


def checked(found: Any, cameras: Iterable[str]) -> list[Detection]:
    """A detector's answer: boxes, or dictionaries of their fields."""
    if not isinstance(found, Iterable) or isinstance(found, Mapping | str):
        raise InputError(f"gave a {type(found).__name__}, but must give a list of Box2D, Box3D or dictionaries")
    boxes: list[Detection] = []
    for box in found:
        if isinstance(box, Mapping):
            try:
                box = Box2D(**box) if {"camera", "box_px"} & set(box) else Box3D(**box)
            except ValidationError as error:
                raise InputError(f"gave a box with a fault in {first_fault(error)}") from None
        if not isinstance(box, Detection):
            raise InputError(f"gave a {type(box).__name__} in place of a Box2D, a Box3D or a dictionary")
        if isinstance(box, Box2D) and box.camera not in cameras:
            raise InputError(f"gave a box in {box.camera}, but the cameras are {', '.join(cameras) or 'none'}")
        boxes.append(box)
    return boxes
