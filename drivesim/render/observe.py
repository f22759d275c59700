"""The one function that the command line, the environment and the demo all render through."""

from dataclasses import replace
from typing import Any

import numpy as np

from drivesim.compute import gpu
from drivesim.compute.gpu import choice
from drivesim.compute.threads import parallel_map
from drivesim.errors import InputError
from drivesim.render.photo import render_image
from drivesim.render.sweep import render_sweep
from drivesim.scene.graph import Scene
from drivesim.sensors.camera import Camera
from drivesim.sensors.lidar import Lidar
from drivesim.sensors.rig import Rig
from drivesim.state.frame import Frame, RangeImage
from drivesim.state.weather import Weather
from drivesim.state.world import WorldState
from drivesim.weather.conditions import Conditions
from drivesim.weather.faults import is_dropped


def observe(
    scene: Scene,
    state: WorldState,
    rig: Rig | None = None,
    weather: Weather | None = None,
    seed: int = 0,
    *,
    device: str = "cpu",
    tensors: bool = False,
) -> Frame:
    """What a rig's sensors record in a state of the world. It changes nothing, and equal arguments give equal bytes.

    The rig and the weather default to those of the recording. One `seed` holds for a whole drive. `device` is cpu, cuda
    or auto. With `tensors`, the frame holds torch tensors on that device in place of NumPy arrays.
    """
    with gpu.using(choice.torch_device(device)):
        frame = draw_frame(scene, state, rig or scene.rig, weather, seed)
        return frame.converted(gpu.as_tensor if tensors else gpu.hosted) if tensors or gpu.current() else frame


def draw_frame(scene: Scene, state: WorldState, rig: Rig, weather: Weather | None, seed: int) -> Frame:
    if unknown := [track.name for track in state.actors if track.name not in scene.actors]:
        raise InputError(f"the scene has no actor named {', '.join(unknown)}")
    if scene.stretches:
        return _observe_stretches(scene, state, rig, weather, seed)
    weather = weather or scene.recording.weather
    now = {name: Conditions.of(weather, scene.recording, state.time_of(name)) for name in rig.sensors}
    dropped = frozenset(name for name in now if is_dropped(name, now[name], seed))

    def sense(sensor: Camera | Lidar) -> Any:
        if isinstance(sensor, Lidar):
            if sensor.name in dropped:
                return RangeImage(*np.zeros((2, sensor.beams, sensor.columns), np.float32))
            return render_sweep(scene, state, sensor, now[sensor.name], seed)
        if sensor.name in dropped:
            shape = sensor.height_px, sensor.width_px
            return np.zeros((*shape, 3), np.uint8), np.ones(shape, np.float32)
        return render_image(scene, state, sensor, rig.vehicle, now[sensor.name], seed)

    # Side by side, one sensor's kernels fill the time that another spends in Python.
    found = dict(zip(rig.sensors, parallel_map(sense, rig.sensors.values()), strict=True))
    images, observed = ({camera.name: found[camera.name][k] for camera in rig.cameras} for k in (0, 1))
    return Frame(state, images, {lidar.name: found[lidar.name] for lidar in rig.lidars}, observed, dropped)


def _observe_stretches(scene: Scene, state: WorldState, rig: Rig, weather: Weather | None, seed: int) -> Frame:
    """Over a border, cameras fade from one stretch to the next. Ranges cannot be mixed, and come from the nearer."""
    first, *others = scene.near(state)
    frame = draw_frame(first.scene, first.state, rig, weather, seed)
    for other in others:
        second = draw_frame(other.scene, other.state, replace(rig, lidars=()), weather, seed)
        for ours, theirs in ((frame.images, second.images), (frame.observed, second.observed)):
            for name in ours:
                ours[name] = _faded(ours[name], first.weight, theirs[name], other.weight)
    return replace(frame, state=state)


@gpu.twin("drivesim.render.gpu.twins")
def _faded(first: np.ndarray, first_weight: float, second: np.ndarray, second_weight: float) -> np.ndarray:
    import cv2

    return cv2.addWeighted(first, first_weight, second, second_weight, 0)
