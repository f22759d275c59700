"""Sweeps."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from drivesim.compute import gpu
from drivesim.compute.buffers import scratch
from drivesim.compute.threads import parallel_map
from drivesim.geometry.poses import invert, pose, rotation_from_vector
from drivesim.geometry.trajectory import Trajectory, all_at
from drivesim.raster.blocks import Rays, tile_rays
from drivesim.raster.drawing import Drawing, Layer
from drivesim.render.formulas import lidar as formulas
from drivesim.render.formulas.lidar import BRIGHTNESS, CHANCE, MEDIAN_RANGE, RANGE
from drivesim.scene.gaussians import Gaussians, standing
from drivesim.scene.graph import Scene
from drivesim.scene.response import LidarResponse
from drivesim.sensors.lidar import Lidar
from drivesim.state.frame import RangeImage
from drivesim.state.world import WorldState

WORLD = Trajectory.still(np.eye(4))
_ONE_SURFACE_M = 0.05


@dataclass(frozen=True, eq=False)
class Sector:
    """Half of a sweep. Drawn apart, the halves let a thing behind the car appear at both the start and the end."""

    lidar: Lidar
    columns: slice
    ends_s: np.ndarray  # from the sweep's stamp
    head_from_sensor: np.ndarray
    rays: Rays  # in the sensor's frame, with each one's progress through the sector
    unmeasured: Rays


@lru_cache(maxsize=8)
def sectors(lidar: Lidar) -> tuple[Sector, ...]:
    def sector(start: int, stop: int) -> Sector:
        phases = np.array([start, stop]) / lidar.columns
        middle_rad = lidar.start_azimuth_rad + lidar.turn_rad * phases.mean()
        head_from_sensor = pose(np.diag([1, np.sign(lidar.turn_rad), 1]) @ rotation_from_vector((0, 0, -middle_rad)))
        progress = np.broadcast_to((np.arange(stop - start) + 0.5) / (stop - start), (1, lidar.beams, stop - start))
        rays = tile_rays(np.concatenate([*(np.moveaxis(part[:, start:stop], 2, 0) for part in lidar.rays), progress]))
        ends_s = (phases - 0.5) * lidar.period_s
        return Sector(lidar, slice(start, stop), ends_s, head_from_sensor, rays, np.zeros_like(rays[:, :, :2]))

    return sector(0, lidar.columns // 2), sector(lidar.columns // 2, lidar.columns)


def draw_sector(
    sector: Sector,
    ego: Trajectory,
    time_s: float,
    parts: Sequence[Gaussians],
    paths: Sequence[Trajectory],
    measured: Rays,
) -> Drawing:
    lidar, ends_s, columns = sector.lidar, time_s + sector.ends_s, sector.columns.stop - sector.columns.start
    world_from_sensor = ego.at(np.append(ends_s, time_s)) @ lidar.ego_from_sensor
    sweep_from_world = invert(world_from_sensor[2])
    sweep_from_sensor = sweep_from_world @ world_from_sensor[:2]
    sweep_from_parts = sweep_from_world @ all_at(paths, ends_s)
    settings = formulas.settings(lidar, columns, sweep_from_parts, sector.head_from_sensor @ invert(sweep_from_sensor))
    layers = [Layer(part.groups, part.count, row) for part, row in zip(standing(parts, time_s), settings, strict=True)]
    rays = _fired(gpu.resident(sector.rays), gpu.resident(measured), formulas.linear_motion(sweep_from_sensor))
    planes = scratch((formulas.BLENDER.outputs + 1, lidar.beams, columns))
    return Drawing(formulas.PROJECTOR, formulas.BLENDER, layers, rays, planes[:-1], planes[-1])


@gpu.twin("drivesim.render.gpu.twins")
def _fired(nominal: Rays, measured: Rays, motion: np.ndarray) -> Rays:
    rays = scratch(nominal.shape)
    nominal, measured, fired = (table.reshape(-1, *table.shape[2:]) for table in (nominal, measured, rays))
    formulas.fire_rays(nominal, measured, motion.astype(np.float32), fired)
    return rays


def surface(drawing: Drawing) -> tuple[np.ndarray, np.ndarray]:
    """Range and intensity. The mean range is the less noisy, but at an edge it lies in the air between two surfaces."""
    share = 1 / np.maximum(drawing.alpha, 1e-6)
    mean_m, median_m = drawing.image[RANGE] * share, drawing.image[MEDIAN_RANGE]
    return np.where(abs(mean_m - median_m) < _ONE_SURFACE_M, mean_m, median_m), drawing.image[BRIGHTNESS] * share


def echo_chance(drawing: Drawing) -> np.ndarray:
    """A ray that is at least half stopped has met a surface, however thinly the Gaussians cover it there."""
    return drawing.image[CHANCE] / np.maximum(drawing.alpha, 0.5)


def render_clear_sweep(scene: Scene, state: WorldState, lidar: Lidar, true_mount: np.ndarray) -> RangeImage:
    """`true_mount` is the ego_from_sensor that it is really fired from."""
    ego = (
        state.ego.attached(true_mount @ invert(lidar.ego_from_sensor))
        if true_mount is not lidar.ego_from_sensor
        else state.ego
    )
    parts = [scene.ground.lidar, scene.static.lidar, *(scene.actors[track.name].node.lidar for track in state.actors)]
    parts = standing(parts, state.time_of(lidar.name))  # once for both halves
    paths = [WORLD, WORLD, *(track.path for track in state.actors)]
    response = scene.responses.get(lidar.name)
    if response is None or not scene.rig.carries(lidar):
        response = LidarResponse.ideal(lidar.beams, lidar.columns)
    sweep = RangeImage(*gpu.zeros((2, lidar.beams, lidar.columns)))

    def render(sector: Sector) -> None:
        drawing = draw_sector(sector, ego, state.time_of(lidar.name), parts, paths, sector.unmeasured)
        range_m, intensity = surface(drawing)
        intensity = np.clip(response.reported(intensity, response.cells(range_m)), 0, 1)
        range_m += response.range_biases_m[:, None].astype(np.float32)
        detected = (range_m >= lidar.min_range_m) & (range_m <= lidar.max_range_m)
        detected &= (echo_chance(drawing) > response.min_echo) & ~response.blocked[:, sector.columns]
        sweep.range_m[:, sector.columns] = np.where(detected, range_m, 0)
        sweep.intensity[:, sector.columns] = np.where(detected, intensity, 0)

    parallel_map(render, sectors(lidar))
    return sweep
