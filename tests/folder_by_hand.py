"""The demo street as the folder of docs/reference/own-logs.md, written from the formats' definitions."""

import io
import struct

import lzf
import numpy as np
from PIL import Image
from recorded_street import body_poses, box_lines, matrix, opencv_intrinsics, position_and_xyzw, stamp_ns, velodyne
from round_trip import street


def text_rows(points):
    return "".join(" ".join(map(repr, row)) + "\n" for row in points.tolist()).encode()


def pcd(points, encoding="binary"):
    names, kinds = points.dtype.names, [points.dtype[name] for name in points.dtype.names]
    header = f"""# .PCD v0.7 - Point Cloud Data file format
VERSION 0.7
FIELDS {" ".join(names)}
SIZE {" ".join(str(kind.itemsize) for kind in kinds)}
TYPE {" ".join(kind.kind.upper() for kind in kinds)}
COUNT {" ".join("1" for _ in names)}
WIDTH {len(points)}
HEIGHT 1
VIEWPOINT 0 0 0 1 0 0 0
POINTS {len(points)}
DATA {encoding}
""".encode()
    if encoding == "binary_compressed":
        plain = b"".join(points[name].tobytes() for name in names)
        packed = lzf.compress(plain, 2 * len(plain) + 16)
        return header + struct.pack("<II", len(packed), len(plain)) + packed
    return header + (text_rows(points) if encoding == "ascii" else points.tobytes())


def ply(points, encoding="binary_little_endian"):
    words = {"f4": "float", "f8": "double", "u2": "ushort", "u4": "uint"}
    lines = ["ply", f"format {encoding} 1.0", "comment a sweep", f"element vertex {len(points)}"]
    lines += [f"property {words[points.dtype[name].str[1:]]} {name}" for name in points.dtype.names]
    lines += ["element face 0", "property list uchar int vertex_indices", "end_header\n"]
    stored = points.astype(points.dtype.newbyteorder(">" if "big" in encoding else "<"))
    return "\n".join(lines).encode() + (text_rows(points) if encoding == "ascii" else stored.tobytes())


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def png(pixels):
    Image.fromarray(pixels).save(file := io.BytesIO(), "PNG", compress_level=1)
    return file.getvalue()


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else "\n".join([*content, ""]).encode())


def write_folder(root, sweep=velodyne, encode=pcd, suffix=".pcd", lidar_keys=(), poses=True):
    """The poses are an IMU's, in UTM. One camera's files are named by their times, and the others' by number."""
    log = street()
    settings = ["[body]", "position_m = [0.8, -0.3, 0.9]", "yaw_deg = -90"]
    for camera in log.rig.cameras:
        settings += [f"[cameras.{camera.name}]", f"ego_from_sensor = {camera.ego_from_sensor.tolist()}"]
        settings += ["resolution = [160, 64]", f"intrinsics_px = {opencv_intrinsics(camera)}"]
        folder, lines = root / "cameras" / camera.name, ["file,time_us"]
        for capture in log.images[camera.name]:
            stamp = str(stamp_ns(capture.time_s))
            name = f"{stamp[:10]}.{stamp[10:]}.png" if camera.name == "front" else f"image {capture.frame + 8}.png"
            put(folder / name, png(capture.load()))
            lines.append(f"{name},{stamp[:16]}")
        if camera.name != "front":
            put(folder / "times.csv", lines)
    put(root / "calibration.toml", [*settings, "[lidars.top]", "position_m = [1.1, 0, 1.9]", *lidar_keys])
    for stamp, points in map(sweep, log.scans["lidar"]):
        put(root / "lidars/top" / f"{stamp}{suffix}", encode(points))
    if poses:
        rows = [[stamp, *position_and_xyzw(pose)] for stamp, pose in body_poses(matrix((0.8, -0.3, 0.9), -90))]
        put(root / "poses.csv", ["time_ns,x_m,y_m,z_m,qx,qy,qz,qw", *(",".join(map(str, row)) for row in rows)])
    put(root / "boxes.csv", box_lines())
    return root
