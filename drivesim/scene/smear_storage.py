"""A Smear in a scene file."""

import numpy as np

from drivesim.scene.archive import BOOL, Reader, Writer
from drivesim.scene.smear import AXES, DEGREES, Smear


def write_smear(parts: Writer, folder: str, smear: Smear) -> None:
    parts.array(f"{folder}/paths", smear.paths)
    parts.array(f"{folder}/circle_rad", np.array([smear.circle_rad]))
    parts.array(f"{folder}/kind", np.array([smear.turns, smear.linear]), BOOL)


def read_smear(parts: Reader, folder: str, images: int) -> Smear | None:
    if not parts.has_array(f"{folder}/paths"):
        return None
    paths, (circle_rad,) = parts.array(f"{folder}/paths", images, DEGREES, AXES), parts.array(f"{folder}/circle_rad", 1)
    if abs(paths).max() > 1 or not 0 <= circle_rad <= 1:
        raise ValueError(f"{folder} blurs over more than a radian or a second, or has a negative circle")
    turns, linear = parts.array(f"{folder}/kind", 2, types=BOOL).tolist()
    return Smear(paths, turns, float(circle_rad), linear)
