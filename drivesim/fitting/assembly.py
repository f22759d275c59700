"""Putting the fitted parts together as a scene."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from drivesim.fitting.completion import complete, survey_photos
from drivesim.fitting.evidence import Evidence, Photo
from drivesim.fitting.lidar import LidarFit
from drivesim.fitting.pattern import fit_pattern
from drivesim.fitting.restore.remedy import evenly
from drivesim.fitting.visual import VisualFit
from drivesim.geometry.ground import HeightField
from drivesim.render.observe import observe
from drivesim.scene.graph import Actor, Node, Scene, Sky
from drivesim.scene.response import Exposure
from drivesim.sensors.camera import Camera
from drivesim.sensors.rig import Rig
from drivesim.state.world import WorldState

_PATTERN_PHOTOS = 24  # of each camera


def _pattern_photos(evidence: Evidence, name: str) -> list[Photo]:
    return evenly([photo for photo in evidence.photos if photo.camera.name == name], _PATTERN_PHOTOS)


def cost_in_steps(evidence: Evidence) -> float:
    """About how long `assemble` and `snap` take, in training steps, a unit that holds on any computer."""
    names = {photo.camera.name for photo in evidence.photos}
    surveys = (2 + len(evidence.remedies)) * len(survey_photos(evidence))
    plain = 50 + surveys + sum(15 + len(_pattern_photos(evidence, name)) for name in names)
    return plain * 0.7 ** min(len(evidence.remedies), 2)  # remedies make the steps themselves longer


def assemble(evidence: Evidence, terrain: HeightField, visual: VisualFit, lidar: LidarFit) -> Scene:
    solids = [node.finished() for node in lidar.nodes]
    parts = complete(visual, solids, terrain, survey_photos(evidence))
    for remedy in evidence.remedies:
        parts = remedy.finished(evidence, parts)
    dome, *seen = parts
    ground, static, *nodes = map(Node, seen, solids, strict=True)
    actors = {t.name: Actor(t, node, t.name in evidence.parked) for t, node in zip(evidence.tracks, nodes, strict=True)}
    sky, exposures = Sky(dome, tuple(visual.exposure.sky_colour.tolist())), visual.exposure.exposures()
    for remedy in evidence.remedies:
        exposures = {name: remedy.recorded(name, exposure) for name, exposure in exposures.items()}
    recording = replace(evidence.recording, findings=tuple(r.finding for r in evidence.remedies if r.finding))
    scene = Scene(recording, terrain, sky, ground, static, actors, exposures, lidar.responses())

    veils = tuple(remedy.finding for remedy in evidence.remedies if remedy.veils and remedy.finding)
    weather = replace(recording, findings=veils).weather
    sharp = not any(remedy.softens for remedy in evidence.remedies)

    def pairs(photos: list[Photo]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for photo in photos:
            state = WorldState(photo.time_s, scene.recording.ego, scene.tracks_at(photo.time_s))
            image = observe(scene, state, scene.rig.select([photo.camera.name]), weather).images[photo.camera.name]
            ours, theirs = np.ascontiguousarray(image.transpose(2, 0, 1)), photo.planes
            for remedy in evidence.remedies:
                theirs = remedy.unsmoothed(photo, theirs, ours)
            if photo.body:  # no error there, and so no evidence
                np.copyto(ours, theirs, where=photo.body.hidden(photo.camera.width_px, photo.camera.height_px))
            yield ours, theirs

    patterned = {}
    for name, exposure in exposures.items():
        photos = _pattern_photos(evidence, name)
        pattern = fit_pattern(photos[0].camera, pairs(photos)) if sharp else None
        patterned[name] = replace(exposure, pattern=pattern, body=photos[0].body)
    return replace(scene, exposures=_with_untrained(patterned, scene.rig))


def _with_untrained(exposures: dict[str, Exposure], rig: Rig) -> dict[str, Exposure]:
    """A camera that was not trained on has met the same light as the one that looks most nearly its way."""

    def borrowed(camera: Camera) -> Exposure:
        nearest = exposures[rig.most_alike(camera, exposures).name]
        return Exposure(nearest.times_s, nearest.settings, np.ones((3, 1)))

    return {camera.name: exposures.get(camera.name) or borrowed(camera) for camera in rig.cameras}
