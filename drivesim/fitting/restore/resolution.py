"""Low resolution: each drawing is made on a finer grid, and averaged over the pixels that the sensor really had."""

from dataclasses import replace

import cv2
import numpy as np

from drivesim.compute.buffers import scratch
from drivesim.compute.threads import parallel_for, parallel_map
from drivesim.fitting.evidence import Evidence, Photo
from drivesim.fitting.kernels.footprint import spread_back
from drivesim.fitting.kernels.photometric import MIN_WIDTH_PX
from drivesim.fitting.restore.enlargement import enlargement
from drivesim.fitting.restore.remedy import Planes, PullBack, Remedy, View
from drivesim.state.findings import Finding

_COARSE_FOCAL_PX = 200.0  # at this, a pixel covers 10 cm at 20 m
_FINE_FOCAL_PX, _MOST_TIMES = 720.0, 4.0  # what seeds are to be as dense as
_MOST_PIXELS = 300_000_000  # of all photos together, while they are enlarged to be seeded from
_FINEST_FROM = 0.7  # of the run; until then a pixel is drawn as 2 x 2, which takes half as long as 4 x 4
_SMOOTHING = 0.014  # the weight of the total variation, for each sample across a pixel
_DEPTH_WEIGHT = 0.1  # nearly every large pixel has a return, where few small ones would


class Resolution(Remedy):
    softens = True

    def examined(self, evidence: Evidence) -> Evidence:
        self._planes: dict[tuple[str, float], np.ndarray] = {}  # of each photo, at the sensor's own size
        self._times: dict[str, float] = {}  # by camera: how much finer than its photos it is seeded
        room = (_MOST_PIXELS / sum(photo.planes[0].size for photo in evidence.photos)) ** 0.5
        summaries, weather = [], {}
        for camera, photos in evidence.by_camera():
            planes = [photo.planes for photo in photos]
            if (enlarged := enlargement(photos)) and min(enlarged.size_px) >= MIN_WIDTH_PX:
                planes, times, weather = enlarged.undone(planes), 1.0, {"resolution_scale": 1 / enlarged.times}
                summaries.append("images enlarged from {} x {}".format(*enlarged.size_px))
            elif camera.fx_px < _COARSE_FOCAL_PX or self.certain:
                times = max(min(_FINE_FOCAL_PX / camera.fx_px, _MOST_TIMES, room), 1.0)
                advice = f", with detail for `render --scale {times:.0f}`" if times > 1.5 else ""
                summaries.append(f"{camera.width_px} x {camera.height_px} pixels{advice}")
            else:
                continue
            self._times[camera.name] = times
            self._planes |= {photo.key: own for photo, own in zip(photos, planes, strict=True)}
        if summaries:
            self.finding = Finding("resolution", " and ".join(dict.fromkeys(summaries)), weather)
        return evidence

    def for_seeding(self, evidence: Evidence) -> Evidence:
        def finer(photo: Photo) -> Photo:
            if (times := self._times.get(photo.camera.name, 1)) == 1:
                return photo
            size_px = round(photo.camera.width_px * times), round(photo.camera.height_px * times)
            planes = np.stack([cv2.resize(plane, size_px, interpolation=cv2.INTER_CUBIC) for plane in photo.planes])
            return replace(photo, camera=photo.camera.resized(*size_px), planes=planes)

        return replace(evidence, photos=tuple(parallel_map(finer, evidence.photos)))

    def staged(self, view: View) -> View:
        if (planes := self._planes.get(view.photo.key)) is None:
            return view
        _, height, width = planes.shape
        codes, step = view.depth_codes, round(view.depth_codes.shape[1] / width)
        if step > 1:  # returns are sparse, so a pixel takes the nearest of all that it covers
            codes = cv2.dilate(codes, np.ones((step, step), np.uint8))
        codes = cv2.resize(codes, (width, height), interpolation=cv2.INTER_NEAREST_EXACT)
        finest = round(view.photo.camera.width_px * self._times[view.camera.name] / width)
        samples = int(np.clip(finest, 2, _MOST_TIMES)) if view.fraction > _FINEST_FROM else 2
        camera = view.photo.camera.resized(samples * width, samples * height)
        loss = view.loss._replace(depth=view.loss.depth * max(_DEPTH_WEIGHT, 1 / finest**2))
        return replace(view, camera=camera, planes=planes, depth_codes=codes, loss=loss, thrift=0.0)

    def degraded(self, view: View, drawn: Planes) -> tuple[Planes, PullBack]:
        if view.camera.name not in self._times:
            return super().degraded(view, drawn)
        (image, alpha), (height, width) = drawn, view.depth_codes.shape
        planes = scratch((len(image) + 1, height, width))
        for plane, averaged in zip([*image, alpha], planes, strict=True):
            cv2.resize(plane, (width, height), averaged, interpolation=cv2.INTER_AREA)

        def back(pulls: Planes) -> Planes:
            by_image, smoothing = scratch(image.shape), _SMOOTHING * len(alpha) / height
            parallel_for(spread_back, len(alpha), pulls[0], image, smoothing, by_image, grain=32)
            return by_image, cv2.resize(pulls[1], alpha.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)

        return (planes[:-1], planes[-1]), back
