"""Write frames as an H.264 video of all cameras, with the LiDARs from above beside them."""

import math
from collections.abc import Iterable
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from typing import BinaryIO

import av
import cv2
import numpy as np
from av.video.reformatter import Colorspace

from drivesim.errors import InputError
from drivesim.geometry.poses import transform
from drivesim.sensors.camera import Camera
from drivesim.sensors.rig import Rig
from drivesim.state.frame import Frame, Scan
from drivesim.writers.birds_eye import HEIGHT_PX, WIDTH_PX, birds_eye
from drivesim.writers.drive import Frames, Truth, checked

_LARGEST_PX = (1920, 1080)  # which every player decodes
_TICK_S = Fraction(1, 1000)


def write_video(folder: Path, rig: Rig, frames: Frames, truth: Truth | None = None) -> Path:
    """It plays in real time. Returns the file's path."""
    if not rig.sensors:
        raise InputError("a video shows sensors, but the rig has none")
    size_px, places = _layout(rig)
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / "drive.mp4"
    with path.open("xb") as file:
        pictures = ((f.state.time_s, _picture(f, rig, size_px, places)) for _, f in checked(frames, folder))
        encode_video(file, size_px, pictures)
    return path


def encode_video(file: BinaryIO, size_px: tuple[int, int], pictures: Iterable[tuple[float, np.ndarray]]) -> None:
    """Times and RGB pictures, with even sides. It takes a file, as FFmpeg would take a name with a colon for a URL."""
    start_s, tick = None, -1
    with av.open(file, "w", format="mp4") as container:
        stream = container.add_stream("libx264", rate=10, options={"crf": "18", "preset": "veryfast", "bf": "0"})
        codec = stream.codec_context
        (codec.width, codec.height), codec.pix_fmt, codec.time_base = size_px, "yuv420p", _TICK_S
        codec.thread_count = 4  # it decides the bytes, which must not depend on the computer's cores
        codec.colorspace = Colorspace.ITU709  # players guess it from the size otherwise
        for time_s, pixels in pictures:
            picture = av.VideoFrame.from_ndarray(pixels, "rgb24")
            picture = picture.reformat(format="yuv420p", dst_colorspace=Colorspace.ITU709)
            start_s = time_s if start_s is None else start_s
            tick = max(round((time_s - start_s) / _TICK_S), tick + 1)
            picture.pts, picture.time_base = tick, _TICK_S
            container.mux(stream.encode(picture))
        container.mux(stream.encode())


def _rows(cameras: tuple[Camera, ...]) -> list[list[Camera]]:
    """The cameras that look ahead, then those that look back, each from left to right. Two wide ones are stacked."""
    ordered = sorted(cameras, key=lambda camera: -round(camera.ego_from_sensor[1, 2], 1))
    ahead = [camera for camera in ordered if camera.ego_from_sensor[0, 2] > -0.1]
    rows = [row for row in (ahead, [camera for camera in ordered if camera not in ahead]) if row]
    across = 1 if len(cameras) <= 2 else max(3, math.isqrt(len(cameras)))
    return [row[first : first + across] for row in rows for first in range(0, len(row), across)]


def _layout(rig: Rig) -> tuple[tuple[int, int], dict[str | None, list[int]]]:
    """The video's size, and each camera's left, top, width and height in it. The LiDARs' are under None."""
    places: dict[str | None, np.ndarray] = {}
    rows, top = _rows(rig.cameras), 0
    right = max((sum(camera.width_px for camera in row) for row in rows), default=0)
    for row in rows:
        left = (right - sum(camera.width_px for camera in row)) // 2
        for camera in row:
            places[camera.name] = np.array([left, top, camera.width_px, camera.height_px])
            left += camera.width_px
        top += max(camera.height_px for camera in row)
    if rig.lidars:
        height = max(top, HEIGHT_PX)
        for place in places.values():
            place[1] += (height - top) // 2
        places[None] = np.array([right, 0, round(WIDTH_PX * height / HEIGHT_PX), height])
        right, top = right + places[None][2], height
    scale = min(1, _LARGEST_PX[0] / right, _LARGEST_PX[1] / top)
    fitted = {name: np.maximum(place * scale, (0, 0, 1, 1)).astype(int) for name, place in places.items()}
    corner_px = np.max([place[:2] + place[2:] for place in fitted.values()], 0)
    width_px, height_px = (corner_px + corner_px % 2).tolist()  # colour is kept for squares of four pixels
    return (width_px, height_px), {name: place.tolist() for name, place in fitted.items()}


def _picture(frame: Frame, rig: Rig, size_px: tuple[int, int], places: dict[str | None, list[int]]) -> np.ndarray:
    picture = np.zeros((size_px[1], size_px[0], 3), np.uint8)
    for name, (left, top, width, height) in places.items():
        panel = _from_above(frame, rig) if name is None else frame.images[name]
        method = cv2.INTER_AREA if width < panel.shape[1] else cv2.INTER_LINEAR
        picture[top : top + height, left : left + width] = cv2.resize(panel, (width, height), interpolation=method)
    return picture


def _from_above(frame: Frame, rig: Rig) -> np.ndarray:
    scans = {lidar: frame.sweeps[lidar.name].scan(lidar) for lidar in rig.lidars}
    moved = [replace(scan, points_m=transform(lidar.ego_from_sensor, scan.points_m)) for lidar, scan in scans.items()]
    joined = Scan(*map(np.concatenate, zip(*(vars(scan).values() for scan in moved), strict=True)))
    return birds_eye(joined, replace(rig.lidars[0], ego_from_sensor=np.eye(4)), rig.vehicle)
