"""Keeping snow, rain and what sticks to the lens out of the scene."""

from collections.abc import Callable
from dataclasses import replace

import cv2
import numpy as np

from drivesim.compute.threads import parallel_map
from drivesim.fitting.evidence import Evidence
from drivesim.fitting.restore.clutter import cleared, is_cluttered
from drivesim.fitting.restore.flakes import flake_share, without_flakes
from drivesim.fitting.restore.remedy import Remedy, View, changed, evenly, nearest_training
from drivesim.fitting.restore.smudges import Smudges
from drivesim.logs.log import Capture, Log
from drivesim.scene.gaussians import Gaussians
from drivesim.state.findings import Finding

_LEAST_SHARE, _LEAST_IF_EXPECTED = 0.006, 0.001  # of the clearer parts of an image
_STREAKED = 0.5  # more than snow is
# For each unit of the images' share that they fill. Rough, as a particle's looks depend on the light and the shutter.
_SNOW_MM_H, _RAIN_MM_H, _LENS_DROPS = 40.0, 2000.0, 4.0
_KNEE = 0.03  # of the loss: lower than usual, for the particles that are missed
_SMUDGED_WEIGHT = 0.02  # not 0, so that what is only ever seen through a smudge is still fitted


class Particles(Remedy):
    def screened(self, log: Log, held_out: frozenset[int]) -> Log:
        def others(name: str, capture: Capture[np.ndarray]) -> list[np.ndarray]:
            return [other.load() for other in nearest_training(log.images[name], capture, held_out, 2)]

        shots = [(name, c) for name, found in log.images.items() for c in found[1:-1] if c.frame not in held_out]
        tried = [(capture.load(), beside) for name, capture in evenly(shots, 5) if (beside := others(name, capture))]
        share, streaked = np.median(parallel_map(lambda shot: flake_share(*shot), tried) or [(0, 0)], 0).tolist()
        self._recorded: dict[tuple[str, int], np.ndarray] = {}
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
        """Where a particle may be, anything between the recorded image and the low guess of what it hides is right."""
        if not self._recorded:
            return view
        picture, size_px = ours(), view.planes.shape[:0:-1]
        recorded = cv2.split(cv2.resize(self._recorded[view.photo.key], size_px, interpolation=cv2.INTER_AREA))
        planes = np.maximum(np.minimum(picture, recorded), view.planes)
        cover = cv2.resize((1 - _SMUDGED_WEIGHT) * self._smudges.cover(view.photo, planes, picture), size_px)
        pairs, clear = zip(picture, planes, strict=True), 1 - cover
        return replace(view, planes=np.stack([cv2.blendLinear(a, b, cover, clear) for a, b in pairs]))

    def finished(self, evidence: Evidence, parts: list[Gaussians]) -> list[Gaussians]:
        assert self.finding
        share = self._smudges.share
        summary = self.finding.summary + f", smudges over {share:.0%} of the lenses" * (share > 0.01)
        drops = {"lens_drops": round(min(share * _LENS_DROPS, 1), 2) * (share > 0.01)} if self._recorded else {}
        self.finding = replace(self.finding, summary=summary, weather=self.finding.weather | drops)
        return parts
