"""Make the README's animation: a lane change through the demo scene, under one weather after another."""

import argparse
from collections.abc import Iterator
from pathlib import Path

import gymnasium as gym
import numpy as np
from PIL import Image, ImageDraw, ImageFont

import drivesim
from drivesim.geometry.poses import transform
from drivesim.sim.agents import RouteFollower
from drivesim.state.world import WorldState
from drivesim.writers.birds_eye import Plan

WEATHERS = {
    "As recorded": None,
    "Fog, 60 m": "fog",
    "Rain, 25 mm/h": "rain,lens_drops=0",
    "Snow, 2 mm/h": "snow",
    "Night, wet road": "night,water_mm=1.5",
}
FROM_ABOVE = Plan(width_px=192, height_px=256, ahead=0.75)
WIPE_FRAMES, SHOWN_MS, QUALITY = 4, 100, 50


def lane_change(scene: drivesim.Scene, step_s: float) -> list[WorldState]:
    env, driver, states = gym.make("R3EDrive-v0", scene=scene, sensors=[], step_s=step_s), RouteFollower(), []
    observation, info = env.reset(seed=0)
    while info["outcome"] == "driving":
        states.append(env.unwrapped.world_state)
        driver.offset_m = 3.5 if info["time_s"] > 2.5 else 0
        observation, *_, info = env.step(driver(observation))
    return states


def picture(scene: drivesim.Scene, state: WorldState, title: str) -> np.ndarray:
    camera, lidar, spec = scene.rig.cameras[0], scene.rig.lidars[0], WEATHERS[title]
    rig = scene.rig.select([camera.name, lidar.name]).resized(640, 256)
    frame = drivesim.observe(scene, state, rig, spec and drivesim.Weather.parse(spec))
    points_m = transform(lidar.ego_from_sensor, frame.sweeps[lidar.name].scan(lidar).points_m)
    image = Image.fromarray(np.hstack([frame.images[camera.name], FROM_ABOVE.draw(points_m, rig.vehicle)]))
    draw, font = ImageDraw.Draw(image, "RGBA"), ImageFont.load_default(16)
    draw.rounded_rectangle((10, 10, 30 + font.getlength(title), 38), 6, (11, 14, 20, 200))
    draw.text((20, 24), title, "white", font, "lm")
    return np.array(image)


def film(scene: drivesim.Scene, states: list[WorldState]) -> Iterator[Image.Image]:
    """Each weather wipes over the one before it."""
    earlier = None
    for title, numbers in zip(WEATHERS, np.array_split(range(len(states)), len(WEATHERS)), strict=True):
        for shown, number in enumerate(numbers, 1):
            pixels = picture(scene, states[number], title)
            if earlier and shown <= WIPE_FRAMES:
                edge_px = pixels.shape[1] * shown // (WIPE_FRAMES + 1)
                pixels[:, edge_px:] = picture(scene, states[number], earlier)[:, edge_px:]
                pixels[:, edge_px : edge_px + 2] = 255
            yield Image.fromarray(pixels)
        earlier = title


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scene", help="from `drivesim demo`")
    parser.add_argument("-o", "--output", type=Path, default=Path(__file__).with_suffix(".webp"))
    parser.add_argument("--step", type=float, default=0.08, metavar="SECONDS", help="of the drive, for each picture")
    options = parser.parse_args()
    demo = drivesim.Scene.load(options.scene)
    first, *rest = film(demo, lane_change(demo, options.step))
    first.save(options.output, save_all=True, append_images=rest, duration=SHOWN_MS, quality=QUALITY, method=5)
