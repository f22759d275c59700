import re
from dataclasses import replace
from pathlib import Path

import cv2
import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from worlds_by_hand import RIG, lattice, node, scene

from drivesim import InputError, observe, read_rig
from drivesim.geometry.poses import invert, pose, transform
from drivesim.sensors.fisheye import Fisheye
from drivesim.sensors.rig_tables import CameraTable, LidarTable, VehicleTable

ROOT = Path(__file__).parents[1]
EXAMPLES = sorted((ROOT / "sensors").glob("*.toml"))
CAMERA = "[cameras.a]\nposition_m = [1, 0, 1.5]\nresolution = [200, 100]\n"
PINHOLE, FISHEYE = CAMERA + "fov_deg = 90\n", CAMERA + 'lens = "fisheye"\n'
LIDAR = "[lidars.b]\nposition_m = [0, 0, 2]\n"
BEAMS = LIDAR + "elevations_deg = [-10, 5, 0]\n"
FLOOR = scene(ground=node(lattice(*[np.arange(-30, 30, 0.5)] * 2, [0]), (0.35, 0.35, 0.002), shade=0.1))


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("rigs") / "mine.toml"

    def read(text):
        path.write_bytes(text.encode())
        return read_rig(path)

    return read


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_each_example_sees_the_floor_where_it_is(path):
    rig = read_rig(path)
    rig = replace(rig, cameras=tuple(camera.resized(96, 64) for camera in rig.cameras))
    frame = observe(FLOOR, FLOOR.logged_state(0), rig)
    for camera in rig.cameras:
        rise = camera.directions(camera.pixel_centres_px()) @ camera.ego_from_sensor[2, :3]
        seen, blue = True if camera.blind is None else ~camera.blind, frame.images[camera.name][..., 2]
        assert blue[seen & (rise < -0.15)].max() < 45 and blue[seen & (rise > 0.08)].min() > 190
    for lidar in rig.lidars:
        steep = lidar.elevations_rad < np.radians(-4.5)
        ranges_m = lidar.ego_from_sensor[2, 3] / np.sin(-lidar.elevations_rad[steep, None])
        assert abs(frame.sweeps[lidar.name].range_m[steep] / ranges_m - 1).max() < 0.01


def test_the_lowest_of_a_few_beams_returns():
    assert observe(FLOOR, FLOOR.logged_state(0), read_rig(ROOT / "sensors/quick.toml")).sweeps["top"].range_m[-1].all()


def test_the_environment_takes_a_path():
    env = gym.make("R3EDrive-v0", scene=FLOOR, rig=str(ROOT / "sensors/quick.toml"))
    observation, _ = env.reset(seed=0)
    assert observation["front"].shape == (96, 192, 3) and observation["top"].shape == (8, 256, 2)
    env = gym.make("R3EDrive-v0", scene=FLOOR, rig=ROOT / "sensors/parking.toml", resolution=(32, 24))
    assert env.reset(seed=0)[1]["calibration"]["rear"]["fisheye"] == pytest.approx(
        [np.radians(195), 0.03, -0.006, 0, 0]
    )


@pytest.mark.parametrize(
    ("angles", "offset_m", "pixel_px"),
    [
        ("", (2, 1, 0.5), (50, 25)),
        ("yaw_deg = 90", (0, 2, 0), (100, 50)),
        ("yaw_deg = 90\npitch_deg = 45", (0, 2, -2), (100, 50)),
        ("roll_deg = 90", (2, 0, 1), (50, 50)),
    ],
)
def test_yaw_turns_left_pitch_looks_down_and_roll_raises_the_left(read, angles, offset_m, pixel_px):
    (camera,) = read(PINHOLE + angles).cameras
    point_m = transform(invert(camera.ego_from_sensor), np.add((1, 0, 1.5), offset_m))
    assert camera.project(point_m)[0] == pytest.approx(pixel_px)


@given(st.floats(10, 110), st.sampled_from(["pinhole", "fisheye"]), st.floats(-0.05, 0.2))
def test_the_field_of_view_spans_the_width_whatever_the_lens(read, fov_deg, lens, k1):
    (camera,) = read(CAMERA + f'fov_deg = {fov_deg}\nlens = "{lens}"\ndistortion = [{k1}, 0, 0, 0]').cameras
    left, right = camera.directions(np.array([[0.0, 50], [200, 50]]))
    assert np.degrees(np.arccos(left @ right)) == pytest.approx(fov_deg, abs=1e-3)


def test_a_calibration_from_opencv_is_taken_as_it_is(read):
    (camera,) = read(CAMERA + "intrinsics_px = [150, 140, 97, 52]\ndistortion = [-0.2, 0.05, 0.001, 0.002]").cameras
    point_m, matrix = np.array([[1.0, -0.5, 3]]), np.array([[150.0, 0, 97], [0, 140, 52], [0, 0, 1]])
    theirs_px = cv2.projectPoints(point_m, np.zeros(3), np.zeros(3), matrix, np.array([-0.2, 0.05, 0.001, 0.002]))[0]
    assert camera.project(point_m)[0] == pytest.approx(theirs_px[0] + 0.5)


def test_beams_vehicle_and_shutter_as_windows_saves_them(read):
    even = "[lidars.c]\nposition_m = [0, 0, 2]\nbeams = 3\nlowest_deg = -20\nhighest_deg = 0\nrate_hz = 20\n"
    rig = read("\ufeff" + f"{PINHOLE}readout_ms = 30\n{BEAMS}{even}[vehicle]\nwheelbase_m = 3".replace("\n", "\r\n"))
    assert np.degrees([lidar.elevations_rad for lidar in rig.lidars]).ravel() == pytest.approx([5, 0, -10, 0, -10, -20])
    assert (rig.lidars[1].period_s, rig.cameras[0].readout_s, rig.vehicle.wheelbase_m) == (0.05, 0.03, 3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "has 0 sensors"),
        ("[cameras", "cannot be read as TOML"),
        ("a = " + "[" * 5000, "cannot be read as TOML"),
        ("#" * 2**21, "too large"),
        ("[camera.a]", "unknown key 'camera'; the keys are vehicle, cameras, lidars"),
        ("[[cameras]]", "cameras must be a table"),
        (CAMERA + "fov = 90", "cameras.a has the unknown key 'fov'; the keys are .*fov_deg"),
        ("[cameras.a]\nfov_deg = 9", "cameras.a.position_m is missing"),
        (CAMERA, "cameras.a: a pinhole needs either"),
        (PINHOLE + "intrinsics_px = [99, 99, 99, 49]", "not both"),
        (CAMERA + "intrinsics_px = [0.5, 1, 0.5, 0.5]", "does not suit 200 x 100"),
        (CAMERA + "fov_deg = 170", "from 1 to 160"),
        (PINHOLE + "pitch_deg = nan", "cameras.a.pitch_deg is nan, but must be a number from -90 to 90"),
        (PINHOLE + 'yaw_deg = "9"', "from -360 to 360"),
        (PINHOLE + "yaw_deg = true", "from -360 to 360"),
        (PINHOLE + 'lens = "wide"', '"pinhole" or "fisheye"'),
        (PINHOLE + "distortion = [-0.6, 0, 0, 0]", "folds back"),
        (PINHOLE + "distortion = [0, 0, 0.3, 0]", "p1 and p2"),
        (PINHOLE.replace("1.5", "-1"), "above the ground"),
        (PINHOLE.replace("200", "20000"), "resolution .* from 1 to 8192"),
        (FISHEYE, "needs fov_deg"),
        (FISHEYE + "fov_deg = 190\ndistortion = [-0.3, 0, 0, 0]", "unless its field is under 120"),
        (FISHEYE + "fov_deg = 190\ndistortion = [0, 0, 0, 0, 0]", "four finite numbers"),
        (BEAMS + "beams = 3", "lidars.b: give either"),
        (LIDAR + "beams = 3\nlowest_deg = 5\nhighest_deg = -5", "below highest_deg"),
        (BEAMS + "min_range_m = 50\nmax_range_m = 20", "above min_range_m"),
        (BEAMS + "[vehicle]\nwheelbase_m = 4", "vehicle: length_m is 4.7"),
        (PINHOLE.replace(".a", '."../a"'), "must be a letter"),
        (PINHOLE.replace(".a", ".ego"), "cannot be named ego"),
        (PINHOLE.replace(".a", ".NUL"), "cannot be named NUL"),
        (PINHOLE + BEAMS.replace(".b", ".A"), "more than case"),
        ("".join(PINHOLE.replace(".a", f".a{k}") for k in range(33)), "has 33 sensors"),
        ("".join(PINHOLE.replace(".a", f".a{k}") for k in range(3)).replace("200, 100", "8000, 8000"), "in all"),
    ],
    ids=lambda value: value[-24:],
)
def test_a_fault_is_refused_by_file_and_key(read, text, message):
    with pytest.raises(InputError, match=rf"mine\.toml: .*{message}"):
        read(text)


def test_a_namesake_is_not_the_logged_sensor():
    camera, lidar, aside = RIG.cameras[0], RIG.lidars[0], pose(None, (0, 0.3, 0))
    assert RIG.carries(camera.resized(301, 77)) and RIG.carries(replace(lidar, max_range_m=50))
    namesakes = [
        *(replace(sensor, ego_from_sensor=aside @ sensor.ego_from_sensor) for sensor in (camera, lidar)),
        replace(camera, name="other"),
        replace(camera, name=lidar.name),
        replace(camera, fx_px=1.1 * camera.fx_px),
        replace(camera, distortion=(-0.1, 0, 0, 0, 0)),
        replace(camera, fisheye=Fisheye(3.0)),
        replace(lidar, elevations_rad=lidar.elevations_rad + 0.02),
        replace(lidar, start_azimuth_rad=0.0),
        replace(lidar, columns=512),
    ]
    assert not any(map(RIG.carries, namesakes))


def test_the_manual_has_every_key_and_its_example_is_read(read):
    manual = (ROOT / "docs/reference/rigs.md").read_text("utf-8")
    keys = {*CameraTable.model_fields, *LidarTable.model_fields, *VehicleTable.model_fields}
    assert keys <= set(re.findall(r"`(\w+)`", manual))
    assert list(read(re.search(r"```toml\n(.*?)```", manual, re.S)[1]).sensors) == ["front", "rear", "top"]
