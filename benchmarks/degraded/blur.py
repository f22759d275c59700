"""Motion blur, defocus and low resolution: cast on the demo street, and plain image operations on real clips."""

from dataclasses import replace

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from degraded.clips import decoded, encoded

LENGTHS_PX = 10, 20
EXPOSURE_S = 0.02
_INSTANTS = 12


def on_bytes(source, operation):
    """`operation(image, shot)` works on uint8 sRGB, as an image editor would."""
    return lambda shot: decoded(operation(encoded(source(shot)), shot))


def line(length_px, angle_rad):
    kernel, along_px = np.zeros((41, 41), np.float32), np.linspace(-0.5, 0.5, 400) * length_px
    np.add.at(kernel, tuple(np.rint(20 + along_px * f(angle_rad)).astype(int) for f in (np.sin, np.cos)), 1)
    return kernel / kernel.sum()


def streaked(source, angle_rad=None):
    """Along a line of its own length for each image, and of its own direction unless one is given."""

    def operation(image, shot):
        rng = shot.rng("streak")
        length_px, own_rad = rng.uniform(*LENGTHS_PX), rng.uniform(0, np.pi)
        return cv2.filter2D(image, -1, line(length_px, own_rad if angle_rad is None else angle_rad))

    return on_bytes(source, operation)


def shaken(source):
    """The mean light of many instants, while the car and the actors move and the camera swings along a curve.

    A real clip has no other instants, and is streaked.
    """

    def light(shot):
        if not shot.street:
            return streaked(source)(shot)
        rng, mount, total = shot.rng("shake"), shot.camera.ego_from_sensor, 0
        angle_rad, length_px = rng.uniform(0, 2 * np.pi), rng.uniform(*LENGTHS_PX) * 0.8  # driving adds the rest
        swing_px = length_px * np.array([np.cos(angle_rad), np.sin(angle_rad), rng.normal(0, 0.2)])
        bend_px, turn = rng.normal(0, 4, 3), np.eye(4)
        for share in (np.arange(_INSTANTS) + 0.5) / _INSTANTS - 0.5:
            turned_px, time_s = swing_px * share + bend_px * (share**2 - 1 / 12), shot.time_s + share * EXPOSURE_S
            turn[:3, :3] = Rotation.from_rotvec(turned_px / shot.camera.fx_px).as_matrix()
            world_from_ego = shot.street.ego.at(time_s) @ mount @ turn @ np.linalg.inv(mount)
            total = total + source(replace(shot, time_s=time_s, world_from_ego=world_from_ego))
        return total / _INSTANTS

    return light


def defocused(source, radius_px=4):
    disc = (np.hypot(*np.mgrid[-radius_px : radius_px + 1, -radius_px : radius_px + 1]) <= radius_px).astype(np.float32)
    return on_bytes(source, lambda image, _: cv2.filter2D(image, -1, disc / disc.sum()))


def quartered(source):
    return on_bytes(
        source, lambda image, _: cv2.resize(image, (image.shape[1] // 4, len(image) // 4), interpolation=cv2.INTER_AREA)
    )


def enlarged(source):
    """Back to the camera's own size."""
    return on_bytes(source, lambda image, shot: cv2.resize(image, (shot.camera.width_px, shot.camera.height_px)))


def compressed(source, quality=75):
    def operation(image, _):
        file = cv2.imencode(".jpg", image[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
        return cv2.imdecode(file, cv2.IMREAD_COLOR)[..., ::-1]

    return on_bytes(source, operation)
