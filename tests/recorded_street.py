"""The demo street as a car's own drivers would record it. It uses none of the readers' code."""

import numpy as np
from round_trip import street
from scipy.spatial.transform import Rotation

START_NS = 1_700_000_000_123_456_789
UTM_M = np.array([456_789.0, 5_432_100.0, 113.0])


def stamp_ns(time_s):
    return START_NS + round(time_s * 1e9)


def matrix(position_m=(0, 0, 0), yaw_deg=0.0):
    result = np.eye(4)
    result[:3, :3], result[:3, 3] = Rotation.from_euler("z", yaw_deg, degrees=True).as_matrix(), position_m
    return result


def position_and_xyzw(a_from_b):
    return [*a_from_b[:3, 3].tolist(), *Rotation.from_matrix(a_from_b[:3, :3]).as_quat().tolist()]


def body_poses(ego_from_body):
    """Stamps and poses in a world with large coordinates."""
    ego = street().ego
    return list(zip(map(stamp_ns, ego.times_s), matrix(UTM_M) @ ego.world_from_body @ ego_from_body, strict=True))


def opencv_intrinsics(camera):
    return [camera.fx_px, camera.fy_px, camera.cx_px - 0.5, camera.cy_px - 0.5]


def records(**columns):
    result = np.zeros(len(columns["x"]), [(name, values.dtype) for name, values in columns.items()])
    for name, values in columns.items():
        result[name] = values
    return result


def velodyne(capture):
    """Stamped at the end, in firing order, with seconds before the stamp and ring 0 lowest."""
    scan = capture.load()
    x, y, z = scan.points_m.T
    time, ring = scan.offsets_s - np.float32(0.05), (31 - scan.beam).astype("u2")
    points = records(x=x, y=y, z=z, intensity=scan.intensity * 255, ring=ring, time=time)
    return stamp_ns(capture.time_s + 0.05), points[np.argsort(time, kind="stable")]


def ouster(capture):
    """Stamped at the start, in a frame that faces backwards, as a grid with zeros for misses and nanoseconds."""
    scan = capture.load()
    kinds = [("x", "f4"), ("y", "f4"), ("z", "f4"), ("intensity", "f4"), ("t", "u4"), ("reflectivity", "u2")]
    grid = np.zeros((32, 1024), [*kinds, ("ring", "u2")])
    grid["t"], grid["ring"] = (np.arange(1024) + 0.5) * 1e8 / 1024, np.arange(32)[:, None]
    cells = scan.beam, ((scan.offsets_s / 0.1 + 0.5) * 1024).astype(int)
    grid["x"][cells], grid["y"][cells], grid["z"][cells] = (scan.points_m * (-1, -1, 1)).T
    grid["intensity"][cells], grid["reflectivity"][cells] = 4000 / (1 + scan.beam), np.rint(scan.intensity * 255)
    return stamp_ns(capture.time_s - 0.05), grid


def hesai(capture):
    """Stamped at the start, with seconds since 1970 and a NaN for a miss."""
    scan = capture.load()
    x, y, z = scan.points_m.T
    seconds = stamp_ns(capture.time_s) / 1e9 + scan.offsets_s.astype(float)
    points = records(x=x, y=y, z=z, intensity=scan.intensity * 255, timestamp=seconds, ring=scan.beam.astype("u2"))
    miss = points[:1].copy()
    miss["x"] = np.nan
    return stamp_ns(capture.time_s - 0.05), np.concatenate([miss, points])


def box_lines():
    """As a tracker that works in the ego's frame would write them."""
    log, lines = street(), ["frame,track,label,x_m,y_m,z_m,length_m,width_m,height_m,qx,qy,qz,qw"]
    for track in log.tracks:
        for time_s, world_from_box in zip(track.path.times_s, track.path.world_from_body, strict=True):
            values = position_and_xyzw(np.linalg.inv(log.ego.at(time_s)) @ world_from_box)
            cells = round(time_s * 5), track.name, track.label, *values[:3], *track.size_m, *values[3:]
            lines.append(",".join(map(str, cells)))
    return lines


def assert_is_the_street(log, turned=False, within_m=1e-4):
    """Pixels, rays, times and points in the world."""
    true = street()
    assert list(log.frames) == list(true.frames)
    assert np.allclose(list(log.frames.values()), list(true.frames.values()), atol=2e-4)
    shift = matrix(true.ego.positions_m[0])
    assert np.allclose(shift @ log.ego.at(0.5), true.ego.at(0.5), atol=2e-3 + within_m)
    for camera in true.rig.cameras:
        ours = log.rig.sensors[camera.name]
        assert np.allclose(ours.ego_from_sensor, camera.ego_from_sensor, atol=within_m)
        assert np.allclose(ours.intrinsics, camera.intrinsics)
        assert np.array_equal(log.images[camera.name][5].load(), true.images[camera.name][5].load())
    (lidar,), (captures,), expected = log.rig.lidars, log.scans.values(), true.scans["lidar"][5].load()
    scan, sent = captures[5].load(), true.rig.lidars[0]
    assert (lidar.beams, lidar.columns, lidar.clockwise) == (32, 1024, True)
    assert np.allclose(lidar.elevations_rad, sent.elevations_rad, atol=2e-4) and abs(lidar.period_s - 0.1) < 1e-3
    assert abs(np.exp(1j * lidar.start_azimuth_rad) - (1 if turned else -1)) < 0.01
    assert np.allclose(lidar.ego_from_sensor, sent.ego_from_sensor @ matrix(yaw_deg=180 * turned), atol=within_m)
    order = np.lexsort((scan.offsets_s, scan.beam))
    assert np.array_equal(scan.beam[order], expected.beam)
    assert np.allclose(scan.points_m[order] * ((-1, -1, 1) if turned else 1), expected.points_m, atol=1e-4)
    assert np.allclose(scan.offsets_s[order], expected.offsets_s, atol=2e-4)
    assert np.allclose(scan.intensity[order], expected.intensity, atol=0.003)
