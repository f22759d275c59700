"""Finding what sticks to a lens: the places in the image at which the scene fails to explain photo after photo."""

from collections import defaultdict

import cv2
import numpy as np

from drivesim.compute.formula import ramp
from drivesim.fitting.evidence import Photo

_CELLS = 7000  # in the grid of each photo
_WINDOW, _FEWEST = 15, 4  # photos; drops come and go
_PLAIN = 4.0  # levels of error that even the plainest patch may have
_SUSPECT, _SURE = 1.5, 2.0  # times the usual misfit


class Smudges:
    def __init__(self) -> None:
        self._misfits: dict[str, dict[float, np.ndarray]] = defaultdict(dict)  # by camera and time, as last drawn
        self._shares: dict[tuple[str, int], float] = {}

    def cover(self, photo: Photo, theirs: np.ndarray, ours: np.ndarray) -> np.ndarray:
        """Take note of a photo and our picture of it, as uint8 planes. Gives a coarse map of smudges, from 0 to 1."""
        camera, misfits = photo.camera, self._misfits[photo.camera.name]
        scale = min((_CELLS / (camera.width_px * camera.height_px)) ** 0.5, 0.5)
        width, height = max(round(camera.width_px * scale), 1), max(round(camera.height_px * scale), 1)
        theirs, ours = (
            cv2.resize(cv2.merge(list(planes)), (2 * width, 2 * height), interpolation=cv2.INTER_AREA)
            for planes in (theirs, ours)
        )
        # Rich detail is hard to fit and so is excused, but a smudge is out of focus.
        error, detail = (
            cv2.resize(cv2.blur(cv2.absdiff(theirs, other), (3, 3)), (width, height)).sum(2, np.float32) / 3
            for other in (ours, cv2.blur(theirs, (3, 3)))
        )
        misfits[photo.time_s] = error / (detail + _PLAIN)
        near = [misfits[time_s] for time_s in sorted(misfits, key=lambda time_s: abs(time_s - photo.time_s))[:_WINDOW]]
        if len(near) < _FEWEST:
            return np.zeros((height, width), np.float32)
        lasting = cv2.blur(np.sort(near, 0)[len(near) // 3], (3, 3))
        cover = ramp(lasting / max(np.median(lasting), 0.1), _SUSPECT, _SURE).astype(np.float32)
        self._shares[photo.key] = float(cover.mean())
        return cover

    @property
    def share(self) -> float:
        """Of the photos' pixels."""
        return float(np.mean(list(self._shares.values()) or 0))
