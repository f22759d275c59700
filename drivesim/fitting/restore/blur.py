"""Motion blur and defocus: each drawing is smeared as its photo was."""

from dataclasses import replace

import cv2
import numpy as np

from drivesim.compute.buffers import scratch
from drivesim.fitting.evidence import Evidence
from drivesim.fitting.restore.first_smear import first_smear
from drivesim.fitting.restore.paths import PathFit
from drivesim.fitting.restore.remedy import Planes, PullBack, Remedy, View
from drivesim.render.smear import blur, clouds_px, tile_fields
from drivesim.render.spreading import tile_counts
from drivesim.scene.gaussians import Gaussians
from drivesim.scene.response import Exposure
from drivesim.scene.smear import SWEEP, TIME
from drivesim.state.findings import Finding

_REFINE_FROM = 0.1  # of the run
_HASTE = 5.0  # how much harder than the rest the detail that blur weakens is pulled at


class Blur(Remedy):
    softens = True

    def examined(self, evidence: Evidence) -> Evidence:
        self._fits: dict[str, PathFit] = {}
        self._numbers: dict[tuple[str, float], int] = {}  # of each photo, among its camera's
        for camera, photos in evidence.by_camera():
            if start := first_smear(evidence, photos, self.certain):
                self._fits[camera.name] = PathFit(start.smear, camera.fx_px, start.trusted)
                self._numbers |= {photo.key: k for k, photo in enumerate(photos)}
        if self._fits:
            self._ego, self._tracks, self.finding = evidence.recording.ego, evidence.tracks, self._finding()
        return evidence

    def staged(self, view: View) -> View:
        return replace(view, thrift=0.0)  # it would outweigh the faint pull of blurred detail

    def degraded(self, view: View, drawn: Planes) -> tuple[Planes, PullBack]:
        camera, time_s, (sharp, alpha) = view.camera, view.photo.time_s, drawn
        if not (fit := self._fits.get(camera.name)):
            return super().degraded(view, drawn)
        smear, index, inverse_depth = fit.smear, self._numbers[view.photo.key], None
        if smear.paths[index, SWEEP, TIME]:
            size = tile_counts(camera.width_px, camera.height_px)
            inverse_depth = cv2.resize(sharp[3, ::2, ::2], size, interpolation=cv2.INTER_AREA)
        tracks = [track for track in self._tracks if track.present(time_s)]
        fields = tile_fields(camera, smear.turns, inverse_depth, self._ego, tracks, time_s)
        clouds, image = clouds_px(camera, fields, smear.paths[index], smear.circle_rad), scratch(sharp.shape)
        image[:] = sharp  # the depth stays sharp, like the LiDAR's
        blur(image[:3], clouds, smear.linear)
        if view.fraction > _REFINE_FROM and view.planes.shape[1:] == alpha.shape:
            fit.step(index, sharp, image, view.planes, fields)

        def back(pulls: Planes) -> Planes:
            # Detail is weakened once on the way there and again on the way back, and would take many passes to learn.
            by_image, flipped = scratch(sharp.shape), [-cloud for cloud in clouds]
            by_image[:] = pulls[0]
            blur(by_image[:3], flipped, linear=False)
            for plane, own in zip(by_image[:3], pulls[0], strict=False):
                cv2.addWeighted(own, 1 + _HASTE, plane, -_HASTE, 0, plane)
            blur(by_image[:3], flipped, linear=False)
            return by_image, pulls[1]

        return (image, alpha), back

    def finished(self, evidence: Evidence, parts: list[Gaussians]) -> list[Gaussians]:
        self.finding = self._finding()
        return parts

    def recorded(self, camera: str, exposure: Exposure) -> Exposure:
        return replace(exposure, smear=self._fits[camera].smear) if camera in self._fits else exposure

    def _finding(self) -> Finding:
        fits = self._fits.values()
        sweeps_px = np.concatenate([2 * fit.focal_px * fit.smear.paths[:, SWEEP, :2] for fit in fits])
        measures = {
            "shake of {:.0f} px": np.median(np.hypot(*sweeps_px.T)),
            "exposure {:.0f} ms": 1e3 * np.median([fit.smear.exposure_s for fit in fits]),
            "defocus of {:.0f} px": max(fit.focal_px * fit.smear.circle_rad for fit in fits),
        }
        summary = ", ".join(text.format(value) for text, value in measures.items() if value >= 1)
        return Finding("blur", summary or "under 1 px", {"logged_blur": 1.0})
