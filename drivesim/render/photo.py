"""A camera's picture: the light, then its lens, its sensor and the logged camera's own traits."""

import math
from dataclasses import replace

import numpy as np

from drivesim.compute.formula import mix, ramp
from drivesim.render.image import record
from drivesim.render.light import Instant, instants
from drivesim.render.smear import blur_as_logged
from drivesim.scene.graph import Scene
from drivesim.scene.response import NEUTRAL_EXPOSURE, Exposure, tone_table
from drivesim.sensors.camera import Camera
from drivesim.sensors.rig import Vehicle
from drivesim.state.world import WorldState
from drivesim.weather import faults, lens, sensor
from drivesim.weather.chance import stream
from drivesim.weather.conditions import Conditions
from drivesim.weather.planes import quartered, resized

_METERED_M = 20.0  # about how far off what sets a camera's exposure is


def render_image(
    scene: Scene, state: WorldState, camera: Camera, car: Vehicle, conditions: Conditions, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """The sRGB image as uint8 [height, width, 3], and how well the log observed each pixel, from 0 to 1."""
    time_s = state.time_of(camera.name)
    exposure = (scene.rig.carries(camera) and scene.exposures.get(camera.name)) or Exposure.ideal()
    camera = faults.as_mounted(camera, conditions, seed)
    if conditions.readout_s >= 0:
        camera = replace(camera, readout_s=conditions.readout_s)
    parts = instants(time_s, conditions)
    first = Instant(scene, state, camera, car, seed, *parts[0])
    observed, body_brightness = first.drawing.image[3].copy(), 1.0

    lens_matters = conditions.defocus or conditions.lens_drops or conditions.dirt
    if conditions.shaded or len(parts) > 1 or lens_matters or conditions.brightness < 1 or conditions.electron:
        light = first.light()
        for part in parts[1:]:
            light += Instant(scene, state, camera, car, seed, *part).light()
        if len(parts) > 1:
            light /= len(parts)
        blur_as_logged(light, scene, state, camera, exposure, conditions.logged_blur, srgb=False)
        planes, white_lux = _through_lens(light, camera, conditions, seed)
        alpha, gap = observed, np.zeros(3)
        body_brightness = np.minimum((conditions.brightness * conditions.lux / white_lux) ** (1 / 2.2), 1)
    else:
        planes, alpha, gap = first.drawing.image, first.drawing.alpha, first.gap_colour
        blur_as_logged(planes[:3], scene, state, camera, exposure, conditions.logged_blur, srgb=True)

    # The log's exposure and glare answered its own light.
    more_fog_per_m = max(conditions.fog_per_m - scene.recording.weather.fog_per_m, 0)
    as_logged = (1 - conditions.overcast) * (1 - conditions.relit) * np.exp(-more_fog_per_m * _METERED_M)
    setting = mix(NEUTRAL_EXPOSURE, exposure.at(time_s), as_logged)
    setting[3:] *= conditions.brightness ** (1 / 2.2)
    veil = exposure.veil_at(time_s) * (as_logged * conditions.brightness ** (1 / 2.2) * _nearness(scene, state, time_s))
    image = record(planes, alpha, tone_table(gap, setting, exposure.shading, camera.width_px, veil), exposure.pattern)
    if exposure.body:
        exposure.body.draw(image, observed, body_brightness)
    if camera.blind is not None:
        image[camera.blind], observed[camera.blind] = 0, 1
    return faults.transmitted(image, conditions), observed


def _through_lens(light: np.ndarray, camera: Camera, conditions: Conditions, seed: int) -> tuple[np.ndarray, float]:
    """sRGB planes, and the light that came out as white."""
    if circle_px := lens.least_circle_px(camera, conditions):
        lens.defocus(light, circle_px)
    small = quartered(light)
    white_lux = sensor.white_lux(_metered(small, camera), conditions)
    overlay = resized(lens.overlay(small, white_lux, camera.name, conditions, seed), camera.width_px, camera.height_px)
    rng = stream(seed, f"noise of {camera.name}", conditions.elapsed_s)
    return sensor.expose(light, overlay, white_lux, camera, conditions, rng), white_lux


def _metered(small: np.ndarray, camera: Camera) -> np.ndarray:
    """What is drawn outside a fisheye's image circle never reaches the sensor."""
    if camera.blind is None:
        return small
    blind = quartered(camera.blind[None].astype(np.float32))[0]
    return small[:, blind <= max(blind.min(), 0.5)]


def _nearness(scene: Scene, state: WorldState, time_s: float) -> float:
    """1 where the car is just as it was in the log, and 0 from a metre or nine degrees away."""
    change = (state.ego.at(time_s) - scene.recording.ego.at(time_s))[:3]
    moved_m, turned_rad = math.hypot(*change[:, 3]), math.hypot(*change[:, 0])
    return float(ramp(moved_m, 1.0, 0.1) * ramp(turned_rad, 0.15, 0.02))
