from dataclasses import replace
from itertools import combinations

import cv2
import numpy as np
import pytest

from drivesim.compute.threads import parallel_map
from drivesim.demo import layout, shade
from drivesim.demo.atlas import Atlas, Canvas
from drivesim.demo.caster import Caster, packets
from drivesim.demo.log import demo_log, demo_rig, demo_street
from drivesim.demo.mesh import CLASSES, Material, panel, unit
from drivesim.demo.street import Street
from drivesim.errors import InputError
from drivesim.geometry.boxes import Track, inside_box
from drivesim.geometry.poses import invert, pose, transform, vector_from_rotation

RIG = demo_rig((320, 128))
FRONT, LIDAR = RIG.cameras[0], RIG.lidars[0]


@pytest.fixture(scope="module")
def street():
    return demo_street()


@pytest.fixture(scope="module")
def log(street):
    return demo_log(resolution=(320, 128))


@pytest.fixture(scope="module")
def long_street():
    return Street.generate(3, 30.0)


def beam_points(street, time_s):
    hits = street.beam_hits(LIDAR, street.ego, time_s)
    times_s = np.broadcast_to(time_s + LIDAR.column_offsets_s, hits.range_m.shape)
    points_m = LIDAR.rays[0] + LIDAR.rays[1] * np.minimum(hits.range_m, 1e3)[..., None]
    return hits, transform(street.ego.at(times_s) @ LIDAR.ego_from_sensor, points_m), times_s


def nearest_by_brute_force(corners_m, reach, origin_m, direction):
    """Moller and Trumbore's test against every patch, in double precision."""
    first, second = corners_m[:, 1] - corners_m[:, 0], corners_m[:, 2] - corners_m[:, 0]
    offset = origin_m - corners_m[:, 0]
    p, q = np.cross(direction, second), np.cross(offset, first)
    with np.errstate(all="ignore"):
        u, v, t = np.array([(offset * p).sum(1), q @ direction, (second * q).sum(1)]) / (first * p).sum(1)
        return t[(u >= 0) & (v >= 0) & (u <= 1) & (v <= 1) & (u + v <= reach) & (t > 0)].min(initial=np.inf)


def test_tree_of_boxes_equals_brute_force(street):
    rng, time_s, mesh = np.random.default_rng(0), 1.7, street.caster.mesh
    origins_m = layout.place(rng.uniform(0, 50, 150), rng.uniform(-1, 8, 150), rng.uniform(2.1, 4, 150))
    directions = rng.normal(size=(150, 3))
    centres_m = np.array([track.path.at(time_s)[:3, 3] for track in street.tracks])
    directions[:60] = np.resize(centres_m, (60, 3)) + rng.normal(0, 0.1, (60, 3)) - origins_m[:60]
    directions[60:66] = np.vstack([np.eye(3), -np.eye(3)])
    world_from_body = street.bodies(np.array([time_s]), origins_m)[0][0]
    corners_m = transform(world_from_body[street.caster.body, None], mesh["corners_m"].astype(float))
    rays = zip(origins_m, unit(directions), strict=True)
    expected_m = [nearest_by_brute_force(corners_m, mesh["reach"], *ray) for ray in rays]
    hits = street.cast(origins_m, directions, time_s)
    np.testing.assert_allclose(hits.range_m, expected_m, atol=1e-3)
    assert {"sky", "car", "pedestrian", "building", "road"} <= {CLASSES[label] for label in hits.labels}


def test_range_to_the_sloped_road(street):
    x_m = np.linspace(3, 25, 40)
    targets_m, origin_m = np.column_stack([x_m, np.full(40, 3.5), 2.4 * np.sin(x_m / 70)]), np.array([0, 3.5, 2.0])
    hits = street.cast(origin_m, targets_m - origin_m, 0.0)
    np.testing.assert_allclose(hits.range_m, np.linalg.norm(targets_m - origin_m, axis=1), atol=3e-3)
    np.testing.assert_allclose(-hits.normals[:, 0] / hits.normals[:, 2], 2.4 / 70 * np.cos(x_m / 70), atol=1e-3)
    assert (hits.labels == CLASSES.index("road")).all()


def test_ground_height_is_where_rays_land(street):
    rng = np.random.default_rng(1)
    above_m = layout.place(rng.uniform(-60, 150, 3000), rng.uniform(-8, 12.9, 3000), 0.15)
    hits = street.cast(above_m, (0, 0, -1), 0.0)
    ground = np.isin(hits.labels, [CLASSES.index("road"), CLASSES.index("pavement")])
    errors_m = np.abs(above_m[:, 2] - hits.range_m - street.ground_height_m(above_m[:, :2]))[ground]
    assert ground.mean() > 0.97 and np.quantile(errors_m, 0.998) < 1e-3


def test_depth_and_normals_of_a_view_agree(street):
    world_from_ego = street.ego.at(2.0) @ pose(None, (0, 3.5, 0))
    camera = FRONT.resized(203, 77)  # not a whole number of packets
    hits = street.view(camera, world_from_ego, 2.0)
    road = hits.labels == CLASSES.index("road")
    points_m = camera.unproject(camera.pixel_centres_px())[road] * hits.depth_m[road, None]
    np.testing.assert_allclose(np.linalg.norm(points_m, axis=1), hits.range_m[road], rtol=1e-5)
    x_m, _, z_m = transform(world_from_ego @ camera.ego_from_sensor, points_m).T
    np.testing.assert_allclose(z_m, layout.road_height_m(x_m), atol=1e-3)
    assert road.mean() > 0.2 and hits.normals[road, 2].min() > 0.999
    assert (np.isinf(hits.range_m) == (hits.labels == 0)).all()


@pytest.mark.parametrize("time_s", [0.0, 2.3, 3.1, 6.2])
def test_boxes_hold_their_actors_points_at_each_columns_own_time(street, time_s):
    hits, points_m, times_s = beam_points(street, time_s)
    assert len(np.unique(hits.instances)) > 6
    for instance, track in enumerate(street.tracks):
        own = hits.instances == instance
        assert inside_box(track.path.at(times_s[own]), track.size_m, points_m[own]).all(), track.name
        assert (hits.labels[own] == CLASSES.index(track.label)).all()


def test_limbs_swing_inside_the_walkers_box(street):
    walker = next(actor for actor in street.actors if actor.track.label == "pedestrian")
    times_s = np.linspace(0, 1.05, 30)
    points_m = np.hstack(
        [transform(p.box_from_part(times_s)[:, None], p.mesh["corners_m"].reshape(-1, 3)) for p in walker.parts]
    )
    assert inside_box(np.eye(4), walker.track.size_m, points_m).all()
    assert np.ptp(np.ptp(points_m[..., 0], axis=1)) > 0.3


def test_lidar_points_project_onto_their_labels(street):
    hits, points_m, _ = beam_points(street, 1.0)
    for camera in demo_rig().cameras:
        world_from_ego = street.ego.at(1.0)
        pixels_px, seen = camera.project(transform(invert(world_from_ego @ camera.ego_from_sensor), points_m))
        column, row = pixels_px[seen].astype(int).T
        assert (street.view(camera, world_from_ego, 1.0).labels[row, column] == hits.labels[seen]).mean() > 0.9


def test_a_lidar_with_more_beams_than_a_packet(street):
    tall = replace(LIDAR, elevations_rad=LIDAR.elevations_rad.repeat(3), origins_m=LIDAR.origins_m.repeat(3, 0))
    ranges_m = [street.sweep(lidar, street.ego, 1.0).range_m for lidar in (LIDAR, tall)]
    np.testing.assert_allclose(ranges_m[1][2::3], ranges_m[0], atol=1e-4)


def test_scans_are_the_true_sweep_with_a_centimetre_of_noise(street, log):
    capture = log.scans["lidar"][7]
    scan, true = capture.load(), street.sweep(LIDAR, street.ego, capture.time_s)
    errors_m = LIDAR.locate(scan.beam, scan.points_m)[1] - true.range_m[true.range_m > 0]
    assert errors_m.std() == pytest.approx(0.01, rel=0.05) and abs(errors_m.mean()) < 3e-4
    hits = street.beam_hits(LIDAR, street.ego, capture.time_s)
    dropped = true.range_m == 0
    assert dropped[hits.glass > 0.5].mean() > 0.6 and dropped[hits.range_m > 120].all()
    assert not dropped[(hits.range_m < 15) & (hits.labels == CLASSES.index("road"))].any()
    road = true.intensity[(hits.labels == CLASSES.index("road")) & ~dropped]
    assert np.quantile(road, 0.995) > 2 * np.median(road)  # paint


def test_a_shadow_falls_where_the_sun_puts_it():
    atlas = Atlas()
    for grey in (0.5, 0.6):
        atlas.number(Canvas, (2, 2), 1, grey)
    floor = panel((-50, -50, 0), (100, 0, 0), (0, 100, 0), Material("road", 0.5))
    roof = panel((-1, -1, 3), (2, 0, 0), (0, 2, 0), Material("building"))
    origins_m = np.random.default_rng(2).uniform((-6, -6, 1), (6, 6, 1), (2000, 3))
    rays = origins_m, np.tile([0, 0, -1], (2000, 1)), packets(np.arange(2000)[None])
    still = np.tile(np.eye(4), (1, 2, 1, 1)), np.ones(2, bool), np.eye(4)[None]
    red = Caster([floor, roof], atlas).cast(*still, *rays, lit=True)[:, 0]
    edge_m = np.abs(origins_m[:, :2] + 3 * np.divide(shade.SUN[:2], shade.SUN[2])).max(1) - 1
    assert red[edge_m < -0.01].max() < 0.5 * red[edge_m > 0.01].min()


def test_images_are_close_to_a_finely_sampled_one(street):
    world_from_ego = street.ego.at(1.0)
    fine = street.radiance(FRONT.resized(1280, 512), world_from_ego, 1.0)
    expected = cv2.resize(cv2.GaussianBlur(fine, None, 1.4), (320, 128), interpolation=cv2.INTER_AREA)
    assert np.sqrt(np.mean((street.radiance(FRONT, world_from_ego, 1.0) - expected) ** 2)) < 0.015


def test_an_image_is_its_radiance_in_srgb(street, log):
    linear = street.radiance(FRONT, street.ego.at(1.0), 1.0).clip(0, 1)
    srgb = log.images["front"][5].load() / 255
    decoded = np.where(srgb < 0.04045, srgb / 12.92, ((srgb + 0.055) / 1.055) ** 2.4)
    np.testing.assert_allclose(decoded, linear, atol=0.005)


def test_same_seed_gives_same_bytes_on_any_thread():
    def recorded(seed, mapper):
        log = demo_log(seed=seed, frames=3, resolution=(96, 40))
        images = mapper(lambda capture: capture.load().tobytes(), log.images["front_right"])
        scans = mapper(lambda capture: capture.load().points_m.tobytes(), log.scans["lidar"])
        return [*images, *scans, log.ego.world_from_body.tobytes()]

    first, other, again = recorded(5, map), recorded(6, map), recorded(5, parallel_map)
    assert first == again and all(a != b for a, b in zip(first, other, strict=True))


def test_logged_poses_are_slightly_off_and_boxes_follow_them(street, log):
    errors = invert(street.ego.at(log.ego.times_s)) @ log.ego.world_from_body
    assert 0.012 < np.sqrt((errors[:, :3, 3] ** 2).sum(1).mean()) < 0.03
    assert 0.06 < np.degrees(np.sqrt((vector_from_rotation(errors[:, :3, :3]) ** 2).sum(1).mean())) < 0.15
    rough, times_s = demo_log(pose_noise=20), log.ego.times_s
    exact, true_m = demo_log(pose_noise=0), street.tracks[0].path.at(times_s)[:, :3, 3]
    np.testing.assert_allclose(exact.tracks[0].path.positions_m, true_m, atol=1e-9)
    in_ego_m = [transform(invert(each.ego.at(times_s)), each.tracks[0].path.positions_m) for each in (rough, exact)]
    assert np.std(in_ego_m[0] - in_ego_m[1]) < 0.7 * np.std(rough.tracks[0].path.positions_m - true_m)


def footprint(track, time_s):
    world_from_box = track.path.at(time_s)
    heading_deg = np.degrees(np.arctan2(world_from_box[1, 0], world_from_box[0, 0]))
    return world_from_box[:2, 3].tolist(), track.size_m[:2], float(heading_deg)


@pytest.mark.parametrize("which", ["street", "long_street"])
def test_nobody_collides_in_either_lane(which, request):
    street = request.getfixturevalue(which)
    egos = [Track("ego", "car", (4.7, 1.8, 1.5), street.ego.attached(pose(None, (1.3, y, 0)))) for y in (0, 3.5)]
    for time_s in street.ego.times_s[::5]:
        for a, b in combinations([footprint(track, time_s) for track in (*egos, *street.tracks)], 2):
            assert cv2.rotatedRectangleIntersection(a, b)[0] == cv2.INTERSECT_NONE


@pytest.mark.parametrize("which", ["street", "long_street"])
def test_no_view_ends_in_a_void(which, request):
    street = request.getfixturevalue(which)
    azimuths = np.linspace(0, 2 * np.pi, 720)
    level = np.column_stack([np.cos(azimuths), np.sin(azimuths), np.full(720, -0.005)])
    for time_s in np.linspace(0, street.ego.times_s[-1], 25):
        assert np.isfinite(street.cast(street.ego.at(time_s)[:3, 3] + (0, 2, 1.6), level, time_s).range_m).all()


def test_the_default_drive(log):
    assert list(log.rig.sensors) == ["front", "front_left", "front_right", "lidar"]
    assert np.linalg.norm(np.diff(log.ego.positions_m, axis=0), axis=1).sum() == pytest.approx(50, abs=2)
    assert {track.label for track in log.tracks} == {"car", "van", "pedestrian"}


def test_the_smallest_log():
    log = demo_log(frames=1, resolution=(1, 1))
    assert log.images["front"][0].load().shape == (1, 1, 3) and len(log.scans["lidar"][0].load().beam) > 20_000


@pytest.mark.parametrize("bad", [{"frames": 0}, {"seed": -1}, {"resolution": (0, 9)}, {"pose_noise": np.nan}])
def test_bad_arguments_are_named(bad):
    with pytest.raises(InputError, match=next(iter(bad)).rstrip("s")):
        demo_log(**bad)


@pytest.mark.parametrize("direction", [(0, 0, 0), (np.nan, 0, 1), np.zeros((0, 3))])
def test_bad_rays_are_refused(street, direction):
    with pytest.raises(InputError, match="direction"):
        street.cast((0, 0, 1), direction, 0.0)
