"""How the log's own sensors departed from ideal ones. It is kept apart so that it stays out of the Gaussians."""

from dataclasses import dataclass

import numpy as np

from drivesim.scene.body import Body

NEUTRAL_EXPOSURE = np.array([1.0, 1.0, 1.0, 0.0, 0.0, 0.0])
PATTERN_UNIT = 1 / 64
RANGE_BINS = 16


@dataclass(frozen=True, eq=False)
class Exposure:
    """What a camera does to each sRGB channel: a gain and an offset over time, shading, and its mosaic's pattern."""

    times_s: np.ndarray  # [N]
    settings: np.ndarray  # [N, 6]: three gains, then three offsets
    shading: np.ndarray  # [3, strips]: a further gain from the left edge to the right, such as a lens's vignette
    pattern: np.ndarray | None = None  # int8 [4, 3, height, width], in PATTERN_UNITs: see formulas.pattern
    body: Body | None = None  # the car's own, drawn over the image

    @classmethod
    def ideal(cls) -> "Exposure":
        return cls(np.zeros(1), NEUTRAL_EXPOSURE[None], np.ones((3, 1)))

    def at(self, time_s: float) -> np.ndarray:
        return np.array([np.interp(time_s, self.times_s, column) for column in self.settings.T])


def strip_of_columns(strips: int, width_px: int) -> np.ndarray:
    return np.arange(width_px) * strips // width_px


def tone_table(sky: np.ndarray, setting: np.ndarray, shading: np.ndarray, width_px: int) -> np.ndarray:
    """float32 [9, width]: for each column of an image, the sky's colour, the gains and the offsets."""
    table = np.repeat(np.concatenate([sky, setting], dtype=np.float32)[:, None], width_px, 1)
    centres = (np.arange(width_px) + 0.5) * shading.shape[1] / width_px - 0.5
    table[3:6] *= [np.interp(centres, np.arange(len(gains)), gains) for gains in shading]
    return table


@dataclass(frozen=True, eq=False)
class LidarResponse:
    range_biases_m: np.ndarray  # [beams]: how much too far each beam measures
    intensity_gains: np.ndarray  # [beams, RANGE_BINS]
    intensity_offsets: np.ndarray  # [beams, RANGE_BINS]
    blocked: np.ndarray  # [beams, columns] bool: rays that the car's own body stops
    min_echo: float = 0.5  # a ray returns if its chance of doing so is above this

    @classmethod
    def ideal(cls, beams: int, columns: int) -> "LidarResponse":
        table = np.zeros((beams, RANGE_BINS), np.float32)
        return cls(np.zeros(beams), table + 1, table, np.zeros((beams, columns), bool))

    @staticmethod
    def cells(range_m: np.ndarray) -> np.ndarray:
        """Where each ray of a [beams, any] image falls in the flattened intensity tables: three bins to an octave."""
        bins = np.clip(3 * np.log2(np.maximum(range_m, 2.5) / 2.5), 0, RANGE_BINS - 1).astype(np.int32)
        return bins + RANGE_BINS * np.arange(len(range_m), dtype=np.int32)[:, None]

    def reported(self, intensity: np.ndarray, cells: np.ndarray) -> np.ndarray:
        return intensity * self.intensity_gains.take(cells) + self.intensity_offsets.take(cells)
