"""Too little light on a noisy sensor, and the usual way to brighten one image."""

import cv2
import numpy as np

from degraded.clips import decoded, encoded

LIGHT = 1 / 16
_READ_NOISE_E = 3.0


def sensed(source, share=LIGHT, white_e=4000):
    """Photons are counted, on a sensor whose pixels are white at `white_e` electrons."""

    def light(shot):
        rng, mean_e = shot.rng("noise"), np.minimum(source(shot), 1) * (share * white_e)
        return ((rng.poisson(mean_e.clip(0)) + rng.normal(0, _READ_NOISE_E, mean_e.shape)) / white_e).astype(np.float32)

    return light


def brightened(image):
    """By the true factor, and denoised by a bilateral filter."""
    return cv2.bilateralFilter(encoded(decoded(image) / LIGHT), 5, 60, 1.2)
