"""Argoverse 2's boxes and its map."""

from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import Field

from drivesim.geometry.boxes import Track
from drivesim.geometry.trajectory import Trajectory
from drivesim.logs.assembling import box_size_m, path_through
from drivesim.logs.av2.sweeps import PERIOD_S
from drivesim.logs.av2.tables import numeric, placements, read_table, stamps_ns
from drivesim.logs.reading import blame
from drivesim.logs.records import Record, columns, read_json

# A rider and their cycle have a box each. The cycle's is "other", as is that of a parked one.
_CATEGORIES = {
    "car": ("REGULAR_VEHICLE",),
    "truck": ("LARGE_VEHICLE", "BOX_TRUCK", "TRUCK", "TRUCK_CAB", "VEHICULAR_TRAILER"),
    "bus": ("BUS", "SCHOOL_BUS", "ARTICULATED_BUS"),
    "tram": ("RAILED_VEHICLE",),
    "pedestrian": ("PEDESTRIAN", "OFFICIAL_SIGNALER"),
    "cyclist": ("BICYCLIST", "MOTORCYCLIST", "WHEELED_RIDER"),
}
_LABELS = {category: label for label, categories in _CATEGORIES.items() for category in categories}


class _Point(Record):
    x: float
    y: float


class _Area(Record):
    area_boundary: Annotated[list[_Point], Field(min_length=3)]


class _Map(Record):
    drivable_areas: dict[str, _Area]


def read_drivable(path: Path, origin_m: np.ndarray) -> tuple[np.ndarray, ...]:
    areas = read_json(path, _Map).drivable_areas.values()
    return tuple(np.array([(point.x, point.y) for point in area.area_boundary]) - origin_m[:2] for area in areas)


def read_tracks(path: Path, origin_ns: int, frames_s: np.ndarray, axle: Trajectory) -> tuple[Track, ...]:
    """A box is placed from the axle at its sweep's start. Two heads see it half a turn apart: on average, mid-sweep."""
    table = read_table(path)
    with blame(path):
        starts_s, (names, categories) = (stamps_ns(table) - origin_ns) / 1e9, columns(table, "track_uuid", "category")
        times_s, names = starts_s + PERIOD_S / 2, names.astype(str)
        sizes_m, world_from_box = (
            numeric(table, "length_m", "width_m", "height_m"),
            axle.at(starts_s) @ placements(table),
        )
        during, tracks = (times_s > frames_s[0] - PERIOD_S / 2) & (times_s < frames_s[-1] + PERIOD_S / 2), []
        for name in dict.fromkeys(names[during].tolist()):
            own = np.flatnonzero(during & (names == name))
            label = _LABELS.get(str(categories[own[0]]), "other")
            tracks.append(Track(name, label, box_size_m(sizes_m[own]), path_through(times_s[own], world_from_box[own])))
    return tuple(tracks)
