"""Brakes for whatever the LiDAR shows standing on the route.

drivesim drive town.scene --agent agents/lidar.py --scenario stationary
"""

import numpy as np
from following import GapKeeper, along_route

_AHEAD_M = np.arange(0, 38, 0.5)
_CLUTTER_M = 10.0  # fog, rain and snow echo from nearer than this, with intensity 0
_LEAST_POINTS = 3


class Agent(GapKeeper):
    sensors = ("lidar",)

    def free_m(self, observation: dict) -> float:
        range_m, intensity = np.moveaxis(observation[self.sensor], 2, 0)
        beam, column = np.nonzero((range_m > _CLUTTER_M) | (intensity > 0))
        up_rad, left_rad = self.calibration["elevations_rad"][beam], self.calibration["azimuths_rad"][column]
        rays = np.stack([np.cos(up_rad) * np.cos(left_rad), np.cos(up_rad) * np.sin(left_rad), np.sin(up_rad)], 1)
        points_m = rays * range_m[beam, column, None]
        points_m[:, 2] += self.calibration["origins_m"][beam, 1]
        mount = self.calibration["ego_from_sensor"]
        x_m, y_m, z_m = (points_m @ mount[:3, :3].T + mount[:3, 3]).T

        # The road may rise ahead, so the further a point is, the higher it must be.
        standing = (x_m > self.nose_m) & (z_m > 0.3 + 0.015 * x_m) & (z_m < self.vehicle["height_m"] + 0.3)
        line_m = along_route(observation, _AHEAD_M)
        apart_m = np.hypot(x_m[standing, None] - line_m[:, 0], y_m[standing, None] - line_m[:, 1])
        in_lane = apart_m.min(1) < self.vehicle["width_m"] / 2 + 0.2
        found_m = np.sort(_AHEAD_M[apart_m[in_lane].argmin(1)])
        return found_m[_LEAST_POINTS - 1] if len(found_m) >= _LEAST_POINTS else np.inf
