"""Checked records from a log's JSON files and tables."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from drivesim.errors import InputError
from drivesim.geometry.poses import pose, rotation_from_vector
from drivesim.logs.reading import blame, read_bytes

Stamp = Annotated[int, Field(ge=0, lt=2**63)]
_adapter = cache(TypeAdapter)


class Record(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, frozen=True)


def validated[Value](kind: type[Value], value: object, path: Path, where: str = "") -> Value:
    try:
        return _adapter(kind).validate_python(value)  # type: ignore[arg-type]
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(filter(None, [where, *map(str, first["loc"])]))
        raise InputError(f"{path}: {place}{': ' if place else ''}{first['msg']}") from None


def parse_json(content: bytes) -> Any:
    """Or ValueError."""
    from pydantic_core import from_json

    if not (text := content.decode("utf-8-sig")).strip():
        raise ValueError("the file is empty")
    try:
        return from_json(text)
    except ValueError as error:
        raise ValueError(f"is cut off, or is not JSON: {error}") from None


def read_json[Value](path: Path, kind: type[Value]) -> Value:
    with blame(path):
        return validated(kind, parse_json(read_bytes(path)), path)


def columns(table: Mapping[str, np.ndarray], *names: str) -> list[np.ndarray]:
    """Or ValueError."""
    if missing := [name for name in names if name not in table]:
        raise ValueError(f"lacks the column {missing[0]}")
    return [table[name] for name in names]


def rigid(wxyz: ArrayLike, translation_m: ArrayLike) -> np.ndarray:
    """Poses from quaternions [..., 4] and translations [..., 3], or ValueError."""
    wxyz, translation_m = np.asarray(wxyz, float), np.asarray(translation_m, float)
    if not (np.abs(translation_m) < 1e8).all():
        raise ValueError("holds a position that is NaN or not on Earth")
    if not (np.abs(np.linalg.norm(wxyz, axis=-1) - 1) < 0.01).all():
        raise ValueError("holds a rotation that is not a unit quaternion")
    sine = np.linalg.norm(wxyz[..., 1:], axis=-1, keepdims=True) + 1e-30
    return pose(rotation_from_vector(wxyz[..., 1:] * 2 * np.arctan2(sine, wxyz[..., :1]) / sine), translation_m)
