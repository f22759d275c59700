"""Sets of Gaussians, stored as the kernels read them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from drivesim.compute import gpu
from drivesim.compute.jit import kernel
from drivesim.compute.simd import LANES
from drivesim.compute.threads import parallel_for
from drivesim.scene.deformation import Deformation, deformed

# The columns of every Gaussian, in its node's frame.
MEAN = slice(0, 3)  # m
LOG_SCALE = slice(3, 6)  # ln of standard deviations in m
QUATERNION = slice(6, 10)  # wxyz, of any length
OPACITY = 10  # logit
MAX_LOGIT = 6.5  # higher ones count as this, as nothing behind a fully opaque splat has a gradient
# Those that cameras see go on with:
COLOUR = slice(11, 14)  # sRGB; above 1 where the cameras saturated
SHEEN = slice(14, 23)  # first-degree spherical harmonics: three coefficients of red, then of green, then of blue
SEEN_FROM = slice(23, 26)  # the mean unit direction of the log's views of it; 0 if it is a guess
VISUAL_COLUMNS = 26
# Those that LiDARs see go on with:
INTENSITY = 11  # 0 to 1
ECHO = 12  # logit of the chance that a hit returns
SLOPES = slice(13, 15)  # how much those two rise from a grazing ray to one along the third axis
LIDAR_COLUMNS = 15
DEFORMED = (0, 1, 2, OPACITY)


@dataclass(frozen=True, eq=False)
class Gaussians:
    """Rows in groups of 16, with each column of a group side by side. The last row fills up the last group."""

    groups: np.ndarray  # [groups, columns, 16] float32
    count: int
    deformation: Deformation | None = None
    # Cameras blend them as if they were this much further off. Without it, road would be drawn over what stands on it.
    setback_m: float = 0.0

    @classmethod
    def from_rows(cls, rows: np.ndarray) -> Gaussians:
        """From [count, columns]. Drawing is quickest if rows that are near in space are near in order."""
        filled = np.concatenate([rows, np.repeat(rows[-1:], -len(rows) % LANES, 0)], dtype=np.float32)
        return cls(np.ascontiguousarray(filled.reshape(-1, LANES, rows.shape[1]).mT), len(rows))

    def with_rows(self, rows: np.ndarray) -> Gaussians:
        """Other Gaussians that deform and blend as these do."""
        return replace(self, groups=self.from_rows(rows).groups, count=len(rows))

    def rows(self) -> np.ndarray:
        """A copy, as [count, columns]."""
        return self.groups.mT.copy().reshape(-1, self.groups.shape[1])[: self.count]

    def take(self, indices: np.ndarray) -> Gaussians:
        filled = np.concatenate([indices, np.repeat(indices[-1:], -len(indices) % LANES)])
        groups = np.empty((len(filled) // LANES, *self.groups.shape[1:]), np.float32)
        parallel_for(_take, len(groups), self.groups, filled, groups, grain=512)
        return replace(self, groups=groups, count=len(indices))

    def at(self, time_s: float) -> Gaussians:
        return standing([self], time_s)[0]

    def column(self, index: int) -> np.ndarray:
        return self.groups[:, index].flatten()[: self.count]


def standing(sets: Sequence[Gaussians], time_s: float, chosen: Sequence[np.ndarray] = ()) -> list[Gaussians]:
    """As they stand at a time. If groups are `chosen` (int32) of each, the others may hold anything."""
    found, fields = [*sets], {k: own.deformation for k, own in enumerate(sets) if own.deformation}
    rests, picks = [gpu.resident(sets[k].groups) for k in fields], [chosen[k] if chosen else None for k in fields]
    for k, groups in zip(fields, deformed(rests, picks, [*fields.values()], time_s, DEFORMED), strict=True):
        found[k] = replace(sets[k], groups=groups, deformation=None)
    return found


@kernel
def _take(first: int, last: int, source: np.ndarray, indices: np.ndarray, target: np.ndarray) -> None:
    for index in range(first * LANES, last * LANES):
        for column in range(source.shape[1]):
            target[index // LANES, column, index % LANES] = source[
                indices[index] // LANES, column, indices[index] % LANES
            ]


def spatial_order(points_m: np.ndarray, cell_m: float = 1 / 32) -> np.ndarray:
    """Indices along a Z-order curve."""
    cells = ((points_m - points_m.min(0, initial=0)) / cell_m).astype(np.uint64) & np.uint64(2**21 - 1)
    for shift in (32, 16, 8, 4, 2):  # spread each coordinate's bits to every third place
        run = shift // 2
        mask = sum(1 << (bit // run * 3 * run + bit % run) for bit in range(21))
        cells = (cells | cells << np.uint64(shift)) & np.uint64(mask)
    return np.argsort(cells[:, 0] | cells[:, 1] << np.uint64(1) | cells[:, 2] << np.uint64(2), kind="stable")
