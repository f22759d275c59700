"""What only ever lay behind actors. It has learned their colours through them, and would show as their ghost."""

from collections.abc import Iterator, Sequence

import numpy as np

from drivesim.compute.buffers import scratch
from drivesim.compute.simd import LANES
from drivesim.fitting.evidence import Photo
from drivesim.fitting.seeding.visual import FIRST_ACTOR, GROUND, STATIC
from drivesim.fitting.visual import VisualFit
from drivesim.render.camera import draw_camera
from drivesim.render.formulas.camera import COVERAGE
from drivesim.scene.gaussians import Gaussians
from drivesim.sensors.camera import Camera

_LEAST_SHOWN = 0.15  # of what would show of it without them


def coverages(camera: Camera, parts: Sequence[Gaussians], poses: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each part: the groups that show in an image, and how many pixels each of their Gaussians fills."""
    drawing = draw_camera(camera, parts, poses)
    tallies = [scratch((len(part.groups), COVERAGE + 1, LANES)) for part in parts]
    layers = drawing.backward(np.zeros_like(drawing.image), np.zeros_like(drawing.alpha), tallies)
    for tally, layer in zip(tallies, layers, strict=True):
        groups = np.flatnonzero(layer.touched)
        yield groups, tally[groups, COVERAGE]


def remove_ghosts(fit: VisualFit, photos: Sequence[Photo]) -> None:
    world = [fit.nodes[GROUND], fit.nodes[STATIC]]
    excess = [np.zeros((len(node.gaussians.groups), LANES), np.float32) for node in world]
    for photo in photos if fit.evidence.tracks else ():
        nodes, poses = fit.view(photo)
        camera = photo.camera.resized(-(-photo.camera.width_px // 2), -(-photo.camera.height_px // 2))
        bodies = slice(GROUND, (len(nodes) + FIRST_ACTOR) // 2)  # the road under a shadow is seen
        parts = [fit.nodes[node].gaussians.at(photo.time_s) for node in nodes[bodies]]
        for count, weight in ((len(parts), 1), (len(world), -_LEAST_SHOWN)):
            found = coverages(camera, parts[:count], poses[bodies][:count])
            for total, (groups, pixels) in zip(excess, found, strict=False):
                total[groups] += weight * pixels
    for node, total in zip(world, excess, strict=True):
        node.gaussians = node.gaussians.take(np.flatnonzero(total.ravel()[: node.gaussians.count] >= 0))
