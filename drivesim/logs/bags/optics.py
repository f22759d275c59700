"""A CameraInfo as the keys of a rig file."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from drivesim.geometry.poses import pose
from drivesim.sensors.fisheye import MAX_FIELD_DEG

_FISHEYES = ("equidistant", "fisheye", "kannala_brandt")
_PINHOLES = ("plumb_bob", "rational_polynomial", "radtan", "")
_REFIT_PX = 0.3


@dataclass(frozen=True, eq=False)
class Info:
    d: np.ndarray
    k: np.ndarray
    r: np.ndarray
    p: np.ndarray
    message: Any

    @classmethod
    def of(cls, message: Any) -> Info:
        """ROS 1 has these names in upper case."""
        d, k, r, p = (np.nan_to_num(getattr(message, n if hasattr(message, n) else n.upper())) for n in "dkrp")
        r = r.reshape(3, 3)
        turned = np.allclose(r @ r.T, np.eye(3), atol=1e-3)  # many drivers leave it zero
        return cls(d, k.reshape(3, 3), r if turned else np.eye(3), p.reshape(3, 4), message)

    @property
    def baseline_m(self) -> float:
        """How far it is to the right of the first camera of its stereo pair."""
        return float(-self.p[0, 3] / self.p[0, 0]) if self.p[0, 0] else 0.0

    @property
    def already_rectified(self) -> bool:
        same = not self.p.any() or np.allclose(self.k, self.p[:, :3], atol=0.01)
        return same and not self.d.any() and np.allclose(self.r, np.eye(3)) and not self._is_fisheye

    @property
    def _is_fisheye(self) -> bool:
        return self.message.distortion_model.lower() in _FISHEYES

    def frame_from_camera(self, rectified: bool, first: Info) -> np.ndarray:
        """`first` is the camera whose frame the images name: itself, unless a stereo pair shares one."""
        rectified_pose = pose(first.r.T) @ pose(None, (self.baseline_m - first.baseline_m, 0, 0))
        return rectified_pose if rectified else rectified_pose @ pose(self.r)

    def keys(self, rectified: bool, size_px: tuple[int, int]) -> dict[str, Any]:
        """ValueError if it does not describe these images."""
        message, matrix = self.message, self.p if rectified and self.p.any() else self.k
        if min(matrix[0, 0], matrix[1, 1]) <= 0:
            raise ValueError("is not calibrated")
        roi, binning = message.roi, np.maximum([message.binning_x, message.binning_y], 1)
        window_px = np.array([roi.width or message.width, roi.height or message.height])
        if window_px.any() and tuple(window_px // binning) != size_px:
            raise ValueError(
                "is for {} x {} pixels, but the images have {} x {}".format(*window_px // binning, *size_px)
            )
        if rectified and roi.do_rectify and tuple(window_px) != (message.width, message.height):
            raise ValueError("has a window that moves when it is rectified")
        focal_px = np.diag(matrix)[:2] / binning
        centre_px = (matrix[:2, 2] - (roi.x_offset, roi.y_offset) + 0.5) / binning - 0.5
        keys: dict[str, Any] = {"intrinsics_px": [*focal_px.tolist(), *centre_px.tolist()]}
        if rectified or not (self.d.any() or self._is_fisheye):
            return keys
        d = np.r_[self.d, np.zeros(8)]
        if self._is_fisheye:  # the message has no image circle, so it is taken to span the width
            field_deg = min(float(np.degrees(size_px[0] / focal_px[0])), MAX_FIELD_DEG)
            return keys | {"lens": "fisheye", "fov_deg": field_deg, "distortion": d[:4].tolist()}
        if message.distortion_model.lower() not in _PINHOLES or d[8:].any():
            raise ValueError(f"has the unknown lens model {message.distortion_model[:40]!r}")
        corner = np.hypot(*np.maximum(centre_px, size_px - centre_px) / focal_px)
        return keys | {"distortion": (_refitted(d, corner, focal_px.max()) if d[5:].any() else d[:5]).tolist()}


def _refitted(d: np.ndarray, corner: float, focal_px: float) -> np.ndarray:
    """The polynomial that lands points where a ratio of two polynomials does."""
    radii = np.linspace(0, 3, 600)
    powers = radii[:, None] ** [2, 4, 6]
    with np.errstate(all="ignore"):
        landed = radii * (1 + powers @ d[[0, 1, 4]]) / (1 + powers @ d[5:8])
    seen = np.logical_and.accumulate((landed <= corner) & (np.gradient(landed) > 0))
    terms, shifts = (powers * radii[:, None])[seen], (landed - radii)[seen]
    k1, k2, k3 = fitted = np.linalg.lstsq(terms, shifts)[0]
    if seen.sum() < 10 or np.abs(terms @ fitted - shifts).max() * focal_px > _REFIT_PX:
        raise ValueError("has a rational lens model that k1, k2 and k3 cannot follow; use rectified images")
    return np.array([k1, k2, d[2], d[3], k3])
