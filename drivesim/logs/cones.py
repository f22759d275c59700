"""The cones that a LiDAR's beams sweep, from points in any order. A cone is a line in radius and height."""

import numpy as np

_HEIGHTS_M = np.array(sorted(np.linspace(-0.24, 0.24, 49), key=abs))  # so that a tie goes to the smallest
_BIN_RAD = np.radians(0.03)
_BINS = int(np.pi / _BIN_RAD) + 1
_ON_CONE_RAD, _ON_CONE_M = np.radians(0.07), 0.006
_MOST_POINTS, _MOST_BEAMS = 40_000, 256
_LEAST_POINTS = 12
_DOUBLE_RAD = np.radians(0.3)
_SECTORS, _FINE_RAD, _MOST_WAVE = 120, np.radians(0.01), 100  # the last in fine bins, as are the steps
_WAVE_STEPS = np.array([0, -1, 1, -2, 2, -3, 3])
_LEAST_SHARP = 0.7  # the share of points in the inner half of a cone's tolerance; of scattered ones, about half are


def fit_cone(radius_m: np.ndarray, z_m: np.ndarray) -> tuple[float, float]:
    """The slope, and the height on the axis. Where all points are about equally far, the height stays near 0."""
    slopes, nearness = z_m / radius_m, 1 / radius_m
    slope, height_m = float(np.median(slopes)), 0.0
    for _ in range(4):
        misses = slopes - slope - height_m * nearness
        noise = 1.5 * np.median(np.abs(misses)) + 1e-5
        weights = 1 / (1 + (misses / (3 * noise)) ** 2)
        spread = nearness - np.average(nearness, weights=weights)
        # Errors of neighbouring points are alike, so the prior of 5 cm weighs as much against many as against 100.
        height_m = np.average(spread * slopes, weights=weights) / (
            np.average(spread**2, weights=weights) + (noise / 0.05) ** 2 / 100
        )
        slope = np.average(slopes - height_m * nearness, weights=weights)
    return float(slope), float(height_m)


def _sectors(points_m: np.ndarray) -> np.ndarray:
    return ((np.arctan2(points_m[:, 1], points_m[:, 0]) / (2 * np.pi) + 0.5) * _SECTORS).astype(np.intp)


def steadied_m(points_m: np.ndarray) -> np.ndarray:
    """Heights of one sweep's points, without the slow wave that small errors of pose put in all its rings alike."""
    radius_m = np.hypot(points_m[:, 0], points_m[:, 1])
    bins = ((np.arctan2(points_m[:, 2], radius_m) + np.pi / 2) / _FINE_RAD).astype(np.intp)
    bins -= bins.min() - _MOST_WAVE
    sector = _sectors(points_m)
    comb, shifts, shift = np.zeros(bins.max() + _MOST_WAVE + 1), np.zeros(len(bins), np.intp), 0
    for number in np.unique(sector):
        own = sector == number
        options = np.clip(shift + _WAVE_STEPS, -_MOST_WAVE, _MOST_WAVE)
        shifts[own] = shift = options[comb[bins[own] - options[:, None]].sum(1).argmax()]
        comb += np.convolve(np.bincount(bins[own] - shift, minlength=len(comb)), [1, 2, 3, 2, 1], "same")
    return radius_m * np.tan(np.arctan2(points_m[:, 2], radius_m) - (shifts - shifts.mean()) * _FINE_RAD)


def without_doubles(cones: np.ndarray, points_m: np.ndarray) -> np.ndarray:
    """Two close cones that take turns around the sweep, and together hold no more than one, are one beam."""
    radius_m, z_m = np.hypot(*points_m[:, :2].T), points_m[:, 2]
    misses_rad = np.abs((z_m[:, None] - cones[:, 1]) / radius_m[:, None] - cones[:, 0])
    beam, hits = misses_rad.argmin(1), np.zeros((len(cones), _SECTORS + 1))
    np.add.at(hits, (beam, _sectors(points_m)), 1)
    full, kept = np.quantile(hits[hits > 0], 0.8), np.ones(len(cones), bool)
    for k in reversed(np.unique(beam)):  # the emptiest first
        apart_rad = np.where(kept & (np.arange(len(cones)) != k), np.median(misses_rad[beam == k], axis=0), np.inf)
        other, seen = apart_rad.argmin(), hits[k] > 0
        if apart_rad[other] < _DOUBLE_RAD and (hits[k] + hits[other] > 1.4 * full)[seen].mean() < 0.2:
            kept[k], beam[beam == k], hits[other] = False, other, hits[other] + hits[k]
            cones[other] = fit_cone(radius_m[beam == other], z_m[beam == other])
    return cones[kept]


def find_cones(radius_m: np.ndarray, z_m: np.ndarray) -> np.ndarray | None:
    """[beams, 2] slopes and heights by a Hough transform, fullest first. None if the points lie on no cones."""
    picked = np.random.default_rng(0).permutation(len(z_m))[:_MOST_POINTS]
    radius_m, z_m = radius_m[picked], z_m[picked]
    elevations_rad = np.arctan2(z_m[:, None] - _HEIGHTS_M, radius_m[:, None])
    cells = ((elevations_rad + np.pi / 2) / _BIN_RAD).astype(np.intp) + np.arange(len(_HEIGHTS_M)) * _BINS
    votes = np.bincount(cells.ravel(), minlength=len(_HEIGHTS_M) * _BINS)
    voted = np.flatnonzero(votes[:-1])
    free, cones, fullest, sharp = np.ones(len(z_m), bool), [], 0, 0
    while len(voted):
        best = voted[(votes[voted] + votes[voted + 1]).argmax()]
        column = cells[:, best // _BINS]
        core = free & ((column == best) | (column == best + 1))
        fullest = max(fullest, core.sum())
        if core.sum() < max(_LEAST_POINTS, fullest / 25):
            break
        slope, height_m = fit_cone(radius_m[core], z_m[core])
        misses = np.abs(z_m - height_m - slope * radius_m) / np.maximum(_ON_CONE_M, _ON_CONE_RAD * radius_m)
        own = core | (free & (misses < 1))
        sharp += (own & (misses < 0.5)).sum()
        cones.append(fit_cone(radius_m[own], z_m[own]))
        if len(cones) > _MOST_BEAMS:
            return None
        np.subtract.at(votes, cells[own].ravel(), 1)
        free &= ~own
    return np.array(cones) if cones and sharp >= _LEAST_SHARP * len(z_m) else None
