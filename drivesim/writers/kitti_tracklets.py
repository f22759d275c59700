"""Actors as `tracklet_labels.xml`, in the Boost archive form that KITTI's devkit reads."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import numpy as np

from drivesim.geometry.poses import euler_from_rotation, invert, pose
from drivesim.logs.assembling import box_offset_s
from drivesim.logs.kitti.labels import POSE_TAGS, TYPES
from drivesim.sensors.lidar import Lidar
from drivesim.state.world import WorldState

_HEAD = '<?xml version="1.0" encoding="UTF-8" standalone="yes" ?>\n<!DOCTYPE boost_serialization>\n'
# The devkit's codes for a labelled pose whose occlusion and truncation are not given.
_FLAGS = {"state": 2, "occlusion": -1, "occlusion_kf": 0, "truncation": -1} | dict.fromkeys(
    ("amt_occlusion", "amt_occlusion_kf", "amt_border_l", "amt_border_r", "amt_border_kf"), -1
)


@dataclass(frozen=True)
class _Run:
    """An actor's poses over consecutive frames, which is all that one tracklet can hold."""

    name: str
    label: str
    size_m: tuple[float, float, float]
    first_frame: int
    poses: list[np.ndarray]


class Tracklets:
    def __init__(self, lidar: Lidar | None, ego_from_velo: np.ndarray) -> None:
        self._lidar, self._ego_from_velo = lidar, ego_from_velo
        self._runs: list[_Run] = []
        self._latest: dict[str, _Run] = {}

    def add(self, frame: int, state: WorldState, stamp_s: float) -> None:
        for actor in state.actors:
            time_s = stamp_s
            for _ in range(3):  # the box is where the sweep meets it, and that instant depends on where it is
                velo_from_box = invert(state.ego.at(time_s) @ self._ego_from_velo) @ actor.path.at(time_s)
                time_s = stamp_s + float(box_offset_s(self._lidar, velo_from_box))
            run = self._latest.get(actor.name)
            if run is None or run.first_frame + len(run.poses) != frame:
                run = self._latest[actor.name] = _Run(actor.name, actor.label, actor.size_m, frame, [])
                self._runs.append(run)
            foot = velo_from_box @ pose(translation_m=(0, 0, -actor.size_m[2] / 2))
            run.poses.append(np.r_[foot[:3, 3], euler_from_rotation(foot)])

    def names(self) -> list[tuple[str, str]]:
        return [(run.name, run.label) for run in self._runs]

    def write(self, path: Path) -> None:
        root = Element("boost_serialization", signature="serialization::archive", version="9")
        listed = SubElement(root, "tracklets", _class(0, version=0))
        _fill(listed, {"count": len(self._runs), "item_version": 1})
        for run in self._runs:
            first = run is self._runs[0]  # Boost describes each class where it first appears
            item = SubElement(listed, "item", _class(1, version=1) if first else {})
            sizes_m = dict(zip("hwl", run.size_m[::-1], strict=True))
            _fill(item, {"objectType": TYPES.get(run.label, "Misc"), **sizes_m, "first_frame": run.first_frame})
            poses = SubElement(item, "poses", _class(2, version=0) if first else {})
            _fill(poses, {"count": len(run.poses), "item_version": 2})
            for index, values in enumerate(run.poses):
                entry = SubElement(poses, "item", _class(3, version=2) if first and not index else {})
                _fill(entry, dict(zip(POSE_TAGS, values, strict=True)) | _FLAGS)
            _fill(item, {"finished": 1})
        indent(root, "\t")
        path.write_text(_HEAD + tostring(root, "unicode") + "\n", "utf-8", newline="\n")


def _class(number: int, version: int) -> dict[str, str]:
    return {"class_id": str(number), "tracking_level": "0", "version": str(version)}


def _fill(parent: Element, children: Mapping[str, object]) -> None:
    for tag, value in children.items():
        SubElement(parent, tag).text = str(value)
