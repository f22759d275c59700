"""How a rendered sweep differs from a real one. Distances are plain metres, never squared."""

import numpy as np
from scipy.spatial import KDTree

from drivesim.evaluate.scores import Scores
from drivesim.sensors.lidar import Lidar, dropped_rays
from drivesim.state.frame import RangeImage, Scan

_SAME_RAY_RAD = np.radians(0.25)
_NEAR_M = 0.10


def nearest(points: np.ndarray, others: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each point, the distance to the nearest of the others (inf if there is none), and which that is."""
    return KDTree(others, balanced_tree=False).query(points)


def scan_scores(real: Scan, drawn: Scan) -> Scores:
    """Rays are matched by direction, and a real ray without a match has an infinite range error."""
    if not len(real.points_m):
        return {}
    if not len(drawn.points_m):
        return {"range_median_m": np.inf, "chamfer_m": np.inf, "fscore_10cm": 0.0, "returns_ratio": 0.0}
    to_drawn_m, to_real_m = nearest(real.points_m, drawn.points_m)[0], nearest(drawn.points_m, real.points_m)[0]
    recall, precision = np.mean(to_drawn_m < _NEAR_M), np.mean(to_real_m < _NEAR_M)
    real_m, drawn_m = (np.linalg.norm(scan.points_m, axis=1) for scan in (real, drawn))
    angle_rad, match = nearest(real.points_m / real_m[:, None], drawn.points_m / drawn_m[:, None])
    hit = angle_rad < _SAME_RAY_RAD
    scores = {
        "range_median_m": np.median(np.where(hit, abs(real_m - drawn_m[match]), np.inf)),
        "chamfer_m": (to_drawn_m.mean() + to_real_m.mean()) / 2,
        "fscore_10cm": 2 * recall * precision / max(recall + precision, 1e-9),
        "returns_ratio": len(drawn_m) / len(real_m),
    }
    if hit.any():
        scores["intensity_rmse"] = np.sqrt(np.mean((real.intensity[hit] - drawn.intensity[match[hit]]) ** 2))
    return {key: float(value) for key, value in scores.items()}


def drop_scores(lidar: Lidar, real: Scan, drawn: RangeImage) -> Scores:
    """Over the rays that the real sweep shows either to have returned or to have been dropped."""
    returned = np.zeros(drawn.range_m.shape, bool)
    returned[real.beam, lidar.column(lidar.locate(real.beam, real.points_m)[0])] = True
    known = returned | dropped_rays(returned)
    agree = returned == (drawn.range_m > 0)
    return {"drop_accuracy": agree[known].mean(), "dropped_share": 1 - returned[known].mean()}
