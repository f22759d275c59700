"""A LiDAR sweep seen from above."""

from dataclasses import dataclass

import cv2
import numpy as np

from drivesim.geometry.poses import transform
from drivesim.sensors.lidar import Lidar
from drivesim.sensors.rig import Vehicle
from drivesim.state.frame import Scan

WIDTH_PX, HEIGHT_PX = 288, 384
_PX_PER_M = 6.0
BACKGROUND, _RING, _EGO = (11, 14, 20), (36, 43, 56), (255, 255, 255)
_HEIGHTS_M = (0.0, 0.8, 1.6, 3.0, 6.0)
_COLOURS = np.array([(70, 125, 215), (70, 205, 215), (130, 235, 130), (255, 215, 90), (255, 120, 90)])


def height_colours(heights_m: np.ndarray) -> np.ndarray:
    """RGB [N, 3], from 0 to 255."""
    return np.column_stack([np.interp(heights_m, _HEIGHTS_M, channel) for channel in _COLOURS.T])


@dataclass(frozen=True)
class Plan:
    """Forward is up and the rings are 10 m apart."""

    width_px: int = WIDTH_PX
    height_px: int = HEIGHT_PX
    ahead: float = 0.68  # the share of the picture that lies ahead of the ego

    def pixels(self, points_m: np.ndarray) -> np.ndarray:
        ego_px = self.width_px / 2, self.height_px * self.ahead
        return np.floor(ego_px - points_m[:, 1::-1] * _PX_PER_M).astype(int)

    def draw(self, points_m: np.ndarray, vehicle: Vehicle, shades: np.ndarray | None = None) -> np.ndarray:
        """Points in the ego's frame, as uint8 RGB. Colour is height, or each point's shade from 0 to 1."""
        image = np.full((self.height_px, self.width_px, 3), BACKGROUND, np.uint8)
        for radius_m in range(10, 60, 10):
            cv2.circle(
                image, self.pixels(np.zeros((1, 2)))[0].tolist(), round(radius_m * _PX_PER_M), _RING, 1, cv2.LINE_AA
            )
        levels_m = points_m[:, 2] if shades is None else np.interp(shades, np.linspace(0, 1, len(_COLOURS)), _HEIGHTS_M)
        order = np.argsort(levels_m)  # the highest is drawn last
        points_m, levels_m = points_m[order], levels_m[order]
        pixels = self.pixels(points_m)
        inside = ((pixels >= 0) & (pixels < (self.width_px - 1, self.height_px - 1))).all(1)
        (x, y), heights_m = pixels[inside].T, points_m[inside, 2]
        colours = height_colours(levels_m[inside])
        image[y, x] = colours
        upright = heights_m > _HEIGHTS_M[1]  # a wall is one pixel thin from above, so it gets more
        for right, down in ((1, 0), (0, 1), (1, 1)):
            image[y[upright] + down, x[upright] + right] = colours[upright]
        rear_m, side_m = -vehicle.rear_overhang_m, vehicle.width_m / 2
        corners_px = self.pixels(np.array([[rear_m, side_m], [rear_m + vehicle.length_m, -side_m]])).tolist()
        cv2.rectangle(image, corners_px[0], corners_px[1], _EGO, 1)
        return image


def birds_eye(scan: Scan, lidar: Lidar, vehicle: Vehicle, shades: np.ndarray | None = None) -> np.ndarray:
    return Plan().draw(transform(lidar.ego_from_sensor, scan.points_m), vehicle, shades)
