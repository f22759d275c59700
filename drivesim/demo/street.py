"""The generated street, and the truth about it from any pose at any time."""

from dataclasses import dataclass
from functools import cache, lru_cache

import cv2
import numpy as np
from numpy.typing import ArrayLike

from drivesim.demo import layout, pictures, shade
from drivesim.demo.actors import SPEED_M_S, Actor, ego_path, populate
from drivesim.demo.atlas import Atlas
from drivesim.demo.caster import Caster, packets
from drivesim.demo.mesh import join, moved, unit
from drivesim.demo.scenery import scenery
from drivesim.demo.trace import LANES
from drivesim.errors import InputError
from drivesim.geometry.boxes import Track
from drivesim.geometry.poses import invert
from drivesim.geometry.trajectory import Trajectory
from drivesim.sensors.camera import Camera
from drivesim.sensors.lidar import Lidar
from drivesim.state.frame import RangeImage

_POSE_RATE_HZ = 20
_DRAWN_WITHIN_M = 250.0  # houses hide whoever is farther off, so a long street costs no more to draw
# Four rays a pixel on a rotated grid, so that upright and level edges each get four steps.
_SAMPLES_PX = ((-0.125, -0.375), (0.375, -0.125), (-0.375, 0.125), (0.125, 0.375))
_LENS_BLUR_PX = 0.45
_BEAM_SPREAD_RAD = 0.002
_FAINTEST_ECHO = 0.1 / 60**2  # intensity over range squared: a 10% target is lost at 60 m
_GRAZING_COSINE = 0.03


@dataclass(frozen=True, eq=False)
class Hits:
    """What rays met first. Every array has the rays' shape."""

    range_m: np.ndarray  # inf for the sky
    depth_m: np.ndarray  # as Camera.depth_m; for other rays, the range
    normals: np.ndarray  # [..., 3], unit, in world axes, facing the ray; 0 for the sky
    labels: np.ndarray  # into CLASSES
    instances: np.ndarray  # into Street.tracks, or -1
    albedo: np.ndarray  # as a LiDAR sees it
    glass: np.ndarray  # the share of the ray that met glass


@lru_cache(maxsize=4)
def _pixel_rays(grid: tuple, samples_px: tuple, line_axis: int | None) -> tuple[np.ndarray, np.ndarray]:
    """Directions [samples, height, width, 3], and packets of tiles with each pixel's samples side by side.

    Tiles are square, or with `line_axis` parts of one row (0) or column (1), in the order of those lines.
    """
    camera, pixels = Camera("", np.eye(4), *grid), LANES // len(samples_px)
    directions = unit(camera.unproject(camera.pixel_centres_px() + np.reshape(samples_px, (-1, 1, 1, 2))))
    numbers: np.ndarray = np.arange(directions.size // 3).reshape(directions.shape[:3])
    numbers = numbers.mT if line_axis == 1 else numbers
    high = round(pixels**0.5) if line_axis is None else 1
    wide = pixels // high
    numbers = np.pad(numbers, ((0, 0), (0, -numbers.shape[1] % high), (0, -numbers.shape[2] % wide)), "edge")
    tiles = numbers.reshape(len(samples_px), -1, high, numbers.shape[2] // wide, wide).transpose(1, 3, 2, 4, 0)
    return directions.astype(np.float32), packets(tiles.reshape(-1, LANES))


@cache
def _srgb_table() -> np.ndarray:
    linear = np.linspace(0, 1, 65536)
    return np.rint(255 * np.where(linear < 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)).astype("u1")


@dataclass(frozen=True, eq=False)
class Street:
    """Its methods may be called from several threads at once."""

    ego: Trajectory
    actors: tuple[Actor, ...]
    caster: Caster

    @classmethod
    def generate(cls, seed: int, duration_s: float) -> Street:
        """A street long enough for the ego to drive so long. Paths start and end a little outside that time."""
        atlas = Atlas()
        for backdrop in (pictures.sky, pictures.surroundings):  # first, where the kernel looks for them
            atlas.number(backdrop)
        times_s = np.arange(-2, np.ceil(duration_s * _POSE_RATE_HZ) + 3) / _POSE_RATE_HZ
        still, moving = [scenery(atlas, seed, SPEED_M_S * duration_s)], []
        actors = populate(atlas, seed, times_s)
        for instance, actor in enumerate(actors):
            for part in actor.parts:
                mesh = join([part.mesh])
                mesh["instance"] = instance
                if actor.parked:
                    still.append(moved(actor.track.path.at(0.0) @ part.box_from_part(np.zeros(1)), mesh))
                else:
                    moving.append(mesh)
        return cls(ego_path(times_s), tuple(actors), Caster([join(still), *moving], atlas))

    @property
    def tracks(self) -> tuple[Track, ...]:
        return tuple(actor.track for actor in self.actors)

    def ground_height_m(self, xy_m: ArrayLike) -> np.ndarray:
        return layout.ground_height_m(xy_m)

    def bodies(self, times_s: np.ndarray, viewpoints_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """world_from_body [T, bodies, 4, 4] of the caster's bodies, and which are in sight of points [N, 3]."""
        poses, drawn = [np.eye(4)], [True]
        for actor in (actor for actor in self.actors if not actor.parked):
            centre_m = actor.track.path.at(times_s[0])[:3, 3]
            near = np.linalg.norm(centre_m - centre_m.clip(viewpoints_m.min(0), viewpoints_m.max(0))) < _DRAWN_WITHIN_M
            world_from_box = actor.track.path.at(times_s) if near else np.eye(4)
            poses += [world_from_box @ part.box_from_part(times_s) if near else np.eye(4) for part in actor.parts]
            drawn += [bool(near)] * len(actor.parts)
        return np.stack([np.broadcast_to(pose, (len(times_s), 4, 4)) for pose in poses], 1), np.array(drawn)

    def _exposure(
        self, camera: Camera, world_from_ego: np.ndarray, time_s: float, samples_px: tuple
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Times and world_from_camera, for all packets or for each; then directions and packets.

        During a readout, the ego moves about `world_from_ego` as the street's own does at that time.
        """
        if not camera.readout_s:
            world_from_camera = (world_from_ego @ camera.ego_from_sensor)[None]
            return np.array([time_s]), world_from_camera, *_pixel_rays(camera.grid, samples_px, None)
        directions, tiles = _pixel_rays(camera.grid, samples_px, int(camera.readout_xy_s[0] != 0))
        _, rows, columns = np.unravel_index(tiles[:, 0], directions.shape[:3])
        times_s = time_s + camera.offsets_s(np.column_stack([columns, rows]) + 0.5)
        moves = invert(self.ego.at(time_s)) @ self.ego.at(times_s)
        return times_s, world_from_ego @ moves @ camera.ego_from_sensor, directions, tiles

    def radiance(self, camera: Camera, world_from_ego: np.ndarray, time_s: float) -> np.ndarray:
        """The anti-aliased image in linear light, float32 [height, width, 3]. White is 1, and glints exceed it."""
        times_s, world_from_camera, directions, tiles = self._exposure(camera, world_from_ego, time_s, _SAMPLES_PX)
        lines_s, line = np.unique(times_s, return_inverse=True)
        world_from_body, drawn = self.bodies(lines_s, world_from_camera[:, :3, 3])
        bodies = world_from_body.astype(np.float32)[line], drawn
        spread_rad = 0.5 / min(camera.fx_px, camera.fy_px)
        samples = self.caster.cast(*bodies, world_from_camera, np.zeros(3), directions, tiles, spread_rad, lit=True)
        image = np.zeros(directions.shape[1:], np.float32)
        for plane, offset_px in zip(samples.reshape(directions.shape), _SAMPLES_PX, strict=True):
            across, down = np.exp(-0.5 * (np.add.outer(offset_px, (-1, 0, 1)) / _LENS_BLUR_PX) ** 2)
            weights = across / across.sum(), down / down.sum() / len(_SAMPLES_PX)
            image += cv2.sepFilter2D(plane, -1, *weights, borderType=cv2.BORDER_REPLICATE)
        return image

    def image(self, camera: Camera, world_from_ego: np.ndarray, time_s: float) -> np.ndarray:
        """uint8 [height, width, 3], sRGB."""
        linear = self.radiance(camera, world_from_ego, time_s)
        return _srgb_table().take((linear.clip(0, 1) * 65535).astype(np.uint16))

    def view(self, camera: Camera, world_from_ego: np.ndarray, time_s: float) -> Hits:
        """Range, depth, normals and labels [height, width] at the pixels' centres."""
        times_s, world_from_camera, directions, tiles = self._exposure(camera, world_from_ego, time_s, ((0.0, 0.0),))
        rays = np.zeros(3), directions[0], tiles
        return self._hits(times_s, world_from_camera, *rays, depth_per_range=camera.depth_m(directions[0]))

    def cast(self, origins_m: ArrayLike, directions: ArrayLike, time_s: float) -> Hits:
        """Rays [..., 3] in the world; origins and directions broadcast. It is quickest if neighbours are alike."""
        origins_m, directions = np.broadcast_arrays(np.asarray(origins_m, float), np.asarray(directions, float))
        if not (origins_m.size and np.isfinite([origins_m, directions]).all() and directions.any(-1).all()):
            raise InputError("cast needs at least one ray, each with a finite origin and a finite, non-zero direction")
        order = packets(np.arange(origins_m.size // 3)[None])
        return self._hits(np.array([time_s]), np.eye(4)[None], origins_m, unit(directions), order)

    def beam_hits(self, lidar: Lidar, ego: Trajectory, time_s: float) -> Hits:
        """What each beam [beams, columns] of a sweep meets at its column's own time, whether it echoes or not."""
        columns = packets(np.arange(lidar.beams * lidar.columns).reshape(lidar.beams, -1).T)
        times_s = np.repeat(time_s + lidar.column_offsets_s, len(columns) // lidar.columns)
        return self._hits(times_s, ego.at(times_s) @ lidar.ego_from_sensor, *lidar.rays, columns, _BEAM_SPREAD_RAD)

    def sweep(self, lidar: Lidar, ego: Trajectory, time_s: float) -> RangeImage:
        """Free of noise. No echo comes from glass unless it is square on, at a grazing angle, or if it is too faint."""
        hits = self.beam_hits(lidar, ego, time_s)
        world_from_lidar = ego.at(time_s + lidar.column_offsets_s) @ lidar.ego_from_sensor
        directions = (lidar.rays[1].swapaxes(0, 1) @ world_from_lidar[:, :3, :3].mT).swapaxes(0, 1)
        cosine = -(hits.normals * directions).sum(-1)
        intensity = ((0.08 + 1.2 * hits.albedo) * (0.45 + 0.55 * cosine)).clip(0, 1)
        echoes = (cosine > np.where(hits.glass > 0.5, 0.95, _GRAZING_COSINE)) & (hits.range_m >= lidar.min_range_m)
        echoes &= (hits.range_m <= lidar.max_range_m) & (intensity > _FAINTEST_ECHO * hits.range_m**2)
        return RangeImage(*(np.where(echoes, values, 0).astype(np.float32) for values in (hits.range_m, intensity)))

    def _hits(
        self,
        times_s: np.ndarray,
        world_from_rays: np.ndarray,
        origins_m: np.ndarray,
        directions: np.ndarray,
        order: np.ndarray,
        spread_rad: float = 0.0,
        depth_per_range: np.ndarray | float = 1.0,
    ) -> Hits:
        viewpoints_m = (world_from_rays[0, :3, :3] @ origins_m.reshape(-1, 3).T + world_from_rays[0, :3, 3:]).T
        world_from_body, drawn = self.bodies(times_s, viewpoints_m)
        out = self.caster.cast(world_from_body, drawn, world_from_rays, origins_m, directions, order, spread_rad)
        out = out.reshape(*directions.shape[:-1], -1)
        patch, mesh = out[..., shade.OUT_PATCH].astype(int), self.caster.mesh
        range_m = np.where(patch < 0, np.inf, out[..., shade.OUT_RANGE])
        labels, instances = (
            np.where(patch < 0, 0, mesh["label"][patch]),
            np.where(patch < 0, -1, mesh["instance"][patch]),
        )
        surface = out[..., shade.OUT_ALBEDO], out[..., shade.OUT_GLASS]
        return Hits(range_m, range_m * depth_per_range, out[..., shade.OUT_NORMAL :], labels, instances, *surface)
