"""From Gaussians to splats, 16 at a time, and the gradient of that, for any sensor and any layout in memory."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numba import uint64

from drivesim.compute.formula import Value, Values, pull_back
from drivesim.compute.jit import kernel
from drivesim.compute.lanewise import add_planes, constants, lanewise
from drivesim.compute.records import record_reader, record_writer
from drivesim.compute.simd import LANES, Builtin, scalar_reader, write_planes
from drivesim.compute.sums import halved, totals
from drivesim.raster.tiles import ROW, TILE_PX, count_entries

_read_rows, _write_rows = record_reader(ROW), record_writer(ROW)


class Splat(NamedTuple):
    """A Gaussian as one sensor sees it."""

    row: Values  # what the blender reads, up to ROW values
    window_px: Values  # the first and last column that it reaches, then the first and last row; all inside the image
    depth_m: Value  # positive; splats are blended in its order
    visible: Value
    penalty: Value = 0.0  # a loss of its own, whose gradient the way back adds


@dataclass(frozen=True)
class Projector:
    """A formula from a Gaussian and a view's settings to a Splat. Its kernels are compiled on first use."""

    name: str
    read: Builtin  # (tables, number of the first Gaussian) -> planes
    write: Builtin  # (tables, number of the first Gaussian, planes)
    settings: int  # how many numbers describe the view
    learned_settings: int  # how many leading ones have gradients, up to 16
    learned: int  # as the blender's
    project: Callable[[Values, Values], Splat]
    nearby: Callable[[Values, Values], Value]  # a cheap test that every visible Gaussian passes
    statistics: int = 0  # how many sums of the blender's to pass on, after the Gaussian's gradients
    clears: bool = False  # whether a group without gradients gets zeros, or is left as it was

    def _project(self, gaussian: Values, settings: Values) -> tuple[Values, Values, Values, Value]:
        splat = self.project(gaussian, settings)
        row = (*splat.row, *(0.0,) * (ROW - len(splat.row)))
        return row, [edge_px * (1 / TILE_PX) for edge_px in splat.window_px], (splat.depth_m,), splat.visible

    def unproject(self, gaussian: Values, settings: Values, by_row: Values) -> tuple[Values, Values]:
        splat, learned = self.project(gaussian, settings), self.learned
        results, pulls = (*splat.row[:learned], splat.penalty), (*by_row[:learned], 1.0)
        gradients = pull_back(results, pulls, (*gaussian, *settings[: self.learned_settings]))
        drawn = self.drawn(by_row)  # the other lanes may hold anything, NaN included
        gradients = tuple(np.where(drawn, gradient, 0.0) for gradient in gradients)
        by_settings = gradients[len(gaussian) :]
        statistics = by_row[learned : learned + self.statistics]
        return (*gradients[: len(gaussian)], *statistics), (*by_settings, *(0.0,) * (LANES - len(by_settings)))

    def drawn(self, by_row: Values) -> Value:
        return sum(abs(gradient) for gradient in by_row[: self.learned + self.statistics]) > 0

    @cached_property
    def forward(self) -> Callable[..., None]:
        project, nearby = lanewise(self._project, self.name), lanewise(self.nearby, self.name)
        read, read_settings = self.read, scalar_reader(self.settings)

        def project_groups(
            first: int,
            last: int,
            tables: Any,
            count: int,
            view: np.ndarray,
            chosen: np.ndarray,
            shift: int,
            splats: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
            counts: np.ndarray,
        ) -> None:
            rows, bounds, depths_m, visible = splats
            settings = read_settings(view, 0)
            for group in range(first, last):
                start = (chosen[group - shift] if len(chosen) else group - shift) * LANES
                visible[group] = 0
                if nearby(read(tables, start), settings):
                    row, window, depth_m, lanes = project(read(tables, start), settings)
                    visible[group] = lanes & uint64((1 << min(count - start, LANES)) - 1)
                    if lanes:
                        _write_rows((rows,), group * LANES, row)
                        write_planes(bounds, group * 4 * LANES, LANES, window)
                        write_planes(depths_m, group * LANES, 0, depth_m)
            count_entries(first, last, visible, bounds, counts)

        return kernel(project_groups, self.name)

    @cached_property
    def backward(self) -> Callable[..., None]:
        unproject, drawn = lanewise(self.unproject, self.name), lanewise(self.drawn, self.name)
        read, write, read_settings = self.read, self.write, scalar_reader(self.settings)
        zero, zeros, clears = constants(0.0), lanewise(lambda planes: (0.0,) * len(planes), "zeros"), self.clears

        def unproject_groups(
            first: int,
            last: int,
            tables: Any,
            view: np.ndarray,
            shift: int,
            visible: np.ndarray,
            by_row: np.ndarray,
            gradients: Any,
            touched: np.ndarray,
            by_settings: np.ndarray,
        ) -> None:
            settings, total = read_settings(view, 0), zero()
            for group in range(first, last):
                touched[group - shift], start = 0, (group - shift) * LANES
                if visible[group]:
                    pulls = _read_rows((by_row,), (group - first) * LANES)
                    touched[group - shift] = drawn(pulls)
                    if touched[group - shift]:
                        by_gaussian, by_setting = unproject(read(tables, start), settings, pulls)
                        write(gradients, start, by_gaussian)
                        total = add_planes(total, totals(halved(by_setting)))
                if clears and not touched[group - shift]:
                    write(gradients, start, zeros(read(tables, start)))
            write_planes(by_settings, 0, 0, total)

        return kernel(unproject_groups, self.name)
