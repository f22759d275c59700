"""The one function that the command line, the environment and the demo all render through."""

from drivesim.errors import InputError
from drivesim.render.camera import render_image
from drivesim.render.lidar import render_sweep
from drivesim.scene.graph import Scene
from drivesim.sensors.rig import Rig
from drivesim.state.frame import Frame
from drivesim.state.weather import Weather
from drivesim.state.world import WorldState


def observe(
    scene: Scene, state: WorldState, rig: Rig | None = None, weather: Weather | None = None, seed: int = 0
) -> Frame:
    """What a rig's sensors record in a state of the world. It changes nothing, and equal arguments give equal bytes.

    The rig and the weather default to those of the recording. `seed` is for random effects; fog has none.
    """
    rig, weather = rig or scene.rig, weather or Weather()
    if unknown := [track.name for track in state.actors if track.name not in scene.actors]:
        raise InputError(f"the scene has no actor named {', '.join(unknown)}")
    images, observed = {}, {}
    for camera in rig.cameras:
        images[camera.name], observed[camera.name] = render_image(scene, state, camera, weather)
    sweeps = {lidar.name: render_sweep(scene, state, lidar, weather) for lidar in rig.lidars}
    return Frame(state, images, sweeps, observed)
