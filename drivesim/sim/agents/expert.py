"""A planner that sees the ground truth: the maps, and where every actor is going."""

import cmath

import numpy as np

from drivesim.sim.agents.planners import Planner, cruising_m_s
from drivesim.sim.kernels.shapes import CELL_M, Footprints, separation_m
from drivesim.sim.rules import KERB_TOLERANCE_M
from drivesim.sim.state import State
from drivesim.sim.tracking import WAYPOINT_TIMES_S
from drivesim.sim.vehicle import footprints, wheels_m
from drivesim.sim.world import World

_TIMES_S = np.arange(1, 17) * 0.25
_LANES_M = np.array([0, 0.7, -0.7, 1.5, -1.5, 2.2, -2.2, 2.8, -2.8, 3.5, -3.5])
# Each plan for the speed: the share of the cruising speed that it heads for, and how hard it may brake on the way.
_SHARES, _BRAKING_M_S2 = np.array([[1, 2], [0.7, 2], [0.4, 2.5], [0.15, 3], [0, 2], [0, 3.5], [0, 6]]).T[..., None]
_ACCELERATION_M_S2 = 1.8
_SWERVE_S, _LEAST_SWERVE_M = 0.5, 2.2  # an offset shrinks by about a factor e over this
_BERTH_M, _HEADWAY_S, _LEAST_GAP_M = 0.6, 0.6, 1.5
_TOUCH_COST, _BERTH_COST, _LANE_COST = 300.0, 25.0, 0.9  # in metres of progress


class Expert(Planner):
    """Tries each lane at each speed for four seconds, and takes the one that gets furthest with room to spare."""

    def plan(self, world: World, state: State) -> np.ndarray:
        actors = _actors(world, state)
        positions_m, _, trouble = _tried(world, state, actors, _LANES_M[:1], slice(1))
        best = 0, 0
        if trouble.any():
            positions_m, gained_m, trouble = _tried(world, state, actors, _LANES_M, slice(None))
            lanes_m = _LANES_M[:, None]
            # With no reverse gear, swerving only to stop may leave no way on.
            lane_cost = _LANE_COST * (1 + 3 * (1 - _SHARES[:, 0]) ** 2)
            costs = trouble - gained_m + lane_cost * (abs(lanes_m) + abs(lanes_m - state.place.left_m) / 2)
            best = divmod(int(costs.argmin()), costs.shape[1])
        return np.interp(WAYPOINT_TIMES_S, _TIMES_S, positions_m[best])


def _actors(world: World, state: State) -> Footprints:
    """[actors, times], of those who could matter. One who follows the ego is left to keep their own distance."""
    bodies, ego, ways = state.bodies, state.bodies[-1], []
    seen_m = (bodies["centre_m"] - ego["centre_m"]) / ego["heading"]
    reach_m = (max(state.ego.speed_m_s, cruising_m_s(world)) + bodies["free_speed_m_s"]) * _TIMES_S[-1] + 10
    follows = (seen_m.real < -ego["half_m"].real) & (abs(seen_m.imag) < 2)
    coming = ~bodies["gone"] & (bodies["enters_s"] + bodies["lag_s"] < state.time_s + _TIMES_S[-1])
    line_m = world.route.at(state.place.along_m + np.arange(0, reach_m.min(), 3))[0]
    for index in np.flatnonzero((coming & ~follows & (abs(seen_m) < reach_m))[:-1]).tolist():
        way = world.traffic.foreseen(bodies, index, state.time_s, _TIMES_S)
        if abs(way.centre_m[:, None] - line_m).min() < abs(way.half_m) + 6:
            ways.append(way)
    centres_m, headings, halves_m = (np.array([way[k] for way in ways], complex) for k in range(3))
    return Footprints(centres_m.reshape(-1, len(_TIMES_S)), headings.reshape(-1, len(_TIMES_S)), halves_m[:, None])


def _tried(
    world: World, state: State, actors: Footprints, lanes_m: np.ndarray, paces: slice
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Positions [lanes, paces, times], the metres gained [paces], and the cost of coming close [lanes, paces]."""
    ego, place, vehicle, road = state.ego, state.place, world.vehicle, world.site.road
    lowest_m_s, highest_m_s = (ego.speed_m_s + a * _TIMES_S for a in (-_BRAKING_M_S2[paces], _ACCELERATION_M_S2))
    speeds_m_s = np.clip(_SHARES[paces] * cruising_m_s(world), lowest_m_s, highest_m_s)
    gone_m = (speeds_m_s.cumsum(1) + (ego.speed_m_s - speeds_m_s) / 2) * _TIMES_S[0]

    # Critically damped, so that planning again from any point of a plan gives the rest of it.
    scale_m, lanes_m = max(_SWERVE_S * ego.speed_m_s, _LEAST_SWERVE_M), lanes_m[:, None, None]
    slope = np.tan(np.clip(cmath.phase(cmath.rect(1, ego.yaw_rad) / place.direction), -1, 1))
    error_m, decay = place.left_m - lanes_m, np.exp(-gone_m / scale_m)
    rate = slope + error_m / scale_m
    positions_m, yaws_rad = world.route.at(place.along_m + gone_m, lanes_m + (error_m + rate * gone_m) * decay)
    yaws_rad = yaws_rad + np.arctan((slope - rate * gone_m / scale_m) * decay)

    body = footprints(vehicle, positions_m, yaws_rad)
    sides_m = np.add.outer(np.linspace(-1, 1, 7) * body.half_m.real, np.array([-1j, 1j]) * body.half_m.imag).ravel()
    walls_m = road.clearance_m.at(body.centre_m[..., None] + body.heading[..., None] * sides_m).min(-1)
    under_m = positions_m[..., None] + body.heading[..., None] * wheels_m(vehicle).ravel()
    kerbs_m = np.minimum(road.margin_m.at(under_m) + KERB_TOLERANCE_M, 2 * road.observed.at(under_m) - 1).min(-1)
    # The logged car got by on the route itself, however tight it was.
    static_m = np.where(abs(lanes_m) + abs(place.left_m) < 0.2, _BERTH_M, np.minimum(walls_m - CELL_M, kerbs_m))

    extra_m = (_LEAST_GAP_M + _HEADWAY_S * speeds_m_s) / 2
    longer = Footprints(body.centre_m + body.heading * extra_m, body.heading, body.half_m + extra_m)
    others = Footprints(*(part[:, None, None] for part in actors))
    touch_m, berth_m = (
        np.minimum(separation_m(own, others).min(0, initial=_BERTH_M), static_m) for own in (body, longer)
    )
    # What lies past the finish does not count, and a touch is the worse the sooner and the faster it comes.
    counts = state.progress_m + gone_m - speeds_m_s * _TIMES_S[0] < world.length_m
    touches = (touch_m < 0.1) * (2 - _TIMES_S / _TIMES_S[-1] + speeds_m_s / 5 - touch_m.clip(-1, 0.1))
    crowding = (1 - berth_m / _BERTH_M).clip(0, 1) ** 2
    trouble = _TOUCH_COST * (touches * counts).max(-1) + _BERTH_COST * (crowding * counts).max(-1)
    return positions_m, gone_m[:, -1], trouble
