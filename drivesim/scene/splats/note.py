"""What a list of Gaussians cannot say by itself. It is one comment in a PLY header, which other programs skip."""

import re
import zlib
from typing import Self

import numpy as np
from pydantic import BaseModel, ConfigDict, NonNegativeFloat, NonNegativeInt, PositiveFloat, ValidationError

from drivesim.scene.gaussians import MEAN

_MAX_HEADER = 2**12


class _Record(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, frozen=True)


class Layers(_Record):
    """The file starts with the sky's Gaussians, and goes on with the ground's."""

    sky: NonNegativeInt
    ground: NonNegativeInt
    setback_m: NonNegativeFloat
    sky_colour: tuple[float, float, float]
    dome_centre_m: tuple[float, float, float]  # in the file's axes
    dome_scale: PositiveFloat


class Box(_Record):
    """The file holds one actor, whose box is centred on the origin."""

    size_m: tuple[PositiveFloat, PositiveFloat, PositiveFloat]
    clearance_m: float


class Note(_Record):
    layers: Layers | None = None
    box: Box | None = None
    crc32: int = 0  # of the positions, because an editor may keep the comment and drop or reorder Gaussians

    def comment(self, rows: np.ndarray) -> str:
        return f"drivesim {self.model_copy(update={'crc32': _crc32(rows)}).model_dump_json(exclude_none=True)}"

    @classmethod
    def found(cls, data: bytes, rows: np.ndarray) -> Self:
        """Empty unless the file has one, and it was written for these very rows."""
        line = re.search(rb"\ncomment drivesim (.*)", data[:_MAX_HEADER])
        try:
            note = cls.model_validate_json(line[1] if line else "")
        except ValidationError:
            return cls()
        return note if note.crc32 == _crc32(rows) else cls()


def _crc32(rows: np.ndarray) -> int:
    return zlib.crc32(rows[:, MEAN].astype("<f4").tobytes())
