"""How the target of each built-in scenario moves."""

import numpy as np

from drivesim.sim.courses import EASING_M_S2, coasted_m
from drivesim.sim.kernels.drivers import LANE_M
from drivesim.sim.scenarios.stage import Stage, Threat

_PROBE_M = 0.25
_ESCAPE_M = 2.7


def _along(stage: Stage, gone_m: np.ndarray, left_m: np.ndarray | float, way: int = 1) -> Threat:
    """With the route or against it, so that its near end is at the ego's nose when they meet."""
    along_m = stage.nose_m + stage.half_m.real + way * (gone_m - np.interp(stage.meeting_s, stage.times_s, gone_m))
    centres_m, yaws_rad = stage.route.at(along_m, left_m)
    slopes = np.gradient(left_m + 0 * gone_m) / np.maximum(np.gradient(gone_m), 1e-3)
    return Threat(centres_m, yaws_rad + np.pi * (way < 0) + way * np.arctan(slopes))


def stationary(stage: Stage) -> Threat:
    """A car stands in the lane, a little askew."""
    centres_m, yaws_rad, _ = _along(stage, 0 * stage.times_s, stage.rng.uniform(-0.6, 0.6))
    return Threat(centres_m, yaws_rad + stage.rng.uniform(-0.25, 0.25))


def hard_brake(stage: Stage) -> Threat:
    """The car ahead brakes from the ego's speed to a stop, waits, and drives on."""
    speed_m_s, rng, times_s = stage.speed_m_s, stage.rng, stage.times_s
    braking_m_s2, headway_s = rng.uniform(5, 7), rng.uniform(1.2, 1.8)
    stopped_s = stage.meeting_s - headway_s + speed_m_s / (2 * braking_m_s2)
    moves_off_s = max(stopped_s, stage.meeting_s) + rng.uniform(1.5, 3)
    speeds_m_s = np.clip(np.maximum(braking_m_s2 * (stopped_s - times_s), 2 * (times_s - moves_off_s)), 0, speed_m_s)
    return _along(stage, np.cumsum(speeds_m_s * np.gradient(times_s)), rng.uniform(-0.3, 0.3))


def cut_in(stage: Stage) -> Threat:
    """A slower car moves over from the next lane, or pulls out from the kerb."""
    rng, times_s = stage.rng, stage.times_s
    speed_m_s, from_m = stage.speed_m_s * rng.uniform(0.35, 0.5), rng.choice([-1, 1]) * rng.uniform(2.4, LANE_M)
    takes_s = np.clip(7 / speed_m_s, 1.6, stage.meeting_s)
    share = np.clip((stage.meeting_s + 0.15 * takes_s - 0.3 - times_s) / takes_s, 0, 1)
    threat = _along(stage, speed_m_s * times_s, from_m * share**2 * (3 - 2 * share))
    margin_m = stage.room_m(stage.target(threat))[1, times_s < stage.meeting_s].min()
    return threat._replace(fit=1 + min(margin_m + 0.3, 0) / 4)


def frontal(stage: Stage) -> Threat:
    """A car comes the other way in the ego's lane. Where there is no room to swerve, it brakes too late instead."""
    rng, times_s = stage.rng, stage.times_s
    speed_m_s, aside_m = min(stage.speed_m_s, 10) * rng.uniform(0.6, 0.9), rng.uniform(0.1, 0.6)
    passing = abs(times_s - stage.meeting_s + 0.25) < 1.75
    for side in rng.permutation([-1, 1]):
        escape = stage.ego(side * _ESCAPE_M)
        if stage.room_m(escape)[:, passing].min() > 0.3 and not stage.met_by(escape, passing):
            return _along(stage, speed_m_s * times_s, -side * aside_m, -1)
    room_m = speed_m_s * stage.meeting_s + min(0.2 * stage.speed_m_s * stage.meeting_s, speed_m_s)
    threat = _along(stage, coasted_m(speed_m_s, room_m, times_s), rng.choice([-1, 1]) * aside_m, -1)
    return threat._replace(fit=rng.uniform(0.8, 1.05))


def _crossing(stage: Stage, speed_m_s: float, wanted_m: float) -> tuple[Threat, float]:
    """Across the route from either side, from a standstill if there is little room. Also how much of it is on road."""
    rng, half_m, times_s = stage.rng, stage.half_m, stage.times_s
    point_m, yaw_rad = stage.route.at(stage.nose_m + half_m.imag)
    yaw_rad = yaw_rad + rng.choice([-1, 1]) * (np.pi / 2 + rng.uniform(-0.35, 0.35))
    heading, road, probes_m = np.exp(1j * yaw_rad), stage.site.road, np.arange(0, 40, _PROBE_M)
    blocked = road.clearance_m.at(point_m + heading * np.outer([-1, 1], probes_m)) < half_m.imag + 0.1
    before_m, beyond_m = np.maximum(
        np.where(blocked.any(1), blocked.argmax(1), len(probes_m)) * _PROBE_M - half_m.real, 0
    )

    # Backwards from the meeting, setting off is the same as coasting to a stop.
    speed_m_s = max(min(speed_m_s, np.sqrt(2 * EASING_M_S2 * before_m)), 0.1)
    since_s = times_s - stage.meeting_s - rng.uniform(-0.3, 0.3) * min(half_m.real / speed_m_s, 1)
    gone_m = coasted_m(speed_m_s, beyond_m, since_s.clip(min=0)) - coasted_m(
        speed_m_s, before_m, (-since_s).clip(min=0)
    )
    on_road = (road.margin_m.at(point_m - heading * probes_m[probes_m < wanted_m]) > 0).mean()
    clears = min(beyond_m / (half_m.real + 2), 1)
    fit = min(before_m / wanted_m, 1) * (0.4 + 0.6 * clears)
    return Threat(point_m + heading * gone_m, np.full(len(times_s), yaw_rad), fit), on_road


def side(stage: Stage) -> Threat:
    """A car crosses without giving way, out of a side street if there is one."""
    threat, on_road = _crossing(stage, min(stage.speed_m_s, 10) * stage.rng.uniform(0.55, 0.8), 9.0)
    return threat._replace(fit=threat.fit * (0.65 + 0.4 * on_road))


def pedestrian(stage: Stage) -> Threat:
    """Someone walks across the road."""
    return _crossing(stage, stage.rng.uniform(1.2, 1.9), 4.0)[0]
