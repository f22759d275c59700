"""The tables of a nuScenes data set of one scene."""

import hashlib
from collections import defaultdict
from dataclasses import asdict
from typing import Any

import numpy as np

from drivesim.geometry.poses import quaternion_from_rotation
from drivesim.sensors.rig import Vehicle
from drivesim.state.labels import Labels, class_of
from drivesim.state.world import WorldState
from drivesim.writers import nuscenes_terms as terms

Record = dict[str, Any]
MAP_FILE = "maps/blank.png"
_SCENE = "scene-0103"  # the devkit's splits go by name, and this one is in `mini_val`
_NOON_US = 946_728_000_000_000  # of 1 January 2000: a simulation has no date, but the tables need one
_LOG = {"logfile": "drivesim", "vehicle": "ego", "date_captured": "2000-01-01", "location": "simulation"}
_UNCOUNTED = -1  # the devkit keeps such boxes, and drops those with 0 points


def token(*key: object) -> str:
    """The same for the same thing in every weather."""
    return hashlib.sha256(ascii(key).encode()).hexdigest()[:32]


def timestamp_us(time_s: float) -> int:
    return _NOON_US + round(time_s * 1e6)


def _placed(a_from_b: np.ndarray) -> Record:
    return {"translation": a_from_b[:3, 3].tolist(), "rotation": quaternion_from_rotation(a_from_b[:3, :3]).tolist()}


def _chained(records: list[Record]) -> list[Record]:
    tokens = ["", *(record["token"] for record in records), ""]
    for record, before, after in zip(records, tokens, tokens[2:], strict=False):
        record.update(prev=before, next=after)
    return records


class Tables:
    def __init__(self) -> None:
        names = "sensor", "calibrated_sensor", "ego_pose", "sample", "lidarseg"
        self._tables: dict[str, list[Record]] = {name: [] for name in names}
        self._captures: dict[str, list[Record]] = defaultdict(list)  # by channel
        self._annotations: dict[tuple[str, str], list[Record]] = defaultdict(list)  # by actor's name and category
        self._waiting: list[Record] = []  # sweeps belong to the sample that follows them

    def add_sensor(
        self, channel: str, name: str | None, ego_from_sensor: np.ndarray, intrinsics: list, **more: Record
    ) -> None:
        modality, own = "camera" if intrinsics else "lidar", token("sensor", channel)
        self._tables["sensor"].append({"token": own, "channel": channel, "modality": modality, "sensor": name, **more})
        calibration = {"sensor_token": own, **_placed(ego_from_sensor), "camera_intrinsic": intrinsics}
        self._tables["calibrated_sensor"].append({"token": token("calibration", channel)} | calibration)

    def add_sample(self, number: int, state: WorldState, labels: Labels) -> None:
        own = token("sample", number)
        stamp = {"timestamp": timestamp_us(state.time_s), "frame": number}
        self._tables["sample"].append({"token": own, "scene_token": token("scene"), **stamp})
        while self._waiting:
            self._waiting.pop()["sample_token"] = own
        for box in labels.boxes:
            (length_m, width_m, height_m), share = box.size_m, terms.visible_share(box, labels)
            category = terms.CATEGORIES[terms.CATEGORY_OF_CLASS[class_of(box.label)]]
            self._annotations[box.name, category].append(
                {
                    "token": token("annotation", number, box.name),
                    "sample_token": own,
                    "instance_token": token("instance", box.name),
                    "visibility_token": terms.visibility_token(share) if labels.images else "",
                    "attribute_tokens": [token("attribute", name) for name in terms.attributes(box)],
                    **_placed(state.ego.at(state.time_s) @ box.ego_from_box),
                    "size": [float(width_m), float(length_m), float(height_m)],
                    "num_lidar_pts": sum(box.points.values()) if box.points else _UNCOUNTED * (share > 0),
                    "num_radar_pts": 0,
                }
            )

    def add_capture(
        self, channel: str, number: int, time_s: float, world_from_ego: np.ndarray, size_px: tuple[int, int]
    ) -> Record:
        """After its frame's sample, if that is a keyframe. A LiDAR's size is 0 x 0."""
        own, sample, stamp_us = token("capture", channel, number), self._tables["sample"][-1], timestamp_us(time_s)
        is_key, suffix = sample["frame"] == number, "jpg" if size_px[0] else "pcd.bin"
        self._tables["ego_pose"].append({"token": own, "timestamp": stamp_us, **_placed(world_from_ego)})
        capture = {
            "token": own,
            "sample_token": sample["token"],
            "ego_pose_token": own,
            "calibrated_sensor_token": token("calibration", channel),
            "timestamp": stamp_us,
            "fileformat": suffix[:3],
            "is_key_frame": is_key,
            "width": size_px[0],
            "height": size_px[1],
            "filename": f"{'samples' if is_key else 'sweeps'}/{channel}/drivesim__{channel}__{stamp_us}.{suffix}",
        }
        self._captures[channel].append(capture)
        if not is_key:
            self._waiting.append(capture)
        return capture

    def add_point_labels(self, capture: Record, filename: str) -> None:
        own = capture["token"]
        self._tables["lidarseg"].append({"token": own, "sample_data_token": own, "filename": filename})

    def finished(self, vehicle: Vehicle) -> dict[str, list[Record]]:
        samples, log = _chained(self._tables["sample"]), token("log")
        scene = {"token": token("scene"), "log_token": log, "name": _SCENE, "description": "Rendered by drivesim"}
        tables: dict[str, list[Record]] = self._tables | {
            "scene": [dict(scene, **_ends("sample", samples), vehicle=asdict(vehicle))],
            "log": [{"token": log} | _LOG],
            "map": [{"token": token("map"), "log_tokens": [log], "category": "semantic_prior", "filename": MAP_FILE}],
            "sample_data": [record for chain in self._captures.values() for record in _chained(chain)],
            "sample_annotation": [record for chain in self._annotations.values() for record in _chained(chain)],
            "instance": [
                {"token": token("instance", name), "category_token": token("category", category), "name": name}
                | _ends("annotation", chain)
                for (name, category), chain in self._annotations.items()
            ],
            "category": [_term("category", name) | {"index": k} for k, name in enumerate(terms.CATEGORIES)],
            "attribute": [_term("attribute", name) for name in terms.ATTRIBUTES],
            "visibility": [
                {"token": str(k), "level": f"v{least}-{most}", "description": f"{least} to {most}% of it shows"}
                for k, (least, most) in enumerate(terms.VISIBILITIES, 1)
            ],
        }
        if not tables["lidarseg"]:  # the devkit would look for its folder
            del tables["lidarseg"]
        return tables


def _term(table: str, name: str) -> Record:
    return {"token": token(table, name), "name": name, "description": ""}


def _ends(kind: str, chain: list[Record]) -> Record:
    first, last = chain[0]["token"], chain[-1]["token"]
    return {f"nbr_{kind}s": len(chain), f"first_{kind}_token": first, f"last_{kind}_token": last}
