"""Fitting each photo's exposure and each camera's shading, so that neither is painted into the scene."""

from collections.abc import Sequence

import numpy as np

from drivesim.fitting.evidence import Photo
from drivesim.fitting.optimiser import Adam
from drivesim.scene.response import NEUTRAL_EXPOSURE, Exposure, strip_of_columns, tone_table

_SHADING_RATE = 1e-3
_STRIPS = 32
_POWERS = np.vander(np.linspace(-1, 1, _STRIPS), 5)
_SMOOTH = _POWERS @ np.linalg.pinv(_POWERS)  # onto polynomials
_SETTING_RATES = np.repeat([2e-3, 6e-4], 3)  # gains, then offsets


class ExposureFit:
    def __init__(self, photos: Sequence[Photo], sky_colour: np.ndarray) -> None:
        self.sky_colour = sky_colour
        self._names, self._cameras = np.unique([photo.camera.name for photo in photos], return_inverse=True)
        self._times_s = np.array([photo.time_s for photo in photos])
        self._settings = Adam(np.tile(NEUTRAL_EXPOSURE, (len(photos), 1)))
        self._shadings = Adam(np.ones((len(self._names), 3, _STRIPS)))

    def tone(self, photo: int, width_px: int) -> np.ndarray:
        shading = self._shadings.values[self._cameras[photo]]
        return tone_table(self.sky_colour, self._settings.values[photo], shading, width_px)

    def step(self, photo: int, by_tone: np.ndarray, rate: float) -> None:
        """`by_tone` is the gradient of the gains and offsets in each column."""
        self._settings.step(photo, by_tone.sum(1), rate * _SETTING_RATES)
        strips = strip_of_columns(_STRIPS, by_tone.shape[1])
        # Grey and smooth, or it takes up the scene's own colours and edges, which then show as bands in a fog.
        by_shading = np.bincount(strips, by_tone[:3].sum(0), _STRIPS) @ _SMOOTH
        self._shadings.step(self._cameras[photo], by_shading, _SHADING_RATE * rate)
        # On average both do nothing, which leaves the scene's own colours like the photos'.
        self._settings.values -= self._settings.values.mean(0) - NEUTRAL_EXPOSURE
        self._shadings.values[:] = self._shadings.values @ _SMOOTH / self._shadings.values.mean(2, keepdims=True)

    def exposures(self) -> dict[str, Exposure]:
        return {
            str(name): Exposure(self._times_s[self._cameras == k], self._settings.values[self._cameras == k], shading)
            for k, (name, shading) in enumerate(zip(self._names, self._shadings.values, strict=True))
        }
