"""The tables of a rig file, and the sensors that they describe. Users' files depend on every name."""

import reprlib
from collections.abc import Mapping
from typing import Annotated, Any, Literal, get_args

import numpy as np
from pydantic import BaseModel, ConfigDict, ValidationError, WrapValidator, model_validator

from drivesim.geometry.poses import pose, rotation_from_euler
from drivesim.sensors import lens
from drivesim.sensors.camera import Camera, Direction
from drivesim.sensors.fisheye import MAX_FIELD_DEG, Fisheye
from drivesim.sensors.lidar import Lidar
from drivesim.sensors.rig import MAX_SIDE_PX, Vehicle

_MAX_BEAMS, _MAX_FLAT_DEG, _MAX_TANGENTIAL = 512, 160, 0.05
LOOKING_AHEAD = pose([[0, 0, 1], [-1, 0, 0], [0, -1, 0]])
_Lens = Literal["pinhole", "fisheye"]


def must_be(wanted: str, allowed: Any = lambda _: True) -> WrapValidator:
    """Whatever is wrong with a value, the message says all that is allowed."""

    def check(given: Any, validate: Any) -> Any:
        try:
            if allowed(value := validate(given)):
                return value
        except ValidationError:
            pass
        raise ValueError(f"is {reprlib.repr(given)}, but must be {wanted}")

    return WrapValidator(check)


def within(low: float, high: float, what: str = "a number", lengths: Any = (1,)) -> WrapValidator:
    def allowed(value: Any) -> bool:
        return np.size(value) in lengths and all(low <= number <= high for number in np.ravel(value))

    return must_be(f"{what} from {low:g} to {high:g}", allowed)


def one_of(choices: Any) -> WrapValidator:
    return must_be(" or ".join(f'"{choice}"' for choice in get_args(choices)))


class Table(BaseModel):
    model_config = ConfigDict(strict=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if isinstance(given, dict) and (unknown := [key for key in given if key not in cls.model_fields]):
            raise ValueError(
                f"has the unknown key {reprlib.repr(unknown[0])}; the keys are {', '.join(cls.model_fields)}"
            )
        return given


class VehicleTable(Table):
    wheelbase_m: Annotated[float, within(0.1, 15)] = Vehicle.wheelbase_m
    length_m: Annotated[float, within(0.1, 25)] = Vehicle.length_m
    width_m: Annotated[float, within(0.1, 4)] = Vehicle.width_m
    height_m: Annotated[float, within(0.1, 5)] = Vehicle.height_m
    rear_overhang_m: Annotated[float, within(0, 10)] = Vehicle.rear_overhang_m

    def vehicle(self) -> Vehicle:
        if (least_m := self.wheelbase_m + self.rear_overhang_m) > self.length_m + 1e-9:
            raise ValueError(f"length_m is {self.length_m:g}, but wheelbase_m and rear_overhang_m need {least_m:g}")
        return Vehicle(**dict(self))


class Mounted(Table):
    position_m: Annotated[list[float], within(-30, 30, "[forward, left, up], each", (3,))]
    yaw_deg: Annotated[float, within(-360, 360)] = 0.0
    pitch_deg: Annotated[float, within(-90, 90)] = 0.0
    roll_deg: Annotated[float, within(-180, 180)] = 0.0

    def placement(self) -> np.ndarray:
        return pose(rotation_from_euler(*np.radians([self.roll_deg, self.pitch_deg, self.yaw_deg])), self.position_m)

    def _ego_from_mount(self) -> np.ndarray:
        if self.position_m[2] <= 0:
            raise ValueError(f"position_m has a height of {self.position_m[2]:g}, but must be above the ground, at 0")
        return self.placement()


class CameraTable(Mounted):
    resolution: Annotated[list[int], within(1, MAX_SIDE_PX, "[width, height], whole numbers", (2,))]
    lens: Annotated[_Lens, one_of(_Lens)] = "pinhole"
    fov_deg: Annotated[float | None, within(1, MAX_FIELD_DEG)] = None
    intrinsics_px: Annotated[list[float] | None, within(0, 1e6, "[fx, fy, cx, cy], each", (4,))] = None
    distortion: Annotated[list[float], within(-100, 100, "four or five numbers", (4, 5))] = [0.0] * 4
    readout_ms: Annotated[float, within(0, 100)] = 0.0
    readout_direction: Annotated[Direction, one_of(Direction)] = "down"

    def sensor(self, name: str) -> Camera:
        (width_px, height_px), mount = self.resolution, self._ego_from_mount() @ LOOKING_AHEAD
        fisheye = self._fisheye() if self.lens == "fisheye" else None
        distortion = lens.NO_DISTORTION if fisheye else self._distortion()
        if self.intrinsics_px:
            fx_px, fy_px, cx_px, cy_px = np.add(self.intrinsics_px, (0, 0, 0.5, 0.5)).tolist()  # from OpenCV's pixels
            if not (fx_px >= width_px / 12 and fy_px >= height_px / 12 and cx_px <= width_px and cy_px <= height_px):
                raise ValueError(
                    f"intrinsics_px does not suit {width_px} x {height_px} pixels: fx and fy must be at least a "
                    "twelfth of the width and the height, and cx and cy inside the image"
                )
        else:
            fx_px = fy_px = width_px / 2 / (fisheye.rim if fisheye else self._half_width(distortion))
            cx_px, cy_px = width_px / 2, height_px / 2
        grid = width_px, height_px, fx_px, fy_px, cx_px, cy_px, distortion, fisheye
        camera = Camera(name, mount, *grid, self.readout_ms / 1000, self.readout_direction)
        if any(distortion):
            _require_unfolded(distortion, max(width_px / fx_px, height_px / fy_px) / 2)
        return camera

    def _fisheye(self) -> Fisheye:
        if self.fov_deg is None:
            raise ValueError(f"a fisheye needs fov_deg, from 1 to {MAX_FIELD_DEG:g}, for its image circle")
        return Fisheye(float(np.radians(self.fov_deg)), tuple(self.distortion))  # type: ignore[arg-type]

    def _distortion(self) -> Any:
        if (self.fov_deg is None) == (self.intrinsics_px is None):
            raise ValueError("a pinhole needs either fov_deg or intrinsics_px, and not both")
        if max(map(abs, self.distortion[2:4])) > _MAX_TANGENTIAL:
            raise ValueError(f"distortion is k1, k2, p1, p2, k3, and p1 and p2 must be within {_MAX_TANGENTIAL} of 0")
        return (*self.distortion, 0.0)[:5]

    def _half_width(self, distortion: Any) -> float:
        """Of the image, in focal lengths."""
        if not self.fov_deg or self.fov_deg > _MAX_FLAT_DEG:
            raise ValueError(f'fov_deg is {self.fov_deg:g}, but must be from 1 to {_MAX_FLAT_DEG}, or lens "fisheye"')
        edge = np.tan(np.radians(self.fov_deg / 2))
        (x, _), _ = lens.distort(np.array([-edge, edge]), 0.0, distortion, lens.radius_limit(distortion, np.inf))
        return float(np.ptp(x) / 2)


def _require_unfolded(distortion: Any, half_side: float) -> None:
    """Real calibrations often fold in the very corners, so only the middles of the image's edges count."""
    k1, k2, _, _, k3 = distortion
    fold = lens.radius_limit(distortion, np.inf)
    if fold * np.polyval((k3, k2, k1, 1), fold**2) < half_side:
        widest_deg = 2 * np.degrees(np.arctan(fold))
        raise ValueError(f"distortion folds back inside the image: it holds for a view of {widest_deg:.0f} degrees")


class LidarTable(Mounted):
    beams: Annotated[int | None, within(1, _MAX_BEAMS, "a whole number")] = None
    lowest_deg: Annotated[float | None, within(-89, 89)] = None
    highest_deg: Annotated[float | None, within(-89, 89)] = None
    elevations_deg: Annotated[
        list[float] | None, within(-89, 89, f"a list of 1 to {_MAX_BEAMS} numbers", range(1, _MAX_BEAMS + 1))
    ] = None
    columns: Annotated[int, within(8, 8192, "a whole number")] = 1024
    rate_hz: Annotated[float, within(5, 100)] = 1 / Lidar.period_s
    start_azimuth_deg: Annotated[float, within(-360, 360)] = 180.0
    clockwise: Annotated[bool, must_be("true or false")] = Lidar.clockwise
    min_range_m: Annotated[float, within(0, 100)] = Lidar.min_range_m
    max_range_m: Annotated[float, within(1, 1000)] = Lidar.max_range_m

    def sensor(self, name: str) -> Lidar:
        if self.max_range_m <= self.min_range_m:
            raise ValueError(
                f"max_range_m is {self.max_range_m:g}, but must be above min_range_m, {self.min_range_m:g}"
            )
        elevations_rad = np.radians(sorted(self._elevations_deg(), reverse=True))
        origins_m = np.zeros((len(elevations_rad), 2))
        turn = self.columns, 1 / self.rate_hz, float(np.radians(self.start_azimuth_deg)), self.clockwise
        return Lidar(name, self._ego_from_mount(), elevations_rad, origins_m, *turn, self.min_range_m, self.max_range_m)

    def _elevations_deg(self) -> list[float]:
        match self.elevations_deg, self.beams, self.lowest_deg, self.highest_deg:
            case list(table), None, None, None:
                return table
            case None, int(beams), float(lowest), float(highest):
                if not (lowest < highest if beams > 1 else lowest == highest):
                    raise ValueError("lowest_deg must be below highest_deg, or equal to it for a single beam")
                return np.linspace(lowest, highest, beams).tolist()
        raise ValueError("give either elevations_deg, or all of beams, lowest_deg and highest_deg")


class RigTable(Table):
    vehicle: VehicleTable = VehicleTable()
    cameras: Mapping[str, CameraTable] = {}
    lidars: Mapping[str, LidarTable] = {}
