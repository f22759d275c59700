"""CSV files as people and spreadsheets save them. Columns are found by name, and every fault names its line."""

import csv
import math
import re
import reprlib
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from pathlib import Path
from unicodedata import normalize

import numpy as np

from drivesim.errors import InputError
from drivesim.geometry.poses import pose, rotation_from_euler
from drivesim.logs.reading import blame, read_bytes

MAX_STAMP_NS = 2**62
_NANOSECONDS = {"_s": 10**9, "": 10**9, "_ms": 10**6, "_us": 10**3, "_ns": 1}
_TIMES = {name + unit: scale for name in ("time", "timestamp") for unit, scale in _NANOSECONDS.items()}
_COMMA_NUMBER, _POINT_NUMBER = (re.compile(rf"[-+]?\d*{mark}\d+([eE][-+]?\d+)?") for mark in (",", r"\."))
_MOST_TITLE_LINES = 100
_FARTHEST_M = 1e8
X_NAMES = ("x_m", "x", "tx")


@dataclass(frozen=True, eq=False)
class Table:
    path: Path
    columns: dict[str, tuple[str, ...]]
    lines: list[int]  # of each row in the file

    def fault(self, row: int, cause: str) -> InputError:
        return InputError(f"{self.path}: line {self.lines[row]}: {cause}")

    def find(self, *names: str) -> str | None:
        return next((name for name in names if name in self.columns), None)

    def need(self, *names: str) -> str:
        if found := self.find(*names):
            return found
        raise InputError(f"{self.path}: has no column named {names[0]}; it has {', '.join(self.columns)[:200]}")

    def text(self, *names: str) -> tuple[str, ...]:
        cells = self.columns[name := self.need(*names)]
        if "" in cells:
            raise self.fault(cells.index(""), f"{name} is empty")
        return cells

    @cached_property
    def _decimal_commas(self) -> bool:
        """Beside a decimal point, 1,234 could as well be a thousand."""
        cells = [cell for column in self.columns.values() for cell in column]
        return any(map(_COMMA_NUMBER.fullmatch, cells)) and not any(map(_POINT_NUMBER.fullmatch, cells))

    def _numerals(self, name: str, largest: float) -> list[str]:
        cells = self.text(name)
        numerals = [cell.replace(",", ".") if "," in cell and self._decimal_commas else cell for cell in cells]
        for row, numeral in enumerate(numerals):
            try:
                value = float(numeral)
            except ValueError:
                value = math.nan
            if not abs(value) <= largest:
                wanted = f"within {largest:.0e} of 0" if math.isfinite(value) else "a plain number, such as -1234.5"
                hint = (
                    "; name its unit, as in time_ms, time_us or time_ns"
                    if 0 < value < math.inf and name in _TIMES
                    else ""
                )
                raise self.fault(row, f"{name} is {reprlib.repr(cells[row])}, but must be {wanted}{hint}")
        return numerals

    def numbers(self, *names: str) -> np.ndarray:
        return np.array(self._numerals(self.need(*names), _FARTHEST_M), float)

    @property
    def has_times(self) -> bool:
        return self.find(*_TIMES) is not None

    def stamps_ns(self) -> np.ndarray:
        """Exact, which a float is not for dates."""
        scale = _TIMES[name := self.need(*_TIMES)]
        return np.array([round(Decimal(cell) * scale) for cell in self._numerals(name, MAX_STAMP_NS / scale)], np.int64)

    def poses(self) -> np.ndarray:
        """From a position, and a quaternion or angles. Roll and pitch may be left out."""
        from scipy.spatial.transform import Rotation

        positions_m = np.column_stack([self.numbers(*(name.replace("x", axis) for name in X_NAMES)) for axis in "xyz"])
        if self.find("qx", "qy", "qz", "qw"):
            xyzw = np.column_stack([self.numbers(f"q{axis}") for axis in "xyzw"])
            if (odd := np.abs(np.linalg.norm(xyzw, axis=1) - 1) > 0.02).any():
                raise self.fault(int(odd.argmax()), "qx, qy, qz and qw are not a quaternion of length 1")
            return pose(Rotation.from_quat(xyzw).as_matrix() if len(xyzw) else None, positions_m)
        if vague := self.find("roll", "pitch", "yaw"):
            raise InputError(f"{self.path}: the column {vague} has no unit; name it {vague}_deg or {vague}_rad")
        self.need("qx, qy, qz and qw, or yaw_deg", "yaw_deg", "yaw_rad")
        return pose(rotation_from_euler(*map(self._angle_rad, ("roll", "pitch", "yaw"))), positions_m)

    def _angle_rad(self, name: str) -> np.ndarray | float:
        if self.find(f"{name}_deg"):
            return np.radians(self.numbers(f"{name}_deg"))
        return self.numbers(f"{name}_rad") if self.find(f"{name}_rad") else 0.0


def _cells(line: str, separator: str) -> list[str]:
    if separator == " ":
        line = line.strip()
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def _header(lines: list[str], keys: tuple[str, ...]) -> tuple[int, str, list[str]]:
    """It is the first line to name one of `keys`, and it tells the separator."""
    for number, line in enumerate(lines[:_MOST_TITLE_LINES], 1):
        line = line.removeprefix("#")
        separator = max("\t;,|", key=line.count) if set(line.strip()) & set("\t;,|") else " "
        names = [re.sub(r"\W+", "_", cell.lower()).strip("_") for cell in _cells(line, separator)]
        if set(names) & set(keys):
            if twice := [name for name in names if name and names.count(name) > 1]:
                raise ValueError(f"has two columns named {twice[0]}")
            return number, separator, names
    raise ValueError(f"has no header line that names its columns, among them {keys[0]}")


def read_table(path: Path, *keys: str) -> Table:
    """`keys` are the spellings of one column that the file must have."""
    rows, numbers = [], []
    with blame(path):
        lines = normalize("NFC", read_bytes(path).decode("utf-8-sig")).splitlines()
        try:
            first, separator, names = _header(lines, keys)
            needed = max(index for index, name in enumerate(names) if name) + 1
            for number, line in enumerate(lines[first:], first + 1):
                if line.startswith("#") or line == lines[first - 1] or not any(cells := _cells(line, separator)):
                    continue
                if len(cells) < needed or any(cells[len(names) :]):
                    raise ValueError(f"line {number}: has {len(cells)} values, but the header names {needed}")
                rows.append(cells[:needed])
                numbers.append(number)
        except csv.Error as error:
            raise ValueError(str(error)) from None
    columns = {name: tuple(row[index] for row in rows) for index, name in enumerate(names) if name}
    return Table(path, columns, numbers)
