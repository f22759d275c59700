"""Which pixels are an actor's own."""

import numpy as np

from drivesim.scene.gaussians import COLOUR, MEAN, OPACITY, Gaussians
from drivesim.scene.graph import Actor

_SOLE_M, _SILL_M = 0.1, 0.25  # above the floor of the box
_LOW_MARGIN_M, _MARGIN_M = 0.05, 0.25  # around the box, below and above the sill
_DARK, _FIRMER = 0.25, 2.0  # in sRGB, and in opacity's logit
_SPECK = 0.02  # of the largest piece of a mask


def body_of(actor: Actor, time_s: float) -> Gaussians:
    """Without the shadow that it carries, or the bits of road that were fitted with it.

    Those are made clear and not taken out, so that each Gaussian keeps its number.
    """
    body = actor.node.visual.at(time_s)
    groups, half_m = body.groups.copy(), np.divide(actor.track.size_m, 2)
    outside_m = (abs(groups[:, MEAN]) - half_m[:, None]).max(1)
    height_m = groups[:, MEAN][:, 2] + half_m[2]
    low = height_m < _SILL_M
    shadow = low & (groups[:, COLOUR] == 0).all(1)
    road = (height_m < min(_SOLE_M, half_m[2] / 2)) | (outside_m > np.where(low, _LOW_MARGIN_M, _MARGIN_M))
    # In front of its own shadow, a dark flank looks right even when it is half clear, and is fitted so.
    flank = ~low & (height_m < half_m[2]) & (outside_m < _LOW_MARGIN_M)
    groups[:, OPACITY][flank & (groups[:, COLOUR].max(1) < _DARK)] += _FIRMER
    groups[:, OPACITY][shadow | road] = -30
    return Gaussians(groups, body.count)


def window(mask: np.ndarray) -> tuple[slice, slice]:
    """The rows and columns of a mask that is not empty."""
    rows = np.flatnonzero(mask.any(1))
    columns = np.flatnonzero(mask[rows[0] : rows[-1] + 1].any(0))
    return slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)


def specks(whole: np.ndarray) -> np.ndarray:
    """The small pieces that lie apart from a silhouette. One stray Gaussian would stretch its 2D box."""
    import cv2

    found, part = np.zeros_like(whole), window(whole)
    pieces: np.ndarray = cv2.connectedComponents(whole[part].astype(np.uint8))[1]
    areas = np.bincount(pieces[whole[part]])
    found[part] = whole[part] & (areas < _SPECK * areas.max())[pieces]
    return found
