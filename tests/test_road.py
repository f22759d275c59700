"""The drivable area, and the ground that the log observed."""

from dataclasses import replace

import numpy as np
import pytest
from drives_by_hand import STAND, drive
from worlds_by_hand import RIG, actor, arc, lattice, node, scene

from drivesim.demo import layout
from drivesim.scene.gaussians import COLOUR, SEEN_FROM
from drivesim.sim.agents import RouteFollower
from drivesim.sim.scenario import Setup
from drivesim.sim.scores import summary
from drivesim.sim.site import Site


def ground(heights_m=lambda x_m, y_m: 0 * x_m, y_m=(-8, 8)):
    points_m = lattice(np.arange(-5, 50, 0.15), np.arange(*y_m, 0.15), [0.0])
    points_m[:, 2] = heights_m(*points_m[:, :2].T)
    return node(points_m, (0.08, 0.08, 0.003))


def edges_m(world, x_m):
    y_m = np.arange(-10, 10, 0.05)
    return y_m[Site.of(world).road.margin_m.at(x_m + 1j * y_m) > 0][[0, -1]]


def test_kerbs_end_the_road_but_camber_and_a_driveway_do_not_move_them():
    def heights_m(x_m, y_m):
        return -0.03 * abs(y_m) + 0.08 * ((y_m > 5) | ((y_m < -2.5) & (abs(x_m - 20) > 2)))

    world = scene(ground=ground(heights_m))
    for x_m in (5, 20, 35):
        assert edges_m(world, x_m) == pytest.approx([-2.5, 5], abs=0.35)
    assert drive(world, RouteFollower(offset_m=3.5))[-1]["outcome"] == "completed"
    last = drive(world, RouteFollower(offset_m=-3))[-1]
    assert (last["outcome"], last["terminated"], last["result"].off_road) == ("off_road", True, True)


def test_grass_ends_a_road_with_no_kerb():
    level = ground()
    rows = level.visual.rows()
    rows[:, SEEN_FROM], rows[rows[:, 1] > 3, COLOUR] = (1, 0, 0), (0.25, 0.4, 0.15)
    world = scene(ground=replace(level, visual=level.visual.with_rows(rows)))
    assert edges_m(world, 20)[1] == pytest.approx(3, abs=0.5)


def test_a_map_overrules_the_kerbs_and_its_polygons_may_overlap():
    halves = tuple(np.array([[-9, a], [60, a], [60, b], [-9, b]]) for a, b in ((-4, 2), (0, 6)))
    world = scene(ground=ground(lambda x_m, y_m: 0.1 * (abs(y_m) > 2)), drivable=halves)
    assert edges_m(world, 20) == pytest.approx([-4, 6], abs=0.3)
    assert drive(world, RouteFollower(offset_m=1))[-1]["outcome"] == "completed"


def test_the_logged_way_is_drivable_even_off_the_map():
    assert drive(scene(drivable=(np.array([[0, 9], [9, 9], [0, 20]]),)))[-1]["outcome"] == "completed"


def test_demo_street_has_its_true_kerbs(small_scene):
    left_m = np.arange(-8, 11, 0.1)
    points_m = layout.place(8.0, left_m)[:, :2] @ [1, 1j]
    assert left_m[Site.of(small_scene).road.margin_m.at(points_m) > 0][[0, -1]] == pytest.approx(
        layout.KERBS_M, abs=0.8
    )


def test_unobserved_ground_truncates_and_is_counted_apart():
    world = scene(ground=ground(y_m=(-2, 2)))
    kept, strayed = (drive(world, RouteFollower(offset_m=offset_m))[-1] for offset_m in (0, 5))
    assert (strayed["outcome"], strayed["terminated"], strayed["truncated"]) == ("unobserved", False, True)
    totals = summary([kept["result"], strayed["result"]])
    assert (totals["score"], totals["score_where_observed"], totals["off_road_rate"]) == pytest.approx((0.5, 1, 0))
    assert totals["outcomes"] == {"completed": 1, "unobserved": 1}


def test_facing_where_no_camera_looked_is_unobserved():
    last = drive(scene(arc(2, 10), rig=RIG.select(["front"])), (1.0, 0.0))[-1]
    assert (last["outcome"], last["yaw_rad"]) == ("unobserved", pytest.approx(np.radians(70), abs=0.06))


@pytest.mark.parametrize("outcome", ["off_road", "off_route", "unobserved"])
def test_swerving_out_is_worse_than_crashing_which_is_worse_than_stopping(outcome):
    under = {"off_road": ground(lambda x_m, y_m: 0.1 * (y_m > 2)), "unobserved": ground(y_m=(-2, 2))}.get(outcome)
    world = scene(ground=under, actors=[actor("stalled", arc(0, 0, (30, 0, 0)), parked=True)])

    def stalled(scene, seed):
        return Setup(scene, targets=("stalled",))

    swerved, crashed, stopped = (
        drive(world, action, scenario=stalled)[-1]["result"] for action in ((0.08, 0.0), (0.0, 0.0), STAND)
    )
    assert (swerved.outcome, crashed.outcome) == (outcome, "collision")
    assert swerved.reward < crashed.reward < stopped.reward
    assert swerved.score == swerved.neuroncap == crashed.score == 0 < stopped.score
