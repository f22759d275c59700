"""The light that reaches a camera in weather, before its lens and sensor have their say."""

from dataclasses import replace

import numpy as np

from drivesim.compute import gpu
from drivesim.compute.formula import mix
from drivesim.raster.drawing import Drawing
from drivesim.render.camera import AS_RECORDED, Look, draw_world
from drivesim.render.formulas.camera import SKY_RANGE_M, Climate, Stage
from drivesim.render.formulas.optics import Blur
from drivesim.scene.graph import Scene
from drivesim.sensors.camera import Camera
from drivesim.sensors.pixels import unit_rays
from drivesim.sensors.rig import Vehicle
from drivesim.state.world import WorldState
from drivesim.weather import lens, shading
from drivesim.weather.air import air_at
from drivesim.weather.conditions import Conditions
from drivesim.weather.lamps import lamps_near
from drivesim.weather.light import Shining, daylight, halos, illuminate, sun_lamp
from drivesim.weather.matte import mattes
from drivesim.weather.medium import CLOUDS, optical_depth, seen_through
from drivesim.weather.mirror import add_reflections
from drivesim.weather.particles import drawn_m
from drivesim.weather.planes import quartered, resized
from drivesim.weather.road import ground_marks
from drivesim.weather.specks import Viewpoint, draw_lamps, draw_particles

_LONGEST_INSTANT_S = 0.012  # a longer exposure is cut into parts, each drawn by itself
_MOST_INSTANTS = 10


class Instant:
    """One drawing of the world through a camera, smeared over the conditions' exposure."""

    def __init__(
        self,
        scene: Scene,
        state: WorldState,
        camera: Camera,
        car: Vehicle,
        seed: int,
        conditions: Conditions,
        time_s: float,
    ) -> None:
        self.scene, self.state, self.camera, self.conditions, self.seed = scene, state, camera, conditions, seed
        self.car, self.time_s, self.exposure_s = car, time_s, conditions.exposure_s
        self.sky_depth, self.sky_colour = 0.0, mix(np.array(scene.sky.colour), CLOUDS, conditions.overcast)
        self.look = self._look()
        self.drawing: Drawing = draw_world(scene, state, camera, time_s, self.look)

    def _look(self) -> Look:
        conditions, camera, look = self.conditions, self.camera, AS_RECORDED
        if self.exposure_s or conditions.defocus:
            aperture_px_m = conditions.defocus * camera.fx_px * lens.APERTURE_M
            blur = Blur(
                self.exposure_s, aperture_px_m, conditions.focus_per_m, lens.least_circle_px(camera, conditions)
            )
            look = look._replace(blur=blur)
        if not (conditions.shaded or conditions.overcast or conditions.fog_per_m):
            return look
        self.world_from_camera = self.state.ego.at(self.time_s) @ camera.ego_from_sensor
        air = air_at(self.scene, self.state, conditions, self.world_from_camera[:3, 3], self.time_s, self.seed)
        self.air = air._replace(drawn_m=drawn_m(conditions))
        self.sky_depth = float(optical_depth(self.air, (1, 0, 0.1), np.array(SKY_RANGE_M), spray=False))
        climate = Climate(self.air, conditions.overcast, conditions.snow_cover, self.world_from_camera[:3].ravel())
        if not (conditions.shaded or conditions.overcast):
            return look._replace(stage=Stage.FOGGED, climate=climate)
        tables = mattes(self.scene, [self.scene.actors[track.name] for track in self.state.actors])
        return Look(Stage.LAYERED if conditions.shaded else Stage.EVENED, climate, tables, look.blur)

    @property
    def gap_colour(self) -> np.ndarray:
        """sRGB, where no Gaussian is. Not for the LAYERED stage."""
        if not self.sky_depth:
            return self.sky_colour
        return np.array(seen_through(self.sky_colour, self.sky_depth, self.conditions.airlight))

    def light(self) -> np.ndarray:
        """[3, height, width] in lux, as `weather.light` means it."""
        if self.look.stage == Stage.LAYERED:
            return self._shaded()
        return shading.as_light(
            self.drawing.image[:3], self.drawing.alpha[None], [(self.gap_colour, self.conditions.lux)]
        )

    def _shaded(self) -> np.ndarray:
        scene, conditions, camera, layers = self.scene, self.conditions, self.camera, self.drawing.image
        eye_m, day, left = self.world_from_camera[:3, 3], daylight(conditions), np.exp(-self.sky_depth)
        aim = self.world_from_camera[:3].ravel(), 1 / SKY_RANGE_M
        aimed = shading.aim(gpu.resident(unit_rays(camera.grid)), layers[shading.INVERSE_RANGE, None], [aim])
        rays, ground = aimed[:3], layers[shading.GROUND]
        marks = ground_marks(scene, eye_m, rays, aimed[3], ground, self.seed)
        setting = shading.Setting(
            day, conditions.water_mm, conditions.snow_cover, self.sky_colour * left ** (1 / 2.2), left
        )
        surfaces = shading.surfaces(layers, marks, [setting])

        lamps, sun = (
            lamps_near(scene, self.state, self.car, conditions, eye_m, self.time_s),
            [sun_lamp(day)] * (conditions.low_sun > 0),
        )
        extinction_per_m = self.air.fog_per_m + self.air.shower_per_m
        shining = [Shining(lamp, extinction_per_m) for lamp in lamps.lighting + sun]
        lamplight = illuminate(rays, surfaces, shining) if shining else gpu.zeros((6, *ground.shape))
        shaded = shading.shade(layers, self.drawing.alpha[None], rays, marks, surfaces, lamplight, [setting])
        if lamps.lighting and extinction_per_m:
            small = quartered(aimed)
            small[:3] /= np.linalg.norm(small[:3], axis=0)
            small[3] = 1 / (quartered(layers[shading.INVERSE_RANGE, None])[0] + 1 / SKY_RANGE_M)
            shaded[:3] += resized(halos(small[:3], small[3:], shining[: len(lamps.lighting)]), *ground.shape[::-1])
        light = shaded[:3]
        if conditions.water_mm:
            up = scene.terrain.normal(eye_m[:2]) @ self.world_from_camera[:3, :3]
            light = add_reflections(camera, up, shaded, marks[0], ground, surfaces[5])

        view = Viewpoint(camera, self.state.ego, self.time_s, layers[shading.INVERSE_RANGE], self.air)
        draw_lamps(light, view, lamps.seen + sun, self.exposure_s)
        if conditions.shower_per_m:
            draw_particles(light, view, conditions, day, shining, self.seed)
        return light


def instants(time_s: float, conditions: Conditions) -> list[tuple[Conditions, float]]:
    """Each part of an exposure, and the time of its middle."""
    exposure_s = conditions.exposure_s
    count = int(np.clip(np.ceil(exposure_s / _LONGEST_INSTANT_S), 1, _MOST_INSTANTS))
    if count == 1:
        return [(conditions, time_s)]
    part = replace(conditions, exposure_s=exposure_s / count, streak_s=conditions.streak_s / count)
    return [
        (part.after(delay_s), time_s + delay_s) for delay_s in ((np.arange(count) + 0.5) / count - 0.5) * exposure_s
    ]
