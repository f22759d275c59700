"""Finding snowflakes and rain streaks in an image: small, bright things that its neighbours, or the scene, lack."""

from collections.abc import Sequence
from functools import reduce

import cv2
import numpy as np

_FLOW_WIDTH_PX = 320
_WIDEST = 0.022  # of a particle, against the root of the image's area
_FAINTEST = 10  # levels by which a particle outshines what is behind it
_SPREAD = 0.0015  # likewise: over this, the errors of a fit average out and a particle does not
_PLAIN, _ROUGH = 5.0, 4.0  # a particle stands out by so many levels, and so many times the fit's errors the other way
_UNFLAGGED = 3.0  # times as much, where the images before and after gave no sign of one
_LEAST_TRUST = 0.1  # so that a bright detail that is in every photo is still learned
_NEAR = np.ones((3, 3), np.uint8)


def _reach(image: np.ndarray) -> np.ndarray:
    side_px = int(_WIDEST * (image.shape[0] * image.shape[1]) ** 0.5) // 2 * 2 + 3
    return np.ones((side_px, side_px), np.uint8)


def _carried(image: np.ndarray, others: Sequence[np.ndarray]) -> list[np.ndarray]:
    """The others, moved onto the image along the optical flow and given its brightness."""
    height, width = image.shape[:2]
    size_px = _FLOW_WIDTH_PX, max(round(_FLOW_WIDTH_PX * height / width), 64)

    def plain(image: np.ndarray) -> np.ndarray:
        grey = cv2.erode(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), np.ones((5, 5), np.uint8))  # or flakes lead the flow
        return cv2.equalizeHist(cv2.resize(grey, size_px, interpolation=cv2.INTER_AREA))

    finder, ours, carried = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST), plain(image), []
    finder.setFinestScale(0)
    rows, columns = np.indices((height, width), np.float32, sparse=True)
    for other in others:
        flow_px = finder.calc(ours, plain(other), np.empty(0)) * np.array([width, height], np.float32) / size_px
        across, down = cv2.split(cv2.resize(flow_px.astype(np.float32), (width, height)))
        moved = cv2.remap(other, across + columns, down + rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
        carried.append(cv2.convertScaleAbs(moved, alpha=cv2.mean(image)[1] / max(cv2.mean(moved)[1], 1)))
    return carried


def without_flakes(image: np.ndarray, others: Sequence[np.ndarray]) -> np.ndarray:
    """uint8 [height, width, 3]. Where a particle may be, a low guess of what it hides."""
    if not others:
        return image
    behind, surroundings = (
        reduce(cv2.min, _carried(image, others)),
        cv2.morphologyEx(image, cv2.MORPH_OPEN, _reach(image)),
    )
    excess = cv2.cvtColor(cv2.subtract(image, cv2.max(surroundings, cv2.dilate(behind, _NEAR))), cv2.COLOR_RGB2GRAY)
    found = cv2.dilate((excess > _FAINTEST).astype(np.uint8), np.ones((5, 5), np.uint8))
    return cv2.copyTo(cv2.min(image, cv2.max(surroundings, behind)), found, image.copy())


def trust(recorded: np.ndarray, low: np.ndarray, ours: np.ndarray) -> np.ndarray:
    """float32 [height, width], from 1 down to where a small patch of the photo outshines our picture.

    All three are uint8 planes, and `low` is from `without_flakes`.
    """
    excess: np.ndarray = np.subtract(recorded.sum(0, np.int16), ours.sum(0, np.int16), dtype=np.float32) / 3
    excess, reach = cv2.GaussianBlur(excess, (0, 0), _SPREAD * excess.size**0.5), _reach(excess)
    usual = _PLAIN + _ROUGH * cv2.blur(np.maximum(-excess, 0), reach.shape)
    excess = np.maximum(np.minimum(excess, cv2.morphologyEx(excess, cv2.MORPH_TOPHAT, reach)) / usual, 1)
    flagged = cv2.dilate(cv2.subtract(recorded[1], low[1]), _NEAR) > 3
    return np.where(flagged, np.maximum(2 - excess, _LEAST_TRUST), np.minimum(_UNFLAGGED / excess, 1))


def flake_share(image: np.ndarray, others: Sequence[np.ndarray]) -> tuple[float, float]:
    """How much more of the image is fleeting bright specks than dark ones, and how streaked they are, from 0 to 1.

    Leaves, noise and errors of the flow make about as many of the one as of the other, and unlike particles they
    leave some parts of the image alone.
    """

    def specks(grey: np.ndarray, beside: list[np.ndarray]) -> np.ndarray:
        surroundings = cv2.morphologyEx(grey, cv2.MORPH_OPEN, _reach(grey))
        return cv2.subtract(grey, cv2.max(surroundings, cv2.dilate(reduce(cv2.max, beside), _NEAR)))

    grey, *beside = (cv2.cvtColor(each, cv2.COLOR_RGB2GRAY) for each in (image, *_carried(image, others)))
    bright, dark = specks(grey, beside), specks(255 - grey, [255 - other for other in beside])
    slopes = np.array([cv2.Sobel(bright, cv2.CV_32F, k, 1 - k).ravel() for k in (0, 1)])
    weak, strong = np.linalg.eigvalsh(slopes @ slopes.T)
    excess = (bright > _FAINTEST).astype(np.float32) - (dark > _FAINTEST)
    return float(np.quantile(cv2.resize(excess, (8, 4), interpolation=cv2.INTER_AREA), 0.3)), float(
        1 - weak / (strong + 1)
    )
