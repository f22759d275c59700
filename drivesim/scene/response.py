"""How the log's own sensors departed from ideal ones. It is kept apart so that it stays out of the Gaussians."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from drivesim.compute import gpu
from drivesim.compute.jit import inline
from drivesim.scene.body import Body
from drivesim.scene.smear import Smear

NEUTRAL_EXPOSURE = np.array([1.0, 1.0, 1.0, 0.0, 0.0, 0.0])
NO_VEIL = np.zeros((1, 3, 1))
PATTERN_UNIT = 1 / 64
RANGE_BINS = 16
VEIL_BANDS, VEIL_STRIPS = 8, 48


@dataclass(frozen=True, eq=False)
class Exposure:
    """What a camera does to each sRGB channel: a gain and an offset over time, shading, and its mosaic's pattern."""

    times_s: np.ndarray  # [N]
    settings: np.ndarray  # [N, 6]: three gains, then three offsets
    shading: np.ndarray  # [3, strips]: a further gain from the left edge to the right, such as a lens's vignette
    pattern: np.ndarray | None = None  # int8 [4, 3, height, width], in PATTERN_UNITs: see formulas.pattern
    body: Body | None = None  # the car's own, drawn over the image
    veils: np.ndarray | None = None  # [N, bands, 3, strips]: further offsets, from glare in the lens
    smear: Smear | None = None  # the blur that reconstruction took out

    @classmethod
    def ideal(cls) -> Exposure:
        return cls(np.zeros(1), NEUTRAL_EXPOSURE[None], np.ones((3, 1)))

    def against(self, gains: ArrayLike) -> Exposure:
        """What gives the same images once the scene's colours have been multiplied by three gains."""
        return replace(self, settings=self.settings / np.append(gains, (1, 1, 1)))

    def at(self, time_s: float) -> np.ndarray:
        return np.array([np.interp(time_s, self.times_s, column) for column in self.settings.T])

    def veil_at(self, time_s: float) -> np.ndarray:
        if self.veils is None:
            return NO_VEIL
        whole, share = divmod(np.interp(time_s, self.times_s, np.arange(len(self.veils))), 1)
        return self.veils[int(whole)] * (1 - share) + self.veils[int(np.ceil(whole + share))] * share


def strip_of_columns(strips: int, width_px: int) -> np.ndarray:
    return np.arange(width_px) * strips // width_px


@gpu.linear
def _widened(strips: np.ndarray, width_px: int) -> np.ndarray:
    import cv2

    rows = strips.reshape(-1, strips.shape[-1]).astype(np.float32)
    return cv2.resize(rows, (width_px, len(rows))).reshape(*strips.shape[:-1], width_px)


def tone_table(
    sky: np.ndarray, setting: np.ndarray, shading: np.ndarray, width_px: int, veil: np.ndarray = NO_VEIL
) -> np.ndarray:
    """float32 [bands, 9, width]: for each band of rows and each column, the sky's colour, the gains and the offsets."""
    table = np.empty((len(veil), 9, width_px), np.float32, like=setting)
    table[:] = np.concatenate([sky, setting])[:, None]
    table[:, 3:6] *= _widened(shading, width_px)
    table[:, 6:] += _widened(veil, width_px)
    return table


@inline
def tone_of_row(table: np.ndarray, y: int, height_px: int, tone: np.ndarray) -> None:
    """Set the offsets in a copy of one band of a table to those of an image's row."""
    band = min(max((y + 0.5) * len(table) / height_px - 0.5, 0.0), len(table) - 1.0)
    above, below, share = table[int(band)], table[int(np.ceil(band))], np.float32(band % 1)
    for c in range(6, 9):
        for x in range(tone.shape[1]):
            tone[c, x] = above[c, x] + (below[c, x] - above[c, x]) * share


@dataclass(frozen=True, eq=False)
class LidarResponse:
    range_biases_m: np.ndarray  # [beams]: how much too far each beam measures
    intensity_gains: np.ndarray  # [beams, RANGE_BINS]
    intensity_offsets: np.ndarray  # [beams, RANGE_BINS]
    blocked: np.ndarray  # [beams, columns] bool: rays that the car's own body stops
    min_echo: float = 0.5  # a ray returns if its chance of doing so is above this

    @classmethod
    def ideal(cls, beams: int, columns: int) -> LidarResponse:
        table = np.zeros((beams, RANGE_BINS), np.float32)
        return cls(np.zeros(beams), table + 1, table, np.zeros((beams, columns), bool))

    @staticmethod
    def cells(range_m: np.ndarray) -> np.ndarray:
        """Where each ray of a [beams, any] image falls in the flattened intensity tables: three bins to an octave."""
        bins = np.clip(3 * np.log2(np.maximum(range_m, 2.5) / 2.5), 0, RANGE_BINS - 1).astype(np.int32)
        return bins + RANGE_BINS * np.arange(len(range_m), dtype=np.int32)[:, None]

    def reported(self, intensity: np.ndarray, cells: np.ndarray) -> np.ndarray:
        gains, offsets = (gpu.placed(table) for table in (self.intensity_gains, self.intensity_offsets))
        return intensity * gains.take(cells) + offsets.take(cells)
