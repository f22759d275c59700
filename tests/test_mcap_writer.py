from dataclasses import replace

import numpy as np
import pytest
from mcap.reader import make_reader
from mcap_ros2.decoder import DecoderFactory
from rosbags.interfaces import QosDurability
from rosbags.rosbag2 import Reader
from scipy.spatial.transform import Rotation
from street_by_hand import CAMERA, STREET_RIG, board, street, walker
from worlds_by_hand import arc

import drivesim
from drivesim.sensors.fisheye import Fisheye
from drivesim.writers import WRITERS

WIDE = replace(CAMERA, name="wide-1", distortion=(-0.1, 0.01, 0, 0, 0), readout_s=0.02, readout_direction="left")
RIG = replace(STREET_RIG, cameras=(CAMERA, WIDE, replace(CAMERA, name="fish", fisheye=Fisheye(2.0))))
LIDAR = RIG.lidars[0]
ACTORS = walker("../car", 14, 1, 5), walker("Zoë", 24, 1.2, label="pedestrian")
WORLD = street(*ACTORS, ego=arc(8), rig=RIG, static=board(6, 3, (25, -8, 4)))


@pytest.fixture(scope="module")
def frames():
    made = [drivesim.observe(WORLD, WORLD.logged_state(number)) for number in range(4)]
    made[2] = replace(made[2], dropped=frozenset({"wide-1"}))
    return made


@pytest.fixture(scope="module")
def path(tmp_path_factory, frames):
    return WRITERS["mcap"](tmp_path_factory.mktemp("mcap"), RIG, enumerate(frames), None)


def matrix(position, turn):
    result = np.eye(4)
    result[:3, :3] = Rotation.from_quat([turn.x, turn.y, turn.z, turn.w]).as_matrix()
    result[:3, 3] = position.x, position.y, position.z
    return result


def test_foxgloves_decoder_finds_the_boxes_on_their_points_and_pixels(path, frames):
    """It decodes by the definitions in the file, and shares no code with the writer's serialiser."""
    topics = {}
    with path.open("rb") as file:
        reader = make_reader(file, validate_crcs=True, decoder_factories=[DecoderFactory()])
        assert reader.get_header().profile == "ros2"
        for _, channel, record, message in reader.iter_decoded_messages():
            topics.setdefault(channel.topic, {})[record.log_time] = message
    assert len(topics["/cameras/wide_1/image_raw"]) == 3

    def links(message):
        return {
            one.child_frame_id: matrix(one.transform.translation, one.transform.rotation) for one in message.transforms
        }

    (mounts,), (stamp, cloud) = (
        map(links, topics["/tf_static"].values()),
        list(topics["/lidars/lidar/points"].items())[1],
    )
    world_from_body = links(topics["/tf"][stamp])["base_link"]
    assert min(topics["/tf"]) < min(topics["/lidars/lidar/points"]) and min(topics["/tf_static"]) == min(topics["/tf"])
    odometry = topics["/odom"][stamp]
    assert np.allclose(matrix(odometry.pose.pose.position, odometry.pose.pose.orientation), world_from_body)
    assert odometry.twist.twist.linear.x == pytest.approx(8, abs=0.05)

    clearing, car, person = topics["/boxes"][stamp].markers
    assert (clearing.action, car.type, person.ns, person.text) == (3, 1, "pedestrian", "Zoë")
    body_from_car = np.linalg.inv(world_from_body) @ matrix(car.pose.position, car.pose.orientation)
    layout = {one.name: ("<f4", one.offset) for one in cloud.fields if one.datatype == 7}
    points = np.ndarray(cloud.width, np.dtype(layout), cloud.data, strides=cloud.point_step)
    seen = (
        np.linalg.inv(body_from_car)
        @ mounts[cloud.header.frame_id]
        @ [*(points[axis] for axis in "xyz"), points["x"] * 0 + 1]
    )
    inside = (np.abs(seen[:3].T) < np.array([car.scale.x, car.scale.y, car.scale.z]) / 2 + 0.05).all(1)
    assert inside.sum() >= 0.9 * drivesim.label(WORLD, frames[1].state).boxes[0].points["lidar"] > 5

    image, info = (topics[f"/cameras/{CAMERA.name}/{last}"][stamp] for last in ("image_raw", "camera_info"))
    pixels = np.frombuffer(image.data, "u1").reshape(image.height, image.width, 3)
    u, v, w = np.reshape(info.p, (3, 4)) @ np.linalg.inv(mounts[image.header.frame_id]) @ body_from_car[:, 3]
    assert np.array_equal(pixels, frames[1].images[CAMERA.name]) and pixels[round(v / w), round(u / w)].mean() > 190


def test_a_ros_2_player_would_latch_the_mounts(path):
    with Reader(path) as reader:
        (profile,) = reader.topics["/tf_static"].connections[0].ext.offered_qos_profiles
        assert profile.durability == QosDurability.TRANSIENT_LOCAL


def test_it_reads_back(path, frames):
    log, state = drivesim.open_log(path.parent), frames[3].state
    assert log.rig.vehicle == RIG.vehicle and [capture.frame for capture in log.images["wide_1"]] == [0, 1, 3]
    for ours, sent in zip(log.rig.cameras, RIG.cameras, strict=True):
        assert np.allclose(ours.ego_from_sensor, sent.ego_from_sensor) and np.allclose(ours.intrinsics, sent.intrinsics)
        assert np.allclose(ours.readout_xy_s, sent.readout_xy_s) and ours.distortion == sent.distortion
        assert np.array_equal(log.images[ours.name][-1].load(), frames[3].images[sent.name])
    assert log.rig.cameras[2].fisheye.field_rad == pytest.approx(2)
    scan, sent = log.scans["lidar"][3].load(), frames[3].sweeps["lidar"].scan(LIDAR)
    assert np.array_equal(scan.points_m, sent.points_m) and np.array_equal(scan.intensity, sent.intensity)
    assert np.allclose(scan.offsets_s, sent.offsets_s, atol=1e-6)
    ego_from_world = np.linalg.inv(log.ego.at(log.frames[3]))
    for track, actor in zip(log.tracks, state.actors, strict=True):
        assert (track.name, track.label, track.size_m) == (actor.name, actor.label, actor.size_m)
        true = np.linalg.inv(state.ego.at(state.time_s)) @ actor.path.at(state.time_s)
        assert np.allclose(ego_from_world @ track.path.at(log.frames[3]), true, atol=1e-4)


def test_it_reads_back_without_its_mapping(path, tmp_path):
    (tmp_path / "alone.mcap").write_bytes(path.read_bytes())
    log = drivesim.open_log(tmp_path / "alone.mcap")
    assert {*log.images, *log.scans} == {CAMERA.name, "wide_1", "fish", "lidar"} and len(log.frames) == 4
