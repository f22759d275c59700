"""Follow one object from frame to frame, both ways in time, by registering each frame to the shape seen so far."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import cKDTree

from drivesim.fitting.movers.clouds import Cloud, spatial
from drivesim.fitting.movers.shape import MATCH_M, Shape, Sighting, sample

_FEWEST_POINTS = 4
_FASTEST_M_S = 45.0
_HARDEST_M_S2 = 4.0  # the spread of accelerations
_LOST_S = 1.0
_CREEP_M_S = 1.0
_LONGEST_M = 45.0  # a tram


def follow(
    clouds: Sequence[Cloud], taken: Sequence[np.ndarray], frame: int, members: np.ndarray, within_s: float = np.inf
) -> list[Sighting]:
    """The sightings, in order of time, of the object that has these points. Those `taken` belong to others."""
    cloud = clouds[frame]
    place_m = complex(cloud.places_m[members].mean())
    velocity_m_s = _first_velocity(clouds, taken, _sighting(cloud, frame, members, place_m, 0.0, 0j))
    if velocity_m_s is None:
        return []
    trail = [_sighting(cloud, frame, members, place_m, 0.0, velocity_m_s)]
    telling = trail.copy()
    for frames in (range(frame + 1, len(clouds)), range(frame - 1, -1, -1)):
        for k in frames:
            if abs(clouds[k].time_s - trail[-1].time_s) > _LOST_S or abs(clouds[k].time_s - cloud.time_s) > within_s:
                break
            if found := _next(clouds[k], taken[k], k, trail, Shape(telling), velocity_m_s):
                trail.append(found)
                if found.vacated.sum() >= max(_FEWEST_POINTS, len(found.members) / 3):
                    telling.append(found)
        trail.reverse()
        telling.reverse()
    return trail


def _local(cloud: Cloud, index: np.ndarray, place_m: complex, yaw_rad: float, velocity_m_s: complex) -> np.ndarray:
    moved_m = velocity_m_s * (cloud.stamps_s[index] - cloud.time_s)
    return (cloud.places_m[index] - moved_m - place_m) * np.exp(-1j * yaw_rad)


def _sighting(
    cloud: Cloud, frame: int, members: np.ndarray, place_m: complex, yaw_rad: float, velocity_m_s: complex
) -> Sighting:
    """`place_m` is where the object is at the cloud's time."""
    shape_m = _local(cloud, members, place_m, yaw_rad, velocity_m_s)
    return Sighting(
        frame, cloud.time_s, place_m, yaw_rad, members, shape_m, cloud.heights_m[members], cloud.vacated[members]
    )


def _first_velocity(clouds: Sequence[Cloud], taken: Sequence[np.ndarray], seed: Sighting) -> complex | None:
    """Try the way to each segment of the frames next to the seed, and keep what best explains the frames around."""
    own = clouds[seed.frame]
    places_m, heights_m = sample(own.places_m[seed.members], 40), sample(seed.heights_m, 40)
    stamps_s, shape = sample(own.stamps_s[seed.members], 40), Shape([seed])
    around, guesses_m_s = [], []
    for k in (k for k in range(max(seed.frame - 2, 0), min(seed.frame + 3, len(clouds))) if k != seed.frame):
        cloud = clouds[k]
        elapsed_s = cloud.time_s - seed.time_s
        near = cloud.near(seed.place_m, shape.reach_m + _FASTEST_M_S * abs(elapsed_s))
        near = near[(cloud.segments[near] >= 0) & ~taken[k][near]]
        if not len(near):
            continue
        around.append((cloud, near, cKDTree(spatial(cloud.places_m[near], cloud.heights_m[near]))))
        if abs(k - seed.frame) == 1:
            names, counts = np.unique(cloud.segments[near[cloud.vacated[near]]], return_counts=True)
            for name in names[np.argsort(abs(np.log(counts / len(seed.members))), kind="stable")[:4]]:
                members = near[cloud.segments[near] == name]
                centre_m = cloud.places_m[members].mean()
                shift_m, _ = shape.register(cloud.places_m[members] - centre_m, cloud.heights_m[members], 0.5)
                delay_s = cloud.stamps_s[members].mean() - stamps_s.mean()
                if abs(delay_s) > abs(elapsed_s) / 2:  # not the other half of what the sweep's seam cut in two
                    guesses_m_s.append((centre_m + shift_m - seed.place_m) / delay_s)

    def fit(velocity_m_s: complex) -> float:
        total = 0.0
        for cloud, near, tree in around:
            moved_m = places_m + velocity_m_s * (cloud.time_s - seed.time_s)
            nearest = near[tree.query(spatial(moved_m, heights_m))[1]]
            moved_m = places_m + velocity_m_s * (cloud.stamps_s[nearest] - stamps_s)
            total += np.exp(-((tree.query(spatial(moved_m, heights_m))[0] / MATCH_M) ** 2)).mean()
        return total / len(around)

    fits = [fit(guess) for guess in guesses_m_s]
    return guesses_m_s[np.argmax(fits)] if fits and max(fits) > 0.3 else None


def _next(
    cloud: Cloud, taken: np.ndarray, frame: int, trail: list[Sighting], shape: Shape, first_m_s: complex
) -> Sighting | None:
    last, earlier = trail[-1], trail[-min(len(trail), 4)]
    velocity_m_s, turn_rad_s = first_m_s, 0.0
    if span_s := last.time_s - earlier.time_s:
        velocity_m_s, turn_rad_s = (last.place_m - earlier.place_m) / span_s, (last.yaw_rad - earlier.yaw_rad) / span_s
    elapsed_s = cloud.time_s - last.time_s
    place_m, yaw_rad = last.place_m + velocity_m_s * elapsed_s, last.yaw_rad + turn_rad_s * elapsed_s / 2
    doubt_m = 0.25 + _HARDEST_M_S2 * abs(elapsed_s) * min(abs(elapsed_s), 0.3)

    near = cloud.near(place_m, shape.reach_m + doubt_m + 2.0)
    near = near[~taken[near]]
    heights_m, segments = cloud.heights_m[near], cloud.segments[near]
    local_m = _local(cloud, near, place_m, yaw_rad, velocity_m_s)
    gate, eligible = shape.covers(local_m, heights_m, doubt_m), segments >= 0
    # What stays where it is can be part of the object only while that hardly moves, and much of it is missing.
    slow = abs(velocity_m_s) < _CREEP_M_S + shape.length_m / 2 / _LOST_S
    eligible |= slow and (gate & eligible).sum() < 0.7 * len(last.members)
    gate &= eligible
    if gate.sum() < _FEWEST_POINTS:
        return None
    shift_m, turn_rad = shape.register(local_m[gate], heights_m[gate], doubt_m)
    if abs(shift_m) > 1.5 * doubt_m:
        return None
    place_m, yaw_rad = place_m + shift_m * np.exp(1j * yaw_rad), yaw_rad + turn_rad

    local_m = _local(cloud, near, place_m, yaw_rad, velocity_m_s)
    inside = eligible & shape.covers(local_m, heights_m, 0.15)
    # New sides come into view: take all that is vacated of a segment, unless most of it lies elsewhere.
    which = np.unique(segments, return_inverse=True)[1]
    joins = np.bincount(which, inside) > 0.55 * np.bincount(which)
    around = shape.covers(local_m, heights_m, max(shape.length_m / 2, 0.5))
    members = near[inside | (joins[which] & around & cloud.vacated[near])]
    if inside.sum() < _FEWEST_POINTS or shape.length_m > _LONGEST_M:
        return None
    if (cloud.segments[members] < 0).mean() > 0.5:  # a stop, unless it slides along or is a piece of something larger
        alone = inside.sum() > 0.7 * shape.covers(local_m, heights_m, 0.6).sum()
        if not alone or abs(place_m - shape.last_place_m) > 0.4 + shape.length_m / 4:
            return None
    return _sighting(cloud, frame, members, place_m, yaw_rad, velocity_m_s)
