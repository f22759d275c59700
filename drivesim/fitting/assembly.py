"""Putting the fitted parts together as a scene."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from drivesim.fitting.completion import complete, survey_photos
from drivesim.fitting.evidence import Evidence, Photo
from drivesim.fitting.lidar import LidarFit
from drivesim.fitting.pattern import fit_pattern
from drivesim.fitting.visual import VisualFit
from drivesim.geometry.ground import HeightField
from drivesim.render.observe import observe
from drivesim.scene.graph import Actor, Node, Scene, Sky
from drivesim.scene.response import Exposure
from drivesim.sensors.rig import Rig
from drivesim.state.world import WorldState

_PATTERN_PHOTOS = 24  # of each camera


def _pattern_photos(evidence: Evidence, name: str) -> list[Photo]:
    own = [photo for photo in evidence.photos if photo.camera.name == name]
    return [own[k] for k in np.unique(np.linspace(0, len(own) - 1, _PATTERN_PHOTOS).astype(int))]


def cost_in_steps(evidence: Evidence) -> float:
    """About how long `assemble` and `snap` take, in training steps, a unit that holds on any computer."""
    names = {photo.camera.name for photo in evidence.photos}
    return 50 + 2 * len(survey_photos(evidence)) + sum(15 + len(_pattern_photos(evidence, name)) for name in names)


def assemble(evidence: Evidence, terrain: HeightField, visual: VisualFit, lidar: LidarFit) -> Scene:
    solids = [node.finished() for node in lidar.nodes]
    dome, *seen = complete(visual, solids, terrain, survey_photos(evidence))
    ground, static, *nodes = map(Node, seen, solids)
    actors = {t.name: Actor(t, node, t.name in evidence.parked) for t, node in zip(evidence.tracks, nodes, strict=True)}
    sky, exposures = Sky(dome, tuple(visual.exposure.sky_colour.tolist())), visual.exposure.exposures()
    recording = replace(evidence.recording, findings=tuple(r.finding for r in evidence.remedies if r.finding))
    scene = Scene(recording, terrain, sky, ground, static, actors, exposures, lidar.responses())

    def pairs(photos: list[Photo]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for photo in photos:
            state = WorldState(photo.time_s, scene.recording.ego, scene.tracks_at(photo.time_s))
            image = observe(scene, state, scene.rig.select([photo.camera.name])).images[photo.camera.name]
            if photo.body:  # no error there, and so no evidence
                hidden = photo.body.hidden(photo.camera.width_px, photo.camera.height_px)
                image[hidden] = photo.pixels[hidden]
            yield np.ascontiguousarray(image.transpose(2, 0, 1)), photo.planes

    patterned = {}
    for name, exposure in exposures.items():
        photos = _pattern_photos(evidence, name)
        patterned[name] = replace(exposure, pattern=fit_pattern(photos[0].camera, pairs(photos)), body=photos[0].body)
    return replace(scene, exposures=_with_untrained(patterned, scene.rig))


def _with_untrained(exposures: dict[str, Exposure], rig: Rig) -> dict[str, Exposure]:
    """A camera that was not trained on has met the same light as the one that looks most nearly its way."""
    axes = {camera.name: camera.ego_from_sensor[:3, 2] for camera in rig.cameras}

    def borrowed(name: str) -> Exposure:
        nearest = exposures[max(exposures, key=lambda other: axes[other] @ axes[name])]
        return Exposure(nearest.times_s, nearest.settings, np.ones((3, 1)))

    return {name: exposures.get(name) or borrowed(name) for name in axes}
