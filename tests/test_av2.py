import numpy as np
import pandas as pd
import pytest
import sets_by_hand as hand
from scipy.spatial import KDTree

from drivesim.errors import InputError
from drivesim.logs.open import open_log
from drivesim.logs.reading import MAX_POINTS


@pytest.fixture
def folder(tmp_path):
    return hand.write_av2(tmp_path, hand.av2_street().subset(range(2)))


def test_the_map_lies_under_the_car_and_close_poses_imply_no_jump(folder):
    log, true = open_log(folder.parent.parent, "0a1b2c3d"), hand.av2_street()
    ego_from_world = hand.inv(log.ego.at(0.0))
    expected_m = hand.moved(hand.inv(true.ego.at(0.0)), np.array([60.0, -5, 0]))
    assert hand.moved(ego_from_world, np.r_[log.drivable[0][1], 0])[:2] == pytest.approx(expected_m[:2], abs=0.05)
    assert np.linalg.norm(log.ego.velocity_m_s(log.ego.times_s), axis=1).max() < 15
    assert not any(camera.distorts for camera in log.rig.cameras)


def test_an_empty_table_of_boxes_is_not_an_absent_one(folder):
    pd.read_feather(path := folder / "annotations.feather").iloc[:0].to_feather(path)
    log = open_log(folder)
    assert log.tracks == () and not log.warnings


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda table: table.drop(columns="qx"), "lacks the column qx"),
        (lambda table: table.astype({"timestamp_ns": float}), "whole numbers"),
        (lambda table: table.assign(tx_m=np.nan), "NaN"),
        (lambda table: table.assign(timestamp_ns=table.timestamp_ns + 10**10), "do not cover"),
        (lambda _: pd.DataFrame({"qw": np.zeros(MAX_POINTS + 1, bool)}), "4,000,001 rows, but the limit"),
    ],
)
def test_wrong_poses_are_explained(folder, change, cause):
    change(pd.read_feather(path := folder / "city_SE3_egovehicle.feather")).to_feather(path)
    with pytest.raises(InputError, match=f"{path.name}: .*{cause}"):
        open_log(folder)


def test_the_real_log_agrees_with_the_devkit(shared):
    pytest.importorskip("av2", reason="install av2, as .ci/run does, to compare with the makers' code")
    from av2.map.map_api import ArgoverseStaticMap
    from av2.structures.cuboid import CuboidList
    from av2.structures.sweep import Sweep
    from av2.utils.io import read_city_SE3_ego

    (folder,), log = (shared / "logs/av2/val").iterdir(), open_log(shared / "logs/av2")
    poses, cuboids = read_city_SE3_ego(folder), CuboidList.from_feather(folder / "annotations.feather").cuboids
    sweeps = [Sweep.from_feather(path) for path in sorted(folder.glob("sensors/lidar/*"))]
    city = ArgoverseStaticMap.from_map_dir(folder / "map", build_raster=True)
    axle = poses[sweeps[0].timestamp_ns].transform_matrix
    height_m = log.rig.lidars[0].ego_from_sensor[2, 3] - sweeps[0].ego_SE3_up_lidar.translation[2]
    assert height_m == pytest.approx(
        axle[2, 3] - city.raster_ground_height_layer.get_ground_height_at_xy(axle[None, :3, 3])[0], abs=0.05
    )
    city_from_world = axle @ hand.turn(0, (0, 0, -height_m)) @ hand.inv(log.ego.at(-0.05))
    assert city_from_world[:3, :3] == pytest.approx(np.eye(3), abs=1e-5)
    for frame, sweep in enumerate(sweeps):
        city_from_axle, start_s = poses[sweep.timestamp_ns], log.frames[frame] - 0.05
        for head, lidar in enumerate(log.rig.lidars):
            own, capture = sweep.laser_number // 32 == head, log.scans[lidar.name][frame]
            points_m, scan = hand.moved(city_from_world, hand.in_world(log, lidar.name, capture)), capture.load()
            assert abs(points_m - city_from_axle.transform_point_cloud(sweep.xyz[own])).max() < 0.003
            assert abs(capture.time_s + scan.offsets_s - start_s - sweep.offset_ns[own] / 1e9).max() < 1e-6
            assert len({*zip(scan.beam, sweep.laser_number[own], strict=True)}) == lidar.beams == 32
        boxes = [box.transform(city_from_axle) for box in cuboids if box.timestamp_ns == sweep.timestamp_ns]
        tracks = [track for track in log.tracks if abs(track.path.times_s - log.frames[frame]).min() < 1e-6]
        corners_m = [hand.moved(city_from_world @ t.path.at(log.frames[frame]), np.divide(t.size_m, 2)) for t in tracks]
        assert len(boxes) == len(tracks) and KDTree(corners_m).query([b.vertices_m[0] for b in boxes])[0].max() < 0.003
    for polygon_m, area in zip(log.drivable, city.get_scenario_vector_drivable_areas(), strict=True):
        assert polygon_m + city_from_world[:2, 3] == pytest.approx(area.xyz[:-1, :2], abs=0.003)
