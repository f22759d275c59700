"""The loss of one image and its gradient, in three passes over the pixels.

It is a robust colour error, the structural dissimilarity of brightness, and the error in log depth where that is known.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from drivesim.compute import gpu
from drivesim.compute.buffers import scratch
from drivesim.compute.formula import Value, Values, detach, dot, pull_back
from drivesim.compute.jit import kernel
from drivesim.compute.lanewise import add_planes, lanewise
from drivesim.compute.simd import LANES, plane_reader, write_planes
from drivesim.compute.threads import parallel_for, parallel_map
from drivesim.render.formulas.camera import develop
from drivesim.scene.response import VEIL_BANDS, tone_of_row

MIN_WIDTH_PX = LANES
RADIUS = 3
_WINDOW = np.exp(-0.5 * (np.arange(-RADIUS, RADIUS + 1) / 1.5) ** 2)
_TAPS = (_WINDOW / _WINDOW.sum()).tolist()
_LANE = np.arange(LANES, dtype=np.float32)
_DEPTH_CODES_M = 30_000  # a code is 1 + this / depth; so 1 is the sky, and 0 is left for unknown
_GLARE_STEP = 0.08  # larger errors are those of edges and not of glare
_FAR_M = 100.0  # depths beyond this count as much alike
_read_1, _read_3, _read_4, _read_9, _read_window = map(plane_reader, (1, 3, 4, 9, len(_TAPS)))


class Weights(NamedTuple):
    colour: float
    knee: float  # colour errors count squared below this, and in proportion above it
    structure: float
    depth: float
    sky: float


class Pulls(NamedTuple):
    """Gradients of the loss, summed and not averaged over pixels."""

    by_image: np.ndarray
    by_alpha: np.ndarray
    by_tone: np.ndarray  # [6, width]: of the gains and offsets
    errors: np.ndarray  # [bands, 3, width]: the mean in each band of rows, with large ones cut down


def depth_codes(inverse_depth: np.ndarray, sky: np.ndarray) -> np.ndarray:
    """From inverse depth in 1/m, which is 0 where unknown."""
    return np.where(inverse_depth > 0, np.clip(1 + inverse_depth * _DEPTH_CODES_M, 2, 65535), sky).astype(np.uint16)


def _colours(drawn: Values, alpha: Value, photo: Values, tone: Values) -> tuple[Values, Values]:
    """Ours and the photo's. Where the sensor saturated, any colour at least as bright is right."""
    ours = [develop(drawn[c], alpha, tone[c], tone[3 + c], tone[6 + c]) for c in range(3)]
    ours = [np.where(code > 254.5, np.minimum(value, 1.0), value) for value, code in zip(ours, photo, strict=True)]
    return ours, [code * (1 / 255) for code in photo]


@lanewise
def brightness(drawn: Values, alpha: Values, photo: Values, tone: Values) -> Values:
    return tuple(dot(colour, (1 / 3,) * 3) for colour in _colours(drawn, alpha[0], photo, tone))


@lanewise
def blur(window: Values) -> Values:
    return (dot(_TAPS, window),)


@lanewise
def moments(x: Values, y: Values) -> Values:
    squares = [a * a + b * b for a, b in zip(x, y, strict=True)]
    return dot(_TAPS, x), dot(_TAPS, squares), dot(_TAPS, [a * b for a, b in zip(x, y, strict=True)]), dot(_TAPS, y)


@lanewise
def dissimilarity_pulls(*windows: Values) -> Values:
    x, squares, product, y = (dot(_TAPS, window) for window in windows)
    both, each = 2 * x * y, x * x + y * y
    similarity = (both + 1e-4) * (2 * product - both + 9e-4) / ((each + 1e-4) * (squares - each + 9e-4))
    return pull_back((similarity,), (-1.0,), (x, squares, product))


@lanewise
def pixel_pulls(pixel: Values, structure: Values, tone: Values, weights: Values, lane: Values, skip: Value) -> Values:
    (drawn, (alpha,), photo, (code,)), weight = pixel, Weights(*weights)
    ours, theirs = _colours(drawn, alpha, photo, tone)
    errors = [a - b for a, b in zip(ours, theirs, strict=True)]
    squared = dot(errors, errors) * (1 / 3)
    by_mean, by_squares, by_product = (dot(_TAPS, window) for window in structure)
    x, y = dot(ours, (1 / 3,) * 3), dot(theirs, (1 / 3,) * 3)
    ratio = (np.maximum(drawn[3], 0.0) + 1 / _FAR_M) / ((code - 1) * (1 / _DEPTH_CODES_M) + 1 / _FAR_M)
    depth_weight = np.where(code > 1.5, weight.depth, np.where(code > 0.5, weight.sky, 0.0))
    loss = weight.colour * np.sqrt(squared + weight.knee**2) + depth_weight * np.sqrt(np.log2(ratio) ** 2 + 1e-3)
    loss += weight.structure * x * detach(by_mean + 2 * x * by_squares + y * by_product)
    gradients = pull_back((loss,), (1.0,), (*drawn, alpha, *tone[3:]))
    sums = *gradients[5:], *(np.clip(error, -_GLARE_STEP, _GLARE_STEP) for error in errors)
    return gradients[:4], gradients[4:5], [np.where(lane[0] >= skip, part, 0.0) for part in sums]


@kernel
def _brightness_rows(
    first: int, last: int, pixels: tuple[np.ndarray, ...], table: np.ndarray, padded: np.ndarray
) -> None:
    image, alpha, photo, _ = pixels
    width, tone = alpha.shape[1], table[0].copy()
    for y in range(first, last):
        tone_of_row(table, y, len(alpha), tone)
        for start in range(0, width, LANES):
            x = min(start, width - LANES)  # the last run overlaps the one before it
            at = y * width + x
            pair = brightness(
                _read_3(image, at, alpha.size),
                _read_1(alpha, at, 0),
                _read_3(photo, at, alpha.size),
                _read_9(tone, x, width),
            )
            write_planes(padded, (y + RADIUS) * padded.shape[2] + RADIUS + x, padded[0].size, pair)


@kernel
def _structure_rows(first: int, last: int, width: int, padded: np.ndarray) -> None:
    pitch, plane, line = padded.shape[2], padded[0].size, np.empty((4, padded.shape[2]), np.float32)
    for y in range(first, last):
        for x in range(0, pitch, LANES):
            at = y * pitch + x
            write_planes(
                line, x, pitch, moments(_read_window(padded, at, pitch), _read_window(padded, plane + at, pitch))
            )
        for start in range(0, width, LANES):
            x = min(start, width - LANES)
            pulls = dissimilarity_pulls(
                _read_window(line, x, 1),
                _read_window(line, pitch + x, 1),
                _read_window(line, 2 * pitch + x, 1),
                _read_window(line, 3 * pitch + x, 1),
            )
            write_planes(padded, 2 * plane + (y + RADIUS) * pitch + RADIUS + x, plane, pulls)


@kernel
def _pull_rows(
    first: int,
    last: int,
    pixels: tuple[np.ndarray, ...],
    table: np.ndarray,
    weights: tuple[float, ...],
    padded: np.ndarray,
    pulls: np.ndarray,
) -> np.ndarray:
    image, alpha, photo, codes = pixels
    pitch, plane, line = padded.shape[2], padded[0].size, np.empty((3, padded.shape[2]), np.float32)
    width, size, by_column = alpha.shape[1], alpha.size, np.zeros((9, alpha.shape[1]), np.float32)
    tone = table[0].copy()
    for y in range(first, last):
        tone_of_row(table, y, len(alpha), tone)
        for k in range(3):
            for x in range(0, pitch, LANES):
                write_planes(line, k * pitch + x, 0, blur(_read_window(padded, (2 + k) * plane + y * pitch + x, pitch)))
        for start in range(0, width, LANES):
            x = min(start, width - LANES)
            at = y * width + x
            pixel = _read_4(image, at, size), _read_1(alpha, at, 0), _read_3(photo, at, size), _read_1(codes, at, 0)
            structure = _read_window(line, x, 1), _read_window(line, pitch + x, 1), _read_window(line, 2 * pitch + x, 1)
            by_image, by_alpha, sums = pixel_pulls(
                pixel, structure, _read_9(tone, x, width), weights, _read_1(_LANE, 0, 0), start - x
            )
            write_planes(pulls, at, size, by_image)
            write_planes(pulls, 4 * size + at, 0, by_alpha)
            write_planes(by_column, x, width, add_planes(_read_9(by_column, x, width), sums))
    return by_column


def image_pulls(
    image: np.ndarray, alpha: np.ndarray, photo: np.ndarray, codes: np.ndarray, tone: np.ndarray, weights: Weights
) -> Pulls:
    """`image` is [4, height, width] as drawn, `photo` uint8 [3, height, width], and `codes` from `depth_codes`."""
    edges = (np.arange(VEIL_BANDS + 1) * len(alpha) // VEIL_BANDS).tolist()
    pulls, by_band = _banded_pulls(image, alpha, photo, codes, tone, weights, edges)
    sums, errors = by_band.sum(0), by_band[:, 6:] * (VEIL_BANDS / len(alpha))
    return Pulls(pulls[:4], pulls[4], sums[:6], errors)


@gpu.twin("drivesim.fitting.gpu.twins")
def _banded_pulls(
    image: np.ndarray,
    alpha: np.ndarray,
    photo: np.ndarray,
    codes: np.ndarray,
    tone: np.ndarray,
    weights: Weights,
    edges: list[int],
) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's pulls, and the other sums by band of rows and by column."""
    height, width = alpha.shape
    padded = scratch((5, height + 2 * RADIUS, -(-(width + 2 * RADIUS) // LANES) * LANES))
    padded[:, :RADIUS] = padded[:, -RADIUS:] = padded[..., :RADIUS] = padded[..., width + RADIUS :] = 0
    pixels, pulls = (image, alpha, photo, codes), scratch((5, height, width))
    parallel_for(_brightness_rows, height, pixels, tone, padded, grain=90)
    parallel_for(_structure_rows, height, width, padded, grain=90)
    arguments = pixels, tone, tuple(map(float, weights)), padded, pulls
    return pulls, np.array(parallel_map(lambda band: _pull_rows(band[0], band[1], *arguments), pairwise(edges)))
