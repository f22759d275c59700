"""A point cloud's fields, under the names that drivers and tools give them."""

from dataclasses import dataclass

import numpy as np

from drivesim.logs.reading import MAX_POINTS, limited

# In order of preference. Ouster's reflectivity is calibrated, and its intensity is a count of photons.
_INTENSITIES = ("reflectivity", "intensity", "reflectance", "remission", "i")
_RINGS = ("ring", "channel", "laser_number", "laser_id", "beam")
_TIMES = ("t", "time", "timestamp", "timestamps", "time_stamp", "offset_time", "time_offset", "offset_ns")
_FARTHEST_M = 1e4


@dataclass(frozen=True, eq=False)
class Points:
    """The returns of one sweep as they were logged: of the intensities and times, the units are not yet known."""

    points_m: np.ndarray  # [N, 3] float32
    intensity: np.ndarray | None
    ring: np.ndarray | None
    times: np.ndarray | None  # float64


def points_of(records: np.ndarray) -> Points:
    """From an array with named fields. Misses, stored as NaN or at the origin, are left out."""
    limited(records.size, MAX_POINTS, "points")
    plain = [name for name in records.dtype.names or () if records.dtype[name].kind in "iuf"]
    names = {name.lower().removeprefix("scalar_"): name for name in plain}

    def column(*choices: str) -> np.ndarray | None:
        return next((records[names[name]].ravel() for name in choices if name in names), None)

    if missing := [axis for axis in "xyz" if axis not in names]:
        raise ValueError(f"its points have no field {missing[0]}; they have {', '.join(names)[:200] or 'none'}")
    with np.errstate(all="ignore"):
        points_m = np.column_stack([records[names[axis]].ravel() for axis in "xyz"]).astype(np.float32)
        size_m = np.abs(points_m) @ np.ones(3, np.float32)
        kept = np.isfinite(size_m) & (size_m > 0)
        if np.count_nonzero(size_m[kept] > _FARTHEST_M) > kept.sum() / 10:
            raise ValueError("its points are over 10 km away, but must be in metres in the sensor's own frame")
        kept &= size_m <= _FARTHEST_M

        def cleaned(values: np.ndarray | None, kind: type) -> np.ndarray | None:
            return None if values is None else np.nan_to_num(values[kept], posinf=0, neginf=0).astype(kind)

        if (times := column(*_TIMES)) is not None:
            kept &= np.isfinite(times)
        intensity, ring = cleaned(column(*_INTENSITIES), np.float32), cleaned(column(*_RINGS), np.int64)
        return Points(points_m[kept], intensity, ring, cleaned(times, np.float64))
