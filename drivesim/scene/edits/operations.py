"""Remove, move, retime, clone and insert."""

import math
from dataclasses import replace

import numpy as np

from drivesim.errors import InputError
from drivesim.geometry.boxes import VEHICLES, Track
from drivesim.geometry.poses import pose, rotation_from_euler
from drivesim.geometry.trajectory import Trajectory
from drivesim.scene.edits.light import light_along, relit
from drivesim.scene.edits.looks import Look, actor_named, as_it_stands, look_of
from drivesim.scene.edits.paths import grounded, pace_m_s, spanning
from drivesim.scene.gaussians import Gaussians
from drivesim.scene.graph import Actor, Node, Scene

_STANDING_M_S, _CADENCES = 0.2, (0.6, 2.0)
_SAME_SHADOW_RAD = 0.5  # turned further, a fitted shadow would plainly point away from the others


def remove(scene: Scene, *names: str) -> Scene:
    for name in names:
        actor_named(scene, name)
    actors = {name: actor for name, actor in scene.actors.items() if name not in names}
    return replace(scene, actors=actors, retired=tuple(sorted({*scene.retired, *(scene.instances[n] for n in names)})))


def insert(scene: Scene, name: str, look: Look, path: Trajectory, *, parked: bool = False) -> Scene:
    """Of `path`, only times, x, y and yaw count. The actor is there while it lasts, or always if it is `parked`."""
    if name in scene.actors:
        raise InputError(f"the scene already has an actor named {name!r}")
    return _with(scene, name, look, path, parked)


def move(
    scene: Scene,
    name: str,
    path: Trajectory | None = None,
    *,
    ahead_m: float = 0.0,
    left_m: float = 0.0,
    turn_rad: float = 0.0,
) -> Scene:
    """Onto another path, or beside its own: the offsets are in the actor's frame at each moment."""
    if not all(map(math.isfinite, (ahead_m, left_m, turn_rad))):
        raise InputError("ahead_m, left_m and turn_rad must be finite")
    actor, own = actor_named(scene, name), path is None
    look = as_it_stands(scene, name) if own and abs(turn_rad) < _SAME_SHADOW_RAD else look_of(scene, name)
    path = (path or actor.track.path).attached(pose(rotation_from_euler(0, 0, turn_rad), (ahead_m, left_m, 0)))
    return _with(scene, name, look, path, actor.parked if own else len(path.times_s) == 1)


def clone(scene: Scene, name: str, new_name: str, path: Trajectory | None = None, **offsets: float) -> Scene:
    """A twin, placed as by `move`."""
    actor = actor_named(scene, name)
    if new_name in scene.actors:
        raise InputError(f"the scene already has an actor named {new_name!r}")
    twin = replace(actor, track=replace(actor.track, name=new_name))
    return move(replace(scene, actors=scene.actors | {new_name: twin}), new_name, path, **offsets)


def retime(scene: Scene, name: str, *, delay_s: float = 0.0, speed: float = 1.0) -> Scene:
    """The same way, begun later and covered `speed` times as fast. It is still there whenever it was before."""
    if not (math.isfinite(delay_s) and 0 < speed < math.inf):
        raise InputError(f"delay_s must be finite and speed above 0, not {delay_s} and {speed}")
    actor, look = actor_named(scene, name), as_it_stands(scene, name)
    if actor.parked:
        raise InputError(f"the actor {name!r} is parked, so it has no timing to change")
    times_s = actor.track.path.times_s
    path = Trajectory(times_s[0] + delay_s + (times_s - times_s[0]) / speed, actor.track.path.world_from_body)
    path = _grounded(scene, look, spanning(path, times_s[0], times_s[-1]))
    node = Node(*(_gait_retimed(part, times_s[0], delay_s, speed) for part in (look.node.visual, look.node.lidar)))
    return replace(scene, actors=scene.actors | {name: Actor(replace(actor.track, path=path), node, False)})


def _grounded(scene: Scene, look: Look, path: Trajectory) -> Trajectory:
    return grounded(path, scene.terrain, look.size_m, look.clearance_m, tilts=look.label in VEHICLES)


def _with(scene: Scene, name: str, look: Look, path: Trajectory, parked: bool) -> Scene:
    path = _grounded(scene, look, path)
    visual, lidar = (_paced(part, look, path) for part in (look.node.visual, look.node.lidar))
    node = Node(relit(visual, look.light, light_along(scene, path)), lidar)
    return replace(scene, actors=scene.actors | {name: Actor(Track(name, look.label, look.size_m, path), node, parked)})


def _paced(part: Gaussians, look: Look, path: Trajectory) -> Gaussians:
    if not part.deformation or look.pace_m_s <= _STANDING_M_S:
        return part
    if (pace := pace_m_s(path)) < _STANDING_M_S:
        return part.at(part.deformation.start_s)
    return _gait_retimed(part, path.times_s[0], 0.0, float(np.clip(pace / look.pace_m_s, *_CADENCES)))


def _gait_retimed(part: Gaussians, from_s: float, delay_s: float, speed: float) -> Gaussians:
    if (gait := part.deformation) is None:
        return part
    start_s = float(from_s + delay_s + (gait.start_s - from_s) / speed)
    return replace(
        part, deformation=replace(gait, start_s=start_s, step_s=gait.step_s / speed, stride_s=gait.stride_s / speed)
    )
