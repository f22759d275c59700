"""Fitting the Gaussians that cameras see, one photo a step."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import cv2
import numpy as np

from drivesim.compute import gpu
from drivesim.compute.threads import parallel_map
from drivesim.fitting.evidence import Evidence, Photo
from drivesim.fitting.exposure import ExposureFit
from drivesim.fitting.gait import GaitFit
from drivesim.fitting.gardener import Gardener
from drivesim.fitting.growth import grow
from drivesim.fitting.kernels.photometric import MIN_WIDTH_PX, Weights, depth_codes
from drivesim.fitting.optimiser import Trainee, Unknowns, descend, fetch, shuffled, stepping
from drivesim.fitting.restore.comparison import compare
from drivesim.fitting.restore.remedy import View
from drivesim.fitting.seeding.depth import lidar_depth, sky_mask
from drivesim.fitting.seeding.visual import FIRST_ACTOR, GROUND, SKY, sky_colour
from drivesim.fitting.shadows import film
from drivesim.render.camera import draw_camera, part_poses, part_rates
from drivesim.scene.gaussians import COLOUR, LOG_SCALE, MEAN, OPACITY, QUATERNION, SHEEN, standing
from drivesim.sensors.camera import Camera

_LOSS = Weights(colour=1.0, knee=0.1, structure=0.3, depth=1.5, sky=0.02)
_HALF_SIZE_UNTIL = 0.2  # this and the next are shares of the run
_GROW_UNTIL = 0.7
_ROUNDS = 14  # of growth
_GROWTH_POWER = 0.4  # the seeds multiply by the number of passes over the photos to this power
_GROWING_PASSES = 70  # beyond these, more Gaussians gain little and slow every drawing
_MOST_GAUSSIANS = 2_000_000
_FINAL_RATE, _FINAL_MEAN_RATE = 0.2, 0.03  # as shares of the first
_HASTY_PASSES = 30  # the rates suit so many passes over the photos; kept up, their jitter undoes what is learned
_MEAN_RATE, _SCALE_RATE, _TURN_RATE, _SHEEN_DRAG = 0.8, 0.1, 0.05, 3.0
_NEEDLE = 8.0
_THRIFT = 1e-4  # the weight of `pinhole.haziness`, which spares a third of all blending
_GROUND_SETBACK_M = 1.0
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
    rules[MEAN, 0], rules[QUATERNION, 0], rules[SHEEN, 0], rules[SHEEN, 3] = _MEAN_RATE, _TURN_RATE, 0.005, _SHEEN_DRAG
    rules[LOG_SCALE, :3] = _SCALE_RATE, np.log(1e-3), np.log(_LARGEST_M[kind])
    rules[OPACITY, :3], rules[COLOUR, :3] = (0.05, -6, 6), (0.02, -0.1, 2)
    if kind in ("ground", "shadow"):  # it stays a surface: no thickening, and little tilting or lifting
        rules[LOG_SCALE][2, 0] = 0
        rules[MEAN][2, 0], rules[QUATERNION][1:3, 0] = (2e-3, 2e-4) if kind == "ground" else (0, 0)
    if kind == "shadow":  # it only darkens
        rules[COLOUR, 0] = rules[SHEEN, 0] = 0
    if kind == "sky":  # it stays a closed dome
        rules[:, 0] *= 0.1
        rules[SHEEN, 0] = rules[OPACITY, 0] = 0
    return rules


class VisualFit:
    """Its nodes are the sky, the ground, the static world, each track's body and then each track's shadow."""

    def __init__(self, evidence: Evidence, seeds: list[np.ndarray], gardener: Gardener) -> None:
        self.evidence, self.exposure = evidence, ExposureFit(evidence.photos, sky_colour(seeds[SKY]))
        times_s, tracks = [photo.time_s for photo in evidence.photos], evidence.tracks
        kinds = ["sky", "ground", "static", *["actor"] * len(tracks), *["shadow"] * len(tracks)]
        self.nodes = [
            Trainee(
                rows,
                _rules(kind),
                2,
                GaitFit.of(tracks[k - FIRST_ACTOR], times_s) if kind == "actor" else None,
                _NEEDLE,
            )
            for k, (rows, kind) in enumerate(zip([*seeds, *map(film, tracks)], kinds, strict=True))
        ]
        self.nodes[GROUND].gaussians = replace(self.nodes[GROUND].gaussians, setback_m=_GROUND_SETBACK_M)
        self._gardener = gardener
        gardener.lift_shadows(self.nodes[GROUND])
        self._targets = parallel_map(lambda photo: _targets(evidence, photo), evidence.photos)
        self._views = [(*self.view(photo), self._rates(photo)) for photo in evidence.photos]

    def view(self, photo: Photo) -> tuple[list[int], np.ndarray]:
        """The nodes that a photo may show, and their poses."""
        shown = self.evidence.in_sight(photo)
        bodies, actors = [FIRST_ACTOR + index for index in shown], list(shown.values())
        shadows = [body + len(self.evidence.tracks) for body in bodies]
        return [*range(FIRST_ACTOR), *bodies, *shadows], part_poses(photo.world_from_camera, actors + actors)

    def _rates(self, photo: Photo) -> np.ndarray | None:
        paths = [self.evidence.tracks[index].path for index in self.evidence.in_sight(photo)]
        return part_rates(photo.camera, self.evidence.recording.ego, paths + paths, photo.time_s)

    def run(self, fractions: Iterable[float], rng: np.random.Generator, device: str | None = None) -> None:
        photos, seeds = len(self.evidence.photos), sum(node.gaussians.count for node in self.nodes)
        # Remedies work on the host, so the exposure stays there with them.
        unknowns: list[Unknowns] = [*self.nodes] if self.evidence.remedies else [*self.nodes, self.exposure]
        rounds = 0
        for step, (fraction, index) in enumerate(zip(fractions, shuffled(photos, rng), strict=False), 1):
            with stepping(unknowns, device):
                self._step(index, fraction, step / photos)
            # Only after a whole pass, or what the skipped photos show would seem to be of no use.
            due = min(int(fraction / _GROW_UNTIL * _ROUNDS), _ROUNDS)
            if due > rounds and step % photos == 0 and fraction < 0.8:
                fetch(self.nodes)
                self._gardener.lift_shadows(self.nodes[GROUND])
                keeps = self._gardener.weed(self.nodes, thorough=due // 3 > rounds // 3)
                most = min(
                    seeds * np.clip(step / fraction / photos, 1, _GROWING_PASSES) ** _GROWTH_POWER, _MOST_GAUSSIANS
                )
                grow(self.nodes, keeps, int(seeds + (most - seeds) * due / _ROUNDS))
                rounds = due
        fetch(unknowns)

    def _step(self, index: int, fraction: float, passes: float) -> None:
        photo, (nodes, poses, pose_rates) = self.evidence.photos[index], self._views[index]
        target, trainees = self._targets[index][fraction >= _HALF_SIZE_UNTIL], [self.nodes[node] for node in nodes]
        parts = standing([trainee.gaussians for trainee in trainees], photo.time_s)
        loss = _LOSS._replace(depth=_LOSS.depth * (1 - 0.7 * fraction))  # once surfaces are in place, it costs detail
        pixels = [target.planes, target.depth_codes]
        pixels = pixels if self.evidence.remedies else [*map(gpu.resident, pixels)]
        drawn, compared = (target.camera, poses, pose_rates), (pixels[0], pixels[1], loss)
        view = View(photo, fraction, *drawn, *compared, self.exposure.setting(index), self.exposure.sky_colour, _THRIFT)
        for remedy in self.evidence.remedies:
            view = remedy.staged(view)
        thrift = [0.0 if node == SKY else view.thrift for node in nodes]  # or the dome opens where it is hidden
        drawing = draw_camera(view.camera, parts, view.poses, view.look, rates=view.rates, thrift=thrift)
        tone = self.exposure.tone(index, view.planes.shape[2], view.gap_colour)
        pulls = compare(view, (drawing.image, drawing.alpha), tone, self.evidence.remedies)
        rates = np.full(SHEEN.stop, _FINAL_RATE ** max(2.5 * fraction - 1.5, 0))
        rates[MEAN] = _FINAL_MEAN_RATE**fraction
        rates *= min((_HASTY_PASSES / passes) ** 0.5, 1)
        descend(drawing, pulls.by_image, pulls.by_alpha, trainees, photo.time_s, rates)
        self.exposure.step(index, pulls, rates[-1])
