"""Each tile's splats in depth order, by gsplat, for tiles of any shape."""

import os
import sys
import sysconfig
from contextlib import redirect_stdout
from functools import cache
from importlib import import_module
from typing import NamedTuple

import gsplat
import numpy as np
import torch
from filelock import FileLock
from torch import Tensor

from drivesim.compute.formula import Value, Values
from drivesim.compute.gpu import Array
from drivesim.compute.gpu.array import empty
from drivesim.compute.gpu.source import Table
from drivesim.errors import InputError
from drivesim.files import cache_dir

# gsplat takes a centre and a whole radius. With tiles 2 units wide, these can name any run of tiles exactly.
_UNITS = 2


class Lists(NamedTuple):
    starts: Tensor  # int32 [1, tiles down, tiles across]
    splats: Tensor  # int32 [entries]


@cache
def _load_gsplat() -> None:
    """Its first use builds it. That prints, looks for ninja on the path, and breaks if two processes do it at once."""
    os.environ["PATH"] = os.pathsep.join([*os.get_exec_path(), sysconfig.get_path("scripts")])
    cache_dir().mkdir(parents=True, exist_ok=True)
    with FileLock(cache_dir() / "gsplat.lock"), redirect_stdout(sys.stderr):
        if import_module("gsplat.cuda._backend")._C is None:
            raise InputError("gsplat is built with nvcc, which is missing: install the CUDA toolkit, or set CUDA_HOME")


def new_boxes(count: int) -> tuple[Array, Array, Array]:
    """Centres, radii and depths, which `store_box` fills in."""
    return empty((count, 2)), empty((count, 2), np.int32), empty((count, 1))


def store_box(
    boxes: list[Table], splat: Value, window_px: Values, depth: Value, visible: Value, tile_px: tuple[int, int]
) -> None:
    centres, radii, depths = boxes
    for axis, side_px in enumerate(tile_px):
        first, last = (np.floor(edge_px * (1 / side_px)) for edge_px in window_px[2 * axis : 2 * axis + 2])
        centres[splat, axis], radii[splat, axis] = last + 1 + first, np.where(visible, last + 1 - first, 0.0)
    depths[splat, 0] = depth


def listed(boxes: tuple[Array, ...], shape: tuple[int, ...], tile_px: tuple[int, int]) -> Lists:
    """For an image of this height and width. gsplat waits here to learn the lists' total length."""
    _load_gsplat()
    centres, radii, depths = (box.tensor[None] for box in boxes)
    across, down = -(-shape[1] // tile_px[0]), -(-shape[0] // tile_px[1])
    with torch.no_grad():
        _, keys, splats = gsplat.isect_tiles(centres, radii, depths[..., 0], _UNITS, across, down)
    return Lists(gsplat.isect_offset_encode(keys, 1, across, down), splats)
