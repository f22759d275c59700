"""The built-in scenarios and agents, and the scores."""

import json
from dataclasses import asdict

import numpy as np
import pytest
from drives_by_hand import drive
from worlds_by_hand import actor, arc, scene

from drivesim import InputError
from drivesim.sim.agents import RouteFollower
from drivesim.sim.env import DriveEnv
from drivesim.sim.scenario import Setup, Start
from drivesim.sim.scenarios import SCENARIOS
from drivesim.sim.scores import summary

BEND = scene(arc(9, 6, turn_rad_s=0.06), actors=[actor("lead", arc(9, 6, (15, 0.7, 0.75), 0.1, 0.06))])
ALLEY = scene(arc(7, 6), drivable=(np.array([[-20, -1.7], [90, -1.7], [90, 1.7], [-20, 1.7]]),))
STALLED = scene(actors=[actor("stalled", arc(0, 0, (35.65, 0, 0)), parked=True)])  # 30 m from the ego's nose


def stalled(scene, seed):
    return Setup(scene, targets=("stalled",))


@pytest.mark.parametrize("world", [BEND, ALLEY], ids=["bend", "alley"])
@pytest.mark.parametrize("name", SCENARIOS)
def test_straight_hits_the_target_and_the_expert_does_not(world, name):
    durations_s = set()
    for seed in range(2):
        blind, seeing = (drive(world, agent, seed, scenario=name)[-1]["result"] for agent in ("straight", "expert"))
        assert (blind.scenario, blind.collided_with) == (name, "target")
        assert blind.impact_speed_m_s == pytest.approx(blind.reference_speed_m_s, rel=0.1)
        assert (seeing.neuroncap, seeing.score > 0.3) == (5, True)
        durations_s.add(blind.duration_s)
    assert len(durations_s) == 2


@pytest.mark.parametrize("name", SCENARIOS)
@pytest.mark.parametrize("path", [arc(0, 0), arc(0, 3), arc(3, 2), arc(30, 5)], ids=["frame", "still", "short", "fast"])
def test_scenarios_place_themselves_in_any_scene(name, path):
    last = drive(scene(path), "straight", scenario=name)[-1]
    assert last["collided_with"] == "target"
    assert last["time_s"] > 0.5


def test_driving_score_by_hand():
    clean = drive(scene())[-1]["result"]
    assert (clean.score, clean.neuroncap, set(clean.terms.values())) == (1, None, {1})
    actions = iter([(0.0, 0.0)] * 19 + [(0.0, -1.0)] * 999)
    result = drive(STALLED, lambda _: next(actions), scenario=stalled)[-1]["result"]
    driven_m = 19 + 10 * 0.125 + 100 / 12
    assert result.completion == pytest.approx(driven_m / 40, abs=0.005)
    assert 1 - result.terms["comfort"] == pytest.approx((driven_m - 19.5) / driven_m, abs=0.05)
    # While braking, the gap is g + v^2 / 12, which is under v times a second between the roots of that.
    slow_m_s, fast_m_s = np.sort(np.roots([1 / 12, -1, 30 - driven_m]))
    unsafe_m = (min(fast_m_s, 10) ** 2 - slow_m_s**2) / 12
    assert 1 - result.terms["time_to_collision"] == pytest.approx(unsafe_m / driven_m, abs=0.05)
    weighted = (5 + 5 * result.terms["time_to_collision"] + 2 * result.terms["comfort"]) / 12
    assert (result.score, result.neuroncap) == (pytest.approx(result.completion * weighted), 5)


def test_neuroncap_rewards_a_softer_impact():
    result = drive(STALLED, (0.0, -1 / 6), scenario=stalled, actuator_delay_s=0)[-1]["result"]
    assert result.reference_speed_m_s == pytest.approx(10)
    assert result.neuroncap == pytest.approx(4 * (1 - np.sqrt(100 - 2 * 30) / 10), abs=0.02)


def test_a_failed_episode_scores_nothing_and_results_are_json():
    env = DriveEnv(STALLED, scenario=stalled, sensors=[], weather="fog")
    env.reset(seed=4)
    env.step([0, 0])
    failed = env.result("it hung")
    assert (failed.outcome, failed.score, failed.neuroncap, failed.error, failed.seed) == ("failed", 0, 0, "it hung", 4)
    results = [failed, drive(STALLED, scenario=stalled)[-1]["result"], drive(scene(), RouteFollower())[-1]["result"]]
    totals = json.loads(json.dumps([summary(results), summary([]), *map(asdict, results)], allow_nan=False))[0]
    assert (totals["score"], totals["collision_rate"]) == pytest.approx((1 / 3, 1 / 3))


@pytest.mark.parametrize(
    ("made", "cause"),
    [
        (None, "must return a Setup"),
        (Setup(STALLED, targets=("ghost",)), "does not have: ghost"),
        (Setup(BEND, {"lead": "calm"}), "not 'calm'"),
        (Setup(STALLED, start=Start(after_s=9)), "after_s is 9, but must be a number from 0 to 4"),
        (Setup(STALLED, start=Start(speed_m_s=-1)), "speed_m_s is -1"),
    ],
)
def test_bad_setup_names_the_cause(made, cause):
    with pytest.raises(InputError, match=cause):
        DriveEnv(STALLED, scenario=lambda scene, seed: made, sensors=[]).reset()
