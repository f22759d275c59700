"""The pinhole camera."""

from dataclasses import dataclass, replace

import numpy as np


@dataclass(frozen=True, eq=False)
class Camera:
    """Axes are x right, y down, z forward. The centre of pixel (column, row) is at (column + 0.5, row + 0.5)."""

    name: str
    ego_from_sensor: np.ndarray
    width_px: int
    height_px: int
    fx_px: float
    fy_px: float
    cx_px: float
    cy_px: float

    @property
    def intrinsics(self) -> np.ndarray:
        return np.array([[self.fx_px, 0, self.cx_px], [0, self.fy_px, self.cy_px], [0, 0, 1]])

    def resized(self, width_px: int, height_px: int) -> "Camera":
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
        depth_m = points_m[..., 2]
        ahead = depth_m > 1e-3
        scale = 1 / np.where(ahead, depth_m, 1)
        u = points_m[..., 0] * scale * self.fx_px + self.cx_px
        v = points_m[..., 1] * scale * self.fy_px + self.cy_px
        return np.stack([u, v], -1), ahead & (u >= 0) & (u < self.width_px) & (v >= 0) & (v < self.height_px)

    def unproject(self, pixels_px: np.ndarray) -> np.ndarray:
        """The points at depth (not range) 1 m behind pixel positions [..., 2]."""
        x, y = (pixels_px[..., 0] - self.cx_px) / self.fx_px, (pixels_px[..., 1] - self.cy_px) / self.fy_px
        return np.stack([x, y, np.ones_like(x)], -1)

    def pixel_centres_px(self) -> np.ndarray:
        """[height, width, 2]"""
        return np.stack(np.meshgrid(np.arange(self.width_px) + 0.5, np.arange(self.height_px) + 0.5), -1)
