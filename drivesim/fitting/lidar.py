"""Fitting the Gaussians that LiDARs see, and each LiDAR's response, along the rays that were really fired."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from drivesim.compute import gpu
from drivesim.compute.threads import parallel_map
from drivesim.fitting.evidence import EGO, Evidence, Sweep
from drivesim.fitting.gait import GaitFit
from drivesim.fitting.optimiser import Adam, Trainee, Unknowns, descend, fetch, shuffled, stepping
from drivesim.raster.blocks import Rays, tile_rays
from drivesim.raster.drawing import Drawing
from drivesim.render.formulas.lidar import BRIGHTNESS, CHANCE, MISMATCH
from drivesim.render.lidar import WORLD, Sector, draw_sector, echo_chance, sectors
from drivesim.scene.gaussians import ECHO, INTENSITY, LIDAR_COLUMNS, LOG_SCALE, MEAN, OPACITY, QUATERNION, SLOPES
from drivesim.scene.response import LidarResponse
from drivesim.sensors.lidar import Lidar, dropped_rays

_INTENSITY_WEIGHT, _ECHO_WEIGHT = 10.0, 0.3  # a mismatch counts up to 1, and so does passing through everything
_FINAL_RATE, _RESPONSE_RATE = 0.1, 0.004
_FIRST_ACTOR = 2  # after the ground and the static world
_CALIBRATION_SECTORS = 12


@dataclass(frozen=True, eq=False)
class _Target:
    """Half of a real sweep on its LiDAR's grid."""

    sector: Sector
    time_s: float
    measured: Rays
    intensity: np.ndarray
    cells: np.ndarray
    returned: np.ndarray
    dropped: np.ndarray  # rays that are neither tell nothing
    returns: int  # with those that shared a column


def _on_grid(sweep: Sweep) -> tuple[np.ndarray, np.ndarray]:
    """Each ray's turn from its column, range and intensity as [3, beams, columns], and how many returns fell there."""
    lidar, own = sweep.lidar, sweep.owners != EGO
    beam = sweep.scan.beam[own]
    phase, range_m = lidar.locate(beam, sweep.scan.points_m[own])
    column = lidar.column(phase)
    grid = np.zeros((3, lidar.beams, lidar.columns), np.float32)
    grid[:, beam, column] = (phase - lidar.column_phases[column]) * lidar.turn_rad, range_m, sweep.scan.intensity[own]
    counts = np.bincount(beam.astype(np.intp) * lidar.columns + column, minlength=grid[0].size)
    return grid, counts.reshape(grid.shape[1:]).astype(np.uint8)


def _blocked(lidar: Lidar, counts: list[np.ndarray]) -> np.ndarray:
    """Rays that would meet the road close by and yet hardly ever return are stopped by the car itself.

    So are wide arcs in which no beam ever returns: a sensor that is set into the body, or that only looks ahead.
    """
    rate = ndimage.uniform_filter1d(np.mean(counts, 0), 5, axis=1, mode="wrap")
    falling = -(lidar.rays[1] @ lidar.ego_from_sensor[2, :3])
    blind = ndimage.grey_opening(~np.any(counts, (0, 1)), lidar.columns // 8 + 1, mode="wrap")
    return blind | ((rate < 0.15) & (falling * 12 > lidar.ego_from_sensor[2, 3]))


def _targets(sweep: Sweep, grid: np.ndarray, counts: np.ndarray, blocked: np.ndarray) -> list[_Target]:
    empty = counts == 0
    dropped = dropped_rays(~empty) & ~blocked
    return [
        _Target(
            sector,
            sweep.time_s,
            tile_rays(grid[:2, :, sector.columns]),
            grid[2, :, sector.columns].copy(),
            LidarResponse.cells(grid[1, :, sector.columns]),
            ~empty[:, sector.columns],
            dropped[:, sector.columns],
            int(counts[:, sector.columns].sum()),
        )
        for sector in sectors(sweep.lidar)
    ]


def _rules() -> np.ndarray:
    rules = np.tile([0.0, -np.inf, np.inf], (LIDAR_COLUMNS, 1))
    rules[MEAN, 0], rules[QUATERNION, 0], rules[LOG_SCALE] = (
        0.04,
        0.015,
        (0.04, np.log(2e-3), np.log(0.8)),
    )
    rules[OPACITY], rules[INTENSITY], rules[ECHO] = (0.15, -6, 6), (0.01, -0.2, 1.2), (0.15, -5, 5)
    rules[SLOPES, 0] = 0.01, 0.4
    return np.pad(rules, ((0, 0), (0, 1)))


class LidarFit:
    def __init__(self, evidence: Evidence, seeds: list[np.ndarray]) -> None:
        self.evidence = evidence
        times_s = [sweep.time_s for sweep in evidence.sweeps]
        gaits = [None] * _FIRST_ACTOR + [GaitFit.of(track, times_s) for track in evidence.tracks]
        self.nodes = [Trainee(rows, _rules(), 1, gait) for rows, gait in zip(seeds, gaits, strict=True)]
        self.targets: list[_Target] = []
        self._blocked: dict[str, np.ndarray] = {}
        self._tables: dict[str, Adam] = {}
        for lidar in evidence.recording.rig.lidars:
            if sweeps := [sweep for sweep in evidence.sweeps if sweep.lidar is lidar]:
                grids = parallel_map(_on_grid, sweeps)
                blocked = _blocked(lidar, [counts for _, counts in grids])
                for sweep, grid in zip(sweeps, grids, strict=True):
                    self.targets += _targets(sweep, *grid, blocked)
                ideal = LidarResponse.ideal(lidar.beams, lidar.columns)
                self._tables[lidar.name] = Adam(np.stack([ideal.intensity_gains, ideal.intensity_offsets]))
                self._blocked[lidar.name] = blocked

    def _response(self, name: str) -> LidarResponse:
        gains, offsets = self._tables[name].values
        return LidarResponse(self.evidence.range_biases_m[name], gains, offsets, self._blocked[name])

    def run(self, fractions: Iterable[float], rng: np.random.Generator, device: str | None = None) -> None:
        unknowns: list[Unknowns] = [*self.nodes, *self._tables.values()]
        for fraction, index in zip(fractions, shuffled(len(self.targets), rng), strict=False):
            with stepping(unknowns, device):
                self._step(self.targets[index], _FINAL_RATE**fraction)
        fetch(unknowns)

    def _draw(self, target: _Target) -> tuple[Drawing, list[Trainee]]:
        present = self.evidence.present(target.time_s)
        trainees = [*self.nodes[:_FIRST_ACTOR], *(self.nodes[_FIRST_ACTOR + index] for index in present)]
        paths = [WORLD, WORLD, *(self.evidence.tracks[index].path for index in present)]
        parts, ego = [trainee.gaussians for trainee in trainees], self.evidence.recording.ego
        return draw_sector(target.sector, ego, target.time_s, parts, paths, target.measured), trainees

    def _step(self, target: _Target, rate: float) -> None:
        """The loss is each hit's own mismatch, and not that of the mean range, which would blur every edge."""
        drawing, trainees = self._draw(target)
        name, returned = target.sector.lidar.name, gpu.placed(target.returned.astype(np.float32))
        response, share = self._response(name), 1 / np.maximum(drawing.alpha, 0.1)
        intensity, chance = drawing.image[BRIGHTNESS] * share, drawing.image[CHANCE]
        error = (response.reported(intensity, target.cells) - target.intensity) * returned * (drawing.alpha > 0.1)
        by_image = np.zeros_like(drawing.image)
        by_image[MISMATCH] = returned
        by_image[BRIGHTNESS] = _INTENSITY_WEIGHT * error * response.intensity_gains.take(target.cells) * share
        by_image[CHANCE] = _ECHO_WEIGHT * (target.dropped / (1.1 - chance) - returned / (0.1 + chance))
        by_alpha = -returned - by_image[BRIGHTNESS] * intensity
        descend(drawing, by_image, by_alpha, trainees, target.time_s, np.full(LIDAR_COLUMNS, rate))
        for row, pull in enumerate((error * intensity, error)):
            total = np.bincount(target.cells.ravel(), pull.ravel(), response.intensity_gains.size)
            self._tables[name].step(
                row, total.reshape(response.intensity_gains.shape), _RESPONSE_RATE * rate * (2, 1)[row]
            )

    def responses(self) -> dict[str, LidarResponse]:
        """With the bar for an echo set so that as many rays return as did in the log."""
        found = {}
        for name in self._tables:
            response = self._response(name)
            own = [target for target in self.targets if target.sector.lidar.name == name]
            own = [own[k] for k in np.unique(np.linspace(0, len(own) - 1, _CALIBRATION_SECTORS).astype(int))]
            chances = np.concatenate(
                [echo_chance(self._draw(t)[0])[~response.blocked[:, t.sector.columns]] for t in own]
            )
            share = min(sum(target.returns for target in own) / max(len(chances), 1), 1)
            bar = np.clip(np.quantile(chances, 1 - share), 0.15, 0.85) if len(chances) else 0.5
            found[name] = replace(response, min_echo=float(bar))
        return found
