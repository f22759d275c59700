"""The vehicle, the route and collisions, against closed forms and brute force."""

import numpy as np
import pytest
from drives_by_hand import STAND, drive
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import solve_ivp
from scipy.optimize import linprog
from worlds_by_hand import actor, arc, lattice, node, scene

from drivesim.geometry.ground import HeightField
from drivesim.geometry.poses import nudge, pose, transform
from drivesim.geometry.trajectory import Trajectory
from drivesim.scene.graph import Node
from drivesim.sensors.rig import Vehicle
from drivesim.sim.agents import RouteFollower
from drivesim.sim.env import DriveEnv
from drivesim.sim.kernels.shapes import Footprints, separation_m
from drivesim.sim.vehicle import Chassis, Ego, advance, controlled

CAR = Vehicle()
NOSE_M = CAR.length_m - CAR.rear_overhang_m
unit = st.floats(-1, 1, allow_subnormal=False)


def wall(x_m, y_m=(-3, 3), z_m=(0, 3), **settings):
    return node(lattice([x_m], np.arange(*y_m, 0.2), np.arange(*z_m, 0.2)), **settings)


@given(unit, unit, st.floats(0, 30))
def test_bicycle_follows_its_differential_equation(steer, accelerate, speed_m_s):
    ego = controlled(Ego(1 + 2j, 0.7, speed_m_s), steer, accelerate, 1.0)

    def rates(time_s, state):
        speed = max(speed_m_s + ego.acceleration_m_s2 * time_s, 0)
        return speed * np.cos(state[2]), speed * np.sin(state[2]), speed * np.tan(0.6 * steer) / CAR.wheelbase_m

    x_m, y_m, yaw_rad = solve_ivp(rates, (0, 1), (1, 2, 0.7), rtol=1e-8, atol=1e-8, max_step=0.05).y[:, -1]
    after = advance(ego, CAR, 1.0)
    assert (after.position_m, after.yaw_rad) == pytest.approx((complex(x_m, y_m), yaw_rad), abs=1e-3)
    assert after.speed_m_s >= 0


def test_rectangles_overlap_when_a_linear_programme_finds_a_common_point():
    rng, verdicts = np.random.default_rng(0), []
    for _ in range(150):
        pair = [
            Footprints(
                rng.normal(0, 1.5, 2) @ [1, 1j], np.exp(1j * rng.uniform(0, 7)), rng.uniform(0.1, 3, 2) @ [1, 1j]
            )
            for _ in range(2)
        ]
        sides = [
            (box, box.heading * 1j**k, (box.half_m.real, box.half_m.imag)[k % 2]) for box in pair for k in range(4)
        ]
        normals = [(normal.real, normal.imag) for _, normal, _ in sides]
        limits_m = [(box.centre_m / normal).real + half_m for box, normal, half_m in sides]
        verdicts.append(linprog([0, 0], normals, limits_m, bounds=(None, None)).success)
        assert (separation_m(*pair) <= 0) == verdicts[-1]
    assert 30 < sum(verdicts) < 120


@pytest.mark.parametrize("yaw_rad", [0, 1, 2.5, -2])
def test_all_wheels_stand_on_a_slope(yaw_rad):
    x_m, y_m = np.meshgrid([-50, 50], [-50, 50], indexing="ij")
    slope = HeightField((-50, -50), 100, 0.08 * x_m - 0.05 * y_m)
    forward, up = (axis / np.linalg.norm(axis) for axis in ([1, 0, 0.08], [-0.08, 0.05, 1]))
    logged = pose(np.column_stack([forward, np.cross(up, forward), up]))
    (world_from_ego,) = Chassis(CAR, slope, logged[None], logged).poses([Ego(3 + 4j, yaw_rad, 0)])
    wheels_m = transform(world_from_ego, lattice([0, CAR.wheelbase_m], [-0.9, 0.9], [0]))
    assert wheels_m[:, 2] == pytest.approx(slope.height_m(wheels_m[:, :2]), abs=1e-3)


def test_starts_as_logged_and_settles_without_a_jump():
    path = arc(10, start_m=(500, -300, 0.2), yaw_rad=3.1, turn_rad_s=0.2, from_s=100.0)
    poses = path.world_from_body.copy()
    poses[0] = nudge(poses[0], np.array([0.01, -0.02, 0, 0, 0, 0.05]))
    env = DriveEnv(scene(Trajectory(path.times_s, poses)), sensors=[])
    observation, _ = env.reset()
    assert env.world_state.ego.at(100.0) == pytest.approx(poses[0], abs=1e-9)
    assert observation["ego"][:3] == pytest.approx([10, 0, 0.2], abs=0.01)
    heights_m = [poses[0, 2, 3]]
    for _ in range(30):
        observation, *_ = env.step(RouteFollower()(observation))
        heights_m.append(env.world_state.ego.at(env.world_state.time_s)[2, 3])
    assert abs(np.diff(heights_m)).max() < 0.01
    assert heights_m[-1] == pytest.approx(0.2, abs=1e-3)


@pytest.mark.parametrize(("turn_rad_s", "command"), [(0.4, "left"), (0.05, "straight"), (-0.4, "right")])
def test_follower_completes_a_curve(turn_rad_s, command):
    steps = drive(scene(arc(10, turn_rad_s=turn_rad_s, yaw_rad=3)))
    assert (steps[-1]["outcome"], steps[-1]["completion"], steps[0]["command"]) == ("completed", 1, command)
    assert max(abs(step["offset_m"]) for step in steps) < 0.3
    assert sum(step["reward"] for step in steps) == pytest.approx(40 + 10, abs=1.1)


def test_route_that_crosses_itself_is_driven_whole():
    steps = drive(scene(arc(8, seconds=16, turn_rad_s=0.5)))
    assert steps[-1]["outcome"] == "completed"
    assert steps[-1]["time_s"] == pytest.approx(16, abs=0.4)


def test_route_hides_the_logged_braking():
    path = arc(10)
    braking = Trajectory(path.times_s + path.times_s**3 / 10, path.world_from_body)
    steady, braked = (DriveEnv(scene(ego), sensors=[]).reset()[0]["route"] for ego in (path, braking))
    assert steady == pytest.approx(lattice(np.arange(20) * 2, [0], [0])[:, :2], abs=1e-5)
    assert braked == pytest.approx(steady, abs=1e-5)


@pytest.mark.parametrize("speed_m_s", [3, 10, 25])
def test_follower_changes_lanes_and_speed(speed_m_s):
    steps = drive(scene(arc(speed_m_s, seconds=10, turn_rad_s=0.02)), RouteFollower(speed_m_s + 1, offset_m=3.5))
    assert steps[-1]["offset_m"] == pytest.approx(3.5, abs=0.1)
    assert max(step["offset_m"] for step in steps) < 3.8
    assert steps[-1]["ego"][0] == pytest.approx(speed_m_s + 1, abs=0.01)


def test_leaving_the_route_terminates_and_waiting_truncates():
    swerved, waited = drive(scene(), (0.2, 0.0)), drive(scene(), STAND)
    assert [swerved[-1][key] for key in ("outcome", "terminated", "truncated")] == ["off_route", True, False]
    assert [waited[-1][key] for key in ("outcome", "terminated", "truncated")] == ["out_of_time", False, True]
    assert swerved[-1]["offset_m"] > 6
    lost_s = 0.06 + 6 / 40 / 2  # to the delay, and to the brakes' rise
    assert waited[-1]["position_m"] == pytest.approx([10 * lost_s + 10**2 / (2 * 6), 0], abs=0.12)
    assert sum(step["reward"] for step in swerved) < 0 < sum(step["reward"] for step in waited)


@pytest.mark.parametrize("seconds", [0, 3])
def test_log_of_a_standing_car(seconds):
    path = arc(0, seconds, yaw_rad=2)
    noise = np.random.default_rng(0).normal(0, 0.002, (len(path.times_s), 6))
    world = scene(Trajectory(path.times_s, nudge(path.world_from_body, noise)))
    assert drive(world, (0.0, 0.0))[-1]["outcome"] == "out_of_time"
    last = drive(world, RouteFollower(3))[-1]
    assert last["outcome"] == "completed"
    assert last["position_m"] == pytest.approx(5 * np.array([np.cos(2), np.sin(2)]), abs=0.4)


def test_collision_stops_at_contact():
    last = drive(scene(actors=[actor("parked", arc(0, 0, (30, 1, 0.75)), parked=True)]))[-1]
    assert (last["outcome"], last["collided"], last["collided_with"]) == ("collision", True, "parked")
    assert 0 <= last["position_m"][0] - (30 - 2 - NOSE_M) <= 0.2 + 1e-9
    assert last["actors"][0][2:4] == pytest.approx((30 - last["position_m"][0], 1))


@pytest.mark.parametrize("step_s", [0.1, 1.0])
@pytest.mark.parametrize("start_m", np.arange(100, 108))
def test_nothing_tunnels(start_m, step_s):
    oncoming = actor("oncoming", arc(40, start_m=(start_m, 0, 0), yaw_rad=np.pi), (0.5, 0.5, 1.5))
    assert drive(scene(arc(45), actors=[oncoming]), step_s=step_s)[-1]["collided_with"] == "oncoming"


def test_static_world_blocks_but_for_the_logged_corridor():
    world = scene(static=wall(30, (-6, 6)))
    assert drive(world)[-1]["outcome"] == "completed"
    last = drive(world, RouteFollower(offset_m=3))[-1]
    assert last["collided_with"] == "static"
    assert last["result"].at_fault
    assert last["position_m"][0] == pytest.approx(30 - NOSE_M, abs=0.3)


@pytest.mark.parametrize(
    ("static", "outcome"),
    [
        (node(lattice([30], [3], np.arange(0, 3, 0.2))), "collision"),
        (Node(wall(30, (2, 5)).visual, node().lidar), "collision"),
        (Node(wall(30, (2, 5)).visual, wall(90).lidar), "completed"),
        (node([[30, 3, 1], [30.1, 3, 1], [25, 3.3, 0.8]]), "completed"),
        (wall(30, (2, 5), opacity=-2), "completed"),
        (wall(30, (2, 5), (0, 0.25)), "completed"),
        (wall(30, (2, 5), (1.8, 4)), "completed"),
    ],
    ids=["pole", "no lidar", "lidar overrules cameras", "strays", "haze", "kerb", "branches"],
)
def test_what_is_solid(static, outcome):
    assert drive(scene(static=static), RouteFollower(offset_m=3))[-1]["outcome"] == outcome


def test_own_echoes_beside_the_logged_car_are_free_but_a_bollard_there_is_not():
    for z_m, outcome in (([1.05, 1.2], "completed"), ([0.5, 0.7, 1.05, 1.2], "collision")):
        world = scene(static=node(lattice(np.arange(20, 25, 0.2), [1.5], z_m)))
        assert drive(world, RouteFollower(offset_m=1.5))[-1]["outcome"] == outcome


def test_heights_are_above_the_terrain():
    plateau = HeightField((0, 0), 1, np.full((2, 2), 7.0))
    for z_m, outcome in (((7, 10), "collision"), ((0, 3), "completed")):
        world = scene(arc(10, start_m=(0, 0, 7)), static=wall(30, (2, 5), z_m), terrain=plateau)
        assert drive(world, RouteFollower(offset_m=3))[-1]["outcome"] == outcome


def test_actuators_are_late_and_limited():
    steps = drive(scene(), (1.0, 1.0), actuator_delay_s=0.2)
    assert [step["ego"][3] for step in steps[:5]] == pytest.approx([0, 0, 0.1, 0.2, 0.3])
    assert [step["ego"][1] for step in steps[:3]] == pytest.approx([0, 0, 3])


def test_step_rate_does_not_change_the_drive():
    ends = [drive(scene(), (0.02, 0.3), step_s=step_s)[round(2 / step_s) - 1] for step_s in (0.02, 0.1, 0.5)]
    assert [end["time_s"] for end in ends] == pytest.approx([2] * 3)
    assert np.array([end["position_m"] for end in ends]) == pytest.approx(np.tile(ends[0]["position_m"], (3, 1)))


@pytest.mark.parametrize("step_s", [0.1, 0.5])
@pytest.mark.parametrize(("name", "seconds"), [("replay", 8.0), ("straight", 8.8)])
def test_waypoints_are_tracked_through_a_bend(step_s, name, seconds):
    path = arc(10, 8.8, turn_rad_s=0.25)
    hurried = Trajectory(np.interp(path.times_s, [0, 4, 8.8], [0, 4, 8]), path.world_from_body)
    steps = drive(scene(hurried), name, actions="waypoints", step_s=step_s)
    assert (steps[-1]["outcome"], steps[-1]["time_s"]) == ("completed", pytest.approx(seconds, abs=0.15))
    assert max(abs(step["offset_m"]) for step in steps) < 0.15


def test_waypoints_on_the_spot_stop_the_car():
    assert drive(scene(), np.zeros((1, 2)), actions="waypoints")[30]["ego"][0] < 0.01
