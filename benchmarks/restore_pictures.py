"""The pictures in docs/reference/restoration.md: a held-out frame as recorded, without restoration and with it.

python benchmarks/restore.py demo ROW ... --keep DIR
python benchmarks/restore_pictures.py DIR ROW ...
"""

import sys
from pathlib import Path

import cv2
import numpy as np
from degraded.clips import Shot, encoded
from degraded.rows import ROWS
from restore import open_clip

import drivesim

FRAME, CAMERA, SIZE_PX = 15, "front", (400, 160)


def strip(folder, name):
    log, street = open_clip("demo")
    camera, time_s = log.rig.sensors[CAMERA], log.frames[FRAME]
    images = [encoded(ROWS[name].source(Shot(log, street, camera, FRAME, time_s, street.ego.at(time_s))))]
    for run in ("off", "auto"):
        scene = drivesim.Scene.load(folder / f"{name}-{run}.scene")
        rig = scene.rig.select([CAMERA]).resized(camera.width_px, camera.height_px)
        images.append(drivesim.observe(scene, scene.logged_state(FRAME), rig, drivesim.Weather()).images[CAMERA])
    return np.hstack([cv2.resize(image, SIZE_PX, interpolation=cv2.INTER_AREA) for image in images])


if __name__ == "__main__":
    pictures = Path(__file__).parents[1] / "docs/pictures"
    pictures.mkdir(exist_ok=True)
    for name in sys.argv[2:]:
        image = strip(Path(sys.argv[1]), name)[..., ::-1]
        cv2.imwrite(str(pictures / f"restore-{name}.jpg"), image, [cv2.IMWRITE_JPEG_QUALITY, 85])
