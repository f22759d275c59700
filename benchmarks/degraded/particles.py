"""Snowflakes and rain streaks painted over images, drops that stay on the lens, and snow in scans."""

import cv2
import numpy as np

from degraded.fog import with_echoes

_DROPS = 14
_COLOUR = np.array([0.85, 0.86, 0.9], np.float32)


def _painted(source, per_megapixel, stroke):
    """`stroke(rng)` gives a particle's width, its path across the image and its opacity."""

    def light(shot):
        image, rng = source(shot), shot.rng("particles")
        cover = np.zeros((2 * len(image), 2 * image.shape[1]), np.uint8)
        for _ in range(round(per_megapixel * cover.size / 4e6)):
            start_px, (width_px, path_px, opacity) = rng.random(2) * cover.shape[::-1], stroke(rng)
            ends_px = (tuple(map(round, end)) for end in (start_px, start_px + 2 * np.array(path_px)))
            cv2.line(cover, *ends_px, round(255 * opacity), max(round(2 * width_px), 1))
        cover = cv2.resize(cover, image.shape[1::-1], interpolation=cv2.INTER_AREA) / np.float32(255)
        return image + (_COLOUR - image) * cv2.GaussianBlur(cover, (0, 0), 0.7)[..., None]

    return light


def snowed(source):
    """About a tenth of each image is flakes."""

    def flake(rng):
        width_px = min(1.5 * (1 + rng.pareto(2.0)), 12)
        return width_px, width_px * rng.normal((0.5, 1.2), 0.4), rng.uniform(0.4, 0.95)

    return _painted(source, 4500, flake)


def rained(source):
    def streak(rng):
        return rng.uniform(0.5, 1.8), rng.uniform(12, 45) * rng.normal((0.2, 1), 0.04), rng.uniform(0.15, 0.5)

    return _painted(source, 3000, streak)


def with_drops(source):
    """Each shows a wide view, upside down and out of focus. They stay for the whole clip."""

    def light(shot):
        image, rng = source(shot), np.random.default_rng(list(shot.camera.name.encode()))
        blurred, (y, x) = cv2.GaussianBlur(image, (0, 0), 4), np.indices(image.shape[:2], np.float32)
        for across, down, size in rng.random((_DROPS, 3)).tolist():
            u, v, radius_px = across * x.shape[1], down * len(x), x.size**0.5 * (0.025 + 0.035 * size)
            near = np.s_[tuple(slice(max(int(m - 1.3 * radius_px), 0), int(m + 1.3 * radius_px)) for m in (v, u))]
            dx, dy = x[near] - u, y[near] - v
            seen = cv2.remap(blurred, u - 4 * dx, v - 4 * dy, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
            cover = (4 * (1.1 - np.hypot(dx, dy / 1.15) / radius_px)).clip(0, 1)[..., None]
            image[near] += 0.9 * cover * (seen - image[near])
        return image

    return light


def cluttered(share):
    """So many beams end on a particle, at the ranges and with the faint echoes of real snowfall."""

    def degraded(scan, lidar, rng):
        count = len(scan.beam)
        ranges_m = rng.lognormal(np.log(6.5), 0.4, count)
        weather = (rng.random(count) < share) & (ranges_m < np.linalg.norm(scan.points_m, axis=1) - 0.3)
        return with_echoes(scan, weather, ranges_m, rng.exponential(0.03, count).clip(0, 1)), weather

    return degraded
