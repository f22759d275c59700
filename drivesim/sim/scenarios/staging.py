"""From a threat to an episode: find a stretch that suits it, clear it of other actors and insert the target."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from drivesim.scene import edits
from drivesim.scene.graph import Scene
from drivesim.sim.plane import as_xy
from drivesim.sim.scenario import Setup
from drivesim.sim.scenarios.stage import Stage, Threat
from drivesim.sim.site import Site
from drivesim.weather.chance import stream

_TRIES = 16
_LEADS_S = (0.0, 0.7, 1.4, 2.1, 2.8)
_PARKED_COST, _WALL_COST = 0.15, 2.0  # of the fit: for each parked actor removed, and each metre inside an obstacle


@dataclass(frozen=True)
class Staged:
    name: str
    label: str
    sides: tuple[str, ...]  # of the target, that the ego will see
    threat: Callable[[Stage], Threat]

    def __call__(self, scene: Scene, seed: int) -> Setup:
        site, rng = Site.of(scene), stream(seed, self.name)
        seen = sorted(set.intersection(*(set(edits.best_observed(scene, self.label, side)) for side in self.sides)))
        variant = int(rng.integers(1000))
        look = edits.look_of(scene, seen[variant % len(seen)]) if seen else edits.stock(self.label, variant)
        tries: list[tuple[float, Stage, Threat]] = []
        while len(tries) < _TRIES and not (tries and tries[-1][0] >= 1):
            stage = Stage(scene, site, complex(*look.size_m[:2]) / 2, rng)
            tries.append((_fit(stage, threat := self.threat(stage)), stage, threat))
        _, stage, threat = max(tries, key=lambda tried: tried[0])

        # Whoever drives just ahead of the ego would meet the threat in its place.
        leading = (name for lead_s in _LEADS_S for name in stage.met_by(stage.ego(lead_s=lead_s)))
        moving = [name for name in leading if not scene.actors[name].parked]
        cleared = edits.remove(scene, *{*moving, *stage.met_by(stage.target(threat))})
        name = "target"
        while name in scene.actors:
            name += "_"
        # One that ends up standing stays for good.
        stands = abs(threat.centres_m[-1] - threat.centres_m[-2]) < 1e-3
        times_s = stage.start_s + np.append(stage.times_s[:-1], stage.times_s[-1] + stands * site.time_limit_s())
        path = edits.plan(times_s, as_xy(threat.centres_m), threat.yaws_rad)
        return Setup(edits.insert(cleared, name, look, path), {name: "replay"}, start=stage.start, targets=(name,))


def _fit(stage: Stage, threat: Threat) -> float:
    way, matters = stage.target(threat), stage.times_s < stage.meeting_s + 1
    parked = sum(stage.scene.actors[name].parked for name in stage.met_by(way))
    return threat.fit - _PARKED_COST * parked + _WALL_COST * min(stage.room_m(way)[0, matters].min(), 0)
