"""Images and sweeps of hand-built scenes, and their gradients, against slow references and closed forms."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import data_equivalence
from scipy.spatial.transform import Rotation
from worlds_by_hand import RIG, actor, arc, lattice, node, scene

from drivesim import InputError, Weather, observe
from drivesim.geometry.poses import invert, pose, rotation_from_euler, transform
from drivesim.geometry.trajectory import Trajectory
from drivesim.raster import reference
from drivesim.render.camera import Look, draw_camera
from drivesim.render.formulas import camera as camera_formulas
from drivesim.render.formulas import lidar as lidar_formulas
from drivesim.render.formulas.camera import Climate, Stage
from drivesim.render.lidar import WORLD, draw_sector, sectors
from drivesim.scene.gaussians import (
    COLOUR,
    ECHO,
    INTENSITY,
    LIDAR_COLUMNS,
    LOG_SCALE,
    MEAN,
    OPACITY,
    QUATERNION,
    SHEEN,
    SLOPES,
    VISUAL_COLUMNS,
    Gaussians,
)
from drivesim.scene.graph import Node
from drivesim.scene.response import Exposure
from drivesim.sensors.lidar import Lidar
from drivesim.sensors.rig import Rig
from drivesim.state.world import WorldState
from drivesim.weather.medium import AIRLIGHT, Air

TIME_S = 1.05  # a sweep about it lies within one segment of the paths
EGO = arc(15, start_m=(3, -2, 0), yaw_rad=0.4, turn_rad_s=0.5)
MOVER = arc(12, start_m=(33, 10, 1), yaw_rad=-2.6, turn_rad_s=-0.4)
CAMERA = replace(RIG.cameras[0].resized(53, 37), cx_px=24.0, cy_px=20.5)


def make_lidar(beams=37, columns=251, **settings):
    origins_m = np.random.default_rng(0).uniform(-0.04, 0.04, (beams, 2)) + np.array([0, 0.15])
    ego_from_sensor = pose(rotation_from_euler(0.02, -0.03, 0.3), (1, 0.1, 1.8))
    return Lidar("lidar", ego_from_sensor, np.radians(np.linspace(20, -35, beams)), origins_m, columns, **settings)


def random_rows(rng, means_m, sizes_m, columns, flat=False):
    rows = rng.normal(size=(len(means_m), columns))
    rows[:, MEAN], rows[:, LOG_SCALE] = means_m, np.log(np.reshape(sizes_m, (-1, 1))) + 0.3 * rows[:, LOG_SCALE]
    rows[:, LOG_SCALE.start] -= 4.5 * flat
    rows[:, INTENSITY] = rng.random(len(rows))
    rows[:, SLOPES] *= 0.3
    if columns == VISUAL_COLUMNS:
        rows[:, COLOUR], rows[:, SHEEN] = rng.uniform(0.25, 0.9, (len(rows), 3)), 0.08 * rows[:, SHEEN]
    return rows.astype(np.float32)


def lidar_rows(kind, lidar, rng, count=60):
    """Gaussians of the world about the sensor, and of an actor."""
    azimuths_rad, elevations_rad = rng.uniform(0, 2 * np.pi, count), rng.uniform(-0.7, 0.45, count)
    ranges_m = np.exp(rng.uniform(np.log(3), np.log(60), count))
    sizes_m = ranges_m * 0.04
    if kind == "large":
        sizes_m[:10] *= 8
    if kind == "seams":
        azimuths_rad = lidar.start_azimuth_rad + np.pi * rng.integers(2, size=count) + rng.normal(0, 0.05, count)
    if kind == "axis":
        elevations_rad[:15], ranges_m[:15], sizes_m[:15] = rng.normal(-np.pi / 2, 0.3, 15), rng.uniform(2, 4, 15), 1
    level = np.cos(elevations_rad)
    units = np.column_stack([level * np.cos(azimuths_rad), level * np.sin(azimuths_rad), np.sin(elevations_rad)])
    means_m = transform(EGO.at(TIME_S) @ lidar.ego_from_sensor, units * ranges_m[:, None])
    flat = {"flat": True, "round": False}.get(kind, rng.random(count) < 0.5)
    body = random_rows(rng, rng.uniform(-1, 1, (9, 3)), 0.3, LIDAR_COLUMNS, kind == "flat")
    return random_rows(rng, means_m, sizes_m, LIDAR_COLUMNS, flat), body


def brute_force_sweep(lidar, parts, paths, measured_m=0.0, faintest=1 / 32):
    """Every ray against every Gaussian, in float64, with both where they are when the ray's column fires.

    `parts` are torch rows. Gives the blended channels and the opacity, [6, beams, columns].
    """
    phases = (np.arange(lidar.columns) + 0.5) / lidar.columns
    times_s = TIME_S + (phases - 0.5) * lidar.period_s
    azimuths_rad = lidar.start_azimuth_rad + (-2 if lidar.clockwise else 2) * np.pi * phases
    world_from_head = EGO.at(times_s) @ lidar.ego_from_sensor @ pose(rotation_from_euler(0, 0, azimuths_rad))
    elevations_rad, zeros = lidar.elevations_rad, np.zeros(lidar.beams)
    origins_m = np.column_stack([zeros, lidar.origins_m, zeros + 1])
    directions = np.column_stack([np.cos(elevations_rad), zeros, np.sin(elevations_rad), zeros])
    ranges_m, alphas, distances_m, squareness = [], [], [], []
    for rows, path in zip(parts, paths, strict=True):
        part_from_head = (invert(path.at(times_s)) @ world_from_head)[:, :3]
        starts_m, ways = (torch.tensor(np.einsum("cij,bj->bci", part_from_head, v)) for v in (origins_m, directions))
        whitening = reference.rotations(rows[:, QUATERNION]) / rows[:, None, LOG_SCALE].exp()
        offsets = torch.einsum("bcni,nij->bcnj", rows[:, MEAN] - starts_m[:, :, None], whitening)
        steps = torch.einsum("bci,nij->bcnj", ways, whitening)
        ranges_m.append((offsets * steps).sum(-1) / steps.square().sum(-1))
        misses = (offsets - ranges_m[-1][..., None] * steps).square().sum(-1)
        alphas.append(rows[:, OPACITY].sigmoid() * (-misses / 2).exp() * (ranges_m[-1] > 0))
        rays_m = (rows[:, MEAN] - torch.tensor(part_from_head[:, None, :, 3])).detach()
        distances_m.append(rays_m.norm(dim=-1) + 3 * rows[:, LOG_SCALE].exp().amax(1))
        normals = reference.rotations(rows[:, QUATERNION].detach())[:, :, 2]
        squareness.append(((rays_m * normals).sum(-1) / rays_m.norm(dim=-1)).square() - 0.5)
    order = torch.cat(distances_m, -1).argsort(-1).expand(lidar.beams, -1, -1)
    range_m, alpha, rows = torch.cat(ranges_m, -1), torch.cat(alphas, -1).gather(-1, order), torch.cat(parts)
    alpha = torch.where(alpha < faintest, 0, alpha.clamp(max=0.999))
    before = torch.cumprod(1 - alpha, -1) / (1 - alpha)
    weights = torch.zeros_like(alpha).scatter(-1, order, alpha * before)
    error_m = (range_m - measured_m).abs()
    rises = torch.cat(squareness, -1)[..., None] * rows[:, SLOPES]
    values = (
        range_m,
        rows[:, INTENSITY] + rises[..., 0],
        (rows[:, ECHO] + rises[..., 1]).sigmoid(),
        error_m / (error_m + 0.1),
    )
    halfway = (((before > 0.5) & (alpha > 0)) * torch.arange(1, len(rows) + 1)).argmax(-1, keepdim=True)
    median_m = range_m.gather(-1, order.gather(-1, halfway))[..., 0] * (weights.sum(-1) > 0)
    return torch.stack([*((weights * value).sum(-1) for value in values), median_m, weights.sum(-1)])


def drawn_sectors(lidar, parts, paths, measured_m=0.0):
    gaussians, drawings = [Gaussians.from_rows(rows) for rows in parts], []
    for sector in sectors(lidar):
        measured = sector.unmeasured.copy()
        measured[:, :, 1] = measured_m
        drawings.append(draw_sector(sector, EGO, TIME_S, gaussians, paths, measured))
    return drawings


def leaves(parts):
    return [torch.tensor(rows, dtype=torch.float64, requires_grad=True) for rows in parts]


def gradients_of(drawing, parts, pulls, statistics):
    """Of all parts, as rows."""
    tables = [np.zeros((-(-len(rows) // 16), rows.shape[1] + statistics, 16), np.float32) for rows in parts]
    pulls = np.ascontiguousarray(pulls, np.float32)
    drawing.backward(pulls[:-1], pulls[-1], tables)
    rows = [Gaussians(table, len(part)).rows()[:, :-statistics] for table, part in zip(tables, parts, strict=True)]
    return np.concatenate(rows)


def relative_errors(found, expected):
    return np.linalg.norm(found - expected, axis=0) / np.linalg.norm(expected, axis=0)


# A still Gaussian is exact but for rounding. A moving one is drawn where it is when the head faces its centre.
ACTOR_PATHS = pytest.mark.parametrize(
    ("path", "slack"), [(Trajectory.still(MOVER.at(TIME_S)), 1), (MOVER, 5)], ids=["parked", "moving"]
)


@ACTOR_PATHS
@pytest.mark.parametrize("kind", ["flat", "round", "large", "seams", "axis"])
@pytest.mark.parametrize(
    "lidar",
    [make_lidar(), make_lidar(70, 128, clockwise=False, start_azimuth_rad=1.0), make_lidar(1, 1001)],
    ids=["clockwise", "counter-clockwise", "one beam"],
)
def test_sweep_matches_brute_force(lidar, kind, path, slack):
    parts, paths = lidar_rows(kind, lidar, np.random.default_rng(1)), [WORLD, path]
    with torch.no_grad():
        # Rounding decides whether a hit that is just at the bar counts.
        expected, other = (brute_force_sweep(lidar, leaves(parts), paths, 0, k / 32).numpy() for k in (0.999, 1.001))
    found = np.concatenate([[*d.image, d.alpha] for d in drawn_sectors(lidar, parts, paths)], -1)
    hit, errors = expected[-1] > 0.01, np.minimum(abs(found - expected), abs(found - other))
    assert hit.sum() > 50
    # Blending stops with 1% of a ray left. Inside a Gaussian, rounding decides a hit whose peak is at the ray's origin.
    assert np.count_nonzero(errors[-1] > 0.02 * slack) <= (2 if kind == "axis" else 0)
    for channel in (lidar_formulas.BRIGHTNESS, lidar_formulas.CHANCE):
        assert np.quantile(errors[channel][hit], 0.98) < 0.005 * slack
    assert np.median(errors[lidar_formulas.RANGE][hit]) < 0.001 * slack
    assert np.quantile(errors[lidar_formulas.MEDIAN_RANGE][hit], 0.95) < 0.01 * slack


@ACTOR_PATHS
@pytest.mark.parametrize("kind", ["flat", "round"])
def test_sweep_gradients_match_autograd(kind, path, slack):
    lidar, rng, paths = make_lidar(21, 201), np.random.default_rng(2), [WORLD, path]
    parts = lidar_rows(kind, lidar, rng, 40)
    pulls = rng.normal(1, 0.5, (6, lidar.beams, lidar.columns)) * np.reshape([0.1, 1, 1, 1, 0, 1], (6, 1, 1))
    inputs = leaves(parts)
    (brute_force_sweep(lidar, inputs, paths, 10.0) * torch.tensor(pulls)).sum().backward()
    found = sum(
        gradients_of(drawing, parts, pulls[..., sector.columns], 1)
        for drawing, sector in zip(drawn_sectors(lidar, parts, paths, 10.0), sectors(lidar), strict=True)
    )
    expected = torch.cat([rows.grad for rows in inputs]).numpy()
    # A moving disc seen edge on is narrower than it moves while the head turns across it: leave out the worst one.
    rows = abs(found - expected).max(1).argsort()[: len(found) - (path is MOVER)]
    assert relative_errors(found[rows], expected[rows]).max() < 0.01 * (1 + slack)


def world_rays(lidar, ego):
    world_from_sensor = ego.at(TIME_S + lidar.column_offsets_s) @ lidar.ego_from_sensor
    origins_m, directions = lidar.rays
    return transform(world_from_sensor, origins_m), np.einsum("cij,bcj->bci", world_from_sensor[:, :3, :3], directions)


def test_flat_road_at_grazing_angles_all_round():
    lidar = replace(make_lidar(), elevations_rad=np.radians(np.linspace(2, -24, 37)))
    road = node(lattice(*[np.arange(-130, 150, 2)] * 2, [0]), (1.5, 1.5, 0.001), shade=0.3)
    sweep = observe(scene(ground=road), WorldState(TIME_S, EGO), Rig(lidars=(lidar,))).sweeps["lidar"]
    origins_m, directions = world_rays(lidar, EGO)
    range_m = -origins_m[..., 2] / directions[..., 2]
    near = (range_m > 0) & (range_m < 100)
    assert range_m[near].max() > 95
    assert sweep.range_m[near] == pytest.approx(range_m[near], rel=1e-3)
    assert sweep.intensity[near] == pytest.approx(0.3, abs=1e-3)
    assert not sweep.range_m[(range_m < 0) | (range_m > 121)].any()


@pytest.mark.parametrize("clockwise", [True, False])
@pytest.mark.parametrize("side", [1, -1], ids=["ahead", "behind"])
def test_wall_at_speed(side, clockwise):
    lidar, ego = make_lidar(clockwise=clockwise), arc(30, start_m=(-30 * TIME_S, 0, 0))
    wall = node(lattice([15 * side], *[np.arange(-30, 30, 0.4)] * 2), (0.001, 0.3, 0.3))
    sweep = observe(scene(static=wall), WorldState(TIME_S, ego), Rig(lidars=(lidar,))).sweeps["lidar"]
    origins_m, directions = world_rays(lidar, ego)
    facing = side * directions[..., 0] > 0.65
    assert sweep.range_m[facing] == pytest.approx(
        ((15 * side - origins_m[..., 0]) / directions[..., 0])[facing], abs=3e-3
    )
    assert not sweep.range_m[side * directions[..., 0] < 0].any()


def test_fog_dims_echoes_both_ways_and_loses_far_ones():
    world, state = scene(ground=node([0, 0, 0], (900, 900, 0.01))), WorldState(TIME_S, EGO)
    clear, fog = (observe(world, state, weather=weather).sweeps["lidar"] for weather in (None, Weather(40)))
    kept, lost = (fog.range_m > 0) & ~fog.clutter, (fog.range_m != clear.range_m) & (clear.range_m > 0)
    assert fog.intensity[kept] == pytest.approx(0.5 * 0.05 ** (2 * clear.range_m[kept] / 40), rel=1e-3)
    assert clear.range_m[lost].min() > fog.range_m[kept].max() > 10


def camera_rows(rng, count=120):
    pixels_px = rng.uniform(-0.2, 1.2, (count, 2)) * (CAMERA.width_px, CAMERA.height_px)
    depths_m = np.exp(rng.uniform(np.log(0.1), np.log(60), (count, 1)))
    sizes_m = depths_m * np.exp(rng.uniform(np.log(0.005), np.log(0.12), (count, 1)))
    return random_rows(rng, CAMERA.unproject(pixels_px) * depths_m, sizes_m, VISUAL_COLUMNS, rng.random(count) < 0.5)


def in_frame(rows, part_from_camera):
    rows[:, MEAN] = transform(part_from_camera, rows[:, MEAN])
    return rows


def koschmieder(colours, ranges_m, visibility_m):
    linear = torch.where(colours > 0.04045, ((colours + 0.055) / 1.055) ** 2.4, colours / 12.92)
    transmission = 0.05 ** (ranges_m / visibility_m)
    return 1.055 * (linear * transmission + torch.tensor(AIRLIGHT) * (1 - transmission)) ** (1 / 2.4) - 0.055


def reference_image(parts, camera_from_parts, visibility_m=np.inf):
    """Red, green, blue, inverse depth and opacity, [5, height, width]. Colour gives no gradient to positions."""
    means_m, quaternions, values = [], [], []
    for rows, camera_from_part in zip(parts, camera_from_parts, strict=True):
        means_m.append(rows[:, MEAN] @ camera_from_part[:3, :3].T + camera_from_part[:3, 3])
        x, y, z, w = Rotation.from_matrix(camera_from_part[:3, :3].detach().numpy()).as_quat()
        product = torch.tensor([[w, -x, -y, -z], [x, w, -z, y], [y, z, w, -x], [z, -y, x, w]])
        quaternions.append(rows[:, QUATERNION] @ product.T)
        sights_m = (rows[:, MEAN] - camera_from_part.inverse()[:3, 3]).detach()
        ranges_m = sights_m.norm(dim=1, keepdim=True)
        basis = reference.spherical_harmonics(1, sights_m / ranges_m)[:, None, 1:]
        colours = rows[:, COLOUR] + (rows[:, SHEEN].reshape(-1, 3, 3) * basis).sum(-1)
        values.append(torch.cat([koschmieder(colours, ranges_m, visibility_m), 1 / means_m[-1][:, 2:]], 1))
    rows, view = torch.cat(parts), (torch.eye(4).double()[None], torch.tensor(CAMERA.intrinsics)[None])
    shapes = torch.cat(means_m), torch.cat(quaternions), rows[:, LOG_SCALE].exp(), rows[:, OPACITY].sigmoid()
    size_px, settings = (CAMERA.width_px, CAMERA.height_px), {"eps2d": 0.15, "rasterize_mode": "antialiased"}
    image, alpha, _ = reference.rasterize(*shapes, torch.cat(values), *view, *size_px, near_plane=0.3, **settings)
    return torch.cat([image[0], alpha[0]], -1).permute(2, 0, 1)


@pytest.mark.parametrize("visibility_m", [np.inf, 30])
def test_image_matches_the_reference(visibility_m):
    rng, time_s = np.random.default_rng(3), TIME_S + 0.03
    world_from_camera = EGO.at(time_s) @ CAMERA.ego_from_sensor
    dome = pose(None, world_from_camera[:3, 3])
    camera_from_parts = invert(world_from_camera) @ np.array([dome, np.eye(4), np.eye(4), MOVER.at(time_s)])
    parts = [in_frame(camera_rows(rng, 50), frame) for frame in invert(camera_from_parts)]
    sky, ground, static, body = (Node(Gaussians.from_rows(rows), node().lidar) for rows in parts)
    world = scene(sky=sky, ground=ground, static=static, actors=[actor("mover", MOVER, body=body)], rig=Rig((CAMERA,)))
    gains, offsets = np.array([1.4, 0.9, 1.0]), np.array([0.0, 0.05, -0.3])
    world = replace(world, exposures={"front": Exposure(np.zeros(1), np.append(gains, offsets)[None], np.ones((3, 1)))})
    state = WorldState(TIME_S, EGO, world.tracks_at(TIME_S), {"front": time_s})
    image = observe(world, state, Rig((CAMERA,)), Weather(visibility_m)).images["front"]

    planes = reference_image(leaves(parts), torch.tensor(camera_from_parts), visibility_m).detach().permute(1, 2, 0)
    behind = koschmieder(torch.tensor(world.sky.colour), 5000.0, visibility_m)
    kept = 20 ** (-20 / visibility_m)  # of the logged exposure
    gains, offsets = 1 + (gains - 1) * kept, offsets * kept
    expected = ((planes[..., :3] + (1 - planes[..., 4:]) * behind).numpy() * gains + offsets).clip(0, 1)
    assert abs(image - 255 * expected).max() < 1.5
    assert abs(image - 255 * expected).mean() < 0.3


@pytest.mark.parametrize("visibility_m", [np.inf, 30])
def test_image_gradients_match_autograd(visibility_m):
    rng = np.random.default_rng(4)
    camera_from_parts = pose(Rotation.from_rotvec(rng.normal(size=(2, 3))).as_matrix(), rng.normal(size=(2, 3)))
    parts = [in_frame(camera_rows(rng, 70), frame) for frame in invert(camera_from_parts)]
    pulls = rng.normal(size=(5, CAMERA.height_px, CAMERA.width_px))
    inputs = leaves(parts)
    (reference_image(inputs, torch.tensor(camera_from_parts), visibility_m) * torch.tensor(pulls)).sum().backward()
    gaussians = [Gaussians.from_rows(rows) for rows in parts]
    look = Look(Stage.FOGGED, Climate(Air(np.log(20) / visibility_m))) if visibility_m < np.inf else Look()
    drawing = draw_camera(CAMERA, gaussians, camera_from_parts, look)
    learned = slice(camera_formulas.STRAIN)
    found = gradients_of(drawing, [rows[:, learned] for rows in parts], pulls, 2)
    assert relative_errors(found, torch.cat([rows.grad for rows in inputs]).numpy()[:, learned]).max() < 0.01


def test_fog_follows_range_and_not_depth():
    camera = replace(CAMERA, ego_from_sensor=np.eye(4))
    wall = node(lattice(*[np.arange(-20, 20, 0.25)] * 2, [20]), (0.3, 0.3, 0.01), shade=0.1)
    image = observe(scene(static=wall), WorldState(0, WORLD), Rig((camera,)), Weather(100)).images["front"]
    ranges_m = 20 * np.linalg.norm(camera.unproject(camera.pixel_centres_px()), axis=-1, keepdims=True)
    expected = 255 * koschmieder(torch.tensor(0.1), torch.tensor(ranges_m), 100).numpy()
    assert np.ptp(expected[..., 0]) > 12
    assert abs(image - expected).max() < 2.5


def recorded(frame):
    return frame.images | {name: (sweep.range_m, sweep.intensity) for name, sweep in frame.sweeps.items()}


def test_rendering_is_pure_and_clear_weather_is_none():
    rng = np.random.default_rng(5)
    world = scene(
        static=node(rng.normal(0, 15, (3000, 3)), 0.5, shade=rng.random((3000, 3))), actors=[actor("a", MOVER)]
    )
    state, stored = WorldState(TIME_S, EGO, world.tracks_at(TIME_S)), (world.static.visual, world.static.lidar)
    before, first = [part.rows() for part in stored], recorded(observe(world, state))
    kept = {name: np.copy(value) for name, value in first.items()}
    other = recorded(observe(world, world.logged_state(0), weather=Weather(20)))
    assert not any(np.array_equal(other[name], kept[name]) for name in kept)
    assert all(np.array_equal(first[name], kept[name]) for name in kept)
    assert data_equivalence(recorded(observe(world, state, weather=Weather.parse("clear"))), first, exact=True)
    assert data_equivalence([part.rows() for part in stored], before, exact=True)


@pytest.mark.parametrize("actors", [(), (actor("unseen", MOVER, body=node()),)], ids=["no actors", "an empty one"])
def test_empty_scene_is_sky_and_no_returns(actors):
    world = scene(actors=actors)
    frame = observe(world, world.logged_state(3))
    assert all(abs(image - 255 * np.array(world.sky.colour)).max() <= 0.5 for image in frame.images.values())
    assert not frame.sweeps["lidar"].range_m.any()
    airlight = 255 * koschmieder(torch.zeros(3), np.inf, 50).numpy()
    assert abs(observe(world, world.logged_state(3), weather=Weather(50)).images["front"] - airlight).max() < 1


def test_only_the_states_actors_are_drawn():
    world = scene(actors=[actor("ahead", arc(0, start_m=(10, 0, 1)))])
    assert observe(world, world.logged_state(0)).sweeps["lidar"].range_m.any()
    assert not observe(world, replace(world.logged_state(0), actors=())).sweeps["lidar"].range_m.any()
    with pytest.raises(InputError, match="no actor named ahead"):
        observe(scene(), world.logged_state(0))
