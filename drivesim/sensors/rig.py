"""A car and the sensors on it."""

from collections.abc import Container, Iterable
from dataclasses import dataclass, field, replace

from drivesim.errors import InputError
from drivesim.sensors.camera import Camera
from drivesim.sensors.lidar import Lidar

MAX_SIDE_PX = 8192
RESERVED_NAMES = frozenset({"ego", "route"})  # an observation has these entries beside those of the sensors
_SAME_MOUNT = 0.05  # in metres and radians: more than calibration moves a sensor


@dataclass(frozen=True)
class Vehicle:
    """The ego frame is x forward, y left, z up, on the ground under the middle of the rear axle."""

    wheelbase_m: float = 2.7
    length_m: float = 4.7
    width_m: float = 1.8
    height_m: float = 1.5
    rear_overhang_m: float = 1.05  # from the rear axle back to the bumper


@dataclass(frozen=True, eq=False)
class Rig:
    cameras: tuple[Camera, ...] = ()
    lidars: tuple[Lidar, ...] = ()
    vehicle: Vehicle = field(default_factory=Vehicle)

    @property
    def sensors(self) -> dict[str, Camera | Lidar]:
        return {camera.name: camera for camera in self.cameras} | {lidar.name: lidar for lidar in self.lidars}

    def carries(self, sensor: Camera | Lidar) -> bool:
        """Whether it has this very sensor: the same name, mount and optics. A camera's resolution may differ."""
        own = self.sensors.get(sensor.name)
        if own is None or not own.same_optics(sensor):
            return False
        return bool(abs(own.ego_from_sensor - sensor.ego_from_sensor).max() < _SAME_MOUNT)

    def most_alike(self, camera: Camera, names: Container[str]) -> Camera:
        """Of the cameras so named, the one that looks most nearly its way."""
        named = (other for other in self.cameras if other.name in names)
        return max(named, key=lambda other: other.ego_from_sensor[:3, 2] @ camera.ego_from_sensor[:3, 2])

    def select(self, names: Iterable[str]) -> Rig:
        """The same car with only these sensors."""
        wanted = set(names)
        if unknown := sorted(wanted - set(self.sensors)):
            raise InputError(f"no sensor named {', '.join(unknown)}; the rig has {', '.join(self.sensors)}")
        return replace(
            self,
            cameras=tuple(camera for camera in self.cameras if camera.name in wanted),
            lidars=tuple(lidar for lidar in self.lidars if lidar.name in wanted),
        )

    def scaled(self, factor: float) -> Rig:
        """With so many times each camera's width and height, and the same views."""
        sides_px = [(camera.width_px * factor, camera.height_px * factor) for camera in self.cameras]
        if not (factor > 0 and all(1 <= side <= MAX_SIDE_PX for sides in sides_px for side in sides)) and factor != 1:
            raise InputError(f"a scale of {factor:g} does not leave each camera 1 to {MAX_SIDE_PX} pixels each way")
        cameras = (c.resized(round(w), round(h)) for c, (w, h) in zip(self.cameras, sides_px, strict=True))
        return replace(self, cameras=tuple(cameras))

    def resized(self, width_px: int, height_px: int) -> Rig:
        return replace(self, cameras=tuple(camera.resized(width_px, height_px) for camera in self.cameras))
