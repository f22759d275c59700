"""The PLY files that 3D Gaussian Splatting's trainers write."""

import re

import numpy as np

from drivesim.scene.gaussians import SHEEN
from drivesim.scene.splats.rows import base_colours, checked_count, rows_of

_ORDERS = {"binary_little_endian": "<", "binary_big_endian": ">", "ascii": "="}
_TYPES = {"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4", "float": "f4"}
_TYPES |= {"double": "f8"} | {np.dtype(code).name: code for code in (*_TYPES.values(), "f8")}
_MAX_HEADER = 2**16


def read_ply(data: bytes) -> np.ndarray:
    table = _vertices(data)
    names = table.dtype.names or ()

    def columns(*wanted: str) -> np.ndarray:
        if missing := [name for name in wanted if name not in names]:
            raise ValueError(f"its vertices have no {missing[0]}, so it is a mesh or a point cloud")
        return np.stack([table[name] for name in wanted], 1).astype(np.float32)

    def numbered(prefix: str, count: int) -> np.ndarray:
        return columns(*(f"{prefix}_{k}" for k in range(count)))

    shapes = columns(*"xyz"), numbered("scale", 3), numbered("rot", 4)
    rows = rows_of(*shapes, columns("opacity")[:, 0], base_colours(numbered("f_dc", 3)))
    if (each := sum(name.startswith("f_rest_") for name in names) // 3) >= 3:  # all of red's come first
        rows[:, SHEEN] = columns(*(f"f_rest_{channel * each + k}" for channel in range(3) for k in range(3)))
    return rows


def _vertices(data: bytes) -> np.ndarray:
    header = re.match(rb"ply\r?\n(.*?\n)end_header\r?\n", data[:_MAX_HEADER], re.DOTALL)
    if not header:
        raise ValueError("it has no PLY header")
    lines = [line.split() for line in header[1].decode("latin-1").split("\n")]
    lines = [words for words in lines if words and words[0] not in ("comment", "obj_info")]
    if len(lines) < 3 or len(lines[0]) != 3 or lines[0][1] not in _ORDERS:
        raise ValueError("its header names no known format")
    if lines[1][:2] != ["element", "vertex"] or not lines[1][-1].isdecimal():
        raise ValueError("its first element is not `vertex`; a compressed PLY must be converted first")
    fields = []
    for words in lines[2:]:
        if words[0] == "element":
            break
        if len(words) != 3 or words[1] not in _TYPES:
            raise ValueError(f"its vertices have the unknown line `{' '.join(words)}`")
        fields.append((words[2], _ORDERS[lines[0][1]] + _TYPES[words[1]]))
    count, record, body = checked_count(int(lines[1][-1])), np.dtype(fields), memoryview(data)[header.end() :]
    if lines[0][1] == "ascii":
        table = np.loadtxt(bytes(body).splitlines()[:count], record, ndmin=1) if bytes(body).strip() else np.empty(0)
    else:
        table = np.frombuffer(body, record, min(count, len(body) // max(record.itemsize, 1)))
    if len(table) < count:
        raise ValueError(f"it ends after {len(table):,} of its {count:,} Gaussians")
    return table
