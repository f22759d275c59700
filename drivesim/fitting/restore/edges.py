"""How soft a photo's strongest edges are. A street has sharp ones in every direction, so what softens all is blur."""

from typing import NamedTuple

import cv2
import numpy as np

_FINE_PX, _COARSE_PX = 1.3, 3.0  # coarse enough for noise to matter little
_CELL_PX = 12
_STRONGEST = 0.2  # the share of the cells that count
_WIDEST_PX = 8.0


class Edges(NamedTuple):
    places_px: np.ndarray  # [N, 2]
    normals: np.ndarray  # [N, 2]
    widths_px: np.ndarray  # [N]: the standard deviation of the Gaussian that would make a step as soft


def strong_edges(grey: np.ndarray) -> Edges:
    """The steepest point of some cells. Smoothing takes more of a sharp edge's slope than of a soft one's."""

    def slopes(sigma_px: float) -> np.ndarray:
        smooth = cv2.GaussianBlur(grey, (0, 0), sigma_px)
        return np.stack([cv2.Sobel(smooth, -1, 1 - k, k, ksize=1) for k in (0, 1)])

    fine, coarse = slopes(_FINE_PX), slopes(_COARSE_PX)
    steepness, (rows, columns) = cv2.magnitude(*coarse), np.array(grey.shape) // _CELL_PX
    cells = steepness[: rows * _CELL_PX, : columns * _CELL_PX].reshape(rows, _CELL_PX, columns, _CELL_PX)
    cells = cells.swapaxes(1, 2).reshape(rows * columns, -1)
    chosen = np.argsort(-cells.max(1), kind="stable")[: int(_STRONGEST * len(cells))]
    y, x = _CELL_PX * np.array(np.divmod(chosen, columns)) + np.divmod(cells[chosen].argmax(1), _CELL_PX)
    normals = coarse[:, y, x].T / (steepness[y, x, None] + 1e-6)
    # Only a crest will do, and not the flank of an edge in the next cell.
    crest = steepness[y, x] > 1e-3
    for side in (-1, 1):
        dx, dy = side * np.rint(normals.T).astype(int)
        crest &= steepness[y, x] >= steepness[(y + dy).clip(0, len(grey) - 1), (x + dx).clip(0, grey.shape[1] - 1)]
    ratios2 = (np.vecdot(fine[:, y, x].T, normals) / (steepness[y, x] + 1e-6)) ** 2
    widths2_px2 = (_COARSE_PX**2 - _FINE_PX**2) / np.maximum(ratios2 - 1, 1e-3) - _FINE_PX**2
    return Edges(np.stack([x, y], 1)[crest] + 0.5, normals[crest], np.sqrt(widths2_px2.clip(0, _WIDEST_PX**2))[crest])
