"""KITTI tracking: `training` and `testing`, each with one folder or file per sensor and sequence."""

from functools import partial
from pathlib import Path

import numpy as np

from drivesim.errors import InputError
from drivesim.geometry.poses import invert
from drivesim.geometry.trajectory import Trajectory
from drivesim.logs.kitti import oxts
from drivesim.logs.kitti.calibration import DRAWN, Calibration, Keys, uncalibrated
from drivesim.logs.kitti.drive import PERIOD_S, Drive, Stream, camera_name, image_files, to_log
from drivesim.logs.kitti.labels import read_tracking_labels
from drivesim.logs.log import Log, Source
from drivesim.logs.reading import either_case, numbered_files, read_lines


def _sequences(split: Path) -> list[str]:
    folders = (folder for part in ("velodyne", *map(camera_name, range(4))) for folder in (split / part).glob("*"))
    return sorted({folder.name for folder in folders if folder.name.isdecimal() and folder.is_dir()})


def find(path: Path) -> list[Source]:
    """The sequences that have sensor data. Where both splits do, names are such as `training/0003`."""
    splits = {split: found for split in (path, path / "training", path / "testing") if (found := _sequences(split))}
    return [
        Source(f"{split.name}/{number}" if len(splits) > 1 else number, number, partial(read, split, number))
        for split, numbers in splits.items()
        for number in numbers
    ]


def _calibration(keys: Keys, cameras: list[int]) -> Calibration:
    return Calibration(
        velo_from_imu=keys.rigid("Tr_imu_velo", "Tr_imu_to_velo", columns=4),
        rect_from_velo=keys.rigid("R_rect", "R0_rect") @ keys.rigid("Tr_velo_cam", "Tr_velo_to_cam", columns=4),
        projections={number: keys.projection(f"P{number}") for number in cameras},
    )


def _ego(path: Path, frames: dict[int, float]) -> Trajectory:
    lines = [(index, line) for index, line in enumerate(read_lines(path), 1) if line]
    if len(lines) <= max(frames):
        raise InputError(f"{path}: has {len(lines)} records, but the files run to frame {max(frames)}; is it cut off?")
    records = np.array([oxts.parse_record(lines[n][1], path, f"line {lines[n][0]}") for n in frames])
    return oxts.ego_trajectory(records, np.array(list(frames.values())))


def read(split: Path, sequence: str) -> Log:
    images = image_files(lambda name: split / name / sequence)
    scans = numbered_files(split / "velodyne" / sequence, ".bin")
    if not (numbers := sorted(set(scans).union(*images.values()))):
        raise InputError(f"{split}: sequence {sequence} has neither images nor scans")
    frames = {frame: (frame - numbers[0]) * PERIOD_S for frame in numbers}

    path = either_case(split / f"calib/{sequence}.txt")
    calibration, warnings = (
        (_calibration(Keys(path), list(images)), []) if path.exists() else (DRAWN, [uncalibrated(path)])
    )

    fixes = either_case(split / f"oxts/{sequence}.txt")
    labels = either_case(split / f"label_02/{sequence}.txt")
    if labels.exists() and not read_lines(labels):
        warnings.append(f"{labels} is empty, so no object is labelled")
    return to_log(
        Drive(
            name=f"kitti_tracking_{sequence}",
            format="kitti-tracking",
            calibration=calibration,
            frames=frames,
            ego=_ego(fixes, frames) if fixes.exists() else fixes,
            cameras={number: Stream(images[number], frames) for number in calibration.projections},
            velodyne=Stream(scans, frames) if scans else None,
            tracklets=read_tracking_labels(labels, invert(calibration.rect_from_velo)) if labels.exists() else None,
            warnings=tuple(warnings),
        )
    )
