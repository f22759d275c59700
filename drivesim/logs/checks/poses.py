"""Motion that no car makes, and mounts and boxes that suggest a mistaken convention."""

from collections.abc import Iterator

import numpy as np

from drivesim.geometry.boxes import VEHICLES
from drivesim.geometry.poses import vector_from_rotation
from drivesim.geometry.trajectory import Trajectory
from drivesim.logs.log import Log

_FASTEST_M_S = 90.0
_JUMP_M, _HARDEST_M_S2 = 0.4, 10.0
_JUMP_RAD, _HARDEST_RAD_S2 = np.radians(4), 2.0
_MOVING_M_S = 2.0
_ASKEW_RAD, _TILTED_RAD = np.radians(20), np.radians(30)
_FURTHEST_MOUNT_M = 25.0


def _slip_rad(path: Trajectory) -> np.ndarray:
    """The angle between the body's x axis and the way it goes, at those times when it moves."""
    velocities_m_s = path.velocity_m_s(path.times_s)
    speeds_m_s = np.linalg.norm(velocities_m_s, axis=1)
    moving = speeds_m_s > _MOVING_M_S
    along_m_s = (velocities_m_s * path.world_from_body[:, :3, 0]).sum(1)
    return np.arccos((along_m_s[moving] / speeds_m_s[moving]).clip(-1, 1))


def _jumps(frames: list[int], path: Trajectory) -> Iterator[str]:
    """Steps that differ from the one before by more than tyres allow."""
    rotations, steps_s = path.world_from_body[:, :3, :3], np.diff(path.times_s)
    moves_m, turns_rad = np.diff(path.positions_m, axis=0), vector_from_rotation(rotations[:-1].mT @ rotations[1:])
    for steps, least, hardest, text in (
        (moves_m, _JUMP_M, _HARDEST_M_S2, "{:.1f} m".format),
        (turns_rad, _JUMP_RAD, _HARDEST_RAD_S2, lambda angle_rad: f"{np.degrees(angle_rad):.0f} degrees"),
    ):
        before_s, after_s = steps_s[:-1], steps_s[1:]
        sizes = np.linalg.norm(np.diff(steps / steps_s[:, None], axis=0), axis=1) * np.minimum(before_s, after_s)
        sudden = np.flatnonzero(sizes > least + hardest * before_s * after_s)
        if sudden.size:
            yield f"the ego's pose jumps by {text(sizes[sudden[0]])} after frame {frames[sudden[0] + 1]}"


def check_ego(log: Log) -> Iterator[str]:
    times_s, first = np.unique(list(log.frames.values()), return_index=True)
    path = Trajectory(times_s, log.ego.at(times_s))
    speed_m_s = np.median(np.linalg.norm(path.velocity_m_s(times_s), axis=1))
    if speed_m_s > _FASTEST_M_S:
        yield f"the ego moves at {speed_m_s:.0f} m/s; are the poses in metres and the times in seconds?"
    else:
        yield from _jumps(np.take(list(log.frames), first).tolist(), path)
    if (tilt_rad := np.arccos(np.median(path.world_from_body[:, 2, 2]).clip(-1, 1))) > _TILTED_RAD:
        yield f"the ego leans {np.degrees(tilt_rad):.0f} degrees; is z up, and are quaternions in the right order?"
    elif len(slips_rad := _slip_rad(path)) > 2 and (slip_rad := np.median(slips_rad)) > _ASKEW_RAD:
        yield (
            f"the ego moves at {np.degrees(slip_rad):.0f} degrees to its own x axis; unless it reverses, "
            "the poses have other axes or are inverted"
        )


def check_cameras(log: Log) -> Iterator[str]:
    for name, sensor in log.rig.sensors.items():
        if (away_m := np.linalg.norm(sensor.ego_from_sensor[:3, 3])) > _FURTHEST_MOUNT_M:
            yield f"{name} is mounted {away_m:.0f} m from the rear axle; is its calibration in metres?"
    for camera in log.rig.cameras:
        right, down, ahead = camera.ego_from_sensor[2, :3]  # how far each of its axes points up
        if ahead > np.sin(2 * _TILTED_RAD):
            yield f"{camera.name} looks at the sky; are its axes x right, y down and z forward?"
        elif ahead > -np.sin(2 * _TILTED_RAD) and -down < abs(right):
            yield f"{camera.name} is on its side or upside down; are its axes x right, y down and z forward?"
        off_centre = np.divide((camera.cx_px, camera.cy_px), (camera.width_px, camera.height_px)) - 0.5
        if (abs(off_centre) > (0.2, 0.4)).any():  # a cropped sky or bonnet moves the centre up or down
            yield (
                f"{camera.name} has its principal point at ({camera.cx_px:.0f}, {camera.cy_px:.0f}) of "
                f"{camera.width_px} x {camera.height_px} pixels; is the calibration for another image size?"
            )


def check_tracks(log: Log) -> Iterator[str]:
    vehicles = [track for track in log.tracks or () if track.label in VEHICLES]
    if (wide := sum(track.size_m[1] > track.size_m[0] for track in vehicles)) > len(vehicles) / 2:
        yield f"{wide} of {len(vehicles)} vehicles' boxes are wider than long; are length and width swapped?"
    paths = [track.path for track in vehicles]  # a parked box that only jitters now and then does not count
    slips_rad = [np.median(own) for path in paths if len(own := _slip_rad(path)) > max(len(path.times_s) / 2, 2)]
    if (sideways := sum(np.sin(slips_rad) > np.sqrt(0.5))) > len(slips_rad) / 2:
        yield f"{sideways} of {len(slips_rad)} moving vehicles' boxes go sideways; are their headings right?"
