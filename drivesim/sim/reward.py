"""The reward, in metres of progress."""

from drivesim.sim.world import State

OFFSET_COST = 0.1  # for each metre driven, for each metre to the side of the route
ENDINGS = {"collision": -20.0, "off_route": -20.0, "completed": 10.0}


def reward_terms(before: State, after: State, route_length_m: float) -> dict[str, float]:
    """A step's reward is their sum. Waiting costs nothing, so ending an episode early never pays."""
    return {
        "progress": min(after.place.along_m, route_length_m) - before.place.along_m,
        "offset": -OFFSET_COST * abs(after.place.left_m) * (after.ego.odometer_m - before.ego.odometer_m),
        "ending": ENDINGS.get(after.outcome, 0.0),
    }
