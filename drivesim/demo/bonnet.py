"""The ego's own bonnet, painted over the front camera's images."""

import cv2
import numpy as np

_PAINT = np.array([38, 62, 118])
_GLOSS = 0.06


def bonnet_cover(width_px: int, height_px: int) -> np.ndarray:
    """[height, width]: how much of each pixel the bonnet fills. It is highest in the middle and misses the corners."""
    across = (np.arange(width_px) + 0.5) / width_px * 2 - 1
    edge_px = height_px * (0.82 + 0.1 * across**2 + 0.14 * across**8)
    return np.clip(np.arange(1, height_px + 1)[:, None] - edge_px, 0, 1)


def over_bonnet(image: np.ndarray) -> np.ndarray:
    """Its paint has two creases, and faintly mirrors the street."""
    height_px, width_px = image.shape[:2]
    down, across = np.meshgrid(np.linspace(0, 1, height_px), np.linspace(-1, 1, width_px), indexing="ij")
    shade = 1.2 - 2.5 * (down - 0.82) + 0.35 * np.exp(-(((abs(across) - 2 * (down - 0.7)) / 0.03) ** 2))
    mirrored = cv2.GaussianBlur(image[::-1], (0, 0), width_px / 200)
    paint, cover = shade[..., None] * _PAINT + _GLOSS * mirrored, bonnet_cover(width_px, height_px)[..., None]
    return np.rint(image + cover * (paint - image)).clip(0, 255).astype(np.uint8)
