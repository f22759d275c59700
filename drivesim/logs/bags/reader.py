"""From a surveyed bag and its mapping to a Log."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from drivesim.errors import InputError
from drivesim.geometry.poses import pose, transform
from drivesim.logs.bags import messages
from drivesim.logs.bags.draft import draft_of
from drivesim.logs.bags.draft_text import either
from drivesim.logs.bags.mapping import LIDAR_POSES, TF_POSES, BagCalibration, open_keys
from drivesim.logs.bags.payloads import cloud_points, image_pixels
from drivesim.logs.bags.placing import Placing
from drivesim.logs.bags.survey import Survey, Topic
from drivesim.logs.box_file import Sighting, with_sightings
from drivesim.logs.log import IncompleteLog, Log
from drivesim.logs.streams.assembly import Recording, to_log
from drivesim.logs.streams.ego import Poses
from drivesim.logs.streams.points import Points
from drivesim.logs.streams.stream import Stream
from drivesim.sensors.rig_file import build_rig, faults_of, read_tables

_CUBE, _ADD = 1, 0
_DAY_NS = 86_400 * 10**9


def _poses(survey: Survey, placing: Placing) -> tuple[Poses | None, str]:
    """Of the body, and the frame that they are in."""
    routes, tree = placing.routes, survey.transforms
    if routes.poses == LIDAR_POSES:
        return None, ""
    if routes.poses.startswith(TF_POSES):
        world = routes.poses.removeprefix(TF_POSES)
        if not (poses := tree.poses(world, routes.body.frame)):
            raise ValueError(f"poses is {routes.poses!r}, but no transform moves {routes.body.frame!r} in {world!r}")
        return poses, world
    topic = survey.topic("poses", routes.poses, *messages.POSES)
    if not topic.poses:
        raise ValueError(f'poses is {topic.name!r}, which holds no valid pose; "{LIDAR_POSES}" estimates them')
    if not (child := routes.pose_frame or getattr(topic.first, "child_frame_id", "").lstrip("/")):
        raise ValueError(f"pose_frame is missing: {topic.name} does not say of which frame its poses are")
    if (child_from_body := tree.rigid(child, routes.body.frame)) is None:
        raise ValueError(
            f"{topic.name} has the poses of {child!r}, which no static transform joins to {routes.body.frame!r}; "
            "set frame under [body] to it, or pose_frame to where it is"
        )
    stamps_ns, rows = zip(*topic.poses, strict=True)
    return Poses(np.array(stamps_ns, np.int64), messages.poses_of(rows) @ child_from_body), topic.frame


def _points(sensor_from_cloud: np.ndarray | None, message: Any) -> Points:
    points = cloud_points(message)
    if sensor_from_cloud is None:
        return points
    return replace(points, points_m=transform(sensor_from_cloud, points.points_m).astype(np.float32))


def _stream(name: str, topic: Topic, convert: Any, warnings: list[str]) -> dict[str, Stream[Any]]:
    """By the stamps of the headers. The time at which the recorder received a message is later, and jitters."""
    stamped = [(stamp_ns, stored) for stamp_ns, stored in topic.stored if stamp_ns]
    if min((stamp_ns for stamp_ns, _ in stamped), default=0) < _DAY_NS:  # a simulator's clock does start at 0
        stamped = topic.stored
    elif unset := len(topic.stored) - len(stamped):
        warnings.append(f"{name}: {unset} of the messages of {topic.name} have a header.stamp of 0, and are left out")
    stream = Stream.of((stamp_ns, partial(stored.load, convert)) for stamp_ns, stored in stamped)
    if len(stream.loads) == 1 < len(stamped):
        warnings.append(f"{name} is left out: all the messages of {topic.name} have the same header.stamp")
        return {}
    return {name: stream}


def _sightings(survey: Survey, placing: Placing, log: Log, world: str) -> Iterator[Sighting]:
    topic = survey.topic("boxes", placing.routes.boxes, messages.MARKERS)
    markers = [marker for _, stored in topic.stored for marker in stored.load(lambda message: message.markers)]
    cubes = [marker for marker in markers if (marker.type, marker.action) == (_CUBE, _ADD)]
    mounts = {frame: placing.ego_from(frame) for frame in set(map(messages.frame_of, cubes))}
    for cube in cubes:
        frame, time_s = messages.frame_of(cube), (messages.stamp_ns(cube) - (log.start_ns or 0)) / 1e9
        if frame == world and log.origin_m is not None:
            world_from_frame = pose(None, -log.origin_m)
        elif (mount := mounts[frame]) is not None:
            world_from_frame = log.ego.at(time_s) @ mount
        else:
            raise ValueError(f"boxes are in {frame!r}, which is neither the frame of the poses nor one on the car")
        size_m = np.array([cube.scale.x, cube.scale.y, cube.scale.z])
        if (row := messages.pose_row(cube.pose.position, cube.pose.orientation)) and 0 < min(size_m) <= max(
            size_m
        ) < 60:
            world_from_box = world_from_frame @ messages.poses_of([row])[0]
            yield Sighting(cube.text or f"{cube.ns}_{cube.id}", cube.ns, size_m, time_s, world_from_box)


def read_bag(survey: Survey, mapping: Path | None) -> Log:
    draft, warnings = draft_of(survey), list(survey.warnings)
    given, name = read_tables(mapping) if mapping else draft.values, survey.path.stem
    where = f"edit {mapping}" if mapping else "`drivesim inspect` writes the mapping file to edit"

    def incomplete(*needs: str) -> IncompleteLog:
        return IncompleteLog(survey.path, name, survey.format, [*needs, where])

    if keys := list(open_keys(given)):
        asked = (
            f"{key} could be {either(draft.choices[key])}" if key in draft.choices else f"{key} is open" for key in keys
        )
        raise incomplete(*warnings, *asked)
    try:
        with faults_of(mapping or survey.path):
            placing = Placing(survey, given, warnings)
            usable = {
                kind: {key: table for key, table in placing.values[kind].items() if key not in placing.lacking}
                for kind in ("cameras", "lidars")
            }
            if not any(usable.values()):
                raise incomplete(*warnings, "it has no images or point clouds that can be used")
            calibration = BagCalibration.model_validate(placing.values | usable)
            rig, (poses, world) = build_rig(calibration), _poses(survey, placing)
    except InputError as error:
        if mapping or isinstance(error, IncompleteLog):
            raise
        raise incomplete(*warnings, str(error).removeprefix(f"{survey.path}: ")) from None

    images, clouds = dict[str, Stream[np.ndarray]](), dict[str, Stream[Points]]()
    for camera in rig.cameras:
        convert = partial(image_pixels, survey.path, (camera.width_px, camera.height_px))
        images |= _stream(camera.name, placing.topics[camera.name], convert, warnings)
    for lidar in rig.lidars:
        points = partial(_points, placing.sensor_from_cloud(lidar.name))
        clouds |= _stream(lidar.name, placing.topics[lidar.name], points, warnings)
    log = to_log(Recording(survey.path, name, survey.format, calibration, rig, images, clouds, poses), warnings)
    if not placing.routes.boxes:
        return log
    with faults_of(mapping or survey.path):
        return with_sightings(log, _sightings(survey, placing, log, world), survey.path)
