import json
import os
import shutil
import subprocess
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import sets_by_hand as hand
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import KDTree

from drivesim.errors import InputError
from drivesim.geometry.poses import pose, rotation_from_euler
from drivesim.geometry.trajectory import Trajectory
from drivesim.logs.nuscenes import tables
from drivesim.logs.open import open_log
from drivesim.render.labels import label
from drivesim.render.observe import observe
from drivesim.writers import WRITERS


@pytest.fixture
def root(tmp_path):
    return hand.write_nuscenes(tmp_path / "set", hand.nuscenes_street())


def edit(root, table, change):
    rows = json.loads((path := root / f"v1.0-mini/{table}.json").read_text())
    change(rows)
    path.write_text(json.dumps(rows))


def test_a_slope_comes_back_from_the_pitch_and_parked_cars_keep_their_height(tmp_path):
    level, hill = hand.nuscenes_street(), pose(rotation_from_euler(0, -0.12, 0))

    def tilted(path):
        return Trajectory(path.times_s, hill @ path.world_from_body)

    true = replace(level, ego=tilted(level.ego), tracks=[replace(t, path=tilted(t.path)) for t in level.tracks])
    log = open_log(hand.write_nuscenes(tmp_path, true))
    climb_m = true.ego.at(1.4)[2, 3] - true.ego.at(0.0)[2, 3]
    assert climb_m > 1 and log.ego.at(1.4)[2, 3] == pytest.approx(climb_m, abs=0.08)
    parked = [
        track.path.positions_m for track in log.tracks if np.ptp(track.path.positions_m[:, :2], axis=0).max() < 0.3
    ]
    assert len(parked) > 3 and np.median([np.ptp(positions_m[:, 2]) for positions_m in parked]) < 0.15
    assert "height is always 0" in log.warnings[0]


def test_frames_between_keyframes_keep_their_actors(root):
    log = open_log(root)
    assert len(log.subset(range(3, 5)).tracks) == sum(t.present(0.4) and t.present(1.0) for t in log.tracks) > 0


def test_a_download_of_keyframes_alone(root):
    shutil.rmtree(root / "sweeps")
    log = open_log(root)
    assert log.frames == pytest.approx({0: 0, 1: 0.4, 2: 1.0, 3: 1.4})
    assert [capture.frame for capture in log.images["CAM_FRONT"]] == [0, 1, 2, 3]


def test_shuffled_points_are_timed_by_their_azimuth(root):
    ordered = open_log(root).scans["LIDAR_TOP"][0].load()
    for path in root.glob("*/LIDAR_TOP/*"):
        np.random.default_rng(0).permutation(np.fromfile(path, "<f4").reshape(-1, 5)).tofile(path)
    shuffled = open_log(root).scans["LIDAR_TOP"][0].load()
    gaps_m, twin = KDTree(ordered.points_m).query(shuffled.points_m)
    assert np.mean((gaps_m < 0.005) & (ordered.beam[twin] == shuffled.beam)) > 0.97


def test_the_test_split_is_unlabelled_but_an_empty_scene_is_not(root):
    edit(root, "sample_annotation", list.clear)
    assert open_log(root).tracks == ()
    log = open_log((root / "v1.0-mini").rename(root / "v1.0-test"))
    assert log.tracks is None and "unlabelled" in log.warnings[-1]


def test_scenes_are_listed_and_picked(root):
    edit(root, "scene", lambda rows: rows.extend({"token": str(k), "name": f"scene-{k:04d}"} for k in range(100, 900)))
    shutil.copytree(root / "v1.0-mini", root / "v1.0-trainval")
    with pytest.raises(InputError, match=r"holds 801 logs.*scene-0007, scene-0100.*, \.\.\.$"):
        open_log(root)
    assert open_log(root, "7").name == open_log(root / "v1.0-trainval", "scene-0007").name == "scene-0007"


@pytest.mark.parametrize(
    ("table", "fields", "cause"),
    [
        ("sample_data", {"filename": "../private.jpg"}, "not inside the log"),
        ("sample_data", {"timestamp": "noon"}, "record front0.timestamp"),
        ("ego_pose", {"token": "other"}, "lacks the record front0"),
        ("ego_pose", {"translation": [np.nan, 0, 0]}, "finite"),
        ("calibrated_sensor", {"rotation": [0, 0, 0, 0]}, "unit quaternion"),
        ("calibrated_sensor", {"camera_intrinsic": [[0, 0, 0]] * 3}, "not those of a camera"),
        ("sample_annotation", {"size": [1, -1, 1]}, "positive"),
    ],
)
def test_wrong_values_are_explained(root, table, fields, cause):
    edit(root, table, lambda rows: rows[0].update(fields))
    with pytest.raises(InputError, match=rf"{table}\.json: .*{cause}"):
        open_log(root)


@given(st.lists(st.text("aé{}, :", max_size=4), max_size=30), st.integers(30, 200), st.sampled_from([None, 0, 2]))
def test_a_table_read_in_pieces_equals_one_read_whole(tmp_path_factory, names, piece_bytes, indent):
    rows = [{"token": f"é{k}", "name": name + "."} for k, name in enumerate(names)]
    folder, wanted = tmp_path_factory.mktemp("table"), [row["token"] for row in rows[::7]]
    (folder / "t.json").write_text(json.dumps(rows, indent=indent, ensure_ascii=bool(indent)), "utf-8")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tables, "_PIECE_BYTES", piece_bytes)
        found = tables.Tables(folder).rows("t", tables.Term, "token", wanted)
    assert [row.model_dump() for row in found.values()] == rows[::7]


def test_what_drivesim_writes_reads_back(tmp_path, small_scene):
    scene = small_scene
    frames = {number: observe(scene, scene.logged_state(number), scene.rig) for number in range(5)}
    log = open_log(WRITERS["nuscenes"](tmp_path, scene.rig, frames.items(), partial(label, scene, rig=scene.rig)))
    assert all(map(scene.rig.carries, log.rig.sensors.values())) and log.rig.vehicle == scene.rig.vehicle
    assert not log.warnings and list(log.frames) == list(frames) and len(log.rig.sensors) == 4
    assert np.abs(log.images["front"][1].load() - frames[1].images["front"].astype(int)).mean() < 3
    true, scan = frames[1].sweeps["lidar"].scan(scene.rig.lidars[0]), log.scans["lidar"][1].load()
    gaps_m, twin = KDTree(true.points_m).query(scan.points_m)
    assert len(twin) == len(true.beam) and np.mean((gaps_m < 0.01) & (true.beam[twin] == scan.beam)) > 0.97
    origin_m = scene.recording.ego.at(0.0)[:3, 3]
    assert len(log.tracks) > 3
    for track in log.tracks:
        known = scene.actors[track.name].track.path.at(time_s := track.path.times_s[0])
        assert track.path.at(time_s)[:3, 3] + origin_m == pytest.approx(known[:3, 3], abs=0.02)


@pytest.mark.parametrize("name", ["scene-0061", "scene-0103"])
def test_real_scenes_agree_with_the_devkit(shared, devkit, name):
    log = open_log(shared / "logs/nuscenes", name)
    captures = [(n, c) for n, found in (log.images | log.scans).items() for c in found]
    shots = {(shot["channel"], shot["timestamp"]): shot for shot in devkit[name] if shot["there"]}
    assert len(captures) == len(shots)
    first, tracks = (
        next(shot for shot in shots.values() if shot["channel"] == "CAM_FRONT"),
        {t.name: t for t in log.tracks},
    )
    origin_us = first["timestamp"] - round(log.images["CAM_FRONT"][0].time_s * 1e6)
    shift_m = np.array(first["ego"])[:2, 3] - log.ego.at(log.images["CAM_FRONT"][0].time_s)[:2, 3]
    for channel, capture in captures:
        sensor = log.rig.sensors[channel]
        time_s = capture.time_s + getattr(sensor, "period_s", 0) / 2
        shot, ego = shots[channel, origin_us + round(time_s * 1e6)], log.ego.at(time_s)
        assert ego[:3, :3] == pytest.approx(np.array(shot["ego"])[:3, :3], abs=1e-4)
        assert ego[:2, 3] + shift_m == pytest.approx(np.array(shot["ego"])[:2, 3], abs=1e-3)
        if channel in log.images:
            assert sensor.ego_from_sensor == pytest.approx(np.array(shot["mount"]))
            assert sensor.intrinsics - shot["intrinsics"] == pytest.approx(np.outer([0.5, 0.5, 0], [0, 0, 1]))
        else:
            points_m = hand.moved(hand.inv(ego), hand.in_world(log, channel, capture))
            gaps_m, twin = KDTree(np.array(shot["points"])[:, :3]).query(points_m)
            far = np.linalg.norm(np.array(shot["points"])[:, :3] - sensor.ego_from_sensor[:3, 3], axis=1) > 1.5
            assert gaps_m.max() < 0.02 and np.isin(np.flatnonzero(far), twin).mean() > 0.99  # 2 cm is the climb
            assert np.mean(abs(capture.load().intensity * 255 - np.array(shot["points"])[twin, 3]) < 0.01) > 0.99
        for instance, (corners_m, size_m) in shot["boxes"].items():  # in the ego's frame, as this sensor fired
            track = tracks[instance]
            front_left_top_m = hand.moved(hand.inv(ego) @ track.path.world_from_body, np.divide(track.size_m, 2))
            assert np.linalg.norm(front_left_top_m - corners_m[0], axis=1).min() < 0.02
            assert track.size_m == pytest.approx([size_m[1], size_m[0], size_m[2]])
    assert set(tracks) == {instance for shot in shots.values() for instance in shot["boxes"]}


@pytest.fixture(scope="module")
def devkit(shared, tmp_path_factory):
    if not (python := os.environ.get("DRIVESIM_NUSCENES_PYTHON")):
        pytest.skip("set DRIVESIM_NUSCENES_PYTHON to a Python that has nuscenes-devkit 1.2")
    out = tmp_path_factory.mktemp("devkit") / "out"
    subprocess.run(
        [python, "-I", Path(__file__).with_name("nuscenes_witness.py"), shared / "logs/nuscenes", out], check=True
    )
    return json.loads(out.read_text())
