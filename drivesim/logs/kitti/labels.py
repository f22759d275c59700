"""KITTI's boxes: raw tracklets and tracking labels."""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from drivesim.geometry.poses import pose, rotation_from_euler
from drivesim.logs.reading import blame, numbers, read_lines

TYPES = {label: label.title() for label in ("car", "van", "truck", "tram", "pedestrian", "cyclist")}
POSE_TAGS = ("tx", "ty", "tz", "rx", "ry", "rz")
_RECT_FROM_UPRIGHT = pose([[1, 0, 0], [0, 0, -1], [0, 1, 0]])


@dataclass(frozen=True, eq=False)
class Tracklet:
    """A box as it was drawn on each scan."""

    name: str
    label: str
    size_m: tuple[float, float, float]
    velo_from_box: dict[int, np.ndarray] = field(default_factory=dict)  # by frame; of its centre


def _tracklet(number: int, kind: str, height_width_length_m: np.ndarray, feet: dict[int, np.ndarray]) -> Tracklet:
    """KITTI places a box by the middle of its bottom face."""
    height_m, width_m, length_m = height_width_length_m.tolist()
    if min(height_m, width_m, length_m) <= 0:
        raise ValueError("a box's size must be positive")
    kind = kind.strip().lower()
    label = kind if kind in TYPES else "pedestrian" if kind.startswith("person") else "other"
    lift = pose(translation_m=(0, 0, height_m / 2))
    centres = {frame: foot @ lift for frame, foot in feet.items()}
    return Tracklet(f"{label}_{number}", label, (length_m, width_m, height_m), centres)


def _values(item: ElementTree.Element, *tags: str) -> np.ndarray:
    if missing := [tag for tag in tags if not item.findtext(tag)]:
        raise ValueError(f"lacks <{missing[0]}>")
    return numbers([item.findtext(tag, "") for tag in tags], len(tags))


def read_tracklets(path: Path) -> list[Tracklet]:
    # Expat fetches no external entities and stops at runaway expansion of internal ones.
    with blame(path, "is not complete XML"):
        root = ElementTree.fromstring("\n".join(read_lines(path)).lstrip())
    with blame(path):
        if (listed := next(root.iter("tracklets"), None)) is None:
            raise ValueError("lacks <tracklets>")
    tracklets = []
    for number, item in enumerate(listed.iterfind("item")):
        with blame(path, f"tracklet {number}"):
            rows = np.reshape([_values(entry, *POSE_TAGS) for entry in item.iterfind("poses/item")], (-1, 6))
            poses = pose(rotation_from_euler(*rows[:, 3:].T), rows[:, :3])
            feet = dict(enumerate(poses, int(_values(item, "first_frame")[0])))
            tracklets.append(_tracklet(number, item.findtext("objectType", ""), _values(item, "h", "w", "l"), feet))
    return tracklets


def read_tracking_labels(path: Path, velo_from_rect: np.ndarray) -> list[Tracklet]:
    rows: dict[int, dict[int, np.ndarray]] = defaultdict(dict)
    kinds = {}
    for index, line in enumerate(read_lines(path), 1):
        if not (words := line.split()):
            continue
        with blame(path, f"line {index}"):
            if len(words) not in (17, 18):  # a tracker's results end in a score
                raise ValueError(f"expected 17 values but found {len(words)}; is the file cut off?")
            if words[2].lower() != "dontcare":
                kinds[int(words[1])] = words[2]
                rows[int(words[1])][int(words[0])] = numbers(words[10:17], 7)
    tracklets = []
    for number, by_frame in sorted(rows.items()):
        table = np.array(list(by_frame.values()))
        turns = pose(rotation_from_euler(0, 0, -table[:, 6]))
        poses = velo_from_rect @ pose(translation_m=table[:, 3:6]) @ _RECT_FROM_UPRIGHT @ turns
        with blame(path, f"track {number}"):
            feet = dict(zip(by_frame, poses, strict=True))
            tracklets.append(_tracklet(number, kinds[number], np.median(table[:, :3], axis=0), feet))
    return tracklets
