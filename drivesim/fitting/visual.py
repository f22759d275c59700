"""Fitting the Gaussians that cameras see, one photo a step."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import cv2
import numpy as np

from drivesim.compute.threads import parallel_map
from drivesim.fitting.body import pulls_around
from drivesim.fitting.evidence import Evidence, Photo
from drivesim.fitting.exposure import ExposureFit
from drivesim.fitting import optimiser
from drivesim.fitting.free_space import FreeSpace, in_view
from drivesim.fitting.gait import GaitFit
from drivesim.fitting.growth import grow
from drivesim.fitting.kernels.photometric import MIN_WIDTH_PX, Weights, depth_codes
from drivesim.fitting.optimiser import Trainee, descend, shuffled
from drivesim.fitting.seeding.depth import lidar_depth, sky_mask
from drivesim.fitting.seeding.visual import FIRST_ACTOR, GROUND, SKY, sky_colour
from drivesim.fitting.shadows import film, lift_shadow, shadow_reach_m
from drivesim.render.camera import draw_camera, part_poses, part_rates
from drivesim.scene.gaussians import COLOUR, LOG_SCALE, MEAN, OPACITY, QUATERNION, SHEEN
from drivesim.sensors.camera import Camera

P = dict(
    knee=0.1,
    ssim=0.3,
    depth=1.5,
    sky=0.02,
    mean=0.8,
    mean_end=0.03,
    scale=0.1,
    quat=0.05,
    op=0.05,
    col=0.02,
    sh=0.005,
    end=0.2,
    coarse=0.25,
    per_px=0.012,
    grow_end=0.7,
    rounds=14,
    gz=0.002,
    sc=0.0,
    minop=0.03,
    gait=1.0,
)
_MOST_GAUSSIANS = 2_000_000
P.update(wall=0, setback=1.0, lift=1, mult=1.0, pw=0.4, shd=3.0, needle=8.0, carve=3, view=1, cov=0.3)
_ACTOR_MARGIN_M = 0.35
_LARGEST_M = {"sky": 600.0, "ground": 5.0, "static": 5.0, "actor": 0.4, "shadow": 0.5}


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


def _rules(kind: str) -> np.ndarray:
    """For the sky, the ground, the static world, an actor or a shadow: see `adam_step`."""
    rules = np.tile([0.0, -np.inf, np.inf, 0.0], (SHEEN.stop, 1))
    rules[MEAN, 0], rules[QUATERNION, 0], rules[SHEEN, 0], rules[SHEEN, 3] = P["mean"], P["quat"], P["sh"], P["shd"]
    rules[LOG_SCALE, :3] = P["scale"], np.log(1e-3), np.log(_LARGEST_M[kind])
    rules[OPACITY, :3], rules[COLOUR, :3] = (P["op"], -6, 6), (P["col"], -0.1, 2)
    if kind in ("ground", "shadow"):  # it stays a surface: no thickening, and little tilting or lifting
        rules[LOG_SCALE][2, 0] = 0
        rules[QUATERNION][1:3, 0] = rules[MEAN][2, 0] = P["gz"] if kind == "ground" else 0
        rules[QUATERNION][1:3, 0] *= 0.1
    if kind == "shadow":  # it only darkens
        rules[COLOUR, 0] = rules[SHEEN, 0] = 0
    if kind == "sky":  # it stays a closed dome
        rules[:, 0] *= 0.1
        rules[SHEEN, 0] = rules[OPACITY, 0] = 0
    return rules


class VisualFit:
    """Its nodes are the sky, the ground, the static world, each track's body and then each track's shadow."""

    def __init__(self, evidence: Evidence, seeds: list[np.ndarray], space: FreeSpace, walls=None) -> None:
        self._walls = walls
        if P["wall"]:
            walls.lay(seeds[2])
        self._space = space
        optimiser.NEEDLE[0] = float(np.log(P["needle"]))
        self.evidence, self.exposure = evidence, ExposureFit(evidence.photos, sky_colour(seeds[SKY]))
        times_s = [photo.time_s for photo in evidence.photos]
        self.nodes = [
            Trainee(rows, _rules(kind), 2) for rows, kind in zip(seeds, ("sky", "ground", "static"), strict=False)
        ]
        for track, rows in zip(evidence.tracks, seeds[FIRST_ACTOR:], strict=True):
            self.nodes.append(Trainee(rows, _rules("actor"), 2, GaitFit.of(track, times_s)))
        self.nodes += [Trainee(film(track), _rules("shadow"), 2) for track in evidence.tracks]
        self.nodes[GROUND].gaussians = replace(self.nodes[GROUND].gaussians, setback_m=P["setback"])
        self._lift_shadows()
        self._targets = parallel_map(lambda photo: _targets(evidence, photo), evidence.photos)
        self._views = [self.view(photo) for photo in evidence.photos]
        self.errors = []

    def view(self, photo: Photo) -> tuple[list[int], np.ndarray]:
        """The nodes that exist at a photo's time, and their poses."""
        present = self.evidence.present(photo.time_s)
        actors = [self.evidence.tracks[index].path.at(photo.time_s) for index in present]
        bodies = [FIRST_ACTOR + index for index in present]
        shadows = [body + len(self.evidence.tracks) for body in bodies]
        return [*range(FIRST_ACTOR), *bodies, *shadows], part_poses(photo.world_from_camera, actors + actors)

    def _rates(self, photo: Photo) -> np.ndarray | None:
        paths = [self.evidence.tracks[index].path for index in self.evidence.present(photo.time_s)]
        return part_rates(photo.camera, self.evidence.recording.ego, paths + paths, photo.time_s)

    def run(self, fractions: Iterable[float], rng: np.random.Generator) -> None:
        photos = self.evidence.photos
        start = sum(node.gaussians.count for node in self.nodes)
        rounds, since = 0, 0
        for step, (fraction, index) in enumerate(zip(fractions, shuffled(len(photos), rng), strict=False)):
            self._step(index, fraction)
            since += 1
            due = int(fraction / P["grow_end"] * P["rounds"])
            if rounds < due <= P["rounds"] and since >= len(photos):
                rounds, since = due, 0
                keeps = [self._in_bounds(node) for node in range(len(self.nodes))]
                if P["cov"]:
                    keeps[1:] = [k & (t.tally(2) > P["cov"]) for k, t in zip(keeps[1:], self.nodes[1:])]
                if rounds % 3 == 2:
                    if P["wall"] > 1:
                        rows = self.nodes[2].gaussians.rows()
                        self._walls.lay(rows)
                        self.nodes[2].gaussians = self.nodes[2].gaussians.with_rows(rows)
                    means_m = self.nodes[2].gaussians.rows()[:, MEAN]
                    if P["carve"]:
                        through, hit = self._space.votes(means_m)
                        keeps[2] &= (through < P["carve"]) | (hit > 0)
                    if P["view"]:
                        keeps[2] &= in_view(means_m, photos[::7] + photos[:3] + photos[-3:])
                # More Gaussians pay only if there are passes enough to fit them.
                passes = step / fraction / len(photos)
                most = min(start * max(P["mult"] * passes ** P["pw"], 1), _MOST_GAUSSIANS)
                self._lift_shadows()
                grow(self.nodes, keeps, int(start + (most - start) * rounds / P["rounds"]))

    def _lift_shadows(self) -> None:
        ground = self.nodes[GROUND]
        rows = ground.gaussians.rows()
        for track in self.evidence.tracks:
            if track.name in self.evidence.parked and P["lift"]:
                lift_shadow(rows, track)
        ground.gaussians = ground.gaussians.with_rows(rows)

    def _step(self, index: int, fraction: float) -> None:
        target, (nodes, poses) = self._targets[index][fraction >= P["coarse"]], self._views[index]
        trainees, time_s = [self.nodes[node] for node in nodes], self.evidence.photos[index].time_s
        photo, parts = self.evidence.photos[index], [trainee.gaussians.at(time_s) for trainee in trainees]
        drawing = draw_camera(target.camera, parts, poses, rates=self._rates(photo))
        tone = self.exposure.tone(index, target.camera.width_px)
        weights = Weights(1.0, P["knee"], P["ssim"], P["depth"], P["sky"])
        pulls = pulls_around(photo.body, drawing.image, drawing.alpha, target.planes, target.depth_codes, tone, weights)
        rates = np.full(SHEEN.stop, P["end"] ** max(2.5 * fraction - 1.5, 0))
        rates[MEAN] = P["mean_end"] ** fraction
        descend(drawing, pulls.by_image, pulls.by_alpha, trainees, time_s, rates)
        self.exposure.step(index, pulls.by_tone, rates[-1])
        self.errors.append(pulls.squared_error)

    def _in_bounds(self, node: int) -> np.ndarray:
        gaussians = self.nodes[node].gaussians
        if node < FIRST_ACTOR:
            return np.ones(gaussians.count, bool)
        is_shadow, index = divmod(node - FIRST_ACTOR, len(self.evidence.tracks))
        track = self.evidence.tracks[index]
        half_m = np.divide(track.size_m, 2) + _ACTOR_MARGIN_M + is_shadow * shadow_reach_m(track)
        return (abs(gaussians.rows()[:, MEAN]) < half_m).all(1)
