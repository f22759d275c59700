"""Textures: a canvas to paint them on, and the store that the ray caster filters them from."""

from collections.abc import Callable, Hashable

import cv2
import numpy as np
from numpy.typing import ArrayLike

TEXEL_MAX = 65535


def noise(shape: tuple[int, ...], cells: tuple[int, int], seed: int, octaves: int = 1) -> np.ndarray:
    """Smooth noise of about unit spread that tiles, with so many bumps down and across."""
    rng, total = np.random.default_rng(seed), np.zeros(shape[:2], np.float32)
    for octave in range(octaves):
        rows, columns = (min(count << octave, size) for count, size in zip(cells, shape, strict=False))
        down, across = shape[0] // rows, shape[1] // columns
        bumps = np.pad(rng.standard_normal((rows, columns), np.float32), 2, "wrap")
        smooth = cv2.resize(bumps, None, fx=across, fy=down, interpolation=cv2.INTER_CUBIC)
        total += smooth[2 * down : -2 * down, 2 * across : -2 * across] * 0.62**octave
    return total


class Canvas:
    """Linear red, green and blue albedo, and how much is glass. Positions are metres right and up from `origin_m`."""

    def __init__(
        self, size_px: tuple[int, int], size_m: ArrayLike, colour: ArrayLike, origin_m: ArrayLike = (0, 0)
    ) -> None:
        self.pixels = np.zeros((size_px[1], size_px[0], 4), np.float32)  # both sizes are powers of two
        self.pixels[..., :3] = colour
        self._px_per_m, self._origin_m = np.divide(size_px, size_m), origin_m

    def _px(self, points_m: ArrayLike) -> np.ndarray:
        return np.subtract(points_m, self._origin_m) * self._px_per_m * (1, -1) + (0, len(self.pixels))

    def _blend(self, where: tuple[slice, slice], cover: np.ndarray, colour: ArrayLike, glass: float) -> None:
        self.pixels[where] += cover[..., None] * (np.append(np.full(3, colour), glass) - self.pixels[where])

    def rectangle(
        self,
        x_m: float,
        y_m: float,
        width_m: float,
        height_m: float,
        colour: ArrayLike,
        glass: float = 0,
        alpha: float = 1,
    ) -> None:
        corners_px = self._px([(x_m, y_m + height_m), (x_m + width_m, y_m)]).clip(0, self.pixels.shape[1::-1])
        spans, covers = [], []
        for low, high in corners_px.T[::-1]:
            edges = np.arange(int(low), np.ceil(high) + 1)
            spans.append(slice(int(edges[0]), int(edges[-1])))
            covers.append(np.diff(edges.clip(low, high)))
        self._blend((spans[0], spans[1]), np.outer(*covers) * alpha, colour, glass)

    def _stencil(self, mask: np.ndarray, colour: ArrayLike, glass: float) -> None:
        x, y, width, height = cv2.boundingRect(mask)
        where = slice(y, y + height), slice(x, x + width)
        self._blend(where, mask[where] / 255, colour, glass)

    def polygon(self, points_m: ArrayLike, colour: ArrayLike, glass: float = 0) -> None:
        mask = np.zeros(self.pixels.shape[:2], np.uint8)
        cv2.fillPoly(mask, [((self._px(points_m) - 0.5) * 16).astype(np.int32)], 255, cv2.LINE_AA, 4)
        self._stencil(mask, colour, glass)

    def disc(self, x_m: float, y_m: float, radius_m: float, colour: ArrayLike) -> None:
        angles = np.linspace(0, 2 * np.pi, 28)
        self.polygon(np.stack([np.cos(angles), np.sin(angles)], -1) * radius_m + (x_m, y_m), colour)

    def text(self, words: str, x_m: float, y_m: float, width_m: float, height_m: float, colour: ArrayLike) -> None:
        """Fill a rectangle with lettering."""
        letters = np.zeros((64, 48 * len(words)), np.uint8)
        cv2.putText(letters, words, (4, 50), cv2.FONT_HERSHEY_DUPLEX, 1.5, 255, 3, cv2.LINE_AA)
        x, y, width, height = cv2.boundingRect(letters)
        (left, top), (right, bottom) = self._px([(x_m, y_m + height_m), (x_m + width_m, y_m)]).round().astype(int)
        cover = cv2.resize(
            letters[y : y + height, x : x + width], (right - left, bottom - top), None, 0, 0, cv2.INTER_AREA
        )
        self._blend((slice(top, bottom), slice(left, right)), cover / 255, colour, 0)

    def shade(self, factor: np.ndarray) -> None:
        self.pixels[..., :3] *= factor[..., None]

    def mottle(self, strength: float, cells: tuple[int, int], seed: int, octaves: int = 1) -> None:
        self.shade(1 + strength * noise(self.pixels.shape, cells, seed, octaves))


def _halvings(picture: np.ndarray, axis: int) -> np.ndarray:
    """The picture followed by ever narrower copies along one axis: twice its size in all."""
    levels = [picture]
    while levels[-1].shape[axis] > 1:
        height, width = levels[-1].shape[:2]
        levels.append(cv2.resize(levels[-1], (width >> axis, height >> (1 - axis)), interpolation=cv2.INTER_LINEAR))
    return np.concatenate([*levels, levels[-1]], axis)


class Atlas:
    """Each texture is kept at every pair of halved width and height (a rip map), so that it stays sharp when
    seen at a slant."""

    def __init__(self) -> None:
        self._numbers: dict[Hashable, int] = {}
        self._maps: list[np.ndarray] = []

    def number(self, painter: Callable[..., Canvas], *arguments: Hashable) -> int:
        """The texture that `painter(*arguments)` gives, which is painted once."""
        if (painter, arguments) not in self._numbers:
            self._numbers[painter, arguments] = len(self._maps)
            picture = (painter(*arguments).pixels.clip(0, 1) * TEXEL_MAX).astype(np.uint16)
            self._maps.append(_halvings(_halvings(picture, 1), 0))
        return self._numbers[painter, arguments]

    def packed(self) -> tuple[np.ndarray, np.ndarray]:
        """All texels [N, 4], and for each texture its first texel and the log2 of its width and height."""
        starts = np.cumsum([0] + [levels.size // 4 for levels in self._maps[:-1]])
        log_sizes = np.log2([levels.shape[1::-1] for levels in self._maps]) - 1
        texels = np.concatenate([levels.reshape(-1, 4) for levels in self._maps])
        return texels, np.column_stack([starts, log_sizes]).astype(np.int64)
