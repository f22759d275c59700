"""One stretch of the route on which a threat may be staged, and what room there is on it."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from drivesim.scene.graph import Scene
from drivesim.sim.courses import Course
from drivesim.sim.kernels.shapes import Footprints, separation_m
from drivesim.sim.scenario import Start
from drivesim.sim.site import Site
from drivesim.sim.vehicle import footprints, logged_start

_MEETING_S, _SPEEDS, _LEAST_SPEED_M_S = (3.0, 4.0), (0.9, 1.15), 5.5
_BEFORE_FINISH_M = 2.0
_STEP_S, _AFTERMATH_S, _LINGERS_S = 0.1, 3.0, 12.0
_BERTH_M = 0.4


class Threat(NamedTuple):
    """The target's way, at the stage's times."""

    centres_m: np.ndarray
    yaws_rad: np.ndarray
    fit: float = 1.0  # below 1, another stage might suit it better


class Stage:
    """An ego that keeps its speed along the route has its front bumper at `nose_m` when it is `meeting_s`."""

    def __init__(self, scene: Scene, site: Site, half_m: complex, rng: np.random.Generator) -> None:
        self.scene, self.site, self.route, self.half_m, self.rng = scene, site, site.route, half_m, rng
        self.meeting_s, hurry, room_m = rng.uniform(*_MEETING_S), rng.uniform(*_SPEEDS), site.route.length_m
        usual_m_s = max(room_m / max(site.duration_s, 1.0), _LEAST_SPEED_M_S)
        from_m = rng.uniform(0, max(room_m - _BEFORE_FINISH_M - usual_m_s * hurry * self.meeting_s, 0))
        frame = min(int(np.searchsorted(site.logged_along_m, from_m)), len(site.frames_s) - 1)
        self.start_s, self.start_m = float(site.frames_s[frame]), float(site.logged_along_m[frame])
        logged_m_s = logged_start(site.recording.ego, self.start_s, site.vehicle).speed_m_s
        most_m_s = max(room_m - _BEFORE_FINISH_M - self.start_m, 1.0) / self.meeting_s
        self.speed_m_s = min(max(logged_m_s, _LEAST_SPEED_M_S) * hurry, most_m_s)
        self.nose_m = (
            self.start_m + self.speed_m_s * self.meeting_s + site.vehicle.length_m - site.vehicle.rear_overhang_m
        )
        # From the start. The target's own track ends when all that it does is done, and then it is carried on.
        self.times_s = np.arange(0, self.meeting_s + _LINGERS_S, _STEP_S)
        self._critical = self.times_s < self.meeting_s + _AFTERMATH_S

    @property
    def start(self) -> Start:
        return Start(self.start_s - float(self.site.frames_s[0]), speed_m_s=self.speed_m_s)

    def ego(self, left_m: float = 0.0, lead_s: float = 0.0) -> Footprints:
        along_m = self.start_m + self.speed_m_s * (self.times_s + lead_s)
        return footprints(self.site.vehicle, *self.route.at(along_m, left_m))

    def target(self, threat: Threat) -> Footprints:
        return Footprints(threat.centres_m, np.exp(1j * threat.yaws_rad), self.half_m)

    @cached_property
    def _others(self) -> tuple[Footprints, np.ndarray]:
        """The scene's own actors [actors, times], and when each is there."""
        times_s, shape = self.start_s + self.times_s[self._critical], (-1, self._critical.sum())
        courses = [Course.of(actor, self.site) for actor in self.scene.actors.values()]
        ways = [course.footprints(times_s) for course in courses]
        centres_m, headings, halves_m = ([way[k] for way in ways] for k in range(3))
        present = np.reshape([course.present(times_s) for course in courses], shape).astype(bool)
        return Footprints(
            np.reshape(centres_m, shape), np.reshape(headings, shape), np.reshape(halves_m, (-1, 1))
        ), present

    def met_by(self, way: Footprints, when: np.ndarray | bool = True) -> list[str]:
        """The scene's actors that a way comes close to while it matters."""
        (others, present), cut = self._others, self._critical
        close = separation_m(Footprints(way.centre_m[cut], way.heading[cut], way.half_m), others) < _BERTH_M
        met = (close & present & (when & cut)[cut]).any(1)
        return [name for name, found in zip(self.scene.actors, met, strict=True) if found]

    def room_m(self, way: Footprints) -> np.ndarray:
        """How far each footprint is from the static world and from the road's edge: [2, times]."""
        spine_m = way.centre_m + way.heading * np.linspace(-1, 1, 5)[:, None] * (way.half_m.real - way.half_m.imag / 2)
        maps = self.site.road.clearance_m, self.site.road.margin_m
        return np.array([distances_m.at(spine_m).min(0) for distances_m in maps]) - way.half_m.imag
