"""Tracks from boxes that are drawn twice a second."""

from collections import Counter, defaultdict
from collections.abc import Mapping

import numpy as np

from drivesim.geometry.boxes import Track
from drivesim.logs.assembling import box_size_m, swept_path, with_poses_at
from drivesim.logs.nuscenes.poses import Motion, placements
from drivesim.logs.nuscenes.tables import Annotation, Instance, Tables, Term
from drivesim.logs.reading import blame
from drivesim.sensors.lidar import Lidar

# By the second word of a category, or failing that the third.
_LABELS = {"car": "car", "police": "car", "ambulance": "van", "bus": "bus", "pedestrian": "pedestrian"}
_LABELS |= dict.fromkeys(("truck", "trailer", "construction"), "truck")
_LABELS |= dict.fromkeys(("bicycle", "motorcycle"), "cyclist")


def _label(category: str, attributes: set[str]) -> str:
    label = next((_LABELS[word] for word in category.split(".") if word in _LABELS), "other")
    return "other" if "cycle.without_rider" in attributes and "cycle.with_rider" not in attributes else label


def read_tracks(
    tables: Tables,
    samples_s: Mapping[str, float],
    frames_s: np.ndarray,
    lag_s: float,
    motion: Motion,
    lidar: Lidar | None,
) -> tuple[Track, ...] | None:
    """`samples_s` are the times of the keyframes, by token. The test split's table is empty, so it has no tracks."""
    if not tables.has("sample_annotation"):
        return None
    by_instance = defaultdict(list)
    for row in tables.rows("sample_annotation", Annotation, "sample_token", samples_s).values():
        by_instance[row.instance_token].append(row)
    if not by_instance:
        return None if tables.folder.name.endswith("test") else ()
    instances = tables.named("instance", Instance, by_instance)
    categories = tables.named("category", Term, (instance.category_token for instance in instances.values()))
    attributes = tables.rows("attribute", Term) if tables.has("attribute") else {}
    keys_s, given = sorted(samples_s.values()), Counter(instance.name for instance in instances.values())
    between_s = frames_s[~np.isin(frames_s, keys_s)]
    tracks = []
    for token, rows in by_instance.items():
        instance, times_s = instances[token], np.array([samples_s[row.sample_token] for row in rows])
        with blame(tables.path("sample_annotation"), f"instance {token[:40]}"):
            size_m = box_size_m(np.array([row.size for row in rows])[:, [1, 0, 2]])
            path = swept_path(lidar, motion.ego, times_s, motion.world_from_map(times_s + lag_s) @ placements(rows))
        # A pose at every frame, so that any cut of the log keeps its actors. Beyond the outer keyframes none is lost.
        first_s = -np.inf if times_s.min() == keys_s[0] else times_s.min()
        last_s = np.inf if times_s.max() == keys_s[-1] else times_s.max()
        if len(rows) > 1:  # one box says nothing of the speed
            path = with_poses_at(path, between_s[(between_s > first_s) & (between_s < last_s)])
        states = {attributes[own].name for row in rows for own in row.attribute_tokens if own in attributes}
        label = _label(categories[instance.category_token].name, states)
        tracks.append(
            Track(instance.name if instance.name and given[instance.name] == 1 else token, label, size_m, path)
        )
    return tuple(tracks)
