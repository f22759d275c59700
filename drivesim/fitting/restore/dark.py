"""Fitting a normally exposed scene to dark and noisy photos.

Noise is unbiased in linear light, but not once it is clipped at black and encoded as sRGB. So a drawing is compared
with a photo as the mean of all that the sensor might have recorded of its light.
"""

from dataclasses import replace

import cv2
import numpy as np

from drivesim.compute.buffers import scratch
from drivesim.fitting.evidence import Photo
from drivesim.fitting.restore.light import LINEAR
from drivesim.fitting.restore.noise import Noise, denoised
from drivesim.fitting.restore.remedy import Planes, PullBack, Remedy, View, changed, evenly
from drivesim.logs.log import Log
from drivesim.state.findings import Finding
from drivesim.weather.colour import srgb_from_linear

_NORMAL_LIGHT = 0.22  # of a well exposed street, metered as a mean of roots
_HIGHLIGHTS = 0.98, 0.998  # quantiles
_LEAST_FACTOR, _LEAST_LEVELS = 3.0, 3.0  # brighter and cleaner logs are left as they are
_LEAST_HEIGHT_PX = 64  # in a smaller image no block is flat, and texture passes for noise
_BURNT = 1.2  # standard deviations below white
_COLOUR, _KNEE = 4.0, 0.2  # of the loss


class Dark(Remedy):
    def screened(self, log: Log, held_out: frozenset[int]) -> Log:
        captures = [capture for found in log.images.values() for capture in found if capture.frame not in held_out]
        images = [capture.load() for capture in evenly(captures, 8)]
        if not images:
            return log
        factor = _brightening(images)
        factor = factor if self.certain or factor >= _LEAST_FACTOR else 1.0
        noise = Noise.of([np.ascontiguousarray(image[..., 1]) for image in images]).brightened(factor)
        levels = noise.levels
        if not self.certain and factor == 1 and (levels < _LEAST_LEVELS or len(images[0]) < _LEAST_HEIGHT_PX):
            return log
        self.finding = Finding(
            "dark",
            (f"1/{factor:.1f} of a normal exposure, " if factor > 1 else "") + f"noise of {levels:.1f} levels",
            {
                "brightness": round(1 / factor, 4),
                "white_electrons": float(np.clip(factor / max(noise.shot, 1e-9), 1, 1e6).round()),
            },
            "the light of lamps, and its colour" if factor > 1 else "",
        )
        bias = noise.codes().mean(1) - np.arange(256)
        self._bias, self._slope = (bias / 255).astype(np.float32), (1 + np.gradient(bias)).astype(np.float32)
        self._noisy = {(name, c.frame): c.load for name, found in log.images.items() for c in found}
        self._table = table = np.rint(255 * srgb_from_linear(np.minimum(LINEAR * factor, 1))).astype(np.uint8)
        # Noise pulls a burnt-out pixel below white, and the fit would then take it for one that is not.
        burnt = np.where(np.arange(256) > 255 - _BURNT * levels, 255, np.arange(256)).astype(np.uint8)
        cleaned = changed(log.images, lambda _, c: cv2.LUT(denoised(cv2.LUT(c.load(), table), levels), burnt))
        return replace(log, images=cleaned)

    def staged(self, view: View) -> View:
        """Noise passes for structure, and is best averaged by least squares."""
        return replace(view, loss=view.loss._replace(colour=_COLOUR, knee=_KNEE))

    def unsmoothed(self, photo: Photo, theirs: np.ndarray, ours: np.ndarray) -> np.ndarray:
        return np.stack(cv2.split(cv2.LUT(self._noisy[photo.key](), self._table)))

    def degraded(self, view: View, drawn: Planes) -> tuple[Planes, PullBack]:
        image, sensed = drawn[0], scratch(drawn[0].shape)
        gains, offsets = view.exposure.reshape(2, 3).tolist()
        codes = [
            cv2.addWeighted(image[c], 255 * gains[c], image[c], 0, 255 * offsets[c], dtype=cv2.CV_8U) for c in range(3)
        ]
        sensed[3] = image[3]
        for c in range(3):
            cv2.scaleAdd(cv2.LUT(codes[c], self._bias), 1 / gains[c], image[c], sensed[c])

        def back(pulls: Planes) -> Planes:
            by_image = scratch(image.shape)
            by_image[3] = pulls[0][3]
            for c in range(3):
                np.multiply(pulls[0][c], cv2.LUT(codes[c], self._slope), out=by_image[c])
            return by_image, pulls[1]

        return (sensed, drawn[1]), back


def _brightening(images: list[np.ndarray]) -> float:
    """The factor in linear light that exposes them normally, short of burning out their highlights."""
    small = [cv2.blur(image, (3, 3))[::4, ::4].reshape(-1, 3) for image in images]
    light = LINEAR[np.concatenate(small)]
    metered, (bright, brightest) = np.sqrt(light[:, 1]).mean() ** 2, np.quantile(light.max(1), _HIGHLIGHTS)
    highlight = min(brightest, 1.3 * bright)  # what stands out further is a lamp or a glint
    return float(np.clip(1 / max(metered / _NORMAL_LIGHT, highlight, 1e-3), 1, None))
