"""LiDAR odometry against a log's own poses, and against those that reconstruction refined from them.

python benchmarks/odometry.py LOG [--scene SCENE] [--every N]
"""

import argparse
import time

import numpy as np

import drivesim
from drivesim.geometry.poses import invert, transform, vector_from_rotation
from drivesim.logs.odometry import Sweep, lidar_odometry

parser = argparse.ArgumentParser()
parser.add_argument("log")
parser.add_argument("--scene", help="reconstructed from the log")
parser.add_argument("--every", type=int, default=1, help="use only every Nth sweep")
options = parser.parse_args()

log = drivesim.open_log(options.log)
lidar = log.rig.lidars[0]
captures, sweeps = log.scans[lidar.name][:: options.every], []
for capture in captures:
    scan = capture.load()
    off_the_car = np.linalg.norm(scan.points_m, axis=1) > 3
    sweeps.append(Sweep(transform(lidar.ego_from_sensor, scan.points_m), scan.offsets_s).take(off_the_car))
times_s, started_s = np.array([capture.time_s for capture in captures]), time.process_time()
found, loose = lidar_odometry(times_s, sweeps.__getitem__)
each_ms = 1000 * (time.process_time() - started_s) / len(sweeps)
driven_m = np.linalg.norm(np.diff(found.positions_m, axis=0), axis=1).sum()
print(f"{log.name}: {len(sweeps)} sweeps over {driven_m:.1f} m, {each_ms:.0f} ms of CPU each, {len(loose)} loose")

paths = {"logged": log.ego} | ({"aligned": drivesim.Scene.load(options.scene).recording.ego} if options.scene else {})
for name, path in paths.items():
    ours, theirs = found.world_from_body, invert(path.at(times_s[0])) @ path.at(times_s)
    steps = invert(invert(theirs[:-1]) @ theirs[1:]) @ (invert(ours[:-1]) @ ours[1:])
    step_cm = 100 * np.median(np.linalg.norm(steps[:, :3, 3], axis=1))
    step_deg = np.degrees(np.median(np.linalg.norm(vector_from_rotation(steps[:, :3, :3]), axis=1)))
    end_m = np.linalg.norm((ours[-1] - theirs[-1])[:3, 3])
    print(f"  {name}: the median step differs by {step_cm:.1f} cm and {step_deg:.3f} degrees, the end by {end_m:.2f} m")
