"""Reading motion blur off a photo alone.

Smearing along a line puts evenly spaced zeros into a patch's spectrum. Its cepstrum then has a ridge along the line
that ends in a trough at the line's length. That line is the shake plus the exposure times the patch's own flow, so laid
over each other for the right exposure, the troughs of all patches meet at the shake.
"""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from drivesim.compute.formula import ramp
from drivesim.fitting.evidence import Evidence, Photo
from drivesim.fitting.seeding.depth import lidar_depth
from drivesim.render.smear import flows_px_s, shake_fields
from drivesim.scene.smear import AXES, TIME
from drivesim.sensors.camera import Camera

_PATCH_PX, _PATCHES, _FEWEST_PATCHES = 64, 64, 8
_REACH_PX = _PATCH_PX // 2 - 2  # the longest line
_SHORTEST_PX = 3.5, 9.0  # nearer to its middle, a cepstrum shows the lens and the scene
_FLOOR = 100.0  # of a spectrum: about the power of rounding to bytes
_FAR_M = 50.0
_LAGS_PX = np.arange(_PATCH_PX) - _PATCH_PX // 2
_RADII = np.hypot(*np.meshgrid(fft.rfftfreq(_PATCH_PX), fft.fftfreq(_PATCH_PX))).ravel() * _PATCH_PX
_RINGS = np.maximum(1 - abs(_RADII - np.arange(_RADII.max())[:, None]), 0, dtype=np.float32)


class Patches(NamedTuple):
    middles_px: np.ndarray  # [N, 2]
    marks: (
        np.ndarray
    )  # [N, side, side, 2]: for each lag, the depth of a trough there and the height of a ridge up to it
    fields: np.ndarray  # [2, N, 2, AXES]: as `tile_fields`, for shake that shifts and for shake that turns
    focal_px: np.ndarray  # [2]


class Trough(NamedTuple):
    sweep: np.ndarray  # [AXES]: the whole way along each axis of a path
    depth: float
    contrast: float  # its depth in standard deviations of what lies around it


def patches(evidence: Evidence, photo: Photo, camera: Camera, grey: np.ndarray) -> Patches | None:
    """The richest of a photo's brightness, which `camera` fits. None if it has too few."""
    size, hop = np.array([camera.width_px, camera.height_px]), _PATCH_PX // 2
    if np.prod(np.maximum(size // hop - 1, 0)) < _FEWEST_PATCHES:
        return None
    smooth = cv2.GaussianBlur(grey, (0, 0), 2)
    detail = abs(smooth - cv2.blur(smooth, (11, 11)))
    wealth = sliding_window_view(detail, (_PATCH_PX, _PATCH_PX))[::hop, ::hop, 8:-8:4, 8:-8:4].mean((2, 3))
    if photo.body:
        wealth *= ~photo.body.hidden(*size.tolist())[_PATCH_PX - 1 :: hop, hop::hop][:, : wealth.shape[1]]
    rows, columns = np.unravel_index(np.argsort(-wealth, None, "stable")[:_PATCHES], wealth.shape)
    middles_px = hop * (np.stack([columns, rows], 1) + 1.0)
    fields = np.stack([shake_fields(camera, middles_px, turns) for turns in (False, True)])
    rays = camera.unproject(middles_px)
    points_m = rays / _inverse_depths(evidence, photo, rays, middles_px / size, _PATCH_PX / size)[:, None]
    tracks = [evidence.tracks[index] for index in evidence.present(photo.time_s)]
    fields[..., TIME] = flows_px_s(camera, points_m, evidence.recording.ego, tracks, photo.time_s)
    # Flattening the spectrum first keeps its strong low frequencies from leaking into the zeros.
    cuts = sliding_window_view(grey - smooth, (_PATCH_PX, _PATCH_PX))[hop * rows, hop * columns]
    return Patches(middles_px, _marks(cuts), fields, np.array([camera.fx_px, camera.fy_px]))


def _inverse_depths(
    evidence: Evidence, photo: Photo, rays: np.ndarray, middles: np.ndarray, extent: np.ndarray
) -> np.ndarray:
    """The mean of the returns in each patch, or else that of level ground. Places are shares of the photo's size."""
    size = np.ceil(10 / extent).astype(int).tolist()
    returns = lidar_depth(evidence, photo, photo.camera.resized(*size), sweeps=1)
    columns, rows = (middles * size).astype(int).T
    total, share = (cv2.blur(plane, (7, 7))[rows, columns] for plane in (returns, np.sign(returns)))
    mount = photo.camera.ego_from_sensor
    ground = np.maximum(-(rays @ mount[2, :3]) / max(mount[2, 3], 0.3), 1 / _FAR_M)
    return np.where(share > 0.1, total / np.maximum(share, 0.1), ground)


def _marks(cuts: np.ndarray) -> np.ndarray:
    taper = np.sin(np.pi * (np.arange(_PATCH_PX, dtype=np.float32) + 0.5) / _PATCH_PX)
    spectra = fft.rfft2(cuts * np.outer(taper, taper))
    levels = np.log(spectra.real**2 + spectra.imag**2 + np.float32(_FLOOR))
    # What is alike in all directions is the lens, the noise and that flattening.
    levels -= (_RINGS @ levels.mean(0).ravel() / _RINGS.sum(1) @ _RINGS).reshape(levels.shape[1:])
    cepstra = fft.fftshift(fft.irfft2(levels), (1, 2))

    def at(share: float) -> np.ndarray:
        """Smoothed, and read at a share of each lag."""
        weights = np.exp(-0.5 * (np.subtract.outer(share * _LAGS_PX, _LAGS_PX) / 0.8) ** 2, dtype=np.float32)
        weights /= weights.sum(1, keepdims=True)
        return weights @ cepstra @ weights.T

    far_enough = ramp(np.hypot(_LAGS_PX, _LAGS_PX[:, None]), *_SHORTEST_PX).astype(np.float32)
    return np.stack([-at(1) * far_enough, (at(0.5) + at(0.7)) * far_enough], -1)


def trough(found: Patches, exposure_s: float, turns: bool) -> Trough:
    """The likeliest shake for an exposure."""
    side, fields = 2 * _REACH_PX + 1, found.fields[int(turns)]
    per_px, pooled = fields[..., :2] / found.focal_px, np.zeros((side, side, 2), np.float32)
    starts_px = _PATCH_PX // 2 + exposure_s * fields[..., TIME] - _REACH_PX * per_px.sum(-1)
    for marks, warp in zip(found.marks, np.dstack([per_px, starts_px]), strict=True):
        pooled += cv2.warpAffine(marks, warp, (side, side), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
    depths = pooled.min(2)  # a street's own straight edges make ridges, but none that ends in a trough
    y, x = np.add(np.unravel_index(depths[1:-1, 1:-1].argmax(), (side - 2, side - 2)), 1)
    place_px = np.array([x + _vertex(*pooled[y, x - 1 : x + 2, 0]), y + _vertex(*pooled[y - 1 : y + 2, x, 0])])
    sweep, depth = np.zeros(AXES), float(depths[y, x])
    sweep[:2], sweep[TIME] = (place_px - _REACH_PX) / found.focal_px, exposure_s
    return Trough(sweep, depth / len(fields), depth / (1.48 * float(np.median(abs(pooled[..., 0]))) + 1e-3))


def _vertex(before: float, middle: float, after: float) -> float:
    return float(np.clip((after - before) / (2 * max(2 * middle - before - after, 1e-9)), -1, 1))
