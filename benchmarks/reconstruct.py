"""Reconstruct a KITTI drive through the command line with every fourth frame held out, render it and score it.

python benchmarks/reconstruct.py LOG [--score CAMERA] [options of `drivesim reconstruct`]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from timing import measured


def drivesim(*arguments):
    """Run a command, and give its wall time and peak memory."""
    wall_s, peak_gb = measured([sys.executable, "-m", "drivesim", *arguments], stdout=sys.stderr)
    return {f"{arguments[0]}_s": round(wall_s, 1), f"{arguments[0]}_gb": round(peak_gb, 2)}


def measure(log, scene, folder, scored, options):
    found = drivesim("reconstruct", log, "-o", scene, "--holdout", 4, *options)
    found |= drivesim("render", scene, "-o", folder / "drive") | {"scene_mb": round(scene.stat().st_size / 1e6)}
    cameras = ["--cameras", scored] if scored else []
    if (shared := os.environ.get("DRIVESIM_SHARED")) and any(Path(log).glob("image_02")):
        scorer = [sys.executable, Path(shared) / "tools/score_kitti.py", log, folder / "drive"]
        return found | json.loads(subprocess.check_output(scorer + cameras))
    scores = subprocess.check_output([sys.executable, "-m", "drivesim", "evaluate", scene, log, "--json", *cameras])
    return found | {key: json.loads(scores)[key] for key in ("psnr_db", "ssim")}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("log", type=Path)
    parser.add_argument("--score", metavar="CAMERA", help="score this camera alone")
    parser.add_argument("--keep", type=Path, metavar="SCENE", help="save the scene here")
    known, others = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as name:
        print(json.dumps(measure(known.log, known.keep or Path(name) / "log.scene", Path(name), known.score, others)))
