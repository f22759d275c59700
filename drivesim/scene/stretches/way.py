"""The logged drive, as the judge of which stretch draws a view and which owns a place."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from drivesim.geometry.trajectory import Trajectory

FADE_M = 2.0  # to each side of a border
_SPACING_M, _MOST_SAMPLES = 0.25, 400  # between two frames
_TURN_M = 6.0  # facing the other way counts as being twice this far off
_TIME_M2 = 2.0  # tells laps apart, and the parts of a long stop. It grows so slowly that the place still comes first
_ON_TIME_S = 0.1
_AHEAD_M = 30.0
_SAME_PLACE_M, _AWAY_M = 4.0, 25.0  # a car that is this near again after so far has come back


class Choice(NamedTuple):
    stretch: int
    weight: float  # 0 for one that may be needed soon
    late_s: float  # how much later than the logged car the ego is here


def revisits(xy_m: np.ndarray, along_m: np.ndarray, within_m: float) -> np.ndarray:
    """[N, 2]: earlier and later points of a path that are near each other, though far apart along it."""
    moved = np.unique(along_m // _SPACING_M, return_index=True)[1]
    pairs = moved[KDTree(xy_m[moved]).query_pairs(within_m, output_type="ndarray")]
    pairs = pairs[along_m[pairs[:, 1]] - along_m[pairs[:, 0]] > _AWAY_M]
    return pairs[np.lexsort(pairs.T)]


def travelled_m(xy_m: np.ndarray) -> np.ndarray:
    return np.append(0, np.linalg.norm(np.diff(xy_m, axis=0), axis=1).cumsum())


class Way:
    def __init__(self, ego: Trajectory, frames_s: np.ndarray, starts_s: Sequence[float]) -> None:
        """Each stretch is in charge from its start to the next one's."""
        steps_m = np.diff(travelled_m(ego.at(frames_s)[:, :2, 3]))
        marks = np.append(0, np.ceil(steps_m / _SPACING_M).clip(1, _MOST_SAMPLES).cumsum())
        self._times_s = np.interp(np.arange(marks[-1] + 1), marks, frames_s)
        poses = ego.at(self._times_s)
        self._xy_m, self._headings = poses[:, :2, 3].copy(), poses[:, :2, 0].copy()
        self._stretches = np.searchsorted(starts_s[1:], self._times_s, side="right")
        self._views, along_m = KDTree(self._xy_m), travelled_m(self._xy_m)

        # A place that was passed twice belongs to the first pass, so that the two do not take turns.
        again = revisits(self._xy_m, along_m, _SAME_PLACE_M)[:, 1]
        owning = np.setdiff1d(np.unique(along_m // _SPACING_M, return_index=True)[1], again)
        borders_m = np.interp(starts_s[1:], self._times_s, along_m)
        ramps = np.zeros(len(owning))
        for border_m in borders_m:
            ramps += np.clip((along_m[owning] - border_m) / (2 * FADE_M) + 0.5, 0, 1)
        self._places, self._owners = KDTree(self._xy_m[owning]), ramps

    def owners(self, xy_m: np.ndarray) -> np.ndarray:
        """The number of the stretch that each place [..., 2] belongs to. Over a border, it rises evenly."""
        return self._owners[self._places.query(np.nan_to_num(xy_m).clip(-1e9, 1e9))[1]]

    def choose(self, world_from_ego: np.ndarray, time_s: float) -> list[Choice]:
        """The best stretch, and the one that it fades with or soon may. Weights change smoothly with pose and time."""
        xy_m = np.nan_to_num(world_from_ego[:2, 3]).clip(-1e9, 1e9)
        radius_m = np.hypot(self._views.query(xy_m)[0] * 1.001, _AHEAD_M)
        near = np.array(self._views.query_ball_point(xy_m, radius_m, return_sorted=True))
        late_s = time_s - self._times_s[near]
        costs_m2 = np.square(self._xy_m[near] - xy_m).sum(1) + _TIME_M2 * np.log1p(late_s**2)
        costs_m2 += _TURN_M**2 * np.square(self._headings[near] - world_from_ego[:2, 0]).sum(1)
        order = np.argsort(costs_m2, kind="stable")
        best = order[np.sort(np.unique(self._stretches[near[order]], return_index=True)[1])]  # of each stretch
        stretches = self._stretches[near[best]]
        # Beyond a border, this root is the distance past it, however far to the side the ego is.
        weights = np.fmax(1 - np.sqrt(costs_m2[best] - costs_m2[best[0]]) / FADE_M, 0)
        weights = np.fmax(weights - weights[2:3].sum(), 0)  # so that the second and the third can swap unseen
        weights[0] = max(weights[0], 1e-9)
        weights /= weights.sum()
        late_s = late_s[best] - late_s[best].clip(-_ON_TIME_S, _ON_TIME_S)
        chosen = np.flatnonzero((weights > 0) | (abs(stretches - stretches[0]) == 1))[:2]
        return [Choice(int(stretches[k]), float(weights[k]), float(late_s[k])) for k in chosen]
