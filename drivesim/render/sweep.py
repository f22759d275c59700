"""A LiDAR's sweep in weather."""

import numpy as np

from drivesim.compute import gpu
from drivesim.render.lidar import render_clear_sweep
from drivesim.scene.graph import Scene
from drivesim.sensors.lidar import Lidar
from drivesim.state.frame import RangeImage
from drivesim.state.world import WorldState
from drivesim.weather import faults
from drivesim.weather.air import air_at
from drivesim.weather.chance import stream
from drivesim.weather.conditions import Conditions
from drivesim.weather.echoes import weathered
from drivesim.weather.road import ground_marks

_ON_GROUND_M = 0.15


def render_sweep(scene: Scene, state: WorldState, lidar: Lidar, conditions: Conditions, seed: int) -> RangeImage:
    mount = faults.as_mounted(lidar, conditions, seed).ego_from_sensor
    sweep = render_clear_sweep(scene, state, lidar, mount)
    if conditions.hazy or conditions.snow_cover:
        sweep = _in_weather(scene, state, lidar, mount, sweep, conditions, seed)
    if conditions.dropped_beams:
        dead = faults.dead_beams(lidar, conditions, seed)
        for plane in (sweep.range_m, sweep.intensity, sweep.clutter):
            if plane is not None:
                plane[dead] = 0
    return sweep


def _in_weather(
    scene: Scene,
    state: WorldState,
    lidar: Lidar,
    mount: np.ndarray,
    clear: RangeImage,
    conditions: Conditions,
    seed: int,
) -> RangeImage:
    """All rays are taken from where the sensor is at the stamp."""
    time_s = state.time_of(lidar.name)
    world_from_sensor = (state.ego.at(time_s) @ mount).astype(np.float32)
    eye_m, rays = world_from_sensor[:3, 3].astype(float), np.tensordot(world_from_sensor[:3, :3], lidar.rays[1], (1, 2))
    rays, on_ground = gpu.placed(rays), np.zeros_like(clear.range_m)
    if conditions.water_mm or conditions.snow_cover:
        points_m = np.moveaxis(rays * clear.range_m, 0, 2) + eye_m
        on_ground[:] = points_m[..., 2] - scene.terrain.height_m(points_m[..., :2]) < _ON_GROUND_M
    range_m, intensity, clutter = weathered(
        np.stack([clear.range_m, clear.intensity, on_ground]),
        rays,
        ground_marks(scene, eye_m, rays, clear.range_m, on_ground, seed),
        air_at(scene, state, conditions, eye_m, time_s, seed),
        conditions,
        lidar,
        stream(seed, f"echoes of {lidar.name}", conditions.elapsed_s),
    )
    if scene.rig.carries(lidar) and (response := scene.responses.get(lidar.name)):
        range_m[response.blocked] = clutter[response.blocked] = 0
    return RangeImage(range_m.copy(), intensity.copy(), clutter > 0)
