from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from street_by_hand import CAMERA, LIDAR, STREET_RIG, board, street, walker
from worlds_by_hand import actor, arc, lattice, node, scene

import drivesim
from drivesim.demo.log import demo_street
from drivesim.fitting.shadows import film
from drivesim.geometry.boxes import inside_box
from drivesim.geometry.poses import pose, rotation_from_euler, transform
from drivesim.scene.body import Body
from drivesim.scene.deformation import Deformation
from drivesim.scene.gaussians import OPACITY
from drivesim.scene.response import Exposure
from drivesim.sensors.fisheye import Fisheye
from drivesim.state.frame import RangeImage
from drivesim.state.labels import CLASSES, EGO, EMPTY, GROUND, STATIC, WEATHER

LENSES = {
    "pinhole": CAMERA,
    "distorted": replace(CAMERA, distortion=(-0.25, 0.05, 0.002, -0.001, 0)),
    "rolling": replace(CAMERA, readout_s=0.08, readout_direction="right"),
    "fisheye": replace(CAMERA, fisheye=Fisheye(np.radians(190)), fx_px=50.0, fy_px=50.0),
}
any_lens = pytest.mark.parametrize("camera", LENSES.values(), ids=LENSES)


def seen(world, camera=CAMERA, frame=0, **options):
    rig = replace(world.rig, cameras=(camera,), lidars=())
    return drivesim.label(world, world.logged_state(frame), rig, **options).images[camera.name]


def test_boxes_and_occlusion_of_one_board_behind_another():
    world = street(walker("near", 5, 1), walker("behind", -9, 0), walker("found_far", 10, 0, label="pedestrian"))
    image = seen(world)
    near, far = image.boxes
    assert (near.box.name, near.box.annotated, far.box.instance, far.box.annotated) == ("near", True, 3, False)
    assert near.visible_px == near.whole_px == pytest.approx((40, 36, 80, 60), abs=1)
    assert far.whole_px == pytest.approx((70, 42, 90, 54), abs=1)
    assert far.visible_px == pytest.approx((80, 42, 90, 54), abs=1)
    assert (near.occlusion, far.occlusion, far.truncation) == pytest.approx((0, 0.5, 0), abs=0.06)
    assert far.pixels == (image.instances == 3).sum() == (image.classes == CLASSES.index("pedestrian")).sum()
    assert set(np.unique(image.instances)) == {0, 1, 3}  # blending 1 with 3 would give 2
    on_boards_m = image.depth_m[image.instances > 0]
    assert (np.minimum(abs(on_boards_m / 5 - 1), abs(on_boards_m / 10 - 1)) < 0.11).all()  # none hangs between them


def test_a_board_astride_the_edge_is_half_truncated():
    (shown,) = seen(street(walker("a", 10, 8))).boxes
    assert shown.truncation == pytest.approx(0.5, abs=0.02) and shown.visible_px[0] == 0 and shown.occlusion == 0


def test_an_instance_keeps_its_number_when_others_are_absent():
    world = street(walker("a", 5, 2), walker("b", 8, -2))
    state = world.logged_state(0)
    labels = drivesim.label(world, replace(state, actors=state.actors[1:]), dense=False)
    assert [box.instance for box in labels.boxes] == [2] == np.unique(labels.images["front"].instances)[1:].tolist()
    assert labels.occupancy is labels.images["front"].normals is labels.images["front"].flow_px is None


def test_a_shadow_and_a_stray_gaussian_are_no_part_of_a_mask():
    plain = walker("a", 7, 0)
    shadow, stray = film(plain.track), node([0, 1.0, -0.7], 0.04).visual.rows()
    shadow[:, OPACITY] = 5
    visual = plain.node.visual.with_rows(np.concatenate([plain.node.visual.rows(), shadow, stray]))
    worlds = street(plain), street(replace(plain, node=replace(plain.node, visual=visual)))
    without, shaded = (drivesim.observe(world, world.logged_state(0)).images["front"] for world in worlds)
    assert shaded[70, 80].max() < 20 < without[70, 80].min()
    without, shaded = map(seen, worlds)
    assert np.array_equal(without.instances, shaded.instances) and shaded.classes[70, 80] == GROUND
    assert shaded.boxes[0].whole_px == without.boxes[0].whole_px


@any_lens
def test_depth_and_normals_of_a_road_and_a_slanted_wall(camera):
    world_from_wall = pose(rotation_from_euler(0, 0, 0.6), (8, 0, 2.5))
    wall = node(transform(world_from_wall, lattice(0, np.arange(-3, 3, 0.05), np.arange(-1.5, 1.5, 0.05))), 0.035)
    image = seen(street(static=wall), camera)
    rays = camera.unproject(camera.pixel_centres_px()) @ camera.ego_from_sensor[:3, :3].T
    for kind, normal, point_m in ((GROUND, (0, 0, 1), 0), (STATIC, -world_from_wall[:3, 0], (8, 0, 2.5))):
        depth_m = (point_m - camera.ego_from_sensor[:3, 3]) @ normal / (rays @ normal + 1e-9)
        own = (image.classes == kind) & (depth_m > 0) & (depth_m < 10)
        errors = abs(image.depth_m[own] / depth_m[own] - 1)
        assert own.sum() > 300 and np.median(errors) < 0.05  # the ground's setback of 1 m would be 10% or more
        cosines = image.normals[own] @ camera.ego_from_sensor[:3, :3].T @ normal
        assert np.percentile(cosines, 25) > np.cos(np.radians(6))
    solid = image.classes != EMPTY
    assert np.linalg.norm(image.normals, axis=-1) == pytest.approx(solid.astype(float), abs=1e-5)
    assert np.isinf(image.depth_m[5, 80])
    if camera.blind is not None:
        assert not (solid[camera.blind].any() or image.depth_m[camera.blind].any())


@any_lens
@pytest.mark.parametrize("kind", ["static", "actor", "striding"])
def test_flow_leads_to_where_a_dot_is_rendered_next(camera, kind):
    dot, ego = node([0, 0, 0], 0.15, shade=1.0), arc(8, turn_rad_s=0.4)
    if kind == "striding":
        knots = np.zeros((6, 2, 2, 2, 4), np.float32)
        knots[..., 2] = np.linspace(-0.6, 0.9, 6)[:, None, None, None]
        dot = replace(dot, visual=replace(dot.visual, deformation=Deformation(0.0, 0.1, 0.3, 2.0, knots)))
    if kind == "static":
        world = scene(ego, static=node([7, -2, 2], 0.15, shade=1.0))
    else:
        world = scene(ego, actors=[actor("a", arc(6, start_m=(7, -2, 2), yaw_rad=-2), (2, 2, 2), body=dot)])

    def centre_px(frame):
        rig = replace(world.rig, cameras=(camera,), lidars=())
        red = drivesim.observe(world, world.logged_state(frame), rig).images["front"][..., 0].astype(float)
        return np.average(camera.pixel_centres_px(), (0, 1), np.maximum(red - 80, 0))

    image, moved_px = seen(world, camera), centre_px(1) - centre_px(0)
    assert image.flow_s == pytest.approx(0.1) and np.linalg.norm(moved_px) > 1
    assert image.flow_px[image.classes != EMPTY].mean(0) == pytest.approx(moved_px, abs=0.25)


def test_the_sky_only_turns_and_what_is_passed_has_no_flow():
    image = seen(street(ego=arc(10, turn_rad_s=0.1)), flow_s=0.5)
    assert image.flow_px[10, 80, 0] == pytest.approx(100 * np.tan(0.05), abs=0.02)
    assert np.isnan(image.flow_px[-1]).all() and np.isfinite(image.flow_px[:60]).all()
    with pytest.raises(drivesim.InputError, match="flow_s"):
        seen(street(), flow_s=np.nan)


def test_the_cars_own_body_hides_what_is_behind_it():
    picture = np.zeros((97, 161, 4), np.uint8)
    picture[48:] = 255
    exposure = replace(Exposure.ideal(), body=Body(picture))
    world = replace(street(walker("a", 6, 0), ego=arc(5)), exposures={"front": exposure})
    image = seen(world)
    assert (image.classes[48:] == EGO).all() and not (image.classes[:48] == EGO).any()
    assert not any(values[48:].any() for values in (image.instances, image.depth_m, image.flow_px, image.normals))
    assert image.boxes[0].occlusion == pytest.approx(0.5, abs=0.06)
    assert EGO not in seen(world, replace(CAMERA, name="another")).classes


def test_each_point_is_labelled_by_what_it_lies_on():
    actors = walker("a", 8, 2, 6), walker("b", -7, -3, label="bus"), walker("hidden", 16, -6)
    world = street(*actors, ego=arc(10), static=board(6, 4, (12, -4, 2.3)))
    state = world.logged_state(1)
    labels, sweep = drivesim.label(world, state), drivesim.observe(world, state).sweeps["lidar"]
    scan, points = sweep.scan(LIDAR), labels.sweeps["lidar"].of_points(sweep)
    times_s = state.time_s + scan.offsets_s
    points_m = transform(state.ego.at(times_s) @ LIDAR.ego_from_sensor, scan.points_m)
    for box, track in zip(labels.boxes, state.actors, strict=True):
        inside = inside_box(track.path.at(times_s), track.size_m, points_m) & (points_m[:, 2] > 0.2)
        assert np.array_equal(points.instances == box.instance, inside) and box.points == {"lidar": inside.sum()}
        assert (points.classes[inside] == CLASSES.index(track.label)).all()
    assert [box.points["lidar"] > 50 for box in labels.boxes] == [True, True, False]
    assert np.array_equal(points.classes == GROUND, points_m[:, 2] < 0.1) and EMPTY not in points.classes
    assert abs(points_m[points.classes == STATIC, 0] - 12).max() < 0.05

    clutter = np.random.default_rng(0).random(sweep.range_m.shape) < 0.2
    snowy = RangeImage(np.where(clutter, 2, sweep.range_m), sweep.intensity, clutter)
    flakes, in_snow = clutter[snowy.range_m > 0], labels.sweeps["lidar"].of_points(snowy)
    assert np.array_equal(in_snow.classes == WEATHER, flakes) and not in_snow.instances[flakes].any()
    assert np.array_equal(in_snow.classes[~flakes], points.classes[~clutter[sweep.range_m > 0]])
    assert WEATHER not in labels.sweeps["lidar"].classes


@given(st.floats(-3, 3), st.floats(-3, 3), st.floats(-60, 60), st.floats(6, 30))
def test_3d_boxes_and_voxels_are_in_the_egos_frame(ego_yaw_rad, yaw_rad, x_m, y_m):
    ego = arc(7, start_m=(30, -20, 0), yaw_rad=ego_yaw_rad)
    start_m, post_m = transform(ego.at(0.0), np.array([[x_m, y_m, 1.1], [-3.1, -9.1, 2.1]]))
    truck = actor("a", arc(4, start_m=start_m, yaw_rad=ego_yaw_rad + yaw_rad), (6, 2.4, 2.0))
    world = scene(ego, static=node(post_m), actors=[truck])
    labels = drivesim.label(world, world.logged_state(0), STREET_RIG.select([]))
    (box,), grid = labels.boxes, labels.occupancy
    assert box.ego_from_box == pytest.approx(pose(rotation_from_euler(0, 0, yaw_rad), (x_m, y_m, 1.1)), abs=1e-9)
    assert box.velocity_m_s == pytest.approx((4 * np.cos(yaw_rad), 4 * np.sin(yaw_rad), 0), abs=1e-9)

    def centres_m(kind):
        return (np.argwhere(grid.classes == kind) + 0.5) * grid.voxel_m + grid.corner_m

    filled_m = centres_m(CLASSES.index("car"))
    assert inside_box(box.ego_from_box, np.add(box.size_m, 1e-6), filled_m).all()
    assert abs(x_m) > 36 or len(filled_m) * grid.voxel_m**3 == pytest.approx(6 * 2.4 * 2, rel=0.25)
    assert centres_m(STATIC) == pytest.approx(np.array([[-3, -9, 2]]))
    assert len(centres_m(GROUND)) > 39_800 and abs(centres_m(GROUND)[:, 2]).max() < 0.2
    assert centres_m(EGO).mean(0)[:2] == pytest.approx((1.3, 0), abs=0.2)


def test_a_reconstruction_agrees_with_the_ray_cast_street(small_scene):
    truth, state, camera = demo_street(frames=8), small_scene.logged_state(4), small_scene.rig.cameras[0]
    labels, names = drivesim.label(small_scene, state), ["", *small_scene.actors]
    true_names = np.array([*(track.name for track in truth.tracks), ""])
    hits, image = truth.view(camera, truth.ego.at(state.time_s), state.time_s), labels.images[camera.name]
    beams = truth.beam_hits(small_scene.rig.lidars[0], truth.ego, state.time_s)
    for ours, theirs in ((image, hits), (labels.sweeps["lidar"], beams)):
        found, true = np.take(names, ours.instances), true_names[theirs.instances]
        assert (found == true)[(found != "") | (true != "")].mean() > 0.6
    near = hits.depth_m < 30
    assert np.median(abs(image.depth_m[near] / hits.depth_m[near] - 1)) < 0.08
