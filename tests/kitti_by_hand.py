"""A tiny KITTI drive in both layouts, written from the format's definition and with none of drivesim's code.

The car goes north at 10 m/s inside a round wall. A van stands 15 m ahead of the first scan and 15 m to its left.
"""

import numpy as np
from PIL import Image

FRAMES, PERIOD_S, SPEED_M_S = 6, 0.104, 10.0
ELEVATIONS_RAD = np.radians(np.linspace(2, -24, 64))
HEIGHTS_M = np.linspace(0.21, 0.11, 64)
COLUMNS = 120
VELO_TO_CAM = np.array([[0, -1, 0, 0], [0, 0, -1, -0.08], [1, 0, 0, -0.27]])
IMU_TO_VELO = np.c_[np.eye(3), [-0.81, 0.32, -0.8]]
PROJECTIONS = [np.array([[20, 0, 15.5, -20 * x], [0, 20, 7.5, 0], [0, 0, 1, 0]]) for x in (0, 0.54, -0.06, 0.48)]


def words(values):
    return " ".join(f"{value:.12e}" for value in np.ravel(values))


def put(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def scan(frame):
    azimuth = (np.arange(COLUMNS) + 0.5) / COLUMNS * 2 * np.pi
    radius = np.broadcast_to(10 + 3 * np.sin(3 * azimuth), (64, COLUMNS))
    z = HEIGHTS_M[:, None] + radius * np.tan(ELEVATIONS_RAD)[:, None]
    columns = [radius * np.cos(azimuth), radius * np.sin(azimuth), z, np.full_like(z, frame / 10)]
    return np.stack(columns, -1).reshape(-1, 4).astype("<f4")


def record(time_s):
    latitude = 49 + np.degrees(SPEED_M_S * time_s / 6378137)
    return f"{latitude:.13f} 8.4 110 0 0 {np.pi / 2}" + " 0" * 24 + "\n"


def stamps(offset_s):
    return "".join(f"2011-09-26 13:04:{30 + frame * PERIOD_S + offset_s:012.9f}\n" for frame in range(FRAMES))


def van_in_scan_m(frame):
    """Where a head that turns clockwise, and faces forward at the stamp, finds the van's foot."""
    x_m = 15.0
    for _ in range(5):
        x_m = 15 - SPEED_M_S * PERIOD_S * (frame - np.arctan2(15, x_m) / (2 * np.pi))
    return x_m, 15.0, -1.73


def sensor_files(images, scans, digits, mode="RGB"):
    for frame in range(FRAMES):
        for folder in images:
            Image.new("RGB", (32, 16), (frame, 100, 200)).convert(mode).save(put(folder / f"{frame:0{digits}d}.png"))
        scan(frame).tofile(put(scans / f"{frame:0{digits}d}.bin"))


def write_raw(root, number=1, cameras=(2, 3)):
    day = root / "2011_09_26"
    drive = day / f"2011_09_26_drive_{number:04d}_sync"
    for name, matrix in (("velo_to_cam", VELO_TO_CAM), ("imu_to_velo", IMU_TO_VELO)):
        rigid = f"R: {words(matrix[:, :3])}\nT: {words(matrix[:, 3])}\n"
        put(day / f"calib_{name}.txt", "calib_time: 15-Mar-2012 11:37:16\n" + rigid)
    blocks = (
        f"S_rect_0{i}: 32 16\nR_rect_0{i}: {words(np.eye(3))}\nP_rect_0{i}: {words(matrix)}\n"
        for i, matrix in enumerate(PROJECTIONS)
    )
    put(day / "calib_cam_to_cam.txt", "".join(blocks))
    mode = "RGB" if 2 in cameras else "L"
    sensor_files([drive / f"image_0{i}/data" for i in cameras], drive / "velodyne_points/data", 10, mode)
    for i in cameras:
        put(drive / f"image_0{i}/timestamps.txt", stamps(0.01))
    for suffix, offset_s in (("", 0), ("_start", -PERIOD_S / 2), ("_end", PERIOD_S / 2)):
        put(drive / f"velodyne_points/timestamps{suffix}.txt", stamps(offset_s))
    put(drive / "oxts/timestamps.txt", stamps(0.02))
    for frame in range(FRAMES):
        put(drive / f"oxts/data/{frame:010d}.txt", record(frame * PERIOD_S + 0.02))
    item = "<item><tx>{}</tx><ty>{}</ty><tz>{}</tz><rx>0</rx><ry>0</ry><rz>0.5</rz></item>\n"
    poses = "".join(item.format(*van_in_scan_m(frame)) for frame in range(1, FRAMES + 3))
    van = f"<objectType>Van</objectType><h>2</h><w>1.8</w><l>5</l><first_frame>1</first_frame><poses>{poses}</poses>"
    xml = f"<boost_serialization><tracklets><item>{van}</item></tracklets></boost_serialization>\n"
    put(drive / "tracklet_labels.xml", '<?xml version="1.0" encoding="UTF-8"?>\n' + xml)
    return drive


def write_tracking(root, sequence="0007", keys=("R_rect", "Tr_velo_cam", "Tr_imu_velo"), split="training"):
    folder = root / split
    sensor_files([folder / "image_02" / sequence], folder / "velodyne" / sequence, 6)
    matrices = zip(
        ("P0:", "P1:", "P2:", "P3:", *keys), (*PROJECTIONS, np.eye(3), VELO_TO_CAM, IMU_TO_VELO), strict=True
    )
    put(folder / f"calib/{sequence}.txt", "".join(f"{key} {words(matrix)}  \n" for key, matrix in matrices))
    put(folder / f"oxts/{sequence}.txt", "".join(record(frame / 10) for frame in range(FRAMES)))
    labels = "0 -1 DontCare -1 -1 -10 1 2 3 4 -1000 -1000 -1000 -10 -1 -1 -1\n"
    labels += "".join(f"{n} 4 Car 0 0 0 1 2 3 4 1.5 1.8 4.2 0 1.65 {20 - n} -1.0\n" for n in (0, 1, 4))
    if split == "training":
        put(folder / f"label_02/{sequence}.txt", labels)
    return folder
