"""One long scene from the scene files of its stretches."""

import os
import tempfile
import zipfile
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from drivesim.fitting.alignment import Alignment
from drivesim.fitting.long.paths import spread
from drivesim.scene.archive import Writer
from drivesim.scene.gaussians import COLOUR, SEEN_FROM
from drivesim.scene.graph import Actor, Node, Scene
from drivesim.scene.response import Exposure
from drivesim.scene.stretches.shelf import Detail, StretchRecord
from drivesim.scene.stretches.storage import NOTHING, Index, write_stretches

_GAUGE_STRETCHES = 8.0  # over which colours find their way back to those of the photos


def join_scenes(files: Sequence[Path], starts_s: Sequence[float], joined: Alignment) -> Scene:
    """It reads from a temporary file of its own, which goes when the scene does."""
    stretches: list[Scene] = []
    details = []
    for file in files:
        scene = Scene.load(file)
        details.append({name: _detail(actor.node) for name, actor in scene.actors.items()})
        exposures = {name: replace(own, pattern=None, veils=None, smear=None) for name, own in scene.exposures.items()}
        sky = stretches[0].sky if stretches else scene.sky
        stretches.append(replace(scene, sky=sky, ground=NOTHING, static=NOTHING, actors={}, exposures=exposures))
    gains = _gains(stretches)
    records = [
        StretchRecord(start_s=start_s, gains=own_gains, terrain=own.terrain, actors=actors)  # type: ignore[arg-type]
        for start_s, own_gains, own, actors in zip(starts_s, gains.tolist(), stretches, details, strict=True)
    ]
    outline, fitted = _outline(stretches, starts_s, gains, joined), {name for own in details for name in own}
    index = Index(stretches=records, looks=[name for name in outline.actors if name in fitted])
    descriptor, name = tempfile.mkstemp(".scene", "drivesim-")
    try:
        with os.fdopen(descriptor, "wb") as target, zipfile.ZipFile(target, "w") as archive:
            terrains = [own.terrain for own in stretches]
            write_stretches(Writer(archive), outline, index, terrains, (file.open("rb") for file in files))
        scene = Scene.load(name)
    except BaseException:
        Path(name).unlink()
        raise
    assert scene.stretches
    scene.stretches.file.delete_when_unused()
    return scene


def _detail(node: Node) -> Detail:
    rows = node.visual.rows()
    return Detail(visual=int((rows[:, SEEN_FROM].any(1) & rows[:, COLOUR].any(1)).sum()), lidar=node.lidar.count)


def _gains(stretches: Sequence[Scene]) -> np.ndarray:
    """[stretches, 3]. Each one's colours are those of its own photos on average, so neighbours differ.

    A photo that two of them share tells by how much, through the exposure that each gave it.
    """
    rises = np.zeros((len(stretches) - 1, 3))
    for rise, (a, b) in zip(rises, pairwise(stretches), strict=True):
        ratios = []
        for name in a.exposures.keys() & b.exposures.keys():
            _, ours, theirs = np.intersect1d(a.exposures[name].times_s, b.exposures[name].times_s, return_indices=True)
            if len(ours):
                ratios.append(np.log(_mid_grey(b.exposures[name], theirs) / _mid_grey(a.exposures[name], ours)))
        rise[:] = np.median(np.concatenate(ratios), 0) if ratios else 0
    gains = np.exp(spread(rises, np.full(len(rises), 1 / _GAUGE_STRETCHES)))
    # Light that the weather adds would not be scaled along with the colours.
    gains[[any(finding.weather for finding in own.recording.findings) for own in stretches]] = 1
    return gains


def _mid_grey(exposure: Exposure, photos: np.ndarray) -> np.ndarray:
    """The colour in the scene that these photos show as a middling one, as its reciprocal."""
    settings = exposure.settings[photos]
    return np.maximum(settings[:, :3], 0.05) / np.maximum(0.4 - settings[:, 3:], 0.05)


def _outline(stretches: Sequence[Scene], starts_s: Sequence[float], gains: np.ndarray, joined: Alignment) -> Scene:
    """What holds for the whole drive."""
    recordings, first = [own.recording for own in stretches], stretches[0]
    times_s: dict[str, dict[int, float]] = {}
    for recording in recordings:
        for name, own_s in recording.sensor_times_s.items():
            times_s.setdefault(name, {}).update(own_s)
    findings = {finding.name: finding for own in reversed(recordings) for finding in own.findings}
    recording = replace(
        first.recording,
        ego=joined.ego,
        frames={frame: time_s for own in recordings for frame, time_s in own.frames.items()},
        sensor_times_s=times_s,
        held_out=tuple(sorted({frame for own in recordings for frame in own.held_out})),
        findings=tuple(findings.values()),
    )

    def exposure(name: str) -> Exposure:
        pieces = [own.exposures[name].against(own_gains) for own, own_gains in zip(stretches, gains, strict=True)]
        in_charge = [np.searchsorted(starts_s[1:], own.times_s, "right") == k for k, own in enumerate(pieces)]
        times_s, settings = (
            np.concatenate([getattr(own, field)[kept] for own, kept in zip(pieces, in_charge, strict=True)])
            for field in ("times_s", "settings")
        )
        return replace(pieces[0], times_s=times_s, settings=settings)

    actors = {track.name: Actor(track, NOTHING, track.name in joined.parked) for track in joined.tracks or ()}
    return replace(first, recording=recording, actors=actors, exposures={n: exposure(n) for n in first.exposures})
