"""Files' bytes, and threads that make and write them while the next frame is rendered."""

import json
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, Self

import numpy as np

from drivesim.logs.beams import azimuths_rad
from drivesim.sensors.lidar import Lidar
from drivesim.state.frame import RangeImage, Scan

_IN_FLIGHT = 16


class Files:
    """All are written by the end of the `with` block, which raises what went wrong with any."""

    def __init__(self) -> None:
        self._pool = ThreadPoolExecutor(2)
        self._pending: deque[Future[None]] = deque()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        self._pool.shutdown(cancel_futures=error is not None)
        if error is None:
            self._wait(0)

    def write(self, path: Path, encode: Callable[..., bytes], *arguments: Any) -> None:
        def job() -> None:
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("xb") as file:
                file.write(encode(*arguments))

        self._pending.append(self._pool.submit(job))
        self._wait(_IN_FLIGHT)

    def _wait(self, left: int) -> None:
        while len(self._pending) > left:
            self._pending.popleft().result()


def png(image: np.ndarray) -> bytes:
    """Grey or RGB, of 8 or 16 bits. OpenCV's default is its quickest setting that still compresses."""
    import cv2

    return cv2.imencode(".png", cv2.cvtColor(image, cv2.COLOR_RGB2BGR) if image.ndim == 3 else image)[1].tobytes()


def jpeg(image: np.ndarray) -> bytes:
    import cv2

    return cv2.imencode(".jpg", cv2.cvtColor(image, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, 95])[1].tobytes()


def as_json(value: object) -> bytes:
    """ASCII, so that a reader's own text encoding does not matter."""
    return json.dumps(value, allow_nan=False).encode("ascii")


def kitti_order(scan: Scan) -> np.ndarray:
    """Rings from the top down, each counter-clockwise from straight ahead."""
    return np.argsort(scan.beam * 8.0 + azimuths_rad(scan.points_m), kind="stable")


def kitti_scan(sweep: RangeImage, lidar: Lidar) -> bytes:
    scan = sweep.scan(lidar)
    return np.column_stack([scan.points_m, scan.intensity]).astype("<f4").take(kitti_order(scan), 0).tobytes()
