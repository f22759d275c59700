"""The demo street in the layouts of four data sets, written from their definitions with none of the readers' code.

Each `*_street` is the log that the data set's own car would have recorded, and `write_*` stores it.
"""

import json
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
from kitti_by_hand import put, words
from PIL import Image
from round_trip import street
from scipy.spatial.transform import Rotation

from drivesim.demo.log import demo_street
from drivesim.logs.log import Capture

inv = np.linalg.inv


def matrix(rotation, translation=(0, 0, 0)):
    return np.block([[rotation.as_matrix(), np.reshape(translation, (3, 1))], [np.eye(4)[3]]])


def turn(degrees, translation=(0, 0, 0), axis="z"):
    return matrix(Rotation.from_euler(axis, degrees, degrees=True), translation)


def wxyz(pose):
    return np.roll(Rotation.from_matrix(pose[:3, :3]).as_quat(), 1).tolist()


def moved(poses, points):
    return (poses[..., :3, :3] @ points[..., None])[..., 0] + poses[..., :3, 3]


def in_world(log, name, capture, ego_at=None):
    scan = capture.load()
    offsets_s, which = np.unique(scan.offsets_s, return_inverse=True)
    poses = (ego_at or log.ego.at)(capture.time_s + offsets_s.astype(float)) @ log.rig.sensors[name].ego_from_sensor
    return moved(poses[which], scan.points_m)


def swept_box(log, track, time_s):
    """Where the first LiDAR's head finds a box."""
    lidar = log.rig.lidars[0]
    x_m, y_m = (inv(log.ego.at(time_s) @ lidar.ego_from_sensor) @ track.path.at(time_s))[:2, 3]
    turns = (lidar.start_azimuth_rad - np.arctan2(y_m, x_m)) / (2 * np.pi) % 1
    return track.path.at(time_s + (turns - 0.5) * lidar.period_s)


def save_jpeg(capture, path):
    Image.fromarray(capture.load()).save(put(path), "JPEG", quality=100, subsampling=0)


def opencv(camera):
    return {"fx": camera.fx_px, "fy": camera.fy_px, "cx": camera.cx_px - 0.5, "cy": camera.cy_px - 0.5}


def with_lidars(log, **changes):
    """By name, how each differs from the demo's own."""
    truth, scans = demo_street(frames=len(log.frames)), {}
    lidars = tuple(replace(log.rig.lidars[0], name=name, **fields) for name, fields in changes.items())
    for lidar in lidars:
        sweeps = {k: truth.sweep(lidar, truth.ego, time_s).scan(lidar) for k, time_s in log.frames.items()}
        scans[lidar.name] = tuple(Capture(k, log.frames[k], lambda scan=scan: scan) for k, scan in sweeps.items())
    return replace(log, rig=replace(log.rig, lidars=lidars), scans=scans)


@cache
def nuscenes_street():
    return with_lidars(street(), LIDAR_TOP={"period_s": 0.05, "start_azimuth_rad": np.pi / 2, "columns": 512})


def write_nuscenes(root, log, version="v1.0-mini", keyframes=(0, 2, 5, 7)):
    """The map is flat, sweeps are compensated to their end and keep their misses, and only keyframes have boxes."""
    names = "sensor calibrated_sensor ego_pose sample sample_data sample_annotation instance"
    tables, lidar = {name: [] for name in names.split()}, log.rig.lidars[0]
    map_from_world, lag_s = turn(130, (411, 1181, 0)), lidar.period_s / 2

    def flat(times_s):
        poses = map_from_world @ log.ego.at(times_s)
        poses[..., 2, 3] = 0
        return poses

    def placed(token, pose):
        return {"token": token, "translation": pose[:3, 3].tolist(), "rotation": wxyz(pose)}

    def stamp(time_s):
        return 1532402927647951 + round(time_s * 1e6)

    for name, sensor in log.rig.sensors.items():
        is_lidar, channel = sensor is lidar, name if sensor is lidar else f"CAM_{name.upper()}"
        mount, lens = sensor.ego_from_sensor @ turn(-90 * is_lidar), None if is_lidar else opencv(sensor)
        lens = [[lens["fx"], 0, lens["cx"]], [0, lens["fy"], lens["cy"]], [0, 0, 1]] if lens else []
        tables["sensor"].append({"token": name, "channel": channel, "modality": "lidar" if is_lidar else "camera"})
        tables["calibrated_sensor"].append(placed(f"c{name}", mount) | {"sensor_token": name, "camera_intrinsic": lens})
        for capture in {**log.images, **log.scans}[name]:
            time_s, token, key = capture.time_s + lag_s * is_lidar, f"{name}{capture.frame}", capture.frame in keyframes
            file = f"{'samples' if key else 'sweeps'}/{channel}/n0+0800__{stamp(time_s)}"
            file += ".pcd.bin" if is_lidar else ".jpg"
            tables["ego_pose"].append(placed(token, flat(time_s)) | {"timestamp": stamp(time_s)})
            row = {"token": token, "ego_pose_token": token, "calibrated_sensor_token": f"c{name}", "filename": file}
            row |= {"sample_token": f"s{min(k for k in keyframes if k >= capture.frame)}", "is_key_frame": key}
            size = {"width": 0, "height": 0} if is_lidar else {"width": sensor.width_px, "height": sensor.height_px}
            tables["sample_data"].append(row | size | {"timestamp": stamp(time_s)})
            if not is_lidar:
                save_jpeg(capture, root / file)
                continue
            scan, rows = capture.load(), np.zeros((lidar.columns, 32, 5))
            rows[..., :3] = (flat(capture.time_s + lidar.column_offsets_s) @ mount)[:, None, :3, 3]
            column = np.searchsorted(lidar.column_offsets_s, scan.offsets_s - 1e-6)
            rows[column, 31 - scan.beam, :4] = np.c_[in_world(log, name, capture, flat), (scan.intensity * 255).round()]
            rows[..., :3], rows[..., 4] = moved(inv(flat(time_s) @ mount), rows[..., :3]), np.arange(32)
            rows.astype("<f4").tofile(put(root / file))
    for frame in keyframes:
        end_s = log.frames[frame] + lag_s
        tables["sample"].append({"token": f"s{frame}", "timestamp": stamp(end_s), "scene_token": "scene"})
        for track in filter(lambda track: track.present(log.frames[frame]), log.tracks):
            box = flat(end_s) @ inv(log.ego.at(end_s)) @ swept_box(log, track, log.frames[frame])
            row = {
                "sample_token": f"s{frame}",
                "instance_token": track.name,
                "size": [track.size_m[k] for k in (1, 0, 2)],
            }
            tables["sample_annotation"].append(placed(f"{track.name}@{frame}", box) | row)
    kinds = {"pedestrian": "human.pedestrian.adult", "cyclist": "vehicle.bicycle", "van": "vehicle.car"}
    tables["instance"] = [{"token": track.name, "category_token": track.label} for track in log.tracks]
    tables["category"] = [{"token": t.label, "name": kinds.get(t.label, f"vehicle.{t.label}")} for t in log.tracks]
    tables["scene"] = [{"token": "scene", "name": "scene-0007", "first_sample_token": "s0"}]
    for name, rows in tables.items():
        put(root / version / f"{name}.json", json.dumps(rows, indent=0))
    return root


@cache
def av2_street():
    down = {"ego_from_sensor": turn(180, (1.1, 0, 1.78), "x") @ turn(10), "clockwise": False, "start_azimuth_rad": 0.0}
    return with_lidars(street(), up_lidar={"columns": 512}, down_lidar=down | {"columns": 512})


def write_av2(root, log):
    """The origin is on the axle, and both heads' points are half floats there, compensated to the sweep's start."""
    folder, axle, city = root / "val/0a1b2c3d-4e5f", turn(0, (0, 0, 0.36)), turn(-70, (5200, 2400, 70))

    def stamp(time_s):
        return 315966265259836001 + round(time_s * 1e9)

    def placed(pose):
        return dict(zip(["qw", "qx", "qy", "qz", "tx_m", "ty_m", "tz_m"], [*wxyz(pose), *pose[:3, 3]], strict=True))

    def save(name, rows):
        pd.DataFrame(rows).to_feather(put(folder / f"{name}.feather"))

    poses = [{"timestamp_ns": stamp(t), **placed(city @ log.ego.at(t) @ axle)} for t in np.arange(-20, 160) / 100]
    twin = poses[30] | {"timestamp_ns": poses[30]["timestamp_ns"] + 1, "tx_m": poses[30]["tx_m"] + 1e-4}
    save("city_SE3_egovehicle", [*poses[:31], twin, *poses[31:]])
    names = {name: name if name in log.scans else f"ring_{name}" for name in log.rig.sensors}
    mounts = [{"sensor_name": names[n], **placed(inv(axle) @ s.ego_from_sensor)} for n, s in log.rig.sensors.items()]
    save("calibration/egovehicle_SE3_sensor", mounts)
    lenses = [
        {"sensor_name": names[c.name], "k1": -0.24, "k2": -0.2, "k3": 0.3, "height_px": c.height_px}
        | {f"{key}_px": value for key, value in (opencv(c) | {"width": c.width_px}).items()}
        for c in log.rig.cameras
    ]
    save("calibration/intrinsics", lenses)
    for name, found in log.images.items():
        for capture in found:
            for time_s in (capture.time_s, capture.time_s + 0.05):  # at 20 Hz; the second is of no frame
                save_jpeg(capture, folder / f"sensors/cameras/{names[name]}/{stamp(time_s)}.jpg")
    boxes, kinds = [], {"pedestrian": "PEDESTRIAN", "cyclist": "BICYCLIST", "truck": "BOX_TRUCK", "bus": "BUS"}
    for frame, time_s in log.frames.items():
        from_world, parts = inv(log.ego.at(time_s - 0.05) @ axle), []
        for head, (name, found) in enumerate(log.scans.items()):
            scan, points_m = found[frame].load(), moved(from_world, in_world(log, name, found[frame]))
            part = dict(zip("xyz", points_m.T.astype(np.float16), strict=True))
            part["intensity"] = (scan.intensity * 255).round().astype(np.uint8)
            part["laser_number"] = (scan.beam * 11 % 32 + 32 * head).astype(np.uint8)
            parts.append(pd.DataFrame(part | {"offset_ns": ((scan.offsets_s + 0.05) * 1e9).astype(np.int32)}))
        save(f"sensors/lidar/{stamp(time_s - 0.05)}", pd.concat(parts, ignore_index=True))
        for track in filter(lambda track: track.present(time_s), log.tracks):
            box = {"timestamp_ns": stamp(time_s - 0.05), "track_uuid": track.name}
            box |= dict(zip(["length_m", "width_m", "height_m"], track.size_m, strict=True))
            boxes.append(
                box
                | {"category": kinds.get(track.label, "REGULAR_VEHICLE")}
                | placed(from_world @ track.path.at(time_s))
            )
    save("annotations", boxes)
    corners = moved(city, np.array([[-20.0, -5, 0], [60, -5, 0], [60, 5, 0], [-20, 5, 0]]))
    area = {"id": 7, "area_boundary": [dict(zip("xyz", corner, strict=True)) for corner in corners]}
    put(folder / "map/log_map_archive_0a1b____PIT_city_1.json", json.dumps({"drivable_areas": {"7": area}}))
    return folder


@cache
def pandaset_street():
    log = street(readout_s=0.03)
    front_from_pandar = matrix(
        Rotation.from_quat([0.003058, 0.711472, -0.702521, 0.016213]), (0.00026, -0.03908, -0.04401)
    )
    mount = log.rig.cameras[0].ego_from_sensor @ front_from_pandar @ turn(-90)
    return with_lidars(log, pandar64={"ego_from_sensor": mount, "origins_m": np.zeros((32, 2)), "columns": 512})


def write_pandaset(root, log, drift=None):
    """Points are in the world, with no beams. The LiDAR's own poses are off by `drift`. Movers have two boxes."""
    folder, world, start_s = root / "042", turn(44, (3, -2, 0.4)), 1557539924.449972

    def save_poses(place, poses, times_s):
        rows = [(zip("xyz", p[:3, 3], strict=True), zip("wxyz", wxyz(p), strict=True)) for p in world @ poses]
        put(place / "poses.json", json.dumps([{"position": dict(p), "heading": dict(q)} for p, q in rows]))
        put(place / "timestamps.json", json.dumps([start_s + time_s for time_s in times_s]))

    times_s = np.array(list(log.frames.values()))
    for camera in log.rig.cameras:
        place = folder / f"camera/{camera.name}_camera"
        save_poses(place, log.ego.at(times_s) @ camera.ego_from_sensor, times_s)
        put(place / "intrinsics.json", json.dumps(opencv(camera)))
        for capture in log.images[camera.name]:
            save_jpeg(capture, place / f"{capture.frame:02d}.jpg")
    listed = log.ego.at(times_s + 0.05) @ turn(-90, (0, 0, 0.2)) @ (np.eye(4) if drift is None else drift)
    save_poses(folder / "lidar", listed, times_s + 0.05)
    kinds = {"pedestrian": "Pedestrian", "cyclist": "Bicycle", "truck": "Medium-sized Truck", "bus": "Bus"}
    for capture in log.scans["pandar64"]:
        scan, rows = capture.load(), []
        points = pd.DataFrame(moved(world, in_world(log, "pandar64", capture)), columns=list("xyz"))
        times = start_s + capture.time_s + scan.offsets_s.astype(float)
        points = points.assign(i=(scan.intensity * 255.0).round().astype(float), t=times, d=0).sort_values("t")
        points.to_pickle(
            put(folder / f"lidar/{capture.frame:02d}.pkl.gz"), compression={"method": "gzip", "compresslevel": 1}
        )
        for track in filter(lambda track: track.present(capture.time_s), log.tracks):
            moving = np.linalg.norm(track.path.velocity_m_s(capture.time_s)) > 1
            for sensor in (0, 1) if moving else (-1,):
                box = world @ swept_box(log, track, capture.time_s + 0.05 * (sensor == 1))
                row = {"uuid": track.name + "'" * (sensor == 1), "label": kinds.get(track.label, "Car")}
                row["yaw"] = np.arctan2(box[1, 0], box[0, 0]) - np.pi / 2
                row |= {f"position.{axis}": box[k, 3] for k, axis in enumerate("xyz")}
                row |= {f"dimensions.{axis}": track.size_m[k] for k, axis in enumerate("yxz")}
                sibling = track.name + "'" * (sensor == 0) if moving else None
                rows.append(
                    row | {"stationary": not moving, "cuboids.sensor_id": sensor, "cuboids.sibling_id": sibling}
                )
        pd.DataFrame(rows).to_pickle(put(folder / f"annotations/cuboids/{capture.frame:02d}.pkl.gz"))
    return folder


@cache
def odometry_street():
    """With two cameras and no boxes, and a scanner where KITTI has it."""
    log = with_lidars(street(), velodyne={"ego_from_sensor": turn(0, (0.76, 0, 1.73)), "columns": 512})
    images = {name: log.images[name] for name in ("front", "front_right")}
    return replace(log, rig=log.rig.select([*images, "velodyne"]), images=images, tracks=None)


def write_odometry(root, log):
    """Scans are compensated to their middle, ring by ring. Poses are camera 0's, from its first."""
    folder, zero = root / "dataset/sequences/04", log.rig.cameras[0].ego_from_sensor @ turn(0, (0.06, 0, 0))
    mount, lines = log.rig.lidars[0].ego_from_sensor, []
    for number, camera in enumerate(log.rig.cameras * 2):
        fx, fy, cx, cy = opencv(camera).values()
        projection = np.array([[fx, 0, cx, 0], [0, fy, cy, 0], [0, 0, 1, 0]]) @ inv(camera.ego_from_sensor) @ zero
        lines.append(f"P{number}: {words(projection)}\n")
        for capture in log.images[camera.name] if number > 1 else ():
            Image.fromarray(capture.load()).save(put(folder / f"image_{number}/{capture.frame:06d}.png"))
    put(folder / "calib.txt", "".join(lines) + f"Tr: {words((inv(zero) @ mount)[:3])}\n")
    put(folder / "times.txt", "".join(f"{time_s:e}\n" for time_s in log.frames.values()))
    poses = log.ego.at(np.array(list(log.frames.values()))) @ zero
    put(root / "dataset/poses/04.txt", "".join(f"{words((inv(poses[0]) @ pose)[:3])}\n" for pose in poses))
    for capture in log.scans["velodyne"]:
        scan = capture.load()
        points_m = moved(inv(log.ego.at(capture.time_s) @ mount), in_world(log, "velodyne", capture))
        order = np.lexsort((np.arctan2(scan.points_m[:, 1], scan.points_m[:, 0]) % (2 * np.pi), scan.beam))
        np.c_[points_m, scan.intensity][order].astype("<f4").tofile(put(folder / f"velodyne/{capture.frame:06d}.bin"))
    return folder
