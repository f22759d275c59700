"""A camera: a pinhole, a lens that distorts or a fisheye, and optionally a rolling shutter."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from drivesim.errors import InputError
from drivesim.sensors import lens
from drivesim.sensors.fisheye import Fisheye

Direction = Literal["down", "up", "right", "left"]
_DIRECTIONS = {"down": (0, 1), "up": (0, -1), "right": (1, 0), "left": (-1, 0)}
_WIDEST_FLAT_RAD = np.radians(60)  # from the axis: how much of a fisheye's view a plane is asked to hold


@dataclass(frozen=True, eq=False)
class Camera:
    """Axes are x right, y down, z forward. The centre of pixel (column, row) is at (column + 0.5, row + 0.5).

    Depth is z. A fisheye sees beside and behind itself, so its depth is range.
    """

    name: str
    ego_from_sensor: np.ndarray
    width_px: int
    height_px: int
    fx_px: float
    fy_px: float
    cx_px: float
    cy_px: float
    distortion: lens.Coefficients = lens.NO_DISTORTION  # OpenCV's k1, k2, p1, p2, k3
    fisheye: Fisheye | None = None  # in place of `distortion`
    readout_s: float = 0.0  # from the first line to the last; a capture's time is that of the middle one
    readout_direction: Direction = "down"  # in which the readout crosses the image

    def __post_init__(self) -> None:
        if np.shape(self.distortion) != (5,) or not np.isfinite(self.distortion).all():
            raise InputError(f"{self.name}: distortion must be five finite numbers: k1, k2, p1, p2, k3")
        if self.fisheye and any(self.distortion):
            raise InputError(f"{self.name}: a fisheye has its own coefficients, and takes no other distortion")
        if not 0 <= self.readout_s < np.inf or self.readout_direction not in _DIRECTIONS:
            raise InputError(f"{self.name}: a readout takes 0 s or more, and goes one of {', '.join(_DIRECTIONS)}")
        object.__setattr__(self, "distortion", tuple(map(float, self.distortion)))

    @property
    def distorts(self) -> bool:
        return any(self.distortion) or self.fisheye is not None

    @property
    def is_pinhole(self) -> bool:
        """With no distortion, and a global shutter."""
        return not (self.distorts or self.readout_s)

    @cached_property
    def radius_limit(self) -> float:
        """On the plane at depth 1: the distortion's polynomial holds to a little beyond the farthest corner."""
        x, y = max(self.cx_px, self.width_px - self.cx_px), max(self.cy_px, self.height_px - self.cy_px)
        return lens.radius_limit(self.distortion, 1.1 * float(np.hypot(x / self.fx_px, y / self.fy_px)))

    @cached_property
    def field(self) -> tuple[float, ...]:
        """The least x and y that the image shows of the plane at depth 1, then the greatest.

        Of a fisheye, only 60 degrees to each side count.
        """
        across, down = np.linspace(0, self.width_px, 17), np.linspace(0, self.height_px, 17)
        points = self.unproject(np.stack(np.meshgrid(across, down), -1)).reshape(-1, 3)
        plane = points[:, :2]
        if self.fisheye:
            plane = np.tan(np.arctan2(plane, points[:, 2:]).clip(-_WIDEST_FLAT_RAD, _WIDEST_FLAT_RAD))
        return (*plane.min(0).tolist(), *plane.max(0).tolist())

    def as_pinhole(self) -> Camera:
        """With as many pixels, no distortion and a global shutter. It sees all of this one's `field`."""
        if not self.distorts:
            return replace(self, readout_s=0.0)
        left, top, right, bottom = self.field
        fx_px, fy_px = self.width_px / (right - left), self.height_px / (bottom - top)
        size_px = self.width_px, self.height_px
        return Camera(self.name, self.ego_from_sensor, *size_px, fx_px, fy_px, -left * fx_px, -top * fy_px)

    @property
    def readout_xy_s(self) -> np.ndarray:
        """How much later the right edge is read than the left, and the bottom than the top."""
        return self.readout_s * np.array(_DIRECTIONS[self.readout_direction])

    def offsets_s(self, pixels_px: np.ndarray) -> np.ndarray:
        """When pixel positions [..., 2] are read, from the capture's time. Those outside count as on the edge."""
        return (np.clip(pixels_px / (self.width_px, self.height_px), 0, 1) - 0.5) @ self.readout_xy_s

    @property
    def intrinsics(self) -> np.ndarray:
        return np.array([[self.fx_px, 0, self.cx_px], [0, self.fy_px, self.cy_px], [0, 0, 1]])

    def resized(self, width_px: int, height_px: int) -> Camera:
        """The same field of view on another grid of pixels."""
        x, y = width_px / self.width_px, height_px / self.height_px
        return replace(
            self,
            width_px=width_px,
            height_px=height_px,
            fx_px=self.fx_px * x,
            fy_px=self.fy_px * y,
            cx_px=self.cx_px * x,
            cy_px=self.cy_px * y,
        )

    def project(self, points_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Pixel positions [..., 2] of points in the camera's frame, and which of them fall in the image."""
        if self.fisheye:
            x, y, ahead = self.fisheye.project(points_m)
        else:
            ahead = points_m[..., 2] > 1e-3
            scale = 1 / np.where(ahead, points_m[..., 2], 1)
            x, y = points_m[..., 0] * scale, points_m[..., 1] * scale
        if any(self.distortion):
            (x, y), _ = lens.distort(x, y, self.distortion, self.radius_limit)
        u, v = x * self.fx_px + self.cx_px, y * self.fy_px + self.cy_px
        return np.stack([u, v], -1), ahead & (u >= 0) & (u < self.width_px) & (v >= 0) & (v < self.height_px)

    def unproject(self, pixels_px: np.ndarray) -> np.ndarray:
        """The points at depth 1 m behind pixel positions [..., 2]."""
        x, y = self._from_centre(pixels_px)
        if self.fisheye:
            return self.fisheye.directions(x, y)
        if self.distorts:
            x, y = lens.undistort(x, y, self.distortion, self.radius_limit)
        return np.stack([x, y, np.ones_like(x)], -1)

    def directions(self, pixels_px: np.ndarray) -> np.ndarray:
        """Unit rays [..., 3] through pixel positions [..., 2]."""
        points_m = self.unproject(pixels_px)
        return points_m / np.linalg.norm(points_m, axis=-1, keepdims=True)

    def depth_m(self, points_m: np.ndarray) -> np.ndarray:
        """Of points [..., 3] in the camera's frame."""
        return np.linalg.norm(points_m, axis=-1) if self.fisheye else points_m[..., 2]

    def _from_centre(self, pixels_px: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """In focal lengths."""
        return (pixels_px[..., 0] - self.cx_px) / self.fx_px, (pixels_px[..., 1] - self.cy_px) / self.fy_px

    @cached_property
    def blind(self) -> np.ndarray | None:
        """bool [height, width]: the pixels outside a fisheye's image circle. None if there are none."""
        if not self.fisheye:
            return None
        outside = np.hypot(*self._from_centre(self.pixel_centres_px())) > self.fisheye.rim
        return outside if outside.any() else None

    def same_optics(self, other: object) -> bool:
        """Whether that is a camera with the same view, at whatever resolution."""
        if not isinstance(other, Camera) or self.fisheye != other.fisheye:
            return False
        ours, theirs = (
            (c.fx_px / c.width_px, c.cx_px / c.width_px, c.fy_px / c.height_px, c.cy_px / c.height_px, *c.distortion)
            for c in (self, other)
        )
        return all(abs(a - b) <= 1e-4 + 2e-3 * abs(b) for a, b in zip(ours, theirs, strict=True))

    @property
    def grid(self) -> tuple:
        """All that decides the pixels' rays, as a key for caches: `Camera(name, pose, *grid)` has the same ones."""
        pinhole = self.width_px, self.height_px, self.fx_px, self.fy_px, self.cx_px, self.cy_px
        return *pinhole, self.distortion, self.fisheye

    def pixel_centres_px(self) -> np.ndarray:
        """[height, width, 2]"""
        return np.stack(np.meshgrid(np.arange(self.width_px) + 0.5, np.arange(self.height_px) + 0.5), -1)
