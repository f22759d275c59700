"""The reward, in metres of progress."""

from collections.abc import Callable, Mapping

from drivesim.sim.scores import LEFT_THE_SCENE
from drivesim.sim.state import State

# From the states before and after a step: a number, or named terms to be added up.
Reward = Callable[[State, State], float | Mapping[str, float]]

OFFSET_COST = 0.1  # for each metre driven, for each metre to the side of the route
COMPLETED, COLLISION, LEAVING = 10.0, -20.0, -40.0
MOST_IMPACT_COST = 10.0  # 1 for each m/s, so that braking late is better than not at all


def reward_terms(before: State, after: State) -> dict[str, float]:
    """Waiting costs nothing, so ending an episode early never pays. Leaving the scene costs more than any crash."""
    ending = LEAVING if after.outcome in LEFT_THE_SCENE else COMPLETED * (after.outcome == "completed")
    return {
        "progress": after.progress_m - before.progress_m,
        "offset": -OFFSET_COST * abs(after.place.left_m) * (after.ego.odometer_m - before.ego.odometer_m),
        "ending": COLLISION - min(after.collision.speed_m_s, MOST_IMPACT_COST) if after.collision else ending,
    }
