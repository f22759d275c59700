"""The same frames and training steps, by the CPU's kernels and on a device."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from drivesim.compute import gpu
from drivesim.fitting.kernels.photometric import Weights, image_pulls
from drivesim.fitting.optimiser import Trainee, descend, fetch, stepping
from drivesim.raster.drawing import Drawing
from drivesim.render.camera import draw_camera, part_poses
from drivesim.render.lidar import WORLD, draw_sector, sectors
from drivesim.render.observe import draw_frame
from drivesim.scene.gaussians import LIDAR_COLUMNS, SHEEN, Gaussians
from drivesim.scene.graph import Scene
from drivesim.scene.response import NEUTRAL_EXPOSURE, tone_table
from drivesim.sensors.rig import Rig
from drivesim.state.weather import Weather

IMAGES_DB, RAYS_PERCENT, STEPS_DB = 50.0, 98.0, 30.0
_SAME_RANGE_M = 0.05  # the CPU and a GPU leave a nearly stopped ray at different splats, which moves its mean range


class Figure(NamedTuple):
    name: str
    value: float
    least: float
    unit: str

    @property
    def passed(self) -> bool:
        return self.value >= self.least

    def __str__(self) -> str:
        return f"{self.name}: {self.value:.1f}{self.unit} (at least {self.least:g})"


def decibels(ours: np.ndarray, theirs: np.ndarray, peak: float) -> float:
    """At most 120."""
    return float(-10 * np.log10(np.mean(np.subtract(ours, theirs, dtype=float) ** 2) / peak**2 + 1e-12))


def frame_figures(scene: Scene, rig: Rig, frame: int, weather: str, device: Any) -> Iterator[Figure]:
    arguments = scene, scene.logged_state(frame), rig, Weather.parse(weather), 0
    host = draw_frame(*arguments)
    with gpu.using(device):
        other = draw_frame(*arguments).converted(gpu.hosted)
    for name, image in host.images.items():
        yield Figure(f"{name} in {weather}", decibels(image, other.images[name], 255), IMAGES_DB, " dB")
    for name, sweep in host.sweeps.items():
        alike = abs(sweep.range_m - other.sweeps[name].range_m) < _SAME_RANGE_M
        alike &= abs(sweep.intensity - other.sweeps[name].intensity) < 0.02
        yield Figure(f"{name} in {weather}", 100 * float(alike.mean()), RAYS_PERCENT, "% of rays")


def _camera_pulls(scene: Scene, gaussians: Gaussians) -> tuple[Drawing, np.ndarray, np.ndarray]:
    camera, rng = scene.rig.cameras[0], np.random.default_rng(0)
    drawing = draw_camera(camera, [gaussians], part_poses(camera.ego_from_sensor, [])[1:2])
    shape, tone = drawing.alpha.shape, tone_table(np.zeros(3), NEUTRAL_EXPOSURE, np.ones((3, 1)), camera.width_px)
    photo, codes = rng.integers(256, size=(3, *shape), dtype=np.uint8), rng.integers(4000, size=shape, dtype=np.uint16)
    return drawing, *image_pulls(drawing.image, drawing.alpha, photo, codes, tone, Weights(1, 0.1, 0.3, 0.1, 0.1))[:2]


def _lidar_pulls(scene: Scene, gaussians: Gaussians) -> tuple[Drawing, np.ndarray, np.ndarray]:
    sector = sectors(scene.rig.lidars[0])[0]
    drawing = draw_sector(sector, scene.recording.ego, 0.0, [gaussians], [WORLD], sector.unmeasured)
    return drawing, drawing.image * 0.01, 0.5 - drawing.alpha


def _stepped(scene: Scene, start: Gaussians, columns: int, pulls: Callable[..., Any], device: Any) -> list[np.ndarray]:
    """The gradients, the statistics and the change in the Gaussians."""
    trainee = Trainee(start.rows(), np.tile([0.01, -np.inf, np.inf, 0], (columns, 1)), 1 + (columns > LIDAR_COLUMNS))
    before = trainee.gaussians.groups.copy()
    with stepping([trainee], device):
        drawing, by_image, by_alpha = pulls(scene, trainee.gaussians)
        descend(drawing, by_image, by_alpha, [trainee], 0.0, np.ones(columns))
    fetch([trainee])
    gradients, change = trainee.moments[:, ::2], (trainee.gaussians.groups - before)[:, :columns]
    # A first step is as long whatever the gradient's size, so the sign of one that is next to 0 must not count.
    return [gradients, trainee.tallies[:, 1:], change * abs(gradients)]


def step_figures(scene: Scene, device: Any) -> Iterator[Figure]:
    for name, start, columns, pulls in (
        ("camera", scene.static.visual, SHEEN.stop, _camera_pulls),
        ("LiDAR", scene.static.lidar, LIDAR_COLUMNS, _lidar_pulls),
    ):
        pairs = zip(*(_stepped(scene, start, columns, pulls, place) for place in (None, device)), strict=True)
        worst_db = np.min([decibels(host, other, float(host.std())) for host, other in pairs])
        yield Figure(f"a {name} training step", float(worst_db), STEPS_DB, " dB")
