"""Every label of every frame as files, beside any format. docs/reference/formats.md describes the encodings."""

import io
from collections.abc import Generator
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from drivesim.sensors.lidar import Lidar
from drivesim.sensors.rig import Rig
from drivesim.state.frame import Frame, RangeImage
from drivesim.state.labels import CLASSES, ImageLabels, Labels, Occupancy, SweepLabels
from drivesim.writers.drive import Frames, Truth, file_names
from drivesim.writers.encoding import Files, as_json, kitti_order, kitti_scan, png


def with_dense_labels(folder: Path, rig: Rig, frames: Frames, truth: Truth) -> Generator[tuple[int, Frame]]:
    """The same frames. Each one's labels are written as it passes."""
    names = file_names(rig.sensors)
    with Files() as files:
        for number, frame in frames:
            labels, stem = truth(frame.state, dense=True), f"{number:010d}"
            files.write(folder / f"boxes/{stem}.json", _boxes, frame, labels)
            files.write(folder / f"occupancy/{stem}.npz", _occupancy, labels.occupancy)
            for camera in rig.cameras:
                part, image = folder / "cameras" / names[camera.name], labels.images[camera.name]
                files.write(part / f"classes/{stem}.png", png, image.classes)
                files.write(part / f"instances/{stem}.png", png, image.instances)
                files.write(part / f"depth/{stem}.png", _depth, image.depth_m)
                files.write(part / f"normals/{stem}.png", _normals, image.normals)
                files.write(part / f"flow/{stem}.png", _flow, image)
            for lidar in rig.lidars:
                part, sweep = folder / "lidars" / names[lidar.name], frame.sweeps[lidar.name]
                files.write(part / f"points/{stem}.bin", kitti_scan, sweep, lidar)
                files.write(part / f"labels/{stem}.label", _point_labels, sweep, lidar, labels.sweeps[lidar.name])
            yield number, frame
        files.write(folder / "legend.json", as_json, {"classes": CLASSES, "folders": names})


def _boxes(frame: Frame, labels: Labels) -> bytes:
    def plain(record: object, *left_out: str) -> dict[str, Any]:
        return {key: np.asarray(value).tolist() for key, value in vars(record).items() if key not in left_out}

    state = frame.state
    cameras = {
        name: {
            "time_s": state.time_of(name),
            "flow_s": image.flow_s,
            "boxes": [{"instance": shown.box.instance} | plain(shown, "box") for shown in image.boxes],
        }
        for name, image in labels.images.items()
    }
    place = {"time_s": state.time_s, "world_from_ego": state.ego.at(state.time_s).tolist()}
    return as_json(place | {"boxes": list(map(plain, labels.boxes)), "cameras": cameras})


def _occupancy(grid: Occupancy) -> bytes:
    np.savez_compressed(file := io.BytesIO(), **asdict(grid))
    return file.getvalue()


def _depth(depth_m: np.ndarray) -> bytes:
    """As in KITTI's depth benchmark."""
    steps = np.rint(depth_m * 256)
    return png(np.where(steps < 2**16, steps, 0).astype(np.uint16))


def _normals(normals: np.ndarray) -> bytes:
    return png((normals * np.float32(127.5) + np.float32(128)).astype(np.uint8))


def _flow(image: ImageLabels) -> bytes:
    """As in KITTI's flow benchmark."""
    assert image.flow_px is not None
    steps = np.rint(image.flow_px * 64) + 2**15
    fits = (steps >= 0) & (steps < 2**16)
    valid = (fits[..., 0] & fits[..., 1])[..., None]
    return png(np.concatenate([np.where(valid, steps, 0), valid], -1).astype(np.uint16))


def _point_labels(sweep: RangeImage, lidar: Lidar, rays: SweepLabels) -> bytes:
    """As in SemanticKITTI."""
    points = rays.of_points(sweep)
    words = points.instances.astype(np.uint32) << 16 | points.classes
    return words[kitti_order(sweep.scan(lidar))].astype("<u4").tobytes()
