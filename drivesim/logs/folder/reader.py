"""A folder's calibration, poses and sensors."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Annotated

import numpy as np

from drivesim.errors import InputError
from drivesim.logs.box_file import with_box_file
from drivesim.logs.folder import CALIBRATION, entries
from drivesim.logs.folder.clouds import CLOUD_SUFFIXES, check_cloud, read_cloud
from drivesim.logs.folder.listing import timed_files
from drivesim.logs.images import read_image
from drivesim.logs.log import IncompleteLog, Log
from drivesim.logs.streams.assembly import Recording, to_log
from drivesim.logs.streams.ego import Poses
from drivesim.logs.streams.stream import Stream
from drivesim.logs.streams.tables import Calibration, LoggedLidar
from drivesim.logs.table import X_NAMES, read_table
from drivesim.sensors.rig_file import build_rig, faults_of, read_tables
from drivesim.sensors.rig_tables import must_be

FORMAT = "folder"
_IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg")


def _are_fields(names: list[str]) -> bool:
    return set("xyz") <= set(names) and len(set(names)) == len(names) <= 64 and all(names)


class _Lidar(LoggedLidar):
    fields: Annotated[list[str] | None, must_be('different names, among them "x", "y" and "z"', _are_fields)] = None


class _Calibration(Calibration):
    lidars: Mapping[str, _Lidar] = {}


def _poses(path: Path) -> Poses:
    table = read_table(path, *X_NAMES)
    stamps_ns, poses = table.stamps_ns(), table.poses()
    if not len(stamps_ns):
        raise InputError(f"{path}: has no rows; without the file, poses are estimated from the LiDAR")
    order = np.argsort(stamps_ns, kind="stable")
    if (clash := (np.diff(stamps_ns[order]) == 0) & np.diff(poses[order], axis=0).any((1, 2))).any():
        raise table.fault(order[clash.argmax() + 1], "another pose has the same time; did a spreadsheet round them?")
    return Poses(stamps_ns, poses)


def _files(
    root: Path, kind: str, names: list[str], suffixes: tuple[str, ...], warnings: list[str]
) -> dict[str, dict[int, Path]]:
    """By sensor and stamp."""
    folders = {name: path for name, path in entries(entries(root).get(kind)).items() if path.is_dir()}
    found = {}
    for name in names:
        if (folder := folders.pop(name.lower(), None)) and (files := timed_files(folder, suffixes, warnings)):
            found[name] = files
        else:
            warnings.append(f"{name} is left out: {kind}/{name} has no files that end in {', '.join(suffixes)}")
    for folder in folders.values():
        warnings.append(f"{kind}/{folder.name} is left out: {CALIBRATION} has no [{kind}.{folder.name}]")
    return found


def read_folder(root: Path) -> Log:
    held, warnings = entries(root), list[str]()
    if not (path := held.get(CALIBRATION)):
        raise IncompleteLog(
            root, root.name, FORMAT, [f"it has no {CALIBRATION}, which docs/reference/own-logs.md describes"]
        )
    with faults_of(path):
        calibration = _Calibration.model_validate(read_tables(path))
        rig = build_rig(calibration)

    images, clouds = {}, {}
    for name, files in _files(root, "cameras", list(calibration.cameras), _IMAGE_SUFFIXES, warnings).items():
        width_px, height_px = calibration.cameras[name].resolution
        images[name] = Stream.of((at, partial(read_image, file, (width_px, height_px))) for at, file in files.items())
    for name, files in _files(root, "lidars", list(calibration.lidars), CLOUD_SUFFIXES, warnings).items():
        fields = calibration.lidars[name].fields
        for file in files.values():
            check_cloud(file, fields)
        clouds[name] = Stream.of((at, partial(read_cloud, file, fields)) for at, file in files.items())
    poses = _poses(held["poses.csv"]) if "poses.csv" in held else None
    log = to_log(Recording(root, root.name, FORMAT, calibration, rig, images, clouds, poses), warnings)
    return with_box_file(log, held["boxes.csv"]) if "boxes.csv" in held else log
