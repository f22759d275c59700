"""KITTI odometry: `sequences/NN`, with motion-compensated scans, and camera 0's poses in `poses/NN.txt`."""

from functools import partial
from pathlib import Path

import numpy as np

from drivesim.errors import InputError
from drivesim.geometry.poses import invert
from drivesim.geometry.trajectory import Trajectory
from drivesim.logs.kitti.calibration import DRAWN, Calibration, Keys, exactly_rigid, uncalibrated
from drivesim.logs.kitti.drive import PERIOD_S, Drive, Stream, image_files, to_log
from drivesim.logs.log import Log, Source
from drivesim.logs.reading import blame, either_case, folders, numbered_files, numbers, read_lines

_PARTS = ("velodyne", *(f"image_{number}" for number in range(4)))


def find(path: Path) -> list[Source]:
    """The sequence at `path`, or those in `sequences`, `dataset` or the folder that it was unpacked in."""

    def is_sequence(folder: Path) -> bool:
        known = folder.parent.name == "sequences" or either_case(folder / "times.txt").exists()
        return known and any((folder / part).is_dir() for part in _PARTS)

    return [Source(found.name, found.name, partial(read, found)) for found in folders(path, 3, is_sequence)]


def _rows(path: Path, width: int, frames: list[int]) -> np.ndarray:
    """Those of these frames, from a file with a line for each."""
    lines, rows = read_lines(path), []
    if len(lines) <= frames[-1]:
        raise InputError(f"{path}: has {len(lines)} lines, but the files run to frame {frames[-1]}; is it cut off?")
    for frame in frames:
        with blame(path, f"line {frame + 1}"):
            rows.append(numbers(lines[frame].split(), width))
    return np.array(rows)


def _calibration(path: Path, cameras: list[int], warnings: list[str]) -> tuple[Calibration, bool]:
    """And whether it places the scanner. The file that comes with the images does not."""
    if not path.exists():
        warnings.append(uncalibrated(path))
        return DRAWN, True
    keys = Keys(path)
    rect_from_velo = keys.rigid("Tr", columns=4) if (placed := "Tr" in keys.words) else DRAWN.rect_from_velo
    return Calibration(DRAWN.velo_from_imu, rect_from_velo, {n: keys.projection(f"P{n}") for n in cameras}), placed


def _ego(path: Path, times_s: dict[int, float], calibration: Calibration) -> Trajectory:
    with blame(path):
        first_from_camera = exactly_rigid(_rows(path, 12, list(times_s)).reshape(-1, 3, 4))
    ego_from_camera = calibration.ego_from_velo @ invert(calibration.rect_from_velo)
    poses = ego_from_camera @ invert(first_from_camera[0]) @ first_from_camera @ invert(ego_from_camera)
    return Trajectory(np.array(list(times_s.values())), poses)


def read(folder: Path) -> Log:
    images = image_files(lambda name: folder / f"image_{name[-1]}")
    scans, warnings = numbered_files(folder / "velodyne", ".bin"), list[str]()
    if not (frames := sorted(set(scans).union(*images.values()))):
        raise InputError(f"{folder}: has neither images nor scans")
    calibration, placed = _calibration(path := either_case(folder / "calib.txt"), list(images), warnings)
    if scans and not placed:
        warnings.append(f"{path} lacks Tr, so the scans are left out; data_odometry_calib.zip has the whole file")
        scans = {}

    stamps_s = _rows(path := either_case(folder / "times.txt"), 1, frames)[:, 0]
    if (np.diff(stamps_s) <= 0).any():
        raise InputError(f"{path}: its times do not rise")
    times_s = dict(zip(frames, (stamps_s - stamps_s[0]).tolist(), strict=True))
    step_s = float(np.median(np.diff(stamps_s) / np.diff(frames))) if len(frames) > 1 else PERIOD_S

    # The second place is where SemanticKITTI puts its own.
    places = [either_case(p) for p in (folder.parent.parent / f"poses/{folder.name}.txt", folder / "poses.txt")]
    path = next(filter(Path.exists, places), places[0])
    return to_log(
        Drive(
            name=f"kitti_odometry_{folder.name}",
            format="kitti-odometry",
            calibration=calibration,
            frames=times_s,
            ego=_ego(path, times_s, calibration) if path.exists() else path,
            cameras={number: Stream(images[number], times_s) for number in calibration.projections},
            velodyne=Stream(scans, times_s) if scans else None,
            tracklets=None,
            period_s=step_s if step_s < 1.2 * PERIOD_S else PERIOD_S,
            compensated=True,
            warnings=tuple(warnings),
        )
    )
