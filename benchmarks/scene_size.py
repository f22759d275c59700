"""What snapping does to a scene: its size by part, its held-out scores, and the time from a fresh process to a frame.

python benchmarks/scene_size.py LOG [--steps N | --minutes M | --scene SCENE] [--keep SCENE] [--starts N]

The log is reconstructed with every fourth frame held out, unless `--scene` gives one that is not yet snapped.
"""

import argparse
import json
import re
import tempfile
import time
import zipfile
from collections import Counter
from pathlib import Path
from unittest import mock

from timing import FIRST_FRAME, process_s

import drivesim
from drivesim.evaluate.on_path import evaluate
from drivesim.scene.snapping import snap

SCORES = "psnr_db", "ssim", "range_median_m", "chamfer_m", "fscore_10cm", "intensity_rmse", "returns_ratio"


def megabytes_by_part(path):
    sizes = Counter()
    with zipfile.ZipFile(path) as archive:
        for entry in archive.infolist():
            found = re.search("deformation|pattern", entry.filename) or re.search("visual|lidar/", entry.filename)
            sizes[found[0].rstrip("/") if found else "other"] += entry.file_size
    return {name: round(size / 1e6, 2) for name, size in sizes.most_common()}


def timed(found, name, work):
    start_s = time.perf_counter()
    result = work()
    found[f"{name}_s"] = round(time.perf_counter() - start_s, 2)
    return result


def unsnapped(log, **options):
    with mock.patch("drivesim.fitting.stretch.snap", lambda scene: scene):
        return drivesim.reconstruct(log, holdout=4, **options)


def measure(log, exact, path, starts):
    exact.save(path)
    found = {"exact_mb": round(path.stat().st_size / 1e6, 2)}
    drivesim.Scene.load(path)  # so that no time below is for loading kernels
    snapped = timed(found, "snap", lambda: snap(exact))
    timed(found, "save", lambda: snapped.save(path))
    loaded = timed(found, "load", lambda: drivesim.Scene.load(path))
    found |= {"snapped_mb": round(path.stat().st_size / 1e6, 2), "parts_mb": megabytes_by_part(path)}
    for name, scene in ("exact", exact), ("snapped", loaded):
        scores = evaluate(scene, log)
        found[name] = {key: scores[key] for key in SCORES}
    if starts:
        found["first_frame_s"] = process_s(starts, "-c", FIRST_FRAME, path)
        found["help_s"] = process_s(starts, "-m", "drivesim", "--help")
    return found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("log", type=Path)
    parser.add_argument("--steps", type=int)
    parser.add_argument("--minutes", type=float)
    parser.add_argument("--scene", type=Path)
    parser.add_argument("--keep", type=Path, metavar="SCENE", help="save the snapped scene here")
    parser.add_argument("--starts", type=int, default=5, help="how many fresh processes to time")
    options = parser.parse_args()
    log = drivesim.open_log(options.log)
    if options.scene:
        exact = drivesim.Scene.load(options.scene)
    else:
        exact = unsnapped(log, steps=options.steps, minutes=options.minutes)
    with tempfile.TemporaryDirectory() as folder:
        print(json.dumps(measure(log, exact, options.keep or Path(folder) / "log.scene", options.starts), indent=1))
