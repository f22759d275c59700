"""How much a long scene's first camera changes from frame to frame over its borders, and elsewhere.

python benchmarks/borders.py SCENE LOG [--pictures FOLDER]
"""

import argparse
from pathlib import Path

import cv2
import numpy as np

import drivesim


def levels(a, b):
    return float(cv2.absdiff(a, b).mean())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scene")
    parser.add_argument("log")
    parser.add_argument("--pictures", type=Path, metavar="FOLDER", help="of each border: from one side, mixed, other")
    options = parser.parse_args()
    scene, log = drivesim.Scene.load(options.scene), drivesim.open_log(options.log)
    name = scene.rig.cameras[0].name
    rig, photos = scene.rig.select([name]), {capture.frame: capture for capture in log.images[name]}
    starts_s = [record.start_s for record in scene.stretches.records[1:]]
    print("shift  where       frames  change  of photos'  from fading  held-out PSNR")
    for shift_m in (0, 2):
        rows, before = [], None
        for frame, time_s in scene.recording.frames.items():
            near, photo = scene.near(state := scene.logged_state(frame, shift_m)), photos[frame].load()
            image = drivesim.observe(scene, state, rig).images[name]
            sides = [drivesim.observe(own.scene, own.state, rig).images[name] for own in near if len(near) > 1]
            choices = scene.stretches.way.choose(state.ego.at(time_s), time_s)
            place = sum(choice.stretch * choice.weight for choice in choices)
            psnr_db = cv2.PSNR(image, photo) if frame in scene.recording.held_out and not shift_m else np.nan
            if before:
                fading = abs(place - before[2]) * levels(*sides) if sides else 0
                rows.append((bool(sides), levels(image, before[0]), levels(photo, before[1]), fading, psnr_db))
            before = image, photo, place
            if options.pictures and time_s in starts_s and sides:
                picture = np.vstack([sides[0], image, sides[1]])[..., ::-1]
                cv2.imwrite(str(options.pictures / f"{frame}-{shift_m}m.png"), picture)
        rows = np.array(rows)
        for where, own in (("at borders", rows[rows[:, 0] == 1]), ("elsewhere", rows[rows[:, 0] == 0])):
            change, real, fading = own[:, 1:4].mean(0)
            score = "" if np.isnan(own[:, 4]).all() else f"{np.nanmean(own[:, 4]):15.2f}"
            print(f"{shift_m} m    {where:<12}{len(own):6}{change:8.2f}{change / real:12.3f}{fading:13.2f}{score}")
