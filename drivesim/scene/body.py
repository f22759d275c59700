"""The ego vehicle's own body, as one of its cameras sees it."""

from dataclasses import dataclass, field

import numpy as np

from drivesim.compute import gpu


@dataclass(frozen=True, eq=False)
class Body:
    picture: np.ndarray  # uint8 [height, width, 4]: sRGB, then how much of each pixel the body covers
    _layers: dict[tuple[int, int], tuple[np.ndarray, np.ndarray]] = field(default_factory=dict, init=False, repr=False)

    def _layer(self, width_px: int, height_px: int) -> tuple[np.ndarray, np.ndarray]:
        """Colours and cover on a grid of any size, from the body's top row down."""
        import cv2

        if (size := (width_px, height_px)) not in self._layers:
            method = cv2.INTER_AREA if width_px < self.picture.shape[1] else cv2.INTER_LINEAR
            picture = cv2.resize(self.picture, size, interpolation=method)
            picture = picture[picture[..., 3].any(1).argmax() :]
            self._layers[size] = picture[..., :3].copy(), picture[..., 3] / np.float32(255)
        return self._layers[size]

    def draw(self, image: np.ndarray, observed: np.ndarray, brightness: float = 1.0) -> None:
        """Over an image, in place."""
        import cv2

        colours, cover = self._layer(*observed.shape[::-1])
        rows = slice(-len(cover), None)
        if gpu.on_device(image):
            colours, cover = gpu.resident(colours), gpu.resident(cover)
            image[rows] = np.rint(
                np.rint(colours * brightness) * cover[..., None] + image[rows] * (1 - cover[..., None])
            )
        else:
            image[rows] = cv2.blendLinear(cv2.convertScaleAbs(colours, alpha=brightness), image[rows], cover, 1 - cover)
        observed[rows] += cover * (1 - observed[rows])

    def hidden(self, width_px: int, height_px: int, margin_px: int = 1) -> np.ndarray:
        """bool [height, width]: the pixels that it touches, and those within a margin of them."""
        import cv2

        mask, cover = np.zeros((height_px, width_px), np.uint8), self._layer(width_px, height_px)[1]
        mask[-len(cover) :] = cover > 0
        return cv2.dilate(mask, np.ones((2 * margin_px + 1,) * 2, np.uint8)) > 0
