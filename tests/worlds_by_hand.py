"""Scenes whose every Gaussian and motion is known."""

import numpy as np

from drivesim.demo.log import demo_rig
from drivesim.geometry.boxes import Track
from drivesim.geometry.ground import HeightField
from drivesim.geometry.poses import pose, rotation_from_euler
from drivesim.geometry.trajectory import Trajectory
from drivesim.scene import gaussians as column
from drivesim.scene.gaussians import Gaussians
from drivesim.scene.graph import Actor, Node, Recording, Scene, Sky

RIG = demo_rig((48, 24))
FLAT = HeightField((0.0, 0.0), 1.0, np.zeros((2, 2)))


def node(means_m=(), scales_m=0.1, quaternions=(1, 0, 0, 0), opacity=5.0, shade=0.5):
    """The same shapes for camera and LiDAR."""
    means_m = np.reshape(means_m, (-1, 3))
    rows = np.zeros((len(means_m), column.VISUAL_COLUMNS))
    rows[:, column.MEAN], rows[:, column.LOG_SCALE], rows[:, column.QUATERNION] = means_m, np.log(scales_m), quaternions
    rows[:, column.OPACITY], rows[:, column.COLOUR] = opacity, shade
    lidar = rows[:, : column.LIDAR_COLUMNS].copy()
    lidar[:, column.ECHO], lidar[:, column.SLOPES] = 8, 0
    return Node(Gaussians.from_rows(rows), Gaussians.from_rows(lidar))


def lattice(x_m, y_m, z_m):
    return np.stack(np.meshgrid(x_m, y_m, z_m, indexing="ij"), -1).reshape(-1, 3)


def arc(speed_m_s, seconds=4.0, start_m=(0, 0, 0), yaw_rad=0.0, turn_rad_s=0.0, from_s=0.0):
    """Level, at a steady speed and turn, with a pose every 0.1 s."""
    elapsed_s = np.arange(round(seconds * 10) + 1) / 10
    half_rad = turn_rad_s * elapsed_s / 2
    moves_m = speed_m_s * elapsed_s * np.sinc(half_rad / np.pi) * np.exp(1j * (yaw_rad + half_rad))
    positions_m = np.column_stack([moves_m.real, moves_m.imag, 0 * elapsed_s]) + start_m
    return Trajectory(from_s + elapsed_s, pose(rotation_from_euler(0, 0, yaw_rad + 2 * half_rad), positions_m))


def actor(name, path, size_m=(4.0, 1.8, 1.5), parked=False, body=None):
    return Actor(Track(name, "car", size_m, path), body or node([0, 0, 0], np.divide(size_m, 4), shade=0.9), parked)


def scene(ego=None, *, static=None, ground=None, actors=(), terrain=FLAT, rig=RIG, sky=None, drivable=()):
    ego = ego or arc(10)
    frames = dict(enumerate(ego.times_s.tolist()))
    recording = Recording("by hand", rig, ego, frames, dict.fromkeys(rig.sensors, frames), drivable=drivable)
    sky = Sky((sky or node()).visual, (0.3, 0.5, 0.8))
    return Scene(recording, terrain, sky, ground or node(), static or node(), {a.track.name: a for a in actors})
