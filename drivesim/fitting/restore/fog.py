"""Fitting through fog, which is drawn just as simulated fog is."""

from dataclasses import replace
from typing import Any

import numpy as np

from drivesim.compute.threads import parallel_map
from drivesim.fitting.evidence import Evidence, Photo
from drivesim.fitting.restore.remedy import Remedy, View, evenly
from drivesim.fitting.restore.unveiling import VISIBLE_DEPTH, Veil, open_air, undimmed
from drivesim.fitting.restore.visibility import Sight, airlights, ceiling_per_m, extinction_per_m, gains
from drivesim.fitting.seeding.visual import key_photos
from drivesim.render.formulas.camera import Climate, Stage
from drivesim.scene.gaussians import Gaussians
from drivesim.sensors.camera import Camera
from drivesim.state.findings import Finding, weather_of
from drivesim.weather.colour import linear_from_srgb, srgb_from_linear
from drivesim.weather.conditions import Conditions
from drivesim.weather.medium import Air

_CLEAR_M, _CLEAR_IF_NAMED_M = 400.0, 2000.0  # a visibility above this is no fog
_GLANCE = 6  # photos, which are enough to tell clear air
_MOST_KNOTS, _KNOT_INTERVAL_S = 12, 0.4  # of the airlight over time


class Fog(Remedy):
    veils = True

    def examined(self, evidence: Evidence) -> Evidence:
        least_per_m = VISIBLE_DEPTH / (_CLEAR_IF_NAMED_M if self.certain else _CLEAR_M)
        if not evidence.sweeps:
            return evidence
        for photos in (evenly(evidence.photos, _GLANCE), evidence.photos):
            sights = parallel_map(lambda photo: Sight.of(evidence, photo), photos)
            shown = airlights(sights)
            if (ceiling := ceiling_per_m(sights, shown)) < least_per_m:
                return evidence
        if (per_m := extinction_per_m(evidence, sights, shown, ceiling)) < least_per_m:
            return evidence

        keys = [photo.key for photo in photos]
        self._veil, self._shown = Veil.of(per_m, sights, shown), dict(zip(keys, shown, strict=True))
        self._drawn = dict(self._shown)  # the airlights before exposure
        self._measured = {key: sight.range_m > 0 for key, sight in zip(keys, sights, strict=True)}
        others = weather_of(remedy.finding for remedy in evidence.remedies if remedy.finding)
        fog_per_m = per_m - Conditions.of(others, evidence.recording, 0).shower_per_m  # snow is a medium too
        self.finding = Finding(
            "fog",
            f"visibility {VISIBLE_DEPTH / per_m:.0f} m",
            {"visibility_m": round(max(VISIBLE_DEPTH / max(fog_per_m, 1e-4), 1), 1)},
            "its soft light, and guesses for the sky and all else that it hid",
        )
        photos = [
            replace(sight.photo, gain=float(gain), sky=open_air(sight, airlight))
            for sight, airlight, gain in zip(sights, shown, gains(evidence, sights, shown, per_m), strict=True)
        ]
        return replace(evidence, photos=tuple(photos), sweeps=undimmed(evidence.sweeps, per_m))

    def seeded(
        self, photo: Photo, grid: Camera, inverse_depth: np.ndarray, pixels: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        return self._veil.seeds(photo, grid, inverse_depth, pixels, self._shown[photo.key], self._measured[photo.key])

    def staged(self, view: View) -> View:
        """The airlight comes out as the photo shows it whatever the exposure, which so answers to near things alone."""
        factors, offsets = view.exposure.reshape(2, 3)
        colour = (srgb_from_linear(self._shown[view.photo.key]) - offsets) / factors
        self._drawn[view.photo.key] = airlight = linear_from_srgb(colour)
        climate = Climate(Air(self._veil.per_m, airlight=airlight.tolist()))
        look = view.look._replace(stage=Stage.FOGGED, climate=climate)
        return replace(view, look=look, gap_colour=colour, thrift=0.0)  # thrift would starve what the fog hides

    def finished(self, evidence: Evidence, parts: list[Gaussians]) -> list[Gaussians]:
        assert self.finding
        self.finding = replace(self.finding, weather=self.finding.weather | self._airlight_table(evidence))
        photos = key_photos(evidence)
        return [*parallel_map(lambda part: self._veil.doubted(part, photos), parts[:3]), *parts[3:]]

    def _airlight_table(self, evidence: Evidence) -> dict[str, Any]:
        times_s = np.array([photo.time_s for photo in evidence.photos])
        found = np.array([self._drawn[photo.key] for photo in evidence.photos]).clip(1e-3, 4)
        knots = (times_s - times_s[0]) // max(np.ptp(times_s) / _MOST_KNOTS, _KNOT_INTERVAL_S)
        first, *later = (
            {"time_s": float(times_s[knots == k].mean()), "airlight": round(float(found[knots == k, 1].mean()), 3)}
            for k in np.unique(knots)
        )
        red, _, blue = np.minimum(found.mean(0) / found[:, 1].mean(), 4).round(3).tolist()
        later = [knot for knot in later if knot["time_s"] > 0]
        return {"airlight": first["airlight"], "airlight_red": red, "airlight_blue": blue, "later": later}
