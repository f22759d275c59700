"""Reconstruct a KITTI drive through the command line with every fourth frame held out, render it and score it.

python benchmarks/reconstruct.py LOG [--score CAMERA] [options of `drivesim reconstruct`]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def drivesim(*arguments):
    """Run a command, and give its wall time and peak memory."""
    start_s = time.monotonic()
    command = subprocess.Popen([sys.executable, "-m", "drivesim", *map(str, arguments)], stdout=sys.stderr)
    _, status, usage = os.wait4(command.pid, 0)
    if status:
        sys.exit(1)
    peak_gb = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    return {f"{arguments[0]}_s": round(time.monotonic() - start_s, 1), f"{arguments[0]}_gb": round(peak_gb, 2)}


def measure(log, scene, folder, scored, options):
    found = drivesim("reconstruct", log, "-o", scene, "--holdout", 4, *options)
    found |= drivesim("render", scene, "-o", folder / "drive") | {"scene_mb": round(scene.stat().st_size / 1e6)}
    if shared := os.environ.get("DRIVESIM_SHARED"):
        scorer = [sys.executable, Path(shared) / "tools/score_kitti.py", log, folder / "drive"]
        found |= json.loads(subprocess.check_output(scorer + (["--cameras", scored] if scored else [])))
    return found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("log", type=Path)
    parser.add_argument("--score", metavar="CAMERA", help="score this camera alone")
    parser.add_argument("--keep", type=Path, metavar="SCENE", help="save the scene here")
    known, others = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as name:
        print(json.dumps(measure(known.log, known.keep or Path(name) / "log.scene", Path(name), known.score, others)))
