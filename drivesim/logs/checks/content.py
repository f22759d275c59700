"""What a sample's scans and images say about the log's calibration, poses and boxes."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from scipy.spatial import KDTree

from drivesim.geometry.ground import ground_plane
from drivesim.logs.checks.registration import misalignment_deg
from drivesim.logs.checks.sample import Cloud, Moment, View
from drivesim.logs.log import Log

_FEW_POINTS = 100
_GROUND_OFF_M, _GROUND_TILT_DEG = 0.25, 3.5
_SAME_PLACE_M, _LEAST_OVERLAP = 0.4, 0.25
_BOXES_WITHIN_M = 30.0


def check_content(log: Log, moments: list[Moment]) -> Iterator[str]:
    for name in log.scans:
        yield from _check_lidar(name, [moment.clouds[name] for moment in moments if name in moment.clouds])
    for name in log.images:
        seen = [moment for moment in moments if name in moment.views]
        yield from _check_camera(name, [(moment.views[name], list(moment.clouds.values())) for moment in seen])
    yield from _check_boxes(log, moments)


def _overlap(first: Cloud, second: Cloud) -> float | None:
    """The share of what stands near the second sweep that the first saw in the same place. None if it cannot tell."""
    standing = [
        cloud.at(second.time_s)[(cloud.ego_m[:, 2] > 0.6) & (abs(np.hypot(*cloud.ego_m[:, :2].T) - 20) < 15)]
        for cloud in (first, second)
    ]
    if second.time_s - first.time_s > 1 or min(map(len, standing)) < 5 * _FEW_POINTS:
        return None
    gaps_m = KDTree(standing[0], balanced_tree=False).query(standing[1][::5], distance_upper_bound=_SAME_PLACE_M)[0]
    return float(np.isfinite(gaps_m).mean())


def _check_lidar(name: str, clouds: list[Cloud]) -> Iterator[str]:
    if empty := sum(len(cloud.ego_m) < _FEW_POINTS for cloud in clouds):
        yield f"{name}: {empty} of the {len(clouds)} sweeps looked at have under {_FEW_POINTS} points"
    if planes := [plane for cloud in clouds if (plane := ground_plane(cloud.ego_m, amid=True)) is not None]:
        *slopes, height_m = np.median(planes, 0)
        if (tilt_deg := np.degrees(np.arctan(np.hypot(*slopes)))) > _GROUND_TILT_DEG:
            yield f"{name} sees the ground tilted by {tilt_deg:.0f} degrees; is its mount's rotation right?"
        elif abs(height_m) > _GROUND_OFF_M:
            yield f"{name} sees the ground at z = {height_m:.2f} m in the ego frame, not at 0; is its height right?"
    shares = [share for pair in pairwise(clouds) if (share := _overlap(*pair)) is not None]
    if shares and np.median(shares) < _LEAST_OVERLAP:
        yield (
            f"{name}: only {np.median(shares):.0%} of a sweep lies on the one before; "
            "the ego's poses, the clock or the LiDAR's mount are off"
        )


def _check_camera(name: str, shots: list[tuple[View, list[Cloud]]]) -> Iterator[str]:
    thumbnails = [view.image[::4, ::4] for view, _ in shots]
    if blank := sum(np.ptp(image, (0, 1)).max() < 3 for image in thumbnails):
        yield f"{name}: {blank} of the {len(shots)} images looked at are blank"
    elif len(shots) > 1 and all(np.array_equal(*pair) for pair in pairwise(thumbnails)):
        yield f"{name}: the {len(shots)} images looked at are all the same; is the camera frozen?"
    elif (turn_deg := misalignment_deg(shots)) is not None:
        yield (
            f"{name} does not line up with the LiDAR, whose points fit its images better {turn_deg[0]:+.1f} degrees "
            f"to the right and {turn_deg[1]:+.1f} down; check the calibration and the clocks"
        )


def _check_boxes(log: Log, moments: list[Moment]) -> Iterator[str]:
    """Single boxes are often hidden, so only most of them being empty says anything."""
    returns: dict[str, int] = {}
    for cloud in (cloud for moment in moments for cloud in moment.clouds.values()):
        ego_m = log.ego.at(cloud.time_s)[:3, 3]
        for track, count in cloud.returns.items():
            if np.linalg.norm((track.path.at(cloud.time_s)[:3, 3] - ego_m)[:2]) < _BOXES_WITHIN_M:
                returns[track.name] = returns.get(track.name, 0) + count
    empty = [name for name, count in returns.items() if not count]
    if len(empty) > max(0.4 * len(returns), 1):
        yield (
            f"{len(empty)} of the {len(returns)} boxes within {_BOXES_WITHIN_M:.0f} m hold no LiDAR point, such as "
            f"{empty[0]}; are they in the right frame, and on the same clock?"
        )
