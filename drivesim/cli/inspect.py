"""`drivesim inspect`"""

import json
from argparse import Namespace

from drivesim.logs.log import describe
from drivesim.logs.open import open_log


def run(options: Namespace) -> None:
    log = open_log(options.log, options.sequence)
    summary = describe(log)
    if options.json:
        print(json.dumps(summary, indent=2))
        return
    cameras = [f"{c.name} ({c.width_px} x {c.height_px})" for c in log.rig.cameras if c.name in log.images]
    lidars = [f"{lidar.name} ({lidar.beams} beams)" for lidar in log.rig.lidars if lidar.name in log.scans]
    rows = [
        ("name", log.name),
        ("format", log.format),
        ("frames", f"{len(log.frames)}, numbered {min(log.frames)} to {max(log.frames)}"),
        ("drive", f"{summary['distance_m']:.1f} m in {summary['duration_s']:.1f} s"),
        ("cameras", ", ".join(cameras) or "none"),
        ("lidars", ", ".join(lidars) or "none"),
        ("tracks", "not annotated" if log.tracks is None else len(log.tracks)),
        *(("warning", warning) for warning in log.warnings),
    ]
    for label, value in rows:
        print(f"{label:9}{value}")
