"""Fitting each photo's exposure and glare, and each camera's shading, so that none is painted into the scene."""

from collections.abc import Callable, Sequence

import cv2
import numpy as np

from drivesim.compute import gpu
from drivesim.fitting.evidence import Photo
from drivesim.fitting.kernels.photometric import Pulls
from drivesim.fitting.optimiser import Adam
from drivesim.scene.response import NEUTRAL_EXPOSURE, VEIL_BANDS, VEIL_STRIPS, Exposure, strip_of_columns, tone_table

_SHADING_RATE = 1e-3
_STRIPS = 32
_POWERS = np.vander(np.linspace(-1, 1, _STRIPS), 5)
_SMOOTH = _POWERS @ np.linalg.pinv(_POWERS)  # onto polynomials
_SETTING_RATES = np.repeat([4e-3, 6e-4], 3)  # gains, then offsets
_EARLY_HASTE = 5.0  # on top of those, at a photo's first visits
_VEIL_RATE = 0.5
_VEIL_DRAGS = 0.15, 0.45  # where it brightens and where it darkens: the scene is to be as the photos without glare


@gpu.linear
def _by_strip(rows: np.ndarray) -> np.ndarray:
    return cv2.resize(rows, (VEIL_STRIPS, len(rows)), interpolation=cv2.INTER_AREA)


class ExposureFit:
    def __init__(self, photos: Sequence[Photo], sky_colour: np.ndarray) -> None:
        self.sky_colour = sky_colour
        self._names, self._cameras = np.unique([photo.camera.name for photo in photos], return_inverse=True)
        self._times_s = np.array([photo.time_s for photo in photos])
        self._settings = Adam(np.tile(NEUTRAL_EXPOSURE, (len(photos), 1)))
        self._settings.values[:, :3] = [[photo.gain] for photo in photos]
        self._shadings = Adam(np.ones((len(self._names), 3, _STRIPS)))
        self._veils = np.zeros((len(photos), VEIL_BANDS, 3, VEIL_STRIPS), np.float32)

    def move(self, convert: Callable[[np.ndarray], np.ndarray]) -> None:
        self._settings.move(convert)
        self._shadings.move(convert)
        self._veils = convert(self._veils)

    def setting(self, photo: int) -> np.ndarray:
        return self._settings.values[photo]

    def tone(self, photo: int, width_px: int, gap_colour: np.ndarray | None = None) -> np.ndarray:
        shading = self._shadings.values[self._cameras[photo]]
        gap_colour = self.sky_colour if gap_colour is None else gap_colour
        return tone_table(gap_colour, self.setting(photo), shading, width_px, self._veils[photo])

    def step(self, photo: int, pulls: Pulls, rate: float) -> None:
        by_tone, veil = pulls.by_tone, self._veils[photo]
        errors = _by_strip(pulls.errors.reshape(3 * VEIL_BANDS, -1))
        veil -= _VEIL_RATE * (errors.reshape(veil.shape) + veil * np.where(veil > 0, *_VEIL_DRAGS))
        haste = _EARLY_HASTE * 0.8 ** self._settings.visits[photo]
        self._settings.step(photo, by_tone.sum(1), (rate + haste) * _SETTING_RATES)
        strips = strip_of_columns(_STRIPS, by_tone.shape[1])
        # Grey and smooth, or it takes up the scene's own colours and edges, which then show as bands in a fog.
        by_shading = np.bincount(strips, by_tone[:3].sum(0), _STRIPS) @ _SMOOTH
        self._shadings.step(self._cameras[photo], by_shading, _SHADING_RATE * rate)
        # On average both do nothing, which leaves the scene's own colours like the photos'.
        self._settings.values -= self._settings.values.mean(0) - NEUTRAL_EXPOSURE
        self._shadings.values[:] = self._shadings.values @ _SMOOTH / self._shadings.values.mean(2, keepdims=True)

    def exposures(self) -> dict[str, Exposure]:
        def exposure(own: np.ndarray, shading: np.ndarray) -> Exposure:
            return Exposure(self._times_s[own], self._settings.values[own], shading, veils=self._veils[own])

        return {str(name): exposure(self._cameras == k, self._shadings.values[k]) for k, name in enumerate(self._names)}
