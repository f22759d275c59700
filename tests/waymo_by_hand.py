"""Waymo segments written from the formats' definitions. A frame is a dict under the field names of dataset.proto."""

import io
import struct
import zlib

import google_crc32c
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image
from scipy.spatial.transform import Rotation

NAME = "1024360143612057520_3580_000_3600_000"
START_US = 1553735853462203
FAR_AWAY_M = np.array([-25211.2589, 42391.0813, -160.618])
TOP_YAW_RAD = 2.58
FIRED_S = {1: 0.05, 2: 0.038, 3: 0.063, 4: 0.0255, 5: 0.0755}  # the middle of each camera's readout, after the stamp
READOUT_S, SHUTTER_S = 0.044, 0.003

XYZ = {"x": 1, "y": 2, "z": 3}
TRANSFORM = {"transform": 1}
RANGE_IMAGE = {"range_image_compressed": 2, "camera_projection_compressed": 3, "range_image_pose_compressed": 4}
CAMERA = {"name": 1, "intrinsic": 2, "extrinsic": (3, TRANSFORM), "width": 4, "height": 5}
LASER = {"name": 1, "beam_inclinations": 2, "beam_inclination_min": 3, "beam_inclination_max": 4}
IMAGE = {"name": 1, "image": 2, "pose": (3, TRANSFORM), "pose_timestamp": 5, "shutter": 6}
BOX = {"center_x": 1, "center_y": 2, "center_z": 3, "width": 4, "length": 5, "height": 6, "heading": 7}
FEATURE = {"id": 1, "lane": (3, {"polyline": (8, XYZ)}), "road_edge": (5, {"polyline": (2, XYZ)})}
CONTEXT = {
    "name": 1,
    "camera_calibrations": (2, CAMERA | {"rolling_shutter_direction": 6}),
    "laser_calibrations": (3, LASER | {"extrinsic": (5, TRANSFORM)}),
}
FRAME = {
    "context": (1, CONTEXT),
    "timestamp_micros": 2,
    "pose": (3, TRANSFORM),
    "images": (4, IMAGE | {"camera_trigger_time": 7, "camera_readout_done_time": 8}),
    "lasers": (5, {"name": 1, "ri_return1": (2, RANGE_IMAGE), "ri_return2": (3, RANGE_IMAGE)}),
    "laser_labels": (6, {"box": (1, BOX), "type": 3, "id": 4}),
    "map_features": (10, FEATURE | {"driveway": (10, {"polygon": (1, XYZ)})}),
    "map_pose_offset": (11, XYZ),
}


def varint(value):
    return bytes([value]) if value < 128 else bytes([value % 128 + 128]) + varint(value // 128)


def field(number, value):
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    if isinstance(value, float):
        return varint(number << 3 | 1) + struct.pack("<d", value)
    value = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(value)) + value


def matrix_float(values):
    return field(1, values.astype("<f4").tobytes()) + field(2, b"".join(field(1, size) for size in values.shape))


def encode(message, schema=FRAME):
    """Arrays stand for compressed matrices."""
    parts = []
    for key, values in message.items():
        number, inner = schema[key] if isinstance(schema[key], tuple) else (schema[key], None)
        for value in values if isinstance(values, list) else [values]:
            value = zlib.compress(matrix_float(value), 1) if isinstance(value, np.ndarray) else value
            parts.append(field(number, encode(value, inner) if inner else value))
    return b"".join(parts)


def checked(data):
    crc = google_crc32c.value(data)
    return data + struct.pack("<I", ((crc >> 15 | crc << 17 & 0xFFFFFFFF) + 0xA282EAD8) & 0xFFFFFFFF)


def write_v1(folder, frames, serialise=encode):
    path = folder / f"segment-{NAME}_with_camera_labels.tfrecord"
    folder.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        for payload in map(serialise, frames):
            file.write(checked(struct.pack("<Q", len(payload))) + checked(payload))
    return path


def _v2_rows(frames):
    """Folder, keys and fields."""

    def grid(image):
        return {"values": np.asarray(image, "f").ravel(), "shape": list(image.shape)}

    for camera in frames[0]["context"]["camera_calibrations"]:
        intrinsic = dict(
            zip(["f_u", "f_v", "c_u", "c_v", "k1", "k2", "p1", "p2", "k3"], camera["intrinsic"], strict=True)
        )
        yield "camera_calibration", {"camera_name": camera["name"]}, camera | {"intrinsic": intrinsic}
    for laser in frames[0]["context"]["laser_calibrations"]:
        beams = {key: laser[f"beam_inclination_{key}"] for key in ("min", "max")}
        beams["values"] = laser.get("beam_inclinations")
        fields = {"extrinsic": laser["extrinsic"], "beam_inclination": beams}
        yield "lidar_calibration", {"laser_name": laser["name"]}, fields
    for frame in frames:
        key = {"frame_timestamp_micros": frame["timestamp_micros"]}
        yield "vehicle_pose", key, {"world_from_vehicle": frame["pose"]}
        for image in frame["images"]:
            shutter = {name: image[name] for name in ("shutter", "camera_trigger_time", "camera_readout_done_time")}
            fields = {name: image[name] for name in ("image", "pose", "pose_timestamp")}
            yield "camera_image", key | {"camera_name": image["name"]}, fields | {"rolling_shutter_params": shutter}
        for laser in frame["lasers"]:
            for folder, name in (("lidar", "range_image_compressed"), ("lidar_pose", "range_image_pose_compressed")):
                if name in laser["ri_return1"]:
                    fields = {"range_image_return1": grid(laser["ri_return1"][name])}
                    yield folder, key | {"laser_name": laser["name"]}, fields
        for label in frame["laser_labels"]:
            box = label["box"]
            box = {
                "center": {axis: box[f"center_{axis}"] for axis in "xyz"},
                "size": {"x": box["length"], "y": box["width"], "z": box["height"]},
                "heading": box["heading"],
            }
            yield "lidar_box", key | {"laser_object_id": label["id"]}, {"box": box, "type": label["type"]}


def _flat(prefix, value):
    if not isinstance(value, dict):
        return {prefix: value}
    return {name: leaf for key, inner in value.items() for name, leaf in _flat(f"{prefix}.{key}", inner).items()}


def write_v2(folder, frames, row_group_size=7, shuffled=True):
    """Rows are shuffled, as only keys join the tables."""
    tables = {}
    for component, keys, fields in _v2_rows(frames):
        title = component.title().replace("_", "").replace("Lidar", "LiDAR")
        row = _flat("key", {"segment_context_name": NAME} | keys) | _flat(f"[{title}Component]", fields)
        tables.setdefault(component, []).append(row)
    for component, rows in tables.items():
        (folder / "training" / component).mkdir(parents=True)
        table = pa.Table.from_pylist(np.random.default_rng(0).permutation(rows).tolist() if shuffled else rows)
        for k, name in enumerate(table.column_names):
            if size := {"transform": 16, "shape": 3}.get(name.split(".")[-1]):
                table = table.set_column(k, name, table[name].cast(pa.list_(table[name].type.value_type, size)))
        pq.write_table(table, folder / "training" / component / f"{NAME}.parquet", row_group_size=row_group_size)
    return folder / "training"


def rigid(rpy_rad=(0, 0, 0), position_m=(0, 0, 0)):
    return np.block([[Rotation.from_euler("xyz", rpy_rad).as_matrix(), np.c_[np.array(position_m)]], [np.eye(4)[3]]])


def transform(matrix):
    return {"transform": matrix.ravel().tolist()}


def points(values_m):
    return [dict(zip("xyz", point_m, strict=True)) for point_m in np.asarray(values_m, float).tolist()]


def jpeg(pixels):
    Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=100, subsampling=0)
    return file.getvalue()


def image(number, content, stamp_us, world_from_ego_at):
    """`world_from_ego_at` takes seconds after the stamp."""
    middle_s, half_s = stamp_us / 1e6 + FIRED_S[number], (READOUT_S + SHUTTER_S) / 2
    posed_s = round(FIRED_S[number] - 0.0024, 2) + 0.0024
    return {
        "name": number,
        "image": content,
        "pose": transform(world_from_ego_at(posed_s)),
        "pose_timestamp": stamp_us / 1e6 + posed_s,
        "shutter": SHUTTER_S,
        "camera_trigger_time": middle_s - half_s,
        "camera_readout_done_time": middle_s + half_s,
    }


def top_laser(range_m, intensity, world_from_ego):
    """Poses [columns, 4, 4]. Where nothing returned, the range is -1 and the pose is zero."""
    returns = np.stack([range_m, intensity, 0 * range_m, 0 * range_m - 1], -1)
    returns[range_m <= 0] = -1
    poses = np.c_[Rotation.from_matrix(world_from_ego[:, :3, :3]).as_euler("xyz"), world_from_ego[:, :3, 3]]
    poses = (poses * (range_m > 0)[..., None]).astype("f")
    return {"name": 1, "ri_return1": {"range_image_compressed": returns, "range_image_pose_compressed": poses}}


def label(name, kind, ego_from_box, size_m):
    box = dict(zip(["center_x", "center_y", "center_z"], ego_from_box[:3, 3].tolist(), strict=True))
    box |= dict(zip(["length", "width", "height"], map(float, size_m), strict=True))
    return {"id": name, "type": kind, "box": box | {"heading": float(np.arctan2(*ego_from_box[1::-1, 0]))}}


def context(cameras, inclinations_rad):
    """`cameras` are by number: intrinsic, extrinsic and size."""
    top = {"name": 1, "beam_inclinations": sorted(map(float, inclinations_rad))}
    top |= {"beam_inclination_min": -0.31, "beam_inclination_max": 0.045}
    rear = {"name": 5, "beam_inclination_min": -np.pi / 2, "beam_inclination_max": np.pi / 6}
    return {
        "name": NAME,
        "camera_calibrations": [
            {"name": number, "intrinsic": list(map(float, intrinsic)), "extrinsic": transform(mount)}
            | {"width": size_px[0], "height": size_px[1], "rolling_shutter_direction": 2}
            for number, (intrinsic, mount, size_px) in reversed(cameras.items())
        ],
        "laser_calibrations": [
            rear | {"extrinsic": transform(rigid((0, 0, 3.1), (-1.155, 0, 0.464)))},
            top | {"extrinsic": transform(TOP_MOUNT)},
        ],
    }


TOP_MOUNT = rigid((0.006, -0.002, TOP_YAW_RAD), (1.43, 0, 2.184))


def ego_at(time_s):
    """A bend taken at 20 m/s, in seconds after the first stamp."""
    turn_rad = 0.1 * time_s
    bend = rigid((0.01, -0.02 * time_s, turn_rad), 200 * np.array([np.sin(turn_rad), 1 - np.cos(turn_rad), 0]))
    return rigid((0, 0, -0.76), FAR_AWAY_M) @ bend


def car_at(time_s):
    """It crosses at 6 m/s."""
    return ego_at(0) @ rigid((0, 0, -np.pi / 2), (30, 8 - 6 * time_s, 0.8))


def plain(stamps_s=(0, 0.1, 0.2, 0.3), size_px=(48, 32), cameras=(4, 1, 2), grid=(8, 60)):
    """Frames with random returns, and images whose grey tells their camera and frame."""
    rng, (width_px, height_px) = np.random.default_rng(0), size_px
    intrinsic = 1.06 * width_px, 1.07 * width_px, 0.49 * width_px, 0.5 * height_px, 0.04, -0.33, 0.001, -0.0016, 0.01
    yaws_rad = {1: 0, 2: 0.77, 3: -0.77, 4: 1.55, 5: -1.55}
    mounts = {number: rigid((-0.009, 0.002, yaws_rad[number]), (1.5, 0.02 * number, 2.1)) for number in cameras}
    shared = context({n: (intrinsic, mounts[n], size_px) for n in cameras}, 0.05 - np.geomspace(0.01, 0.35, grid[0]))
    frames = []
    for k, stamp_s in enumerate(stamps_s):
        stamp_us, pose = START_US + round(stamp_s * 1e6), ego_at(stamp_s + 0.049)
        range_m = rng.uniform(3, 75, grid) * (rng.random(grid) < 0.8)
        # The head runs 3 ms late, which only the pixel poses tell.
        columns = np.array([ego_at(stamp_s + 0.003 + 0.1 * (c + 0.5) / grid[1]) for c in range(grid[1])])
        rear = {"name": 5, "ri_return1": {"range_image_compressed": np.ones((4, 6, 4))}}
        greys = {n: jpeg(np.full((height_px, width_px, 3), (40 * n + 4 * k) % 256, np.uint8)) for n in cameras}
        frames.append(
            {
                "context": shared,
                "timestamp_micros": stamp_us,
                "pose": transform(pose),
                "images": [image(n, greys[n], stamp_us, lambda s, t=stamp_s: ego_at(t + s)) for n in cameras],
                "lasers": [rear, top_laser(range_m, 1.2 * rng.random(grid), columns)],
                "laser_labels": [
                    label("car", 1, np.linalg.inv(pose) @ car_at(stamp_s + 0.05), (4.5, 1.9, 1.6)),
                    label("sign", 3, rigid(position_m=(20, 0, 5)), (0.1, 2, 1)),
                ],
            }
        )
    return frames
