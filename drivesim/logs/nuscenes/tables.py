"""The rows of one scene, from tables that may be gigabytes long."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from drivesim.errors import InputError
from drivesim.logs.kitti.extras import LidarExtras
from drivesim.logs.reading import blame, either_case, file_size, limited
from drivesim.logs.records import Record, Stamp, parse_json, validated
from drivesim.sensors.rig import Vehicle

_MAX_TABLE_BYTES = 8 * 2**30
_MAX_ROWS = 1_000_000  # of one scene
_PIECE_BYTES, _MAX_ROW_BYTES = 2**18, 2**24
_BETWEEN_ROWS = re.compile(rb'\}\s*,\s*(?=\{\s*")')  # rows are flat, and a quote in a string has a backslash


class Row(Record):
    token: str


class Placed(Row):
    translation: tuple[float, float, float]
    rotation: tuple[float, float, float, float]


class SceneRow(Row):
    name: str
    vehicle: Vehicle | None = None  # only in what drivesim writes


class Sample(Row):
    timestamp: Stamp


class SampleData(Sample):
    sample_token: str
    ego_pose_token: str
    calibrated_sensor_token: str
    filename: str
    is_key_frame: bool
    width: int = 0
    height: int = 0


class EgoPose(Placed):
    timestamp: Stamp


class Calibration(Placed):
    sensor_token: str
    camera_intrinsic: tuple[tuple[float, float, float], ...] = ()


class Sensor(Row):
    channel: str
    modality: str
    # Only in what drivesim writes: its own name, which is None for a stand-in, and the beams.
    sensor: str | None = ""
    lidar: LidarExtras | None = None


class Annotation(Placed):
    sample_token: str
    instance_token: str
    size: tuple[float, float, float]
    attribute_tokens: tuple[str, ...] = ()


class Instance(Row):
    category_token: str
    name: str = ""  # only in what drivesim writes


class Term(Row):
    name: str


def _pieces(path: Path) -> Iterator[bytes]:
    """The table as several shorter JSON lists."""
    file_size(path, _MAX_TABLE_BYTES)
    with path.open("rb") as file:
        held = file.read(_PIECE_BYTES)
        while more := file.read(_PIECE_BYTES):
            if cut := _BETWEEN_ROWS.search(more):
                yield held + more[: cut.start()] + b"}]"
                held = b"[" + more[cut.end() :]
            else:
                held += more
                limited(len(held), _MAX_ROW_BYTES, "bytes in one row, or is not UTF-8 JSON")
    yield held


def _parsed(piece: bytes) -> list[dict[str, Any]]:
    rows = parse_json(piece)
    if not isinstance(rows, list) or not all(isinstance(row, dict) for row in rows):
        raise ValueError("is not a list of records")
    return rows


@dataclass(frozen=True)
class Tables:
    folder: Path  # such as v1.0-mini

    def path(self, name: str) -> Path:
        return either_case(self.folder / f"{name}.json")

    def has(self, name: str) -> bool:
        return self.path(name).exists()

    def rows[Kind: Row](self, name: str, kind: type[Kind], key: str = "", among: Iterable[str] = ()) -> dict[str, Kind]:
        """By token: all of them, or those whose `key` is `among` these. Only pieces that mention one are parsed."""
        path, wanted, found = self.path(name), set(among), {}
        spelled = {json.dumps(value, ensure_ascii=plain).encode() for value in wanted for plain in (True, False)}
        values = re.compile(rb'"%s"\s*:\s*("[^"]*")' % key.encode())
        with blame(path):
            for piece in _pieces(path):
                mentioned = values.findall(piece) if key and piece.endswith(b"}]") else []  # a cut-off end is parsed
                if mentioned and spelled.isdisjoint(mentioned):
                    continue
                for row in _parsed(piece):
                    if key and not isinstance(row.get(key), str):
                        raise ValueError(f"a record lacks its {key}")
                    if not key or row[key] in wanted:
                        record = validated(kind, row, path, f"record {str(row.get('token'))[:40]}")
                        found[record.token] = record
                limited(len(found), _MAX_ROWS, "rows for one scene")
        return found

    def named[Kind: Row](self, name: str, kind: type[Kind], tokens: Iterable[str]) -> dict[str, Kind]:
        """The rows that other tables refer to, which must all be there."""
        found = self.rows(name, kind, "token", wanted := set(tokens))
        if missing := wanted - found.keys():
            raise InputError(f"{self.path(name)}: lacks the record {min(missing)[:40]}, which another table refers to")
        return found
