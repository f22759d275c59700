"""Where nothing static can be: space that the LiDAR saw through, and space that no camera looked at."""

from collections.abc import Sequence

import numpy as np

from drivesim.compute.threads import parallel_map
from drivesim.fitting.evidence import Evidence, Photo
from drivesim.fitting.movers.sweeps import Witness
from drivesim.geometry.poses import invert, transform

_INTERVAL_S = 0.25  # between the sweeps that are asked
_REACH_M = 40.0  # further off, beams are too far apart to vouch for the space between them


class FreeSpace:
    def __init__(self, evidence: Evidence) -> None:
        ego, vehicle = evidence.recording.ego, evidence.recording.rig.vehicle
        sweeps = {(sweep.lidar.name, sweep.time_s // _INTERVAL_S): sweep for sweep in evidence.sweeps}
        self._witnesses = parallel_map(lambda s: Witness(s.lidar, s.time_s, s.scan, ego, vehicle), sweeps.values())

    def votes(self, points_m: np.ndarray) -> np.ndarray:
        """[2, N]: how many sweeps saw through each point, and how many hit it."""
        x_m, y_m = points_m[:, :2].T.copy()

        def ask(witness: Witness) -> tuple[np.ndarray, tuple[np.ndarray, np.ndarray]]:
            near = np.flatnonzero((x_m - witness.origin_m[0]) ** 2 + (y_m - witness.origin_m[1]) ** 2 < _REACH_M**2)
            return near, witness.testify(points_m[near])

        votes = np.zeros((2, len(points_m)), np.int32)
        for near, answers in parallel_map(ask, self._witnesses):
            votes[:, near] += answers
        return votes


def in_view(points_m: np.ndarray, photos: Sequence[Photo]) -> np.ndarray:
    """Which points lie in the frustum of at least one photo."""
    waiting = np.arange(len(points_m))
    for photo in photos:
        camera_from_world = invert(photo.world_from_camera).astype(np.float32)
        waiting = waiting[~photo.camera.project(transform(camera_from_world, points_m[waiting]))[1]]
    seen = np.ones(len(points_m), bool)
    seen[waiting] = False
    return seen
