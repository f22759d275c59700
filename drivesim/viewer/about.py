"""What the page builds its controls from."""

import math
from typing import Any, NamedTuple

import numpy as np

from drivesim.geometry.poses import euler_from_rotation, invert
from drivesim.scene.graph import Actor, Scene
from drivesim.sensors.camera import Camera
from drivesim.sensors.rig import Rig
from drivesim.sensors.rig_tables import LOOKING_AHEAD
from drivesim.sim.driving.runs import front_camera
from drivesim.state.weather import KEYS, PRESETS, Weather

_BEST_PLACE_M = (12.0, 0.0, 0.0)  # in the ego's frame, to look at an actor


class Slider(NamedTuple):
    key: str
    title: str
    unit: str
    left: float
    right: float
    rest: float  # where it stands while it is not set
    power: float = 1  # of its travel; 0 is logarithmic


SLIDERS = {
    "Weather": (
        Slider("visibility_m", "Visibility", "m", 10, 2000, 2000, 0),
        Slider("rain_mm_h", "Rain", "mm/h", 0, 200, 0, 2.5),
        Slider("snow_mm_h", "Snow", "mm/h", 0, 10, 0, 2),
        Slider("overcast", "Overcast", "", 0, 1, 0),
        Slider("lux", "Daylight", "lux", 0.01, 1e5, 2e4, 0),
        Slider("sun_elevation_deg", "Sun's height", "°", 0, 90, 45),
        Slider("sun_heading_deg", "Sun's heading", "°", 180, -180, 0),
    ),
    "Air, road and lamps": (
        Slider("fog_height_m", "Fog's height", "m", 1, 500, 500, 0),
        Slider("fog_patchiness", "Fog's patches", "", 0, 1, 0),
        Slider("wind_m_s", "Wind", "m/s", 0, 40, 2),
        Slider("wind_heading_deg", "Wind's heading", "°", 180, -180, 90),
        Slider("water_mm", "Water", "mm", 0, 10, 0, 2),
        Slider("snow_cover", "Snow cover", "", 0, 1, 0),
        Slider("headlamps", "Headlamps", "", 0, 1, 0),
        Slider("street_lamp_lux", "Street lamps", "lux", 0, 100, 0, 2),
    ),
    "Sensors": (
        Slider("exposure_ms", "Exposure", "ms", 0, 200, 0, 2),
        Slider("readout_ms", "Readout", "ms", 0, 100, 0),
        Slider("focus_m", "Focus", "m", 0.05, 50, 50, 0),
        Slider("resolution_scale", "Resolution", "", 0.02, 1, 1, 0),
        Slider("jpeg_quality", "JPEG quality", "", 1, 100, 100),
        Slider("lens_drops", "Drops on lens", "", 0, 1, 0),
        Slider("dirt", "Dirt", "", 0, 1, 0),
        Slider("dropped_beams", "Dead beams", "", 0, 1, 0),
    ),
}


def about_weather(given: Weather | None, recorded: Weather) -> dict[str, Any]:
    """The sliders begin at what is shown, so that moving one leaves the others as they are."""
    values = {
        key: value for key, value in (given or recorded).settings().items() if key in KEYS and math.isfinite(value)
    }
    sliders = {title: [slider._asdict() for slider in group] for title, group in SLIDERS.items()}
    return {"title": "as given" if given else "as recorded", "first": values, "presets": PRESETS, "sliders": sliders}


def about_rig(rig: Rig) -> dict[str, Any]:
    def eye(camera: Camera) -> dict[str, Any]:
        _, pitch_rad, yaw_rad = euler_from_rotation(camera.ego_from_sensor @ invert(LOOKING_AHEAD))
        place = {"position_m": camera.ego_from_sensor[:3, 3].tolist(), "yaw_rad": yaw_rad, "pitch_rad": pitch_rad}
        return {"name": camera.name, "eye": place, "rise": (camera.field[3] - camera.field[1]) / 2}

    lidars = [lidar.name for lidar in rig.lidars]
    return {"cameras": list(map(eye, rig.cameras)), "lidars": lidars, "front": front_camera(rig)}


def about_actor(scene: Scene, actor: Actor) -> dict[str, Any]:
    """With the time at which the ego sees it best."""
    track, times_s = actor.track, np.array(list(scene.recording.frames.values()))
    if not actor.parked and (present := (times_s >= track.span_s[0]) & (times_s <= track.span_s[1])).any():
        times_s = times_s[present]
    places_m = (invert(scene.recording.ego.at(times_s)) @ track.path.at(times_s))[:, :3, 3]
    best = np.linalg.norm(places_m - _BEST_PLACE_M, axis=1).argmin()
    facts = {"name": track.name, "label": track.label, "parked": bool(actor.parked), "length_m": float(track.size_m[0])}
    return facts | {"time_s": times_s[best], "place_m": places_m[best].tolist()}
