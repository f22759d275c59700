"""Keeping snow, rain and what sticks to the lens out of the scene."""

from collections.abc import Callable
from dataclasses import replace

import cv2
import numpy as np

from drivesim.compute.threads import parallel_map
from drivesim.fitting.evidence import Evidence, Photo
from drivesim.fitting.restore.clutter import cleared, is_cluttered
from drivesim.fitting.restore.flakes import flake_share, trust, without_flakes
from drivesim.fitting.restore.remedy import Remedy, View, changed, evenly, nearest_training
from drivesim.fitting.restore.smudges import Smudges
from drivesim.logs.log import Capture, Log
from drivesim.scene.gaussians import Gaussians
from drivesim.state.findings import Finding

_LEAST_SHARE, _LEAST_IF_EXPECTED = 0.006, 0.001  # of the clearer parts of an image
_STREAKED = 0.5  # more than snow is
# For each unit of the images' share that they fill. Rough, as a particle's looks depend on the light and the shutter.
_SNOW_MM_H, _RAIN_MM_H, _LENS_DROPS = 40.0, 2000.0, 4.0
_KNEE = 0.05  # of the loss: lower than usual, for the particles that are missed
_SMUDGED_WEIGHT = 0.02  # not 0, so that what is only ever seen through a smudge is still fitted
_EARLY_VISITS, _MEND_EVERY = 8, 3  # to a photo: after the first few, our picture of it changes slowly


class Particles(Remedy):
    def screened(self, log: Log, held_out: frozenset[int]) -> Log:
        def others(name: str, capture: Capture[np.ndarray]) -> list[np.ndarray]:
            return [other.load() for other in nearest_training(log.images[name], capture, held_out, 2)]

        shots = [(name, c) for name, found in log.images.items() for c in found[1:-1] if c.frame not in held_out]
        tried = [(capture.load(), beside) for name, capture in evenly(shots, 5) if (beside := others(name, capture))]
        share, streaked = np.median(parallel_map(lambda shot: flake_share(*shot), tried) or [(0, 0)], 0).tolist()
        self._recorded: dict[tuple[str, int], np.ndarray] = {}
        self._mended: dict[tuple[str, int], tuple[int, np.ndarray]] = {}  # each photo's visits, and its last planes
        self._smudges, summary, weather = Smudges(), [], {}
        cluttered = self.certain or is_cluttered(log, held_out)
        falling = share > (_LEAST_IF_EXPECTED if cluttered else _LEAST_SHARE)
        if self.certain or falling:
            self._recorded = {(name, c.frame): c.load() for name, found in log.images.items() for c in found}
            log = replace(log, images=changed(log.images, lambda name, c: without_flakes(c.load(), others(name, c))))
        if falling:
            summary.append(f"{'rain' if streaked > _STREAKED else 'snow'} over {share:.1%} of the images")
            key, rate, most = ("rain_mm_h", _RAIN_MM_H, 100) if streaked > _STREAKED else ("snow_mm_h", _SNOW_MM_H, 10)
            # The light and the ground are in the scene as they were.
            weather = {key: round(min(share * rate, most), 1), "overcast": 0, "water_mm": 0, "snow_cover": 0}
        if cluttered:
            log, returns = cleared(log, held_out)
            summary.append(f"{returns:.1%} of the LiDAR's returns")
        if summary:
            self.finding = Finding("particles", ", ".join(summary), weather, "a wet or snowy road" if weather else "")
        return log

    def staged(self, view: View) -> View:
        return replace(view, loss=view.loss._replace(knee=_KNEE)) if self._recorded else view

    def excused(self, view: View, ours: Callable[[], np.ndarray]) -> View:
        if not self._recorded:
            return view
        visits, planes = self._mended.get(view.photo.key, (0, view.planes))
        if visits < _EARLY_VISITS or visits % _MEND_EVERY == 0 or planes.shape != view.planes.shape:
            planes = self._mend(view.photo, view.planes, ours())
        self._mended[view.photo.key] = visits + 1, planes
        return replace(view, planes=planes)

    def unsmoothed(self, photo: Photo, theirs: np.ndarray, ours: np.ndarray) -> np.ndarray:
        return self._mend(photo, theirs, ours) if self._recorded else theirs

    def _mend(self, photo: Photo, low: np.ndarray, ours: np.ndarray) -> np.ndarray:
        """The photo as it was recorded, fading to our picture of it where a particle or a smudge seems to be."""

        def faded(weights: np.ndarray) -> np.ndarray:
            return np.stack([cv2.blendLinear(*pair, weights, 1 - weights) for pair in zip(theirs, ours, strict=True)])

        size_px = ours.shape[:0:-1]
        theirs = np.stack(cv2.split(cv2.resize(self._recorded[photo.key], size_px, interpolation=cv2.INTER_AREA)))
        weights = trust(theirs, low, ours)
        cover = self._smudges.cover(photo, faded(weights), ours)
        return faded(cv2.resize(1 - (1 - _SMUDGED_WEIGHT) * cover, size_px) * weights)

    def finished(self, evidence: Evidence, parts: list[Gaussians]) -> list[Gaussians]:
        assert self.finding
        share = self._smudges.share
        summary = self.finding.summary + f", smudges over {share:.0%} of the lenses" * (share > 0.01)
        drops = {"lens_drops": round(min(share * _LENS_DROPS, 1), 2) * (share > 0.01)} if self._recorded else {}
        self.finding = replace(self.finding, summary=summary, weather=self.finding.weather | drops)
        return parts
