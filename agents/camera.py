"""Brakes for the dark patch under a vehicle, which it looks for where the route should lie in a pinhole image.

    drivesim drive town.scene --agent agents/camera.py --scenario stationary

It takes the road to be flat. It does not see pedestrians, and it stops for deep shade.
"""

import numpy as np
from following import GapKeeper, along_route

_AHEAD_M, _ACROSS_M = np.arange(4, 34, 0.25), np.linspace(-0.9, 0.9, 9)
_DARK = 0.4  # of the road's brightness


class Agent(GapKeeper):
    sensors, resolution = ("camera",), (384, 160)

    def reset(self, briefing: dict) -> None:
        super().reset(briefing)
        self.road, self.last_m, self.step_s = 0.0, np.inf, briefing["step_s"]

    def free_m(self, observation: dict) -> float:
        image = observation[self.sensor].max(2)
        lane_m = np.pad(along_route(observation, _AHEAD_M), ((0, 0), (0, 1)))[:, None] + np.outer(_ACROSS_M, (0, 1, 0))
        mount = self.calibration["ego_from_sensor"]
        rays = (lane_m - mount[:3, 3]) @ mount[:3, :3] @ self.calibration["intrinsics"].T
        x, y = (rays[..., :2] / np.maximum(rays[..., 2:], 1e-3)).astype(int).T
        shown = ((x >= 0) & (x < image.shape[1]) & (y >= 0) & (y < image.shape[0])).all(0)
        if not shown.any():
            return np.inf
        shades, ahead_m = image[y[:, shown], x[:, shown]], _AHEAD_M[shown]
        self.road = self.road or np.median(shades[:, :16])
        dark = (shades < _DARK * self.road).mean(0) > 0.5
        found_m = ahead_m[dark.argmax()] if dark.any() else np.inf
        # From close by, the patch is below the image's edge, so what was just seen there is remembered.
        expected_m = self.last_m - observation["ego"][0] * self.step_s
        self.last_m = min(found_m, expected_m) if expected_m < ahead_m[0] else found_m
        return self.last_m
