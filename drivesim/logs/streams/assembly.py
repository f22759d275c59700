"""From sensors' streams to a Log."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from drivesim.errors import InputError
from drivesim.geometry.trajectory import Trajectory
from drivesim.logs.assembling import absences, spans
from drivesim.logs.log import Capture, IncompleteLog, Log
from drivesim.logs.streams.ego import Poses, estimated_path, logged_path
from drivesim.logs.streams.points import Points
from drivesim.logs.streams.stream import Frames, Stream, usual_step_s
from drivesim.logs.streams.sweeps import Sweeps
from drivesim.logs.streams.tables import Calibration
from drivesim.sensors.rig import Rig

_BEYOND_POSES_S = 0.15


@dataclass(frozen=True, eq=False)
class Recording:
    """Each stream has a capture or more, and a sensor of its name in the rig and in the calibration."""

    path: Path
    name: str
    format: str
    calibration: Calibration
    rig: Rig
    images: dict[str, Stream[np.ndarray]]
    clouds: dict[str, Stream[Points]]
    poses: Poses | None


def to_log(recording: Recording, warnings: list[str]) -> Log:
    """The lead sensor is the first LiDAR, or else the first camera."""
    tables, rig = recording.calibration, recording.rig

    def incomplete(*needs: str) -> IncompleteLog:
        return IncompleteLog(recording.path, recording.name, recording.format, [*warnings, *needs])

    sweeps = {
        lidar.name: Sweeps(lidar, tables.lidars[lidar.name], recording.clouds[lidar.name], warnings)
        for lidar in rig.lidars
        if lidar.name in recording.clouds
    }
    stamps_ns = {name: found.middles_ns for name, found in sweeps.items()}
    stamps_ns |= {name: one.stamps_ns + tables.cameras[name].time_offset_ns for name, one in recording.images.items()}
    if not stamps_ns:
        raise incomplete("it has no images or point clouds that can be used")
    lead = next(iter(stamps_ns))
    start_ns = int(stamps_ns[lead][0])
    times_s = {name: (found - start_ns) / 1e9 for name, found in stamps_ns.items()}
    if recording.poses:
        ego, origin_m = logged_path(recording.poses, tables.body, start_ns, warnings)
    elif sweeps:
        swept_s = (sweeps[lead].middles_ns - start_ns) / 1e9 + sweeps[lead].pose_lead_s
        ego, origin_m = estimated_path(sweeps[lead].mounted.name, swept_s, sweeps[lead].for_odometry, warnings), None
    else:
        raise incomplete("it has no poses, and no point clouds to estimate them from")

    frames = Frames(times_s[lead])
    picked = {name: _picked(name, found_s, frames, lead, ego, warnings) for name, found_s in times_s.items()}
    if not (picked := {name: found for name, found in picked.items() if found}):
        raise incomplete(f"its poses start {ego.times_s[0]:+.3f} s from {lead}; set time_offset_s under [body]")
    heads = {}
    for name in [name for name in sweeps if name in picked]:
        try:
            heads[name] = sweeps[name].head(ego, start_ns)
        except InputError as error:
            warnings.append(f"{error}, so it is left out")
            del picked[name]
    if not picked:
        raise incomplete()
    numbers = sorted(set().union(*picked.values()))
    for name, found in picked.items():
        if missing := set(numbers) - found.keys():
            warnings.append(f"{name} lacks frames {spans(missing)}; its other captures are paired by time")

    images, scans = {}, {}
    for name, found in picked.items():
        shots = [(frame, index, float(times_s[name][index])) for frame, index in found.items()]
        if name in heads:
            scan = partial(sweeps[name].scan, heads[name], ego)
            scans[name] = tuple(Capture(frame, at_s, partial(scan, index, at_s)) for frame, index, at_s in shots)
        else:
            loads = recording.images[name].loads
            images[name] = tuple(Capture(frame, at_s, loads[index]) for frame, index, at_s in shots)
    rig = replace(rig.select(images), lidars=tuple(head.lidar for head in heads.values()))
    stamps_s = {number: frames.time_s(number) for number in numbers}
    warnings += absences(images, scans, None)
    log = Log(recording.name, recording.format, rig, stamps_s, ego, images, scans, None, tuple(warnings))
    return replace(log, start_ns=start_ns, origin_m=origin_m)


def _picked(
    name: str, times_s: np.ndarray, frames: Frames, lead: str, ego: Trajectory, warnings: list[str]
) -> dict[int, int]:
    """By frame, the capture that goes with it, if the poses cover it."""
    if not (nearest := frames.nearest(times_s)):
        warnings.append(
            f"{name} is left out: it starts {times_s[0]:+.3f} s from {lead}, and they do not overlap; "
            "if its clock differs, set its time_offset_s"
        )
    slack_s = max(_BEYOND_POSES_S, min(usual_step_s(ego.times_s), 0.5))
    first_s, last_s = ego.times_s[0] - slack_s, ego.times_s[-1] + slack_s
    covered = {frame: index for frame, index in nearest.items() if first_s <= times_s[index] <= last_s}
    if beyond := nearest.keys() - covered.keys():
        warnings.append(f"{name}: frames {spans(beyond)} are left out, because the poses do not reach them")
    return covered
