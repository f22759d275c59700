"""Traffic that replays, reacts or attacks, and who is at fault when it is hit."""

from dataclasses import replace

import numpy as np
import pytest
from drives_by_hand import STAND, drive
from worlds_by_hand import actor, arc, lattice, node, scene

from drivesim.geometry.ground import HeightField
from drivesim.sim.agents import RouteFollower
from drivesim.sim.env import DriveEnv
from drivesim.sim.scenario import Setup, Start

ONE_LANE = (np.array([[-90, -1.8], [200, -1.8], [200, 1.8], [-90, 1.8]]),)
FOLLOWER = actor("follower", arc(10, 14, (-18, 0, 0.75)))


def way_m(steps, name):
    """An actor's places in the world, as complex numbers."""
    found = [(step, box) for step in steps for box in step["actors"] if box.name == name]
    return np.array([s["position_m"] @ [1, 1j] + complex(b.x_m, b.y_m) * np.exp(1j * s["yaw_rad"]) for s, b in found])


def test_traffic_replays_and_carries_on_over_the_terrain():
    lead = actor("lead", arc(8, start_m=(20, 0, 0.75)))
    late = actor("late", arc(5, 2, (30, 4, 0.75), turn_rad_s=0.1, from_s=1.05))
    hill = HeightField((60, 0), 100, np.array([[0.0, 0], [10, 10]]))
    env = DriveEnv(scene(actors=[lead, late], terrain=hill), sensors=[])
    env.reset()
    for step in range(1, 101):
        *_, info = env.step(STAND)
        boxes, time_s = {box.name: box for box in info["actors"]}, step / 10
        assert boxes["lead"].x_m + info["position_m"][0] == pytest.approx(20 + 8 * time_s)
        assert ("late" in boxes) == (time_s >= 1)
        assert list(boxes) == [track.name for track in env.world_state.actors]
    assert env.world_state.actors[0].path.at(10.0)[:3, 3] == pytest.approx([100, 0, 4.75])


def test_car_left_standing_on_the_route_moves_off():
    world = scene(arc(0), actors=[actor(name, arc(0, start_m=(7, y_m, 0))) for name, y_m in (("lead", 0), ("by", 4))])
    last = drive(world, (0.0, 0.0))[-1]
    assert {box.name: box.x_m for box in last["actors"]} == pytest.approx({"lead": 7 + 2 * 14, "by": 7})


def test_guessed_motion_hits_neither_from_behind_nor_the_logged_car():
    follower = actor("follower", arc(10, 1, (-12, 0, 0)))
    assert drive(scene(actors=[follower]), STAND, traffic="replay")[-1]["outcome"] == "out_of_time"
    turned_off = actor("turned off", arc(10, 1, (60, 0, 0), np.pi))
    assert drive(scene(actors=[turned_off]))[-1]["outcome"] == "completed"


def test_parked_car_does_not_drift_with_its_noise():
    parked = replace(actor("parked", arc(0.1, 1, (20, 4, 0))), parked=True)
    last = drive(scene(actors=[parked]), STAND)[-1]
    assert last["actors"][0].x_m + last["position_m"][0] == pytest.approx(20.1)


def test_carried_on_round_a_bend_and_to_a_stop_before_a_wall():
    ahead = actor("a", arc(12, 1.5, turn_rad_s=0.24, from_s=-1))
    bend = drive(scene(arc(10, 8, turn_rad_s=0.2), actors=[ahead]), STAND)
    assert abs(way_m(bend, "a")[:50] - 50j) == pytest.approx(np.full(50, 50), abs=0.2)
    wall = node(lattice(np.arange(10, 30, 0.2), [25], np.arange(0, 2, 0.2)))
    steps = drive(scene(static=wall, actors=[actor("a", arc(5, 1, (20, 4, 0), np.pi / 2))]), STAND)
    assert 22 < way_m(steps, "a")[-1].imag < 23


def test_tailgater_keeps_to_the_log_while_the_ego_does():
    steps = drive(scene(actors=[actor("close", arc(10, 6, (-4.5, 0, 0)))]), "replay")
    assert steps[-1]["outcome"] == "completed"
    assert way_m(steps, "close") == pytest.approx([10 * step["time_s"] - 4.5 for step in steps])


def test_followers_queue_behind_an_ego_that_stops_but_replayed_ones_hit_it():
    world = scene(actors=[FOLLOWER, actor("second", arc(10, 14, (-32, 0, 0.75)))], drivable=ONE_LANE)
    last = drive(world, STAND)[-1]
    first, second = last["actors"]
    assert last["outcome"] == "out_of_time"
    assert 0.5 < -first.x_m - 2 - 1.05 < 3
    assert 0.5 < first.x_m - second.x_m - 4 < 3
    assert max(first.speed_m_s, second.speed_m_s) < 0.05
    result = drive(world, STAND, traffic="replay")[-1]["result"]
    assert (result.collided_with, result.at_fault, result.impact_speed_m_s) == ("follower", False, pytest.approx(10))


def test_follower_overtakes_where_there_is_a_lane_and_is_drawn_there():
    steps = drive(scene(actors=[FOLLOWER]), STAND)
    way = way_m(steps, "follower")
    assert steps[-1]["outcome"] == "out_of_time"
    assert (way.imag.max(), way[-1].imag) == pytest.approx((3.3, 0), abs=0.3)
    assert way[-1].real > 60
    env = DriveEnv(scene(actors=[FOLLOWER]), sensors=[])
    env.reset()
    for at_m in way[:60]:
        env.step(STAND)
        state = env.world_state
        assert state.actors[0].path.at(state.time_s)[:3, 3] == pytest.approx([at_m.real, at_m.imag, 0.75])


def test_follower_waits_for_oncoming_traffic_before_it_overtakes():
    two_lanes = (np.array([[-90, -1.8], [200, -1.8], [200, 5.2], [-90, 5.2]]),)
    oncoming = actor("oncoming", arc(10, 14, (50, 3.4, 0.75), np.pi))
    steps = drive(scene(actors=[FOLLOWER, oncoming], drivable=two_lanes), STAND)
    own, other = way_m(steps, "follower"), way_m(steps, "oncoming")
    assert own[: np.argmax(other.real < own.real[: len(other)])].imag.max() < 1.5
    assert own[-1].real > 30


def test_crossing_car_yields_to_an_ego_that_is_late():
    world = scene(arc(10, 6), actors=[actor("crossing", arc(5, 12, (30, -27, 0), np.pi / 2))])

    def late(scene, seed):
        return Setup(scene, start=Start(speed_m_s=5.5))

    assert drive(world, scenario=late, traffic="replay")[-1]["outcome"] == "collision"
    steps = drive(world, scenario=late)
    assert steps[-1]["outcome"] == "completed"
    assert way_m(steps, "crossing")[-1].imag > 3


def test_nobody_appears_on_top_of_the_ego():
    world = scene(actors=[actor("late", arc(10, 3, (9, 0, 0), from_s=3))], drivable=ONE_LANE)
    assert drive(world, STAND, traffic="replay")[-1]["outcome"] == "collision"
    assert drive(world, STAND)[-1]["outcome"] == "out_of_time"


@pytest.mark.parametrize(
    "path",
    [arc(8, 9, (70, 3.5, 0), np.pi), arc(9, 9, (15, -3.5, 0)), arc(8, 9, (45, -20, 0), np.pi / 2)],
    ids=["oncoming", "ahead", "crossing"],
)
def test_adversary_hits_an_ego_that_it_would_have_missed(path):
    world = scene(arc(10, 8), actors=[actor("other", path)])
    assert drive(world)[-1]["outcome"] == "completed"
    assert drive(world, traffic="adversarial")[-1]["collided_with"] == "other"


@pytest.mark.parametrize(
    ("path", "offset_m", "at_fault"),
    [
        (arc(4, 9, (15, 0, 0)), 0, True),
        (arc(15, 9, (-12, 0, 0)), 0, False),
        (arc(10, 9, (0.5, 4, 0), -0.1), 0, False),
        (arc(10, 9, (0.5, 3.5, 0)), 3.5, True),
    ],
    ids=["runs into a slower car", "is hit from behind", "is sideswiped in its lane", "changes lanes into a car"],
)
def test_fault(path, offset_m, at_fault):
    world = scene(actors=[actor("other", path)])
    result = drive(world, RouteFollower(offset_m=offset_m), traffic="replay")[-1]["result"]
    assert (result.collided, result.at_fault, result.score == 0) == (True, at_fault, at_fault)
