"""PandaSet's boxes. A mover that both LiDARs see has one for each, as they see it at different times."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from drivesim.geometry.boxes import Track
from drivesim.geometry.poses import pose, rotation_from_euler
from drivesim.geometry.trajectory import Trajectory
from drivesim.logs.assembling import box_size_m, swept_path
from drivesim.logs.pandaset.tables import read_table
from drivesim.logs.reading import blame
from drivesim.logs.records import columns
from drivesim.sensors.lidar import Lidar

_KINDS = {
    "car": ("Car", "Pickup Truck"),
    "van": ("Emergency Vehicle",),
    "truck": ("Medium-sized Truck", "Semi-truck", "Towed Object", "Other Vehicle - Construction Vehicle"),
    "bus": ("Bus",),
    "tram": ("Train", "Trolley", "Tram / Subway"),
    "pedestrian": ("Pedestrian", "Pedestrian with Object"),
    "cyclist": ("Bicycle", "Motorcycle", "Motorized Scooter", "Personal Mobility Device"),
}
_LABELS = {kind: label for label, kinds in _KINDS.items() for kind in kinds}


@dataclass(frozen=True, eq=False)
class Cuboid:
    label: str
    size_m: tuple[float, float, float]
    world_from_box: np.ndarray
    twin: str | None  # for the forward LiDAR's box: the name of the Pandar64's


def read_cuboids(path: Path, origin_m: np.ndarray) -> dict[str, Cuboid]:
    table, found = read_table(path), {}
    with blame(path):
        names, kinds, yaws_rad = columns(table, "uuid", "label", "yaw")
        centres_m = np.column_stack(columns(table, *(f"position.{axis}" for axis in "xyz"))).astype(float)
        sizes_m = np.column_stack(columns(table, *(f"dimensions.{axis}" for axis in "yxz"))).astype(float)
        if not np.isfinite(centres_m.sum(1) + yaws_rad.astype(float)).all():
            raise ValueError("holds a pose that is NaN or infinite")
        poses = pose(rotation_from_euler(0, 0, yaws_rad.astype(float) + np.pi / 2), centres_m - origin_m)  # 0 is +y
        sensors, siblings, riders = (
            table.get(name, np.zeros(len(names)))
            for name in ("cuboids.sensor_id", "cuboids.sibling_id", "attributes.rider_status")
        )
        for k, name in enumerate(names):
            label = "other" if riders[k] == "Without Rider" else _LABELS.get(kinds[k], "other")
            twin = str(siblings[k]) if sensors[k] == 1 else None
            found[str(name)] = Cuboid(label, box_size_m(sizes_m[k : k + 1]), poses[k], twin)
    return found


def to_tracks(by_time: Mapping[float, Mapping[str, Cuboid]], lidar: Lidar | None, ego: Trajectory) -> tuple[Track, ...]:
    """From the boxes of each sweep. The forward LiDAR's stand in only where the Pandar64 has none of the same thing."""
    twins = {name: box.twin for found in by_time.values() for name, box in found.items() if box.twin in found}
    by_name: dict[str, dict[float, Cuboid]] = defaultdict(dict)
    for time_s, found in by_time.items():
        for name, box in found.items():
            if (twin := twins.get(name)) not in found:
                by_name[twin or name][time_s] = box
    tracks = []
    for name, boxes in by_name.items():
        path = swept_path(lidar, ego, np.array(list(boxes)), np.array([box.world_from_box for box in boxes.values()]))
        size_m = box_size_m([box.size_m for box in boxes.values()])
        tracks.append(Track(name, next(iter(boxes.values())).label, size_m, path))
    return tuple(tracks)
