"""What the lens adds: glare, drops and dirt. All are far out of focus, so they are made at a quarter of the size."""

import cv2
import numpy as np

from drivesim.compute import gpu
from drivesim.compute.formula import ramp
from drivesim.sensors.camera import Camera
from drivesim.weather.chance import stream, texture
from drivesim.weather.conditions import Conditions
from drivesim.weather.planes import blurred, doubled, filtered, halved, sampled

APERTURE_M = 0.006 / 1.8  # a 6 mm lens at f/1.8
_NEAREST_M = 2.0  # what is nearer is blurred more than it should be, if the focus is nearer still
_GLARE = 0.01  # of the light, into each octave of distance
_DROP_SLOTS, _DROP_LIFE_S = 60, 5.0
_MUD = np.array([0.30, 0.22, 0.14], np.float32)


def circle_px(camera: Camera, conditions: Conditions, depth_m: float) -> float:
    """The diameter of the circle of confusion."""
    return conditions.defocus * camera.fx_px * APERTURE_M * abs(1 / depth_m - conditions.focus_per_m)


def least_circle_px(camera: Camera, conditions: Conditions) -> float:
    return circle_px(camera, conditions, _NEAREST_M) if conditions.focus_per_m > 1 / _NEAREST_M else 0.0


def defocus(planes: np.ndarray, diameter_px: float) -> None:
    """Through a disc, in place."""
    radius = int(diameter_px / 2 + 1)
    disc = np.clip(diameter_px / 2 + 0.5 - np.hypot(*np.mgrid[-radius : radius + 1, -radius : radius + 1]), 0, 1)
    planes[:] = filtered(planes, disc / disc.sum())


def overlay(small: np.ndarray, saturation: float, name: str, conditions: Conditions, seed: int) -> np.ndarray:
    """From the light [3, height, width]: the light to add, and as a fourth plane the share of the image to keep."""
    light = small.transpose(1, 2, 0).copy()
    added = gpu.zeros((*light.shape[:2], 4))
    added[..., 3] = 1
    if gpu.on_device(excess := np.maximum(light - saturation, 0)) or excess.any():
        added[..., :3] = _glare(excess) * (_GLARE * (1 + 3 * conditions.dirt + 2 * conditions.lens_drops))
    if conditions.lens_drops:
        _add_drops(added, np.minimum(light, 20 * saturation), name, conditions, seed)
    if conditions.dirt:
        _add_dirt(added, np.minimum(light, 4 * saturation), name, conditions.dirt, seed)
    return added.transpose(2, 0, 1).copy()


def _glare(light: np.ndarray) -> np.ndarray:
    """A little less into each wider octave, so the veil falls somewhat faster than the square of the angle."""
    near = blurred(light, 1.0)
    if min(light.shape[:2]) < 4:
        return near
    return near + 0.55 * doubled(_glare(halved(light)), *light.shape[1::-1])


def _cover(added: np.ndarray, colours: np.ndarray, cover: np.ndarray) -> None:
    cover = gpu.placed(cover[..., None])
    added *= 1 - cover
    added[..., :3] += colours * cover


def _add_drops(added: np.ndarray, light: np.ndarray, name: str, conditions: Conditions, seed: int) -> None:
    """Each lands, creeps down and dries. It shows a wide view, upside down."""
    (height, width), rng = light.shape[:2], stream(seed, f"drops on {name}")
    soft = blurred(light, 0.012 * width)
    phases, leaps = rng.random(_DROP_SLOTS) + conditions.elapsed_s / _DROP_LIFE_S, rng.random((2, _DROP_SLOTS, 3))
    for slot, phase in enumerate(phases[: int(np.ceil(conditions.lens_drops * _DROP_SLOTS))]):
        (x, y, size), age = (leaps[0, slot] + phase // 1 * leaps[1, slot]) % 1, phase % 1
        radius = np.sqrt(width * height) * (0.02 + 0.05 * size**2)
        x, y = x * width, y * height + 3 * radius * (size * age) ** 2
        rows, columns = (
            slice(max(int(middle - reach), 0), min(int(middle + reach) + 1, end))
            for middle, reach, end in ((y, 1.3 * radius, height), (x, 1.1 * radius, width))
        )
        if rows.start < rows.stop and columns.start < columns.stop:
            down, across = np.mgrid[rows, columns].astype(np.float32) - np.array([y, x], np.float32)[:, None, None]
            seen = sampled(soft, float(x) - 3 * across, float(y) - 3 * down)
            strength = 0.8 * ramp(age, 1.0, 0.7) * min(conditions.lens_drops * _DROP_SLOTS - slot, 1)
            _cover(added[rows, columns], seen, strength * ramp(np.hypot(across, down / 1.15) / radius, 1.1, 0.6))


def _add_dirt(added: np.ndarray, light: np.ndarray, name: str, dirt: float, seed: int) -> None:
    """Splashes that stay where they are, thickest at the bottom, in a film that scatters the light."""
    height, width = light.shape[:2]
    noise = texture(seed, f"dirt on {name}", 7, 1.9)
    noise = noise[
        : max(len(noise) * height // max(width, height), 1), : max(len(noise) * width // max(width, height), 1)
    ]
    level = cv2.resize(noise, (width, height), interpolation=cv2.INTER_CUBIC) + np.linspace(-0.4, 0.4, height)[:, None]
    level = blurred(level, 0.006 * width) + 2.6 * dirt - 2.4
    _cover(added, blurred(light, 0.015 * width) * (1.0, 0.92, 0.78), min(4 * dirt, 1) * 0.7 * ramp(level, -1.8, 0.4))
    _cover(added, light.mean((0, 1)) * _MUD, min(4 * dirt, 1) * 0.95 * ramp(level, -0.3, 1.0))
