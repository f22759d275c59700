"""How many of a LiDAR's weather returns restoration rejects, and how many of its true ones.

python benchmarks/weather_returns.py CLIP

CLIP is `demo`, whose poles and pedestrians are known exactly, or the path of a log, whose boxes tell its pedestrians.
"""

import json
import sys
from collections import defaultdict
from dataclasses import replace
from functools import partial

import numpy as np
from degraded.rows import ROWS
from restore import open_clip

from drivesim.demo.mesh import CLASSES
from drivesim.fitting.evidence import belongs, in_memory
from drivesim.fitting.restore.clutter import Jury, is_cluttered
from drivesim.geometry.poses import invert, transform


def kinds(log, street, lidar, time_s, scan):
    """Which returns are on what is most easily lost."""
    if street:
        column = lidar.column(lidar.locate(scan.beam, scan.points_m)[0])
        labels = street.beam_hits(lidar, street.ego, time_s).labels[scan.beam, column]
        return {"poles": labels == CLASSES.index("furniture"), "pedestrians": labels == CLASSES.index("pedestrian")}
    points_m = transform(log.ego.at(time_s) @ lidar.ego_from_sensor, scan.points_m)
    people = np.zeros(len(points_m), bool)
    for track in log.tracks or ():
        if track.label in ("pedestrian", "cyclist") and track.present(time_s):
            people |= belongs(track, transform(invert(track.path.at(time_s)), points_m))
    return {"pedestrians": people}


def rejected_percent(log, street, row):
    lidar, found = log.rig.lidars[0], defaultdict(list)
    pairs = [row.scans(c.load(), lidar, np.random.default_rng(c.frame)) for c in log.scans[lidar.name]]
    captures = [replace(c, load=partial(lambda k: pairs[k][0], k)) for k, c in enumerate(log.scans[lidar.name])]
    log = replace(log, scans={lidar.name: tuple(captures)})
    jury = Jury(log, lidar, frozenset())
    for capture, (scan, weather) in zip(captures, pairs, strict=True):
        rejected = jury.verdict(capture)[0]
        found["weather"].append(rejected[weather])
        for name, own in ({"true": True} | kinds(log, street, lidar, capture.time_s, scan)).items():
            found[name].append(rejected[own & ~weather])
    pooled = {name: np.concatenate(parts) for name, parts in found.items()}
    shares = {name: round(100 * float(values.mean()), 2) for name, values in pooled.items() if len(values)}
    return {"noticed": is_cluttered(log, frozenset()), **shares}


if __name__ == "__main__":
    log, street = open_clip(sys.argv[1])
    log = in_memory(replace(log, images={}))
    for name in ("snow", "rain", "fog"):
        print(json.dumps({"clip": log.name, "row": name, **rejected_percent(log, street, ROWS[name])}), flush=True)
