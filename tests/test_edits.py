from dataclasses import replace

import numpy as np
import pytest
import worlds_by_hand as hand
from hypothesis import given
from hypothesis import strategies as st

from drivesim import InputError, Scene, label, observe
from drivesim.demo.actors import STRIDE_S, walker
from drivesim.demo.log import demo_rig
from drivesim.demo.mesh import join, moved
from drivesim.geometry.ground import HeightField
from drivesim.geometry.poses import transform
from drivesim.geometry.trajectory import Trajectory
from drivesim.scene import edits
from drivesim.scene.edits import plan
from drivesim.scene.edits.surfaces import sample
from drivesim.scene.gaussians import COLOUR, MEAN, SEEN_FROM, Gaussians

RIG = demo_rig((160, 64))


def road(shade=0.45, **settings):
    means_m = hand.lattice(np.arange(-4, 40, 0.5), np.arange(-8, 8, 0.5), 0)
    ground = hand.node(means_m, (0.4, 0.4, 0.01), shade=shade)
    ground = replace(ground, visual=replace(ground.visual, setback_m=1.0))
    terrain = HeightField((-4.0, -8.0), 0.5, np.zeros((88, 32)))
    return hand.scene(ground=ground, terrain=terrain, rig=RIG, **settings)


def three_cars():
    return road(
        actors=[hand.actor(name, hand.arc(5, start_m=(10, y, 0.75))) for name, y in zip("abc", (-4, 0, 4), strict=True)]
    )


def stalled(scene, look=None, x_m=12.0):
    return edits.insert(scene, "new", look or edits.stock("car"), plan([0], [(x_m, 0)], 0), parked=True)


def test_removal_changes_no_other_number_and_none_is_used_again(tmp_path):
    scene = three_cars()
    edited = stalled(edits.remove(edits.remove(scene, "a"), "c"))
    assert edited.instances == {"b": 2, "new": 4}
    assert {
        box.name: box.instance for box in label(edited, edited.logged_state(0), RIG.select([])).boxes
    } == edited.instances
    assert list(scene.actors) == list("abc")
    assert edited.actors["b"] is scene.actors["b"] and edited.static is scene.static
    edited.save(tmp_path / "edited.scene")
    assert Scene.load(tmp_path / "edited.scene").instances == edited.instances


@given(st.floats(-0.2, 0.2), st.floats(-0.2, 0.2), st.floats(-3, 3))
def test_all_wheels_stand_on_a_slope(along_x, along_y, yaw_rad):
    terrain = HeightField((0.0, 0.0), 50.0, np.add.outer([0, 50 * along_x], [0, 50 * along_y]))
    path = plan([0, 2], [(10, 10), (30, 25)], yaw_rad)
    track = edits.insert(hand.scene(terrain=terrain), "new", edits.stock("car"), path).actors["new"].track
    floor_m = transform(track.path.at(0.7), hand.lattice([-1, 1], [-1, 1], -1) * track.size_m / 2)
    assert floor_m[:, 2] == pytest.approx(floor_m[:, :2] @ (along_x, along_y), abs=1e-6)
    assert track.path.at(0.7)[:2, 3] == pytest.approx((17, 15.25))


def test_a_long_leg_follows_a_hill():
    terrain = HeightField((0.0, -5.0), 20.0, np.array([[0.0, 0], [2, 2], [0, 0]]))
    path = plan([0, 4], [(0, 0), (40, 0)], 0)
    track = edits.insert(hand.scene(terrain=terrain), "new", edits.stock("pedestrian"), path).actors["new"].track
    assert track.path.at(2.0)[2, 3] == pytest.approx(2 + track.size_m[2] / 2)


@pytest.mark.parametrize("kind", list(edits.STOCK))
def test_an_inserted_actor_is_in_the_image_the_sweep_and_the_labels(kind):
    empty, look = road(), edits.stock(kind)
    scene, lidar = stalled(empty, look), RIG.lidars[0]
    state = replace(scene.logged_state(0), ego=Trajectory.still(np.eye(4)))
    frame, labels = observe(scene, state), label(scene, state, dense=False)
    scan = frame.sweeps[lidar.name].scan(lidar)
    points_m = transform(lidar.ego_from_sensor, scan.points_m)
    own = labels.sweeps[lidar.name].of_points(frame.sweeps[lidar.name]).instances == 1
    assert own.sum() > 10 and own[points_m[:, 2] > 0.3].all()
    assert (abs(points_m[own] - (12, 0, look.size_m[2] / 2)) < np.divide(look.size_m, 2) + 0.1).all()
    assert [(box.label, box.instance) for box in labels.boxes] == [(kind, 1)]
    camera = RIG.cameras[0].name
    body = labels.images[camera].instances == 1
    change = frame.images[camera].astype(int) - observe(empty, replace(state, actors=())).images[camera]
    assert body.sum() > 20 and abs(change[body]).mean() > 15
    assert frame.observed[camera][body].mean() > 0.7
    below = np.flatnonzero(body.any(1))[-1] + 1
    assert change[below, body.any(0)].mean() < -8  # its shadow


def test_an_actor_is_darker_in_a_dark_scene_and_its_shadow_stays_black():
    bright, dark = (stalled(road(shade)).actors["new"].node.visual.rows()[:, COLOUR] for shade in (0.45, 0.15))
    assert bright == pytest.approx(edits.stock("car").node.visual.rows()[:, COLOUR], abs=1e-4)
    assert 1 / 3 < dark.mean() / bright.mean() < 0.6
    assert (~dark.any(1)).sum() == (~bright.any(1)).sum() > 100


def test_an_actor_from_another_scene_brings_one_shadow_and_takes_this_light():
    dark, bright = stalled(road(0.3)), road(0.45)
    brought = stalled(bright, edits.look_of(dark, "new")).actors["new"].node.visual.rows()
    direct = stalled(bright).actors["new"].node.visual.rows()
    assert len(brought) == pytest.approx(len(direct), rel=0.05)
    assert brought[:, COLOUR].mean() == pytest.approx(direct[:, COLOUR].mean(), rel=0.05)


def test_move_and_clone_are_in_the_actors_own_frame():
    scene = road(actors=[hand.actor("a", hand.arc(2, start_m=(10, 0, 0.75), yaw_rad=np.pi / 2))])
    edited = edits.clone(edits.move(scene, "a", left_m=3), "a", "twin", ahead_m=-5)
    assert edited.actors["a"].track.path.at(1.0)[:3, 3] == pytest.approx((7, 2, 0.75))
    assert edited.actors["twin"].track.path.at(1.0)[:3, 3] == pytest.approx((7, -3, 0.75))
    assert edited.actors["twin"].node.lidar is scene.actors["a"].node.lidar


@given(st.floats(-3, 3), st.floats(0.3, 3), st.floats(0, 4))
def test_a_retimed_actor_is_where_the_closed_form_says_and_never_missing(delay_s, speed, time_s):
    track = edits.retime(three_cars(), "b", delay_s=delay_s, speed=speed).actors["b"].track
    assert track.present(time_s)
    assert track.path.at(time_s)[:3, 3] == pytest.approx((10 + 5 * speed * (time_s - delay_s), 0, 0.75), abs=1e-4)


@pytest.mark.parametrize("time_s", [0.1, 0.3, 0.8, 0.3 + 7 * STRIDE_S])
def test_the_stock_pedestrian_walks_as_its_mesh_does(time_s):
    person = walker("", Trajectory.still(np.eye(4)), (0, 0, 0))
    mesh = join([moved(part.box_from_part(np.array(time_s)), part.mesh) for part in person.parts])
    means_m = edits.stock("pedestrian").node.lidar.at(time_s).rows()[:, MEAN]
    for side in (-1, 1):
        legs = [m[(m[:, 2] < -0.5) & (side * m[:, 1] > 0.05), 0] for m in (sample(mesh, None, 0.03).points_m, means_m)]
        assert (legs[1].min(), legs[1].max()) == pytest.approx((legs[0].min(), legs[0].max()), abs=0.04)


def test_legs_keep_pace_with_the_path():
    def gait(metres):
        scene = edits.insert(road(), "new", edits.stock("pedestrian"), plan([0, 2], [(9, 0), (9, metres)], 1.6))
        return scene.actors["new"].node.visual.deformation

    assert gait(0) is None
    assert gait(4).stride_s == pytest.approx(gait(2).stride_s / 2)


@pytest.mark.parametrize("metres", [0, 4])
def test_camera_and_lidar_see_the_same_step(metres):
    scene = edits.insert(hand.scene(), "new", edits.stock("pedestrian"), plan([0, 2], [(9, 0), (9, metres)], 1.6))
    for node in (one.actors["new"].node for one in (scene, edits.retime(scene, "new", delay_s=0.3, speed=0.7))):
        for time_s in (0.2, 0.5, 0.9):
            means_m = (part.at(time_s).rows()[:, MEAN] for part in (node.visual, node.lidar))
            seen_m, swept_m = (m[(m[:, 2] > -0.7) & (m[:, 2] < -0.5) & (m[:, 1] > 0.05), 0].mean() for m in means_m)
            assert swept_m == pytest.approx(seen_m, abs=0.03)


def test_the_best_observed_actor_depends_on_the_side():
    def seen(name, end, keep=1):
        body = hand.node(
            hand.lattice(2 * end, np.arange(-0.9, 0.9, 0.05), np.arange(-0.75, 0.75, 0.05))[: int(1080 * keep)]
        )
        rows = body.visual.rows()
        rows[:, SEEN_FROM] = (-end, 0, 0)
        return hand.actor(name, hand.arc(1), body=replace(body, visual=Gaussians.from_rows(rows)))

    scene = road(actors=[seen("half", -1, 0.5), seen("followed", -1), seen("met", 1)])
    assert edits.best_observed(scene, "car", "rear") == ["followed"]
    assert edits.best_observed(scene, "car", "rear", least=0.3) == ["followed", "half"]
    assert edits.best_observed(scene, "car", "front") == ["met"]
    assert edits.best_look(scene, "car", "left") is edits.stock("car")


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda scene: edits.remove(scene, "z"), "no actor named 'z'; it has a, b, c"),
        (lambda scene: edits.clone(scene, "a", "b"), "already has an actor named 'b'"),
        (lambda scene: edits.retime(scene, "a", speed=0), "speed above 0"),
        (lambda scene: edits.retime(stalled(scene), "new", delay_s=1), "is parked"),
        (lambda scene: edits.move(scene, "a", left_m=np.nan), "must be finite"),
        (lambda scene: edits.best_look(scene, "tram"), "no stock 'tram'"),
        (lambda scene: edits.best_look(scene, "car", "top"), "side is 'top'"),
        (lambda _: plan([0, 0], [(0, 0), (1, 1)], 0), "must rise"),
    ],
)
def test_a_wrong_edit_says_why(edit, message):
    with pytest.raises(InputError, match=message):
        edit(three_cars())
