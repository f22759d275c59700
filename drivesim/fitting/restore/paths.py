"""Refining each photo's path of shake against the scene as it stands, by Gauss-Newton."""

from dataclasses import replace

import cv2
import numpy as np

from drivesim.render.spreading import TILE_PX
from drivesim.scene.smear import SWEEP, TIME, Smear, instants

_WINDOWS, _CANDIDATES, _INSTANTS = 80, 320, 12
_WINDOW_PX = np.stack(np.meshgrid(np.arange(0, 24, 3), np.arange(0, 24, 3)), -1).reshape(-1, 2)
_NOISE = 0.01  # of an sRGB value
_ALIKE = 16  # pixels of a window that count as one measurement
_PACE = 0.5
# How far each coefficient is expected to be from its first estimate. Time counts at a flow of a radian a second.
_SPREADS_PX = np.array([[0.5, 0.5, 0.5, 1e-3], [1.0, 1.0, 1.0, 1.0], [0.7, 0.7, 0.3, 1e-3], [0.3, 0.3, 0.1, 1e-3]])
_DOUBT = 4.0  # so many times as far, for a sweep that the photo alone did not show well


class PathFit:
    """For one camera. `trusted` marks the photos whose first sweep was plain to see."""

    def __init__(self, first: Smear, focal_px: float, trusted: np.ndarray) -> None:
        self.smear, self.focal_px = replace(first, paths=first.paths.copy()), focal_px
        self._firsts, self._trusted, self._rng = first.paths, trusted, np.random.default_rng(0)

    def step(self, index: int, sharp: np.ndarray, blurred: np.ndarray, photo: np.ndarray, fields: np.ndarray) -> None:
        """From planes [3 or more, height, width], and the `tile_fields` that they were blurred by."""
        paths = self.smear.paths
        if not paths[index].any() or min(photo.shape[1:]) <= _WINDOW_PX.max():
            return
        hessian, gradient = _equations(sharp, blurred, photo, fields, paths[index], self._rng)
        expected, stiffness = self._firsts[index].copy(), (self.focal_px / _SPREADS_PX) ** 2
        expected[SWEEP, TIME] = self.smear.exposure_s / 2
        stiffness[SWEEP, :2] /= 1 if self._trusted[index] else _DOUBT**2
        gradient += (stiffness * (paths[index] - expected)).ravel()
        paths[index] -= _PACE * np.linalg.solve(hessian + np.diag(stiffness.ravel()), gradient).reshape(expected.shape)
        # Or the scene could drift against all photos, or keep some of their blur for its own.
        paths[:, 0] -= paths[:, 0].mean(0)
        first, now = (np.linalg.norm(some[self._trusted, SWEEP, :2]) for some in (self._firsts, paths))
        paths[self._trusted, SWEEP, :2] *= first / now if 0 < now < first else 1


def _equations(
    sharp: np.ndarray,
    blurred: np.ndarray,
    photo: np.ndarray,
    fields: np.ndarray,
    path: np.ndarray,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """The Hessian and the gradient by a path's coefficients, from some rich windows.

    Each window has its own gain and offset. That takes up fog and exposure. It also hides that an unfinished scene has
    too little contrast, which a shorter path would make up for.
    """
    height, width = photo.shape[1:]
    corners = rng.integers(0, np.subtract((width, height), _WINDOW_PX.max()), (_CANDIDATES, 1, 2))
    x, y = np.moveaxis(corners + _WINDOW_PX, -1, 0)
    richest = np.argsort(-blurred[1, y[:, ::3], x[:, ::3]].var(1))[:_WINDOWS]
    x, y = x[richest], y[richest]
    ours, theirs = blurred[:3, y, x].mean(0), photo[:, y, x].mean(0, np.float32) / 255

    fields, when = fields[y // TILE_PX[1], x // TILE_PX[0]].reshape(x.size, 2, -1), instants(_INSTANTS)
    offsets_px = (fields.reshape(2 * x.size, -1) @ (when @ path).T.astype(np.float32)).reshape(x.size, 2, -1)
    u, v = (offsets_px[:, k] + start.reshape(-1, 1).astype(np.float32) for k, start in enumerate((x, y)))
    grey = cv2.add(cv2.add(sharp[0], sharp[1]), sharp[2])
    slopes = [
        cv2.remap(cv2.Sobel(grey, -1, 1 - k, k, ksize=1), u, v, cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT) @ when
        for k in (0, 1)
    ]
    jacobian = (np.stack(slopes, 2) @ fields).reshape(*x.shape, -1) / (6 * _INSTANTS)

    ours, theirs, jacobian = (part - part.mean(1, keepdims=True) for part in (ours, theirs, jacobian))
    lengths = np.linalg.norm(ours, axis=1, keepdims=True) + 1e-6
    units = ours / lengths
    gains = np.vecdot(units, theirs)[:, None] / lengths
    errors = gains * ours - theirs
    jacobian -= units[..., None] * (units[:, None] @ jacobian)
    weights = 1 / np.sqrt(_ALIKE * ((errors**2).mean(1, keepdims=True) + _NOISE**2))
    jacobian = (jacobian * (gains.clip(0) * weights)[..., None]).reshape(x.size, -1)
    return jacobian.T @ jacobian, jacobian.T @ (errors * weights).ravel()
