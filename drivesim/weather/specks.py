"""Lamps, drops and flakes as a camera sees them."""

from typing import NamedTuple

import numpy as np

from drivesim.compute.formula import mix
from drivesim.geometry.poses import invert
from drivesim.geometry.trajectory import Trajectory
from drivesim.sensors.camera import Camera
from drivesim.sensors.pixels import unit_rays
from drivesim.weather.conditions import Conditions
from drivesim.weather.lamps import Lamp, beam
from drivesim.weather.lens import APERTURE_M
from drivesim.weather.light import SUN_M, Daylight, Shining, illuminate
from drivesim.weather.medium import Air, optical_depth
from drivesim.weather.particles import particles_near
from drivesim.weather.streaks import draw_streaks

_NEAREST_M = 0.2
_SUNKEN_M = 0.7  # a lamp is placed by its vehicle's box, and may lie so far inside its Gaussians
# Against a white surface. A drop shows a wide view of the sky, which is brightest overhead.
_SKYLIT, _LAMPLIT = (1.7, 1.05), (0.45, 0.6)


class Viewpoint(NamedTuple):
    camera: Camera
    ego: Trajectory
    time_s: float
    inverse_range: np.ndarray  # of the scene, in each pixel
    air: Air

    def ends_px(
        self, offsets_m: np.ndarray, velocities_m_s: np.ndarray, exposure_s: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Where things [3, N] are as the shutter opens and closes, [2, N, 2]; and which are in view."""
        camera = self.camera
        before, now, after = self.ego.at(self.time_s + np.array([-5e-4, 0, 5e-4])) @ camera.ego_from_sensor
        rate = ((invert(after) - invert(before)) @ now * 1e3)[:3].astype(np.float32)
        camera_from_world = now[:3, :3].T.astype(np.float32)
        points_m = camera_from_world @ offsets_m
        moves_m_s = camera_from_world @ velocities_m_s + rate[:, :3] @ points_m + rate[:, 3:]
        if camera.readout_s:
            points_m = points_m + moves_m_s * camera.offsets_s(camera.project(points_m.T)[0])
        ends_m = np.stack([points_m + moves_m_s * (side * exposure_s / 2) for side in (-1, 1)]).mT
        ends_px, inside = camera.project(ends_m)
        return ends_px, (inside[0] | inside[1]) & (camera.depth_m(ends_m).min(0) > _NEAREST_M / 2)

    def transmission(self, offsets_m: np.ndarray, ranges_m: np.ndarray, spray: bool) -> np.ndarray:
        return np.exp(-optical_depth(self.air, offsets_m / ranges_m, ranges_m, spray))


def draw_lamps(light: np.ndarray, view: Viewpoint, lamps: list[Lamp], exposure_s: float) -> None:
    if not lamps:
        return
    offsets_m = np.array([lamp.offset_m for lamp in lamps]).T
    ranges_m, focal_px = np.linalg.norm(offsets_m, axis=0) + 1e-6, view.camera.fx_px
    ends_px, seen = view.ends_px(offsets_m, np.array([lamp.velocity_m_s for lamp in lamps]).T, exposure_s)
    shares = [
        beam(lamp, -offset_m / range_m) for lamp, offset_m, range_m in zip(lamps, offsets_m.T, ranges_m, strict=True)
    ]
    lux = (
        np.array([lamp.candela for lamp in lamps]).T
        * shares
        * view.transmission(offsets_m, ranges_m, True)
        / ranges_m**2
    )
    widths_px = 2 * np.array([lamp.radius_m for lamp in lamps]) * focal_px / ranges_m
    areas_px2 = np.pi / 4 * widths_px**2
    hidden_m = np.where(ranges_m > SUN_M / 2, 400.0, np.maximum(ranges_m - _SUNKEN_M, 0.1))
    colours = np.pi * lux * focal_px**2 / areas_px2
    areas_px2 = areas_px2 * (colours.max(0) > light[:, ::16, ::16].mean())  # or it would be a dark spot
    draw_streaks(
        light, view.inverse_range, ends_px[:, seen], widths_px[seen], areas_px2[seen], hidden_m[seen], colours[:, seen]
    )


def draw_particles(
    light: np.ndarray, view: Viewpoint, conditions: Conditions, day: Daylight, shining: list[Shining], seed: int
) -> None:
    camera, rays = view.camera, unit_rays(view.camera.grid)
    world_from_camera = view.ego.at(view.time_s) @ camera.ego_from_sensor
    half_angle_rad = np.arccos(rays[2, :: max(len(rays[2]) - 1, 1)].min()) + 0.05
    found = particles_near(conditions, world_from_camera[:3, 3], world_from_camera[:3, 2].copy(), half_angle_rad, seed)
    ends_px, seen = view.ends_px(found.offsets_m, found.velocities_m_s, conditions.streak_s)
    if not seen.any():
        return
    offsets_m, sizes_m, shares, frozen = (part[..., seen] for part in (found.offsets_m, *found[2:]))
    ranges_m = np.maximum(np.linalg.norm(offsets_m, axis=0), _NEAREST_M)
    colours = np.outer(day.ambient_lux, mix(*_SKYLIT, frozen))
    if shining:
        units, nothing = offsets_m / ranges_m, np.zeros((2, len(ranges_m)))
        colours += illuminate(units, np.vstack([ranges_m, -units, nothing]), shining)[:3] * mix(*_LAMPLIT, frozen)
    if view.air.fog_per_m:
        colours = mix(np.array(day.airlight_lux)[:, None], colours, view.transmission(offsets_m, ranges_m, False))
    per_m = camera.fx_px / ranges_m
    widths_px, areas_px2 = np.hypot(sizes_m, APERTURE_M) * per_m, shares * (np.pi / 4) * (sizes_m * per_m) ** 2
    draw_streaks(light, view.inverse_range, ends_px[:, seen], widths_px, areas_px2, ranges_m, colours)
