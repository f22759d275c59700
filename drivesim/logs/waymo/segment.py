"""How a segment of either format becomes a Log."""

from functools import partial

import numpy as np

from drivesim.geometry.boxes import Track
from drivesim.geometry.poses import pose, rotation_from_euler
from drivesim.geometry.trajectory import Trajectory
from drivesim.logs.assembling import absences, path_through, spans
from drivesim.logs.log import Capture, Log
from drivesim.logs.reading import blame
from drivesim.logs.waymo.cameras import camera_name, read_shot, shot_time_s, to_camera
from drivesim.logs.waymo.lasers import PERIOD_S, SHORT_RANGE, read_sweep, to_lidar
from drivesim.logs.waymo.parts import Segment
from drivesim.logs.waymo.roads import drivable
from drivesim.sensors.camera import Camera
from drivesim.sensors.lidar import Lidar
from drivesim.sensors.rig import Rig, Vehicle
from drivesim.state.frame import Scan

PACIFICA = Vehicle(wheelbase_m=3.09, length_m=5.2, width_m=2.02, height_m=1.78, rear_overhang_m=1.15)
_LABELS, _SIGN = {1: "car", 2: "pedestrian", 4: "cyclist"}, 3
_LONGEST_CAR_M = 6.5
_OWN_FRAME_S = 0.5  # a stamp further than this from its frame is unset or wrong


class _Drive:
    """The segment's clock and world: from the middle of the first sweep, and from where the ego then is."""

    def __init__(self, segment: Segment) -> None:
        self.segment, self.warnings, frames = segment, list(segment.warnings), segment.frames
        self.times_s = np.array([(frame.stamp_us - frames[0].stamp_us) / 1e6 for frame in frames])
        knots = [knot for k in range(len(frames)) for knot in self._knots(k)]
        if not knots:
            raise ValueError(f"the segment {segment.name} has no ego poses")
        times_s, poses = (np.array(part) for part in zip(*knots, strict=True))
        logged = path_through(times_s, poses)
        self.origin_m = logged.at(0.0)[:3, 3]
        ours_from_theirs = pose(translation_m=-self.origin_m)
        self.ego = Trajectory(logged.times_s, ours_from_theirs @ logged.world_from_body)
        self.world_from_frames = ours_from_theirs @ [
            logged.at(time_s) if frame.world_from_ego is None else frame.world_from_ego
            for frame, time_s in zip(frames, self.times_s, strict=True)
        ]

    def _time_s(self, k: int, since_1970_s: float) -> float | None:
        offset_s = since_1970_s - self.segment.frames[k].stamp_us / 1e6 - PERIOD_S / 2
        return float(self.times_s[k] + offset_s) if abs(offset_s) < _OWN_FRAME_S else None

    def _knots(self, k: int) -> list[tuple[float, np.ndarray]]:
        """Images' poses have exact stamps. The frame's own has none, so it only stands in for them."""
        frame = self.segment.frames[k]
        found = [(self._time_s(k, shot.pose_s), shot.world_from_ego) for shot in frame.shots.values()]
        for knots in (found, [(self.times_s[k], frame.world_from_ego)]):
            if known := [(time_s, matrix) for time_s, matrix in knots if time_s is not None and matrix is not None]:
                return known
        return []

    def cameras(self) -> dict[Camera, tuple[Capture[np.ndarray], ...]]:
        found, frames = {}, self.segment.frames
        for number in sorted(set().union(*(frame.shots for frame in frames))):
            shots = {k: frame.shots[number] for k, frame in enumerate(frames) if number in frame.shots}
            if not (camera := to_camera(number, self.segment.cameras.get(number), list(shots.values()))):
                self.warnings.append(f"the camera {camera_name(number)} has no usable calibration, and is left out")
                continue
            times_s = {k: self._time_s(k, shot_time_s(shot)) for k, shot in shots.items()}
            if untimed := [k for k, time_s in times_s.items() if time_s is None]:
                self.warnings.append(f"{camera.name} has no usable stamps in frames {spans(untimed)}")
            found[camera] = tuple(
                Capture(k, float(self.times_s[k]) if time_s is None else time_s, partial(read_shot, shots[k], camera))
                for k, time_s in times_s.items()
            )
        return found

    def lidars(self) -> dict[Lidar, tuple[Capture[Scan], ...]]:
        if names := [SHORT_RANGE.get(number, str(number)) for number in sorted(self.segment.short_range)]:
            self.warnings.append(
                f"the short-range LiDARs ({', '.join(names)}) are left out: reconstruction needs whole turns "
                "with their firing times, and these are parts of a turn, resampled"
            )
        if not (sweeps := {k: frame.sweep for k, frame in enumerate(self.segment.frames) if frame.sweep}):
            return {}
        if not (lidar := to_lidar(self.segment.top, next(iter(sweeps.values())))):
            self.warnings.append("the top LiDAR has no calibration that fits its range images, and is left out")
            return {}

        def capture(k: int, time_s: float) -> Capture[Scan]:
            place = self.ego, time_s, self.world_from_frames[k], self.origin_m
            return Capture(k, time_s, partial(read_sweep, sweeps[k], lidar, *place))

        return {lidar: tuple(capture(k, float(self.times_s[k])) for k in sweeps)}

    def tracks(self) -> tuple[Track, ...]:
        """Signs are scenery: as actors, those above the road would block it."""
        rows: dict[str, list[list[float]]] = {}
        for k, frame in enumerate(self.segment.frames):
            for name, box in frame.boxes.items():
                if box[0] != _SIGN:
                    rows.setdefault(name, []).append([k, *box])
        tracks, unusable = [], 0
        for name, table in zip(rows, (np.array(found, float) for found in rows.values()), strict=True):
            sound = (abs(table) < 1e5).all(1) & (table[:, 5:8] > 0).all(1)
            unusable += int((~sound).sum())
            if len(table := table[sound]):
                own, (length_m, width_m, height_m) = table[:, 0].astype(int), np.median(table[:, 5:8], 0).tolist()
                ego_from_box = pose(rotation_from_euler(0, 0, table[:, 8]), table[:, 2:5])
                label = _LABELS.get(int(table[0, 1]), "other")
                label = "truck" if label == "car" and length_m > _LONGEST_CAR_M else label
                path = Trajectory(self.times_s[own], self.world_from_frames[own] @ ego_from_box)
                tracks.append(Track(name, label, (length_m, width_m, height_m), path))
        if unusable:
            self.warnings.append(f"{unusable} boxes have no size or no finite place, and are left out")
        return tuple(tracks)

    def drivable(self) -> tuple[np.ndarray, ...]:
        if not self.segment.roads:
            return ()
        offsets_m = self.origin_m + [frame.map_offset_m for frame in self.segment.frames]
        return drivable(self.segment.roads, self.world_from_frames[:, :3, 3], offsets_m)


def to_log(segment: Segment) -> Log:
    with blame(segment.path):
        drive = _Drive(segment)
        cameras, lidars, area = drive.cameras(), drive.lidars(), drive.drivable()
        tracks = drive.tracks() if segment.annotated else None
    images, scans = {c.name: found for c, found in cameras.items()}, {s.name: found for s, found in lidars.items()}
    recorded = {name: {capture.frame for capture in found} for name, found in images.items()}
    recorded |= {name: {capture.frame for capture in found} for name, found in scans.items()}
    numbers = sorted(set().union(*recorded.values())) or range(len(segment.frames))
    warnings = [
        *drive.warnings,
        *(f"{name} lacks frames {spans(gaps)}" for name, own in recorded.items() if (gaps := set(numbers) - own)),
        *absences(images, scans, tracks),
    ]
    rig, frames = Rig(tuple(cameras), tuple(lidars), PACIFICA), {k: float(drive.times_s[k]) for k in numbers}
    return Log(segment.name, segment.format, rig, frames, drive.ego, images, scans, tracks, tuple(warnings), area)
