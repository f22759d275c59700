"""Time what each condition adds to a clear frame, and optionally save a contact sheet of them all."""

import argparse
from functools import partial

import numpy as np
from PIL import Image, ImageDraw
from timing import load_yardstick, median_ms

import drivesim
from drivesim.state.weather import PRESETS

SPECS = [*PRESETS, "visibility_m=60", "night,rain", "night,fog", "night,snow", "dirt=0.4", "focus_m=0.4"]
SPECS += ["resolution_scale=0.4,jpeg_quality=15"]


def measure(scene, sensor, spec):
    """The median, over frames along the log, of the time beyond that of clear air; and the middle frame."""
    rig, weather, numbers = scene.rig.select([sensor]), drivesim.Weather.parse(spec), list(scene.recording.frames)
    states = [scene.logged_state(numbers[k]) for k in np.linspace(0, len(numbers) - 1, 11).astype(int)]
    times_ms = [[median_ms(partial(drivesim.observe, scene, s, rig, w), 3) for w in (weather, None)] for s in states]
    return np.median(np.array(times_ms) @ (1, 0 if spec == "clear" else -1)), drivesim.observe(
        scene, states[5], rig, weather
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scene")
    parser.add_argument("--specs", nargs="+", default=SPECS)
    parser.add_argument("--sheet", metavar="PICTURE")
    options, yardstick = parser.parse_args(), load_yardstick()
    scene, unit_ms = drivesim.Scene.load(options.scene), yardstick and yardstick.times_ms(yardstick.street())["forward"]
    camera, specs = scene.rig.cameras[0], list(dict.fromkeys(["clear", *options.specs]))
    sheet = Image.new("RGB", (2 * camera.width_px, (len(specs) + 1) // 2 * camera.height_px))
    for k, spec in enumerate(specs):
        line = f"{spec:<38}"
        for sensor in (camera, *scene.rig.lidars[:1]):
            ms, frame = measure(scene, sensor.name, spec)
            line += f"{sensor.name} {ms:{'+' if k else ''}7.1f} ms" + (
                f" {ms / unit_ms:5.2f} Y   " if unit_ms else "   "
            )
            if sensor is camera:
                corner_px = k % 2 * camera.width_px, k // 2 * camera.height_px
                sheet.paste(Image.fromarray(frame.images[camera.name]), corner_px)
                ImageDraw.Draw(sheet).text(corner_px, spec, "yellow", font_size=24, stroke_width=2, stroke_fill="black")
        print(line, flush=True)
    if options.sheet:
        sheet.save(options.sheet)
