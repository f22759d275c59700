"""When a drive has gone wrong, and whose fault it is."""

import cmath
import math

import numpy as np

from drivesim.geometry.poses import euler_from_rotation
from drivesim.sim.kernels.shapes import CELL_M, Footprints, separation_m
from drivesim.sim.route import Place
from drivesim.sim.scenario import Outcome
from drivesim.sim.site import Site
from drivesim.sim.vehicle import Ego, wheels_m

MAX_OFFSET_M = 6.0  # from the route: room for a lane change, and little more was seen well
KERB_TOLERANCE_M = 0.3
STANDING_M_S = 0.05
_MOST_TURN_RAD = math.radians(70)  # at which `Frame.observed` has fallen to 0
_OWN_LANE_M, _BUMPER_M = 1.0, 0.3


class Bounds:
    def __init__(self, site: Site) -> None:
        self._site, self._wheels_m = site, wheels_m(site.vehicle).ravel()
        axes = (camera.ego_from_sensor[:3, [2, 0, 1]] for camera in site.recording.rig.cameras)
        self._views = [1 + 0j, *(cmath.rect(1, euler_from_rotation(axis)[2]) for axis in axes)]
        self._radius_m = math.hypot(site.vehicle.length_m, site.vehicle.width_m) / 2 + 2 * CELL_M

    def walls_touched(self, run: Footprints) -> int:
        """The first of a short run of the ego's footprints to touch the static world, or -1."""
        if self._site.road.clearance_m.at(run.centre_m).min() > self._radius_m:
            return -1
        touched = self._site.obstacles.touched(run)
        return int(touched.argmax()) if touched.any() else -1

    def left(self, ego: Ego, place: Place, start_m: float) -> Outcome | None:
        """Which bound the ego has left, if any. The policy's own failures come first."""
        road, heading = self._site.road, cmath.rect(1, ego.yaw_rad)
        under_m = ego.position_m + heading * self._wheels_m
        if max(abs(place.left_m), start_m - place.along_m) > MAX_OFFSET_M:
            return "off_route"
        if min(road.margin_m.at(under_m).tolist()) < -KERB_TOLERANCE_M:
            return "off_road"
        cameras = self._site.recording.rig.cameras
        turned = (
            cameras and min(abs(cmath.phase(heading / (place.direction * v))) for v in self._views) > _MOST_TURN_RAD
        )
        return "unobserved" if turned or sum(road.observed.at(under_m).tolist()) < 2 else None


def at_fault(ego: np.void, other: np.void, place: Place) -> bool:
    """For two bodies that touch, much as nuPlan has it."""
    if abs(ego["velocity_m_s"]) < STANDING_M_S:
        return False
    heading, half_m = ego["heading"], ego["half_m"]
    outline = Footprints(other["centre_m"], other["heading"], other["half_m"])
    front, rear = (
        separation_m(Footprints(ego["centre_m"] + end * heading * half_m.real, heading, 1j * half_m.imag), outline)
        for end in (1, -1)
    )
    if abs(other["velocity_m_s"]) < STANDING_M_S or front < _BUMPER_M:
        return True
    from_behind = rear < _BUMPER_M and ((other["centre_m"] - ego["centre_m"]) / heading).real < -half_m.real
    return not from_behind and abs(place.left_m) > _OWN_LANE_M
