"""How one image differs from another. All images are uint8 [height, width, 3]."""

from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np

from drivesim.evaluate.scores import Scores
from drivesim.geometry.boxes import CORNERS, Track
from drivesim.geometry.poses import invert, transform
from drivesim.sensors.camera import Camera

_WINDOW_PX, _SIGMA_PX = 11, 1.5
_BORDER_PX = _WINDOW_PX // 2
_FLOW_MIN_PX = 64  # OpenCV's flow needs room for its pyramid
_ROUND_TRIP_PX = 1.0


@dataclass(frozen=True, eq=False)
class ErrorMaps:
    """By pixel, averaged over the channels, for values from 0 to 1."""

    squared: np.ndarray
    ssim: np.ndarray  # NaN where the window leaves the image

    @classmethod
    def between(cls, real: np.ndarray, drawn: np.ndarray) -> ErrorMaps:
        """SSIM as Wang et al. (2004) define it: a Gaussian window, and population variances."""

        def local(values: np.ndarray) -> np.ndarray:
            return cv2.GaussianBlur(values, (_WINDOW_PX, _WINDOW_PX), _SIGMA_PX)

        # In the sum and the difference, variances do not cancel, so float32 is enough.
        a, b = real / np.float32(255), drawn / np.float32(255)
        total, error = a + b - 1, a - b
        squared, mean_total, mean_error2 = error * error, local(total), local(error) ** 2
        var_total, var_error = local(total * total) - mean_total**2, local(squared) - mean_error2
        light, structure = (mean_total + 1) ** 2 + 2 * 0.01**2, var_total + 2 * 0.03**2
        similarity = (light - mean_error2) * (structure - var_error) / ((light + mean_error2) * (structure + var_error))
        ssim, inner = np.full(a.shape[:2], np.nan, np.float32), (slice(_BORDER_PX, -_BORDER_PX),) * 2
        thirds = np.full((1, 3), 1 / 3)
        ssim[inner] = cv2.transform(similarity, thirds)[inner]
        return cls(cv2.transform(squared, thirds), ssim)

    def scores(self, mask: np.ndarray | None = None) -> Scores:
        squared, ssim = (values.ravel() if mask is None else values[mask] for values in (self.squared, self.ssim))
        scores = {"psnr_db": -10 * np.log10(max(squared.mean(dtype=float), 1e-10))} if len(squared) else {}
        if len(ssim := ssim[~np.isnan(ssim)]):
            scores["ssim"] = ssim.mean(dtype=float)
        return scores


def in_boxes(camera: Camera, world_from_camera: np.ndarray, tracks: Iterable[Track], time_s: float) -> np.ndarray:
    """The pixels whose rays meet a box, be it hidden or partly behind the camera."""
    mask = np.zeros((camera.height_px, camera.width_px), bool)
    for track in tracks:
        box_from_camera = invert(track.path.at(time_s)) @ world_from_camera
        corners_m = transform(invert(box_from_camera), CORNERS * track.size_m)
        first, last = np.array([(0, 0), (camera.width_px, camera.height_px)])
        if corners_m[:, 2].max() <= 0:
            continue
        if corners_m[:, 2].min() > 0.01:
            corners_px = camera.project(corners_m)[0].clip(first, last)
            first, last = np.floor(corners_px.min(0)).astype(int), np.ceil(corners_px.max(0)).astype(int)
        u_px, v_px = np.arange(first[0], last[0]) + 0.5, np.arange(first[1], last[1])[:, None] + 0.5
        x, y = (u_px - camera.cx_px) / camera.fx_px, (v_px - camera.cy_px) / camera.fy_px
        enter_m, leave_m = np.array(0.0), np.array(np.inf)
        for (by_x, by_y, by_z, origin_m), size_m in zip(box_from_camera[:3], track.size_m, strict=True):
            with np.errstate(divide="ignore", invalid="ignore"):
                faces_m = [(side * size_m - origin_m) / (by_x * x + by_y * y + by_z) for side in (-0.5, 0.5)]
            enter_m, leave_m = np.maximum(enter_m, np.minimum(*faces_m)), np.minimum(leave_m, np.maximum(*faces_m))
        mask[first[1] : last[1], first[0] : last[0]] |= enter_m < leave_m
    return mask


def flicker(real: np.ndarray, drawn: np.ndarray, other_real: np.ndarray, other_drawn: np.ndarray) -> Scores:
    """The RMS change in a surface point's error from one frame to another. An error that stays put is no flicker.

    Points are followed by optical flow between the real images, so every scene is judged on the same pixels.
    """
    (height_px, width_px), flow = real.shape[:2], cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    padding = [(0, max(_FLOW_MIN_PX - size_px, 0)) for size_px in real.shape[:2]]
    greys = [np.pad(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), padding, "edge") for image in (real, other_real)]
    there_px, back_px = (flow.calc(a, b, np.empty(0))[:height_px, :width_px] for a, b in (greys, greys[::-1]))
    u_px = there_px[..., 0] + np.arange(width_px, dtype=np.float32)
    v_px = there_px[..., 1] + np.arange(height_px, dtype=np.float32)[:, None]

    def carried(values: np.ndarray) -> np.ndarray:
        return cv2.remap(values, u_px, v_px, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)

    followed = np.linalg.norm(there_px + carried(back_px), axis=2) < _ROUND_TRIP_PX  # else hidden, or lost
    followed &= (u_px > -0.5) & (u_px < width_px - 0.5) & (v_px > -0.5) & (v_px < height_px - 0.5)
    change = (drawn.astype(np.float32) - real - carried(other_drawn.astype(np.float32) - other_real))[followed]
    return {"flicker_levels": np.sqrt(np.mean(change**2, dtype=float))} if len(change) else {}
