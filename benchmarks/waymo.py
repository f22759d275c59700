"""Time `drivesim inspect` on a generated Waymo segment of a real one's shape. The files are deleted afterwards.

python benchmarks/waymo.py v2 [--frames 129]
"""

import argparse
import json
import multiprocessing
import sys
import tempfile
import zlib
from pathlib import Path

import cv2
import numpy as np
from reconstruct import drivesim

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

BOXES, MAP_LINES = 150, 400


def generate(version, count, folder):
    """Five cameras and five LiDARs. The sensor data is noise, the same in every frame."""
    import waymo_by_hand as hand

    rng, cameras = np.random.default_rng(0), (1, 2, 3, 4, 5)
    frames = hand.plain(np.arange(count) / 10, cameras=cameras)
    (full,) = hand.plain((0,), (1920, 1280), cameras, (64, 2650))
    pixels = cv2.GaussianBlur(rng.integers(256, size=(1280, 1920, 3), dtype=np.uint8), (0, 0), 2.2)
    jpeg = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, 94])[1].tobytes()
    short = np.where(rng.random((200, 600, 1)) < 0.3, rng.random((200, 600, 4)), -1).astype("f")
    top = full["lasers"][1]["ri_return1"]
    top["range_image_compressed"] = top["range_image_compressed"].astype("f")
    lasers = [full["lasers"][1], *({"name": n, "ri_return1": {"range_image_compressed": short}} for n in range(2, 6))]
    for laser in lasers if version == "v1" else ():
        laser["ri_return1"] = {k: zlib.compress(hand.matrix_float(v), 1) for k, v in laser["ri_return1"].items()}
    places_m = rng.uniform((-60, -30, 0.8), (60, 30, 0.9), (BOXES, 3))
    labels = [hand.label(str(k), 1, hand.rigid(position_m=xyz_m), (4.5, 1.9, 1.6)) for k, xyz_m in enumerate(places_m)]
    for frame in frames:
        frame.update(context=full["context"], lasers=lasers, laser_labels=labels)
        for image in frame["images"]:
            image["image"] = jpeg + rng.bytes(8)  # or Parquet would store it once
    lines_m = (
        hand.FAR_AWAY_M + rng.uniform(-150, 150, (MAP_LINES, 1, 3)) * (1, 1, 0) + np.outer(range(100), (0.5, 0, 0))
    )
    kinds = ("lane", "road_edge")
    frames[0]["map_features"] = [{kinds[k % 2]: {"polyline": hand.points(line)}} for k, line in enumerate(lines_m)]
    if version == "v1":
        hand.write_v1(folder, frames)
    else:
        hand.write_v2(folder, frames, row_group_size=256, shuffled=False)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("version", choices=("v1", "v2"))
    parser.add_argument("--frames", type=int, default=198, help="a whole segment has 198, and 129 make 1 GB")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        log = Path(name) / "log"
        # In a process of its own, or the command would inherit its peak of memory.
        writer = multiprocessing.Process(target=generate, args=(options.version, options.frames, log))
        writer.start()
        writer.join()
        size_gb = round(sum(file.stat().st_size for file in log.rglob("*")) / 1e9, 2)
        print(json.dumps({"segment_gb": size_gb} | drivesim("inspect", log, "-o", Path(name) / "pictures")))
