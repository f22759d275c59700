"""Exported files, as outside readers and a standard renderer see them, and as they come back."""

import json
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
import worlds_by_hand as world
from scene_by_hand import scene_by_hand

import drivesim
from drivesim import InputError, Scene, export, import_splats, observe
from drivesim.cli import main
from drivesim.geometry.poses import invert, pose, quaternion_from_rotation, rotation_from_euler, transform
from drivesim.scene import edits
from drivesim.scene.gaussians import COLOUR, LOG_SCALE, MEAN, SHEEN
from drivesim.scene.rows import facing

FRAME = 9
WORLD_FROM_FILE = pose([[0, 0, 1], [-1, 0, 0], [0, -1, 0]])


def painted(node, colours):
    rows = node.visual.rows()
    rows[:, COLOUR] = colours(rows[:, MEAN])
    return replace(node, visual=node.visual.with_rows(rows))


def yard(lidar=True):
    """Grey ground, a red wall at y = 5, a blue one across the way at x = 24, and a green ball of 1 m that moves."""
    along_m, up_m, across_m = np.arange(-4, 24, 0.2), np.arange(0, 3, 0.2), np.arange(-6, 5, 0.2)
    ground = world.node(world.lattice(along_m, across_m, [0]), (0.15, 0.15, 0.003))
    side = world.node(world.lattice(along_m, [5], up_m), (0.15, 0.003, 0.15))
    end = world.node(world.lattice([24], across_m, up_m), (0.003, 0.15, 0.15))
    parts = zip((side.visual, side.lidar), (end.visual, end.lidar), strict=True)
    walls = world.Node(*(a.with_rows(np.concatenate([a.rows(), b.rows()])) for a, b in parts))
    walls = painted(walls, lambda at_m: np.where(at_m[:, :1] < 23.9, (0.9, 0.1, 0.1), (0.1, 0.1, 0.9)))
    units = np.random.default_rng(0).normal(size=(3000, 3))
    units /= np.linalg.norm(units, axis=1, keepdims=True)
    ball = painted(
        world.node(units, (0.05, 0.05, 0.003), quaternion_from_rotation(facing(units))), lambda _: (0.1, 0.8, 0.1)
    )
    if not lidar:
        ground, walls = (replace(node, lidar=world.node().lidar) for node in (ground, walls))
    mover = world.actor("ball", world.arc(5, 0.4, (10, -4, 1.5)), (2.0, 2.0, 2.0), body=ball)
    return world.scene(world.arc(5, 0.4), ground=ground, static=walls, actors=[mover], rig=world.demo_rig((96, 48)))


@pytest.fixture(scope="module")
def scene():
    """With a sky, a setback, exposures, and a deforming actor that is tilted and turned, and has a strong sheen."""
    made, rng = scene_by_hand(), np.random.default_rng(0)

    def shiny(gaussians):
        """No colour falls below 0, where standard renderers clamp it."""
        rows = gaussians.rows()
        rows[:, COLOUR], rows[:, SHEEN] = rng.uniform(0.35, 1, (len(rows), 3)), rng.uniform(-0.4, 0.4, (len(rows), 9))
        return gaussians.with_rows(rows)

    sky, car = shiny(made.sky.visual).rows(), made.actors["car/1"]
    sky[:, MEAN] *= 5000 / np.linalg.norm(sky[:, MEAN], axis=1, keepdims=True) * np.sign(sky[:, :1])
    sky[:, LOG_SCALE] += 7
    turned = car.track.path.attached(pose(rotation_from_euler(0.3, -0.2, 2.0), (-2, -1, 1)))
    car = replace(car, track=replace(car.track, path=turned), node=replace(car.node, visual=shiny(car.node.visual)))
    ground = world.node(world.lattice(range(6, 20), range(-4, 5), [0]), (0.6, 0.6, 0.01))
    return replace(
        made,
        sky=replace(made.sky, visual=made.sky.visual.with_rows(sky)),
        ground=replace(ground, visual=replace(shiny(ground.visual), setback_m=8.0)),
        static=replace(made.static, visual=shiny(made.static.visual)),
        actors=made.actors | {"car/1": car},
    )


def picture(scene, shift_m=0.0):
    state = replace(scene.logged_state(FRAME, shift_m), sensor_times_s={})
    return observe(scene, state, scene.rig.select(["front"])).images["front"]


def vertices(path):
    return pytest.importorskip("plyfile", reason="it is in the dev extra").PlyData.read(path)["vertex"].data


def columns(table, *names):
    return np.stack([table[name] for name in names], 1)


@pytest.mark.parametrize("shift_m", [0.0, 2.0])
def test_a_ply_comes_back_to_45_db(scene, tmp_path, shift_m):
    export(scene, tmp_path / "a.ply", frame=FRAME)
    import_splats(tmp_path / "a.ply", like=scene).save(tmp_path / "a.scene")
    back, wanted = Scene.load(tmp_path / "a.scene"), picture(scene, shift_m)
    assert not back.actors and cv2.PSNR(picture(back, shift_m), wanted) > 45
    for lacking in (
        {"actors": {}},
        {"exposures": {}},
        {"sky": replace(scene.sky, visual=world.node().visual)},
        {"ground": replace(scene.ground, visual=replace(scene.ground.visual, setback_m=0.0))},
    ):
        assert cv2.PSNR(picture(replace(scene, **lacking), shift_m), wanted) < 45, list(
            lacking
        )  # so each of them counted


def test_an_outside_reader_and_a_standard_renderer_show_the_same(scene, tmp_path):
    import torch

    ground = replace(scene.ground, visual=replace(scene.ground.visual, setback_m=0.0))
    plain = replace(scene, exposures={}, ground=ground, sky=replace(scene.sky, colour=(0.0, 0.0, 0.0)))
    export(plain, tmp_path / "a.ply", frame=FRAME)
    table, camera = vertices(tmp_path / "a.ply"), scene.rig.cameras[0]
    counts = {"f_dc": 3, "f_rest": 9, "scale": 3, "rot": 4}
    dc, rest, scale, rot = ([f"{name}_{k}" for k in range(count)] for name, count in counts.items())
    assert table.dtype == [
        (name, "<f4") for name in ("x", "y", "z", "nx", "ny", "nz", *dc, *rest, "opacity", *scale, *rot)
    ]
    harmonics = np.concatenate([columns(table, *dc)[:, None], columns(table, *rest).reshape(-1, 3, 3).mT], 1)
    view = invert(scene.recording.ego.at(scene.recording.frames[FRAME]) @ camera.ego_from_sensor) @ WORLD_FROM_FILE
    shapes = columns(table, *"xyz"), columns(table, *rot), np.exp(columns(table, *scale))
    arrays = *shapes, 1 / (1 + np.exp(-table["opacity"])), harmonics, view[None], camera.intrinsics[None]
    settings = {"sh_degree": 1, "rasterize_mode": "antialiased", "eps2d": 0.15, "near_plane": 0.3}
    drawn = drivesim.rasterize(*(torch.tensor(a, dtype=torch.float32) for a in arrays), 48, 32, **settings)[0][0]
    assert cv2.PSNR(np.rint(255 * drawn.numpy().clip(0, 1)).astype(np.uint8), picture(plain)) > 45


def test_an_actor_comes_back_as_its_clone(tmp_path):
    made = yard()
    rows = made.actors["ball"].node.visual.rows()
    rows[:, SHEEN] = np.random.default_rng(0).normal(0, 0.3, (len(rows), 9))
    node = replace(made.actors["ball"].node, visual=world.Gaussians.from_rows(rows[rows[:, 1] > -0.3]))  # off centre
    made = replace(made, actors={"ball": replace(made.actors["ball"], node=node)})
    export(made, tmp_path / "ball.ply", actor="ball")
    clone = edits.look_of(made, "ball")
    back, path = (
        replace(edits.splat_look(tmp_path / "ball.ply", "car"), light=clone.light),
        edits.plan([0], [(6, 0)], 1),
    )
    staged = [edits.insert(made, "new", look, path, parked=True) for look in (clone, back)]
    assert cv2.PSNR(*(observe(one, one.logged_state(0)).images["front"] for one in staged)) > 45


def test_the_note_of_an_edited_file_is_not_believed(scene, tmp_path):
    export(scene, tmp_path / "a.ply")
    header, mark, body = (tmp_path / "a.ply").read_bytes().partition(b"end_header\n")
    (tmp_path / "b.ply").write_bytes(header + mark + np.frombuffer(body, "V104")[::-1].tobytes())
    assert [import_splats(tmp_path / f"{name}.ply", like=scene).sky.visual.count for name in "ab"] == [17, 0]


@pytest.mark.parametrize("suffix", [".splat", ".spz"])
def test_a_bare_file_can_be_driven_in(tmp_path, monkeypatch, capsys, suffix):
    monkeypatch.chdir(tmp_path)
    yard().save("yard.scene")
    assert main(["export", "yard.scene", "-o", f"yard{suffix}", "--no-actors"]) == 0
    assert main(["import", f"yard{suffix}", "-o", "back.scene"]) == 0
    back = Scene.load("back.scene")
    path_m = back.recording.ego.positions_m
    assert 14 < path_m[-1, 0] < 21 and abs(path_m[:, 1]).max() < 4 and abs(path_m[:, 2]).max() < 0.02
    lidar, state = back.rig.lidars[0], back.logged_state(0)
    scan = observe(back, state, back.rig.select(["lidar"])).sweeps["lidar"].scan(lidar)
    x, y, z = transform(state.ego.at(scan.offsets_s) @ lidar.ego_from_sensor, scan.points_m).T
    assert len(x) > 5000 and np.quantile(np.min([abs(z), abs(y - 5), abs(x - 24)], 0), 0.95) < 0.2
    capsys.readouterr()
    assert main(["drive", "back.scene", "--json"]) == 0
    (episode,) = json.loads(capsys.readouterr().out)["episodes"]
    assert episode["completion"] > 0.95 and not episode["collided"] and not episode["off_road"]


def test_up_scale_and_waypoints(tmp_path):
    export(yard(), tmp_path / "a.ply", actors=False)
    back = import_splats(tmp_path / "a.ply", scale=2, waypoints_m=[(0, 0), (20, 0), (20, -8)])
    assert back.static.visual.rows()[:, MEAN].max(0) == pytest.approx((48, 10, 5.6))
    assert pytest.approx(np.array([(0, -1, 0), (20, -8, 0)]), abs=0.02) == back.recording.ego.at(3.5)[:3, [0, 3]].T
    assert import_splats(tmp_path / "a.ply", up="y").static.visual.rows()[:, 2].min() == pytest.approx(-2.8)


def yard_gaps_m(points_m):
    """From the ground, the two walls and the ball as it stands in the last frame."""
    x, y, z = points_m.T
    return abs(np.array([z, y - 5, x - 24, np.linalg.norm(points_m - (12, -4, 1.5), axis=1) - 1]))


def test_a_cloud_lies_on_the_surfaces_in_their_colours(tmp_path):
    export(yard(), tmp_path / "a.ply", "cloud", frame=4)
    table = vertices(tmp_path / "a.ply")
    gaps_m, colours = yard_gaps_m(columns(table, *"xyz")), columns(table, "red", "green", "blue") / 255
    assert np.quantile(gaps_m.min(0), 0.99) < 0.1
    on = gaps_m.argmin(0) == np.arange(4)[:, None]
    wanted = np.array([(0.5, 0.5, 0.5), (0.9, 0.1, 0.1), (0.1, 0.1, 0.9), (0.1, 0.8, 0.1)])
    assert np.array([np.median(colours[part], 0) for part in on]) == pytest.approx(wanted, abs=0.03)
    normals = [np.median(columns(table, "nx", "ny", "nz")[part], 0) for part in on[:3]]
    assert np.array(normals) == pytest.approx(np.array([(0, 0, 1), (0, -1, 0), (-1, 0, 0)]), abs=0.02)


def test_a_scene_without_lidar_gives_a_cloud_too(tmp_path):
    export(yard(lidar=False), tmp_path / "a.ply", "cloud", actors=False)
    assert np.median(yard_gaps_m(columns(vertices(tmp_path / "a.ply"), *"xyz")).min(0)) < 0.1


@pytest.fixture(scope="module")
def o3d():
    return pytest.importorskip("open3d", reason="needs the mesh extra", exc_type=ImportError)


def test_a_mesh_is_near_the_surfaces_and_covers_them(o3d, tmp_path):
    export(yard(), tmp_path / "a.ply", "mesh", frame=4, voxel_m=0.15)
    mesh = o3d.io.read_triangle_mesh(str(tmp_path / "a.ply"))
    assert mesh.has_vertex_colors() and np.mean(yard_gaps_m(np.asarray(mesh.vertices)).min(0) < 0.1) > 0.97
    caster = o3d.t.geometry.RaycastingScene()
    caster.add_triangles(o3d.t.geometry.TriangleMesh.from_legacy(mesh))
    targets_m = np.concatenate([world.lattice(range(20), range(-1, 4), [0]), world.lattice(range(15), [5], [1, 2])])
    rays_m = targets_m - (0, 0, 2)
    hits = caster.cast_rays(np.column_stack([np.tile((0, 0, 2), (len(rays_m), 1)), rays_m]).astype(np.float32))
    assert hits["t_hit"].numpy() == pytest.approx(1, abs=0.01)
    assert (np.vecdot(hits["primitive_normals"].numpy(), rays_m) < 0).all()  # wound to face outward


def test_an_actors_mesh(o3d, tmp_path, capfd):
    export(yard(), tmp_path / "ball.obj", actor="ball")
    assert capfd.readouterr().out == ""
    mesh = o3d.io.read_triangle_mesh(str(tmp_path / "ball.obj"))
    assert np.median(np.linalg.norm(mesh.vertices, axis=1)) == pytest.approx(1, abs=0.06)
    assert np.median(mesh.vertex_colors, 0) == pytest.approx((0.1, 0.8, 0.1), abs=0.03)
    assert 0.7 < mesh.get_surface_area() / (4 * np.pi) < 1.4


@pytest.mark.parametrize("format", ["splats", "cloud", "mesh"])
def test_an_empty_scene_is_refused(request, tmp_path, format):
    if format == "mesh":
        request.getfixturevalue("o3d")
    with pytest.raises(InputError, match=r"there are no \w+ to export"):
        export(world.scene(world.arc(0, 0.1)), tmp_path / "a.ply", format)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("export a.scene -o mine.ply", "mine.ply: exists, so it is kept"),
        ("export a.scene -o b.glb", "b.glb: cannot hold an export; a name ends in .ply, .splat, .spz for splats"),
        ("export a.scene -o b.spz --format cloud", "b.spz: cannot hold cloud"),
        ("export a.scene -o b.ply --frame 8", "a.scene: the scene has no frame 8; its 4 are from 5 to 9"),
        ("export a.scene -o b.ply --actor bus", "no actor named 'bus'; it has car/1, unseen"),
        ("export a.scene -o b.ply --actor unseen", "was never seen"),
        ("export a.scene -o b.ply --format cloud --voxel 0", "from 0.01 to 2 m"),
        ("import mine.ply -o b.scene", "mine.ply: cannot be read as splats"),
        ("import a.ply -o mine.ply", "exists and is not a scene"),
        ("import a.ply -o a.scene --like a.scene", "would lose its actors"),
        ("import a.ply -o b.scene --up w", "not 'w'"),
        ("import a.ply -o b.scene --scale 0", "above 0"),
        ("import a.ply -o b.scene --scale 1e9", "a.ply: reaches more than 100 km"),
        ("import a.ply -o b.scene --path 0 0 9", "pairs of X and Y"),
        ("import a.ply -o b.scene --path 0 0 -1 0", "from 5 to 2000 m long, not 1"),
    ],
)
def test_a_fault_is_one_line_and_changes_nothing(scene, tmp_path, monkeypatch, capsys, line, cause):
    monkeypatch.chdir(tmp_path)
    scene.save("a.scene")
    export(scene, "a.ply")
    Path("mine.ply").write_text("mine")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert main(line.split()) == 1
    (error,) = capsys.readouterr().err.splitlines()
    assert cause in error and before == {path: path.read_bytes() for path in Path().iterdir()}


def test_overwrite_replaces_a_file_with_the_same_bytes_each_time(scene, tmp_path):
    export(scene, tmp_path / "a.spz")
    (tmp_path / "b.spz").write_text("old")
    export(scene, tmp_path / "b.spz", overwrite=True)
    assert (tmp_path / "a.spz").read_bytes() == (tmp_path / "b.spz").read_bytes()
