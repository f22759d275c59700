"""Compare a demo scene's fog with fog marched through the street's true geometry, on its held-out frames."""

import argparse

import numpy as np

import drivesim
from drivesim.demo.log import demo_log, demo_street
from drivesim.weather.medium import AIRLIGHT


def marched(clear, ranges_m, heights_m, rises, visibility_m, fog_height_m, steps=100):
    """Step by step along each ray, from the true sRGB image and ranges. It shares no code with the renderer."""
    light = np.where(clear > 0.04045, ((clear + 0.055) / 1.055) ** 2.4, clear / 12.92)
    edges = np.linspace(0, 1, steps + 1) ** 2
    for near, far in zip(edges[-2::-1], edges[:0:-1], strict=True):
        density = np.log(20) / visibility_m * np.exp(-(heights_m + rises * ranges_m * (near + far) / 2) / fog_height_m)
        kept = np.exp(-density * ranges_m * (far - near))[..., None]
        light = light * kept + np.array(AIRLIGHT) * (1 - kept)
    return np.where(light > 0.0031308, 1.055 * light ** (1 / 2.4) - 0.055, light * 12.92)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scene", help="from `drivesim demo`")
    scene, log, street = drivesim.Scene.load(parser.parse_args().scene), demo_log(), demo_street()
    for visibility_m, fog_height_m in (
        (np.inf, np.inf),
        (400, np.inf),
        (150, np.inf),
        (60, np.inf),
        (20, np.inf),
        (60, 8),
    ):
        scores = []
        for number in scene.recording.held_out:
            time_s, weather = log.frames[number], drivesim.Weather(visibility_m, fog_height_m)
            images, ego = (
                drivesim.observe(scene, scene.logged_state(number), None, weather).images,
                street.ego.at(time_s),
            )
            for camera in log.rig.cameras:
                rises = camera.directions(camera.pixel_centres_px()) @ (ego @ camera.ego_from_sensor)[2, :3]
                ranges_m, clear = (
                    np.minimum(street.view(camera, ego, time_s).range_m, 5000),
                    street.image(camera, ego, time_s),
                )
                truth = marched(clear / 255, ranges_m, camera.ego_from_sensor[2, 3], rises, visibility_m, fog_height_m)
                scores.append(-10 * np.log10(np.mean((images[camera.name] / 255 - truth) ** 2)))
        print(f"fog {visibility_m:g} m, height {fog_height_m:g} m: {np.mean(scores):.1f} dB, least {min(scores):.1f}")
