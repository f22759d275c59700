"""A road with upright boards for actors, so that labels have closed forms."""

from dataclasses import replace

import numpy as np
from worlds_by_hand import RIG, actor, arc, lattice, node, scene

from drivesim.geometry.poses import pose
from drivesim.sensors.camera import Camera

AHEAD = pose([[0, 0, 1], [-1, 0, 0], [0, -1, 0]], (0, 0, 1.5))
CAMERA = Camera("front", AHEAD, 161, 97, 100.0, 100.0, 80.0, 48.0)
LIDAR = replace(RIG.lidars[0], columns=512)
STREET_RIG = replace(RIG, cameras=(CAMERA,), lidars=(LIDAR,))


def board(width_m, height_m, at_m=(0, 0, 0), shade=0.9):
    """It faces along x."""
    across_m, up_m = (np.arange(0.04 - side_m / 2, side_m / 2, 0.04) for side_m in (width_m - 0.02, height_m - 0.02))
    return node(lattice(0, across_m, up_m) + at_m, (0.005, 0.03, 0.03), shade=shade)


def walker(name, x_m, y_m, speed_m_s=0.0, yaw_rad=0.0, label="car"):
    """A board of 2 x 1.2 m whose middle is 1.5 m up, in a box that reaches down to the road."""
    path = arc(speed_m_s, start_m=(x_m, y_m, 1.1), yaw_rad=yaw_rad)
    made = actor(name, path, (1.0, 2.1, 2.2), body=board(2, 1.2, (0, 0, 0.4)))
    return replace(made, track=replace(made.track, label=label))


def road():
    flat = node(lattice(np.arange(-10, 50, 0.2), np.arange(-12, 12, 0.2), 0), (0.14, 0.14, 0.005), shade=0.3)
    return replace(flat, visual=replace(flat.visual, setback_m=1.0))


def street(*actors, ego=None, rig=STREET_RIG, **parts):
    return scene(ego or arc(0), ground=road(), actors=actors, rig=rig, **parts)
