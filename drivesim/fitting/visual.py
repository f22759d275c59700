"""Fitting the Gaussians that cameras see, one photo a step."""

from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np

from drivesim.compute.threads import parallel_map
from drivesim.fitting.evidence import Evidence, Photo
from drivesim.fitting.exposure import ExposureFit
from drivesim.fitting.gait import GaitFit
from drivesim.fitting.growth import grow
from drivesim.fitting.kernels.photometric import MIN_WIDTH_PX, Weights, depth_codes, image_pulls
from drivesim.fitting.optimiser import Trainee, descend, shuffled
from drivesim.fitting.seeding.depth import lidar_depth, sky_mask
from drivesim.fitting.seeding.visual import FIRST_ACTOR, GROUND, SKY, sky_colour
from drivesim.render.camera import draw_camera, part_poses
from drivesim.scene.gaussians import COLOUR, LOG_SCALE, MEAN, OPACITY, QUATERNION, SHEEN
from drivesim.sensors.camera import Camera

P = dict(
    knee=0.1,
    ssim=0.3,
    depth=0.3,
    sky=0.02,
    mean=0.2,
    mean_end=0.03,
    scale=0.04,
    quat=0.015,
    op=0.05,
    col=0.02,
    sh=0.005,
    end=0.15,
    coarse=0.25,
    per_px=0.012,
    grow_end=0.7,
    rounds=14,
    gz=0.01,
    sc=0.0,
    minop=0.03,
    gait=1.0,
)
_ACTOR_MARGIN_M = np.array([1.0, 1.0, 0.3])


@dataclass(frozen=True, eq=False)
class _Target:
    camera: Camera
    planes: np.ndarray
    depth_codes: np.ndarray


def _targets(evidence: Evidence, photo: Photo) -> tuple[_Target, _Target]:
    """At half and at full resolution."""
    inverse_depth = lidar_depth(evidence, photo, photo.camera, sweeps=1)
    codes = depth_codes(inverse_depth, sky_mask(photo, inverse_depth > 0))
    size = max(photo.camera.width_px // 2, MIN_WIDTH_PX), max(photo.camera.height_px // 2, 1)
    planes = np.stack([cv2.resize(plane, size, interpolation=cv2.INTER_AREA) for plane in photo.planes])
    coarse = _Target(
        photo.camera.resized(*size), planes, cv2.resize(codes, size, interpolation=cv2.INTER_NEAREST_EXACT)
    )
    return coarse, _Target(photo.camera, photo.planes, codes)


def _rules(node: int) -> np.ndarray:
    rules = np.tile([0.0, -np.inf, np.inf], (SHEEN.stop, 1))
    rules[MEAN, 0], rules[QUATERNION, 0], rules[SHEEN, 0] = P["mean"], P["quat"], P["sh"]
    rules[LOG_SCALE] = P["scale"], np.log(1e-3), np.log(600 if node == SKY else 5 if node < FIRST_ACTOR else 0.6)
    rules[OPACITY], rules[COLOUR] = (P["op"], -6, 6), (P["col"], -0.1, 2)
    if node == GROUND:  # it stays a surface: no thickening, and little tilting or lifting
        rules[LOG_SCALE][2, 0] = 0
        rules[QUATERNION][1:3, 0] *= P["gz"]
        rules[MEAN][2, 0] *= P["gz"]
    if node == SKY:  # it stays a closed dome
        rules[:, 0] *= 0.1
        rules[SHEEN, 0] = rules[OPACITY, 0] = 0
    return rules


class VisualFit:
    def __init__(self, evidence: Evidence, seeds: list[np.ndarray]) -> None:
        self.evidence, self.exposure = evidence, ExposureFit(evidence.photos, sky_colour(seeds[SKY]))
        times_s = [photo.time_s for photo in evidence.photos]
        gaits = [None] * FIRST_ACTOR + [GaitFit.of(track, times_s) if P["gait"] else None for track in evidence.tracks]
        self.nodes = [Trainee(rows, _rules(node), 2, gaits[node]) for node, rows in enumerate(seeds)]
        self._targets = parallel_map(lambda photo: _targets(evidence, photo), evidence.photos)
        self._views = [self.view(photo) for photo in evidence.photos]
        self.errors = []

    def view(self, photo: Photo) -> tuple[list[int], np.ndarray]:
        """The nodes that exist at a photo's time, and their poses."""
        present = self.evidence.present(photo.time_s)
        actors = [self.evidence.tracks[index].path.at(photo.time_s) for index in present]
        nodes = [*range(FIRST_ACTOR), *(FIRST_ACTOR + index for index in present)]
        return nodes, part_poses(photo.world_from_camera, actors)

    def run(self, fractions: Iterable[float], rng: np.random.Generator) -> None:
        photos = self.evidence.photos
        start = sum(node.gaussians.count for node in self.nodes)
        most = max(start, P["per_px"] * sum(photo.planes[0].size for photo in photos))
        rounds, since = 0, 0
        for fraction, index in zip(fractions, shuffled(len(photos), rng), strict=False):
            self._step(index, fraction)
            since += 1
            due = int(fraction / P["grow_end"] * P["rounds"])
            if rounds < due <= P["rounds"] and since >= len(photos):
                rounds, since = due, 0
                keeps = [self._in_bounds(node) for node in range(len(self.nodes))]
                grow(self.nodes, keeps, int(start + (most - start) * rounds / P["rounds"]))

    def _step(self, index: int, fraction: float) -> None:
        target, (nodes, poses) = self._targets[index][fraction >= P["coarse"]], self._views[index]
        trainees, time_s = [self.nodes[node] for node in nodes], self.evidence.photos[index].time_s
        drawing = draw_camera(target.camera, [trainee.gaussians.at(time_s) for trainee in trainees], poses)
        tone = self.exposure.tone(index, target.camera.width_px)
        weights = Weights(1.0, P["knee"], P["ssim"], P["depth"], P["sky"])
        pulls = image_pulls(drawing.image, drawing.alpha, target.planes, target.depth_codes, tone, weights)
        rates = np.full(SHEEN.stop, P["end"] ** max(2.5 * fraction - 1.5, 0))
        rates[MEAN] = P["mean_end"] ** fraction
        descend(drawing, pulls.by_image, pulls.by_alpha, trainees, time_s, rates)
        self.exposure.step(index, pulls.by_tone, rates[-1])
        self.errors.append(pulls.squared_error)

    def _in_bounds(self, node: int) -> np.ndarray:
        gaussians = self.nodes[node].gaussians
        if node < FIRST_ACTOR:
            return np.ones(gaussians.count, bool)
        half_m = np.divide(self.evidence.tracks[node - FIRST_ACTOR].size_m, 2) + _ACTOR_MARGIN_M
        return (abs(gaussians.rows()[:, MEAN]) < half_m).all(1)
