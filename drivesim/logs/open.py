"""Recognise a log's format and open it."""

from collections.abc import Callable
from pathlib import Path

from drivesim.errors import InputError
from drivesim.logs import bags, folder
from drivesim.logs.av2 import drive as av2
from drivesim.logs.box_file import with_box_file
from drivesim.logs.kitti import odometry as kitti_odometry
from drivesim.logs.kitti import raw, tracking
from drivesim.logs.log import Log, Source
from drivesim.logs.nuscenes import scene as nuscenes
from drivesim.logs.pandaset import sequence as pandaset
from drivesim.logs.reading import blame, file_size
from drivesim.logs.waymo import v1, v2

_MOST_LISTED = 30
# A format is one function that lists the logs at a path, and finds none in other formats' folders.
FORMATS: dict[str, Callable[[Path], list[Source]]] = {
    "KITTI raw": raw.find,
    "KITTI tracking": tracking.find,
    "Waymo v1": v1.find,
    "Waymo v2": v2.find,
    "KITTI odometry": kitti_odometry.find,
    "nuScenes": nuscenes.find,
    "Argoverse 2": av2.find,
    "PandaSet": pandaset.find,
    "a folder with calibration.toml": folder.find,
    "a ROS bag or MCAP": bags.find,
}


def open_log(
    path: str | Path, sequence: str | None = None, *, boxes: str | Path | None = None, mapping: str | Path | None = None
) -> Log:
    """Open the log at `path`, as its data set ships it. Where there are several, `sequence` picks one by name.

    `boxes` is a CSV file that takes the place of the log's own boxes, and `mapping` a bag's mapping file.
    """
    return read_log(find_log(path, sequence, mapping), boxes)


def read_log(source: Source, boxes: str | Path | None) -> Log:
    if boxes is None:
        return source.read()
    file_size(boxes := Path(boxes).expanduser())  # before a log that may be slow to open
    return with_box_file(source.read(), boxes)


def find_log(path: str | Path, sequence: str | None, mapping: str | Path | None) -> Source:
    path = Path(path).expanduser()
    return mapped(path, one_of(path, find_logs(path), sequence), mapping)


def mapped(path: Path, source: Source, mapping: str | Path | None) -> Source:
    if mapping is None:
        return source
    if not isinstance(source, bags.BagSource):
        raise InputError(f"{path}: is not a bag, so it takes no mapping")
    return source.mapped_by(Path(mapping).expanduser())


def find_logs(path: Path) -> list[Source]:
    with blame(path):
        if not path.exists():
            raise InputError(f"{path}: no such file or folder")
        sources = [source for find in FORMATS.values() for source in find(path.resolve())]
    if not sources:
        hint = "; unpack it first" if path.suffix.lower() in (".zip", ".tar", ".tgz") else ""
        raise InputError(f"{path}: is not a driving log in a known format ({', '.join(FORMATS)}){hint}")
    return sources


def one_of(path: Path, sources: list[Source], sequence: str | None) -> Source:
    chosen = sources if sequence is None else [source for source in sources if source.answers_to(sequence)]
    if len(chosen) == 1:
        return chosen[0]
    names = ", ".join(source.name for source in (chosen or sources)[:_MOST_LISTED])
    names += ", ..." * (len(chosen or sources) > _MOST_LISTED)
    if not chosen:
        raise InputError(f"{path}: has no sequence {sequence}; it holds {names}")
    raise InputError(f"{path}: holds {len(chosen)} logs; pick one with --sequence: {names}")
