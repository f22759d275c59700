"""The ground truth of what `observe` renders."""

from collections import Counter

import numpy as np

from drivesim.errors import InputError
from drivesim.geometry.poses import invert
from drivesim.render.labels.images import label_image
from drivesim.render.labels.legend import Legend
from drivesim.render.labels.occupancy import occupancy
from drivesim.render.labels.sweeps import label_sweep
from drivesim.render.observe import observe
from drivesim.scene.graph import Scene
from drivesim.sensors.rig import Rig
from drivesim.state.labels import Box, Labels
from drivesim.state.weather import Weather
from drivesim.state.world import WorldState

_FOUND = "found_"  # how reconstruction names the movers that the log's makers did not annotate


def label(
    scene: Scene, state: WorldState, rig: Rig | None = None, *, dense: bool = True, flow_s: float | None = None
) -> Labels:
    """The labels for what a rig records in a state of the world. They are the same in every weather.

    Without `dense`, normals, flow and occupancy are left out, to save time. With `rig.select([])`, only
    3D boxes remain. Flow is over `flow_s`, by default the time from one of the log's frames to the next.
    """
    rig = rig or scene.rig
    flow_s = _frame_gap_s(scene, state.time_s) if flow_s is None else flow_s
    if not np.isfinite(flow_s):
        raise InputError(f"flow_s must be a finite number of seconds, not {flow_s}")
    scene, state, _ = scene.near(state)[0]
    clear = observe(scene, state, rig.select(lidar.name for lidar in rig.lidars), Weather())
    legend = Legend.of(scene, state)
    sweeps = {lidar.name: label_sweep(scene, state, lidar, legend, clear.sweeps[lidar.name]) for lidar in rig.lidars}
    returns = {name: sweeps[name].of_points(sweep).instances for name, sweep in clear.sweeps.items()}
    counts = {name: Counter(instances[instances > 0].tolist()) for name, instances in returns.items()}
    ego_from_world = invert(state.ego.at(state.time_s))
    boxes = tuple(
        Box(
            track.name,
            track.label,
            instance,
            not track.name.startswith(_FOUND),
            track.size_m,
            ego_from_world @ track.path.at(state.time_s),
            ego_from_world[:3, :3] @ track.path.velocity_m_s(state.time_s),
            {name: count[instance] for name, count in counts.items()},
        )
        for track, instance in zip(state.actors, legend.actor_instances, strict=True)
    )
    images = {camera.name: label_image(scene, state, camera, legend, boxes, dense, flow_s) for camera in rig.cameras}
    return Labels(boxes, images, sweeps, occupancy(scene, state, rig.vehicle, boxes) if dense else None)


def _frame_gap_s(scene: Scene, time_s: float) -> float:
    times_s = np.array(list(scene.recording.frames.values()))
    gaps_s = np.diff(times_s) if len(times_s) > 1 else [0.1]
    return float(gaps_s[np.searchsorted(times_s[1:-1], time_s, side="right")])
