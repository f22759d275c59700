"""Degrade a clean clip, reconstruct it with and without restoration, and score held-out frames against the originals.

python benchmarks/restore.py CLIP [ROW ...] [--minutes M | --steps N]

CLIP is `demo` or the path of a log. Each run prints one line of JSON.
"""

import argparse
import json
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from degraded.clips import record, replayed
from degraded.rows import ROWS

import drivesim
from drivesim.demo.log import demo_log, demo_street
from drivesim.evaluate.images import ErrorMaps

HOLDOUT = 4
RUNS = ("auto", "off", "2d")


def open_clip(clip, frames=None, cameras=None):
    """The clean log, and for the demo the street behind it."""
    log, street = (demo_log(), demo_street()) if clip == "demo" else (drivesim.open_log(clip), None)
    return log.subset(frames, cameras), street


def cached(log, street, name, folder):
    path = folder / f"{log.name}-{min(log.frames)}-{max(log.frames)}-{'-'.join(log.images)}-{name}.npz"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        np.savez(path.with_suffix(".part.npz"), **record(log, street, ROWS[name]))
        path.with_suffix(".part.npz").replace(path)
    with np.load(path) as arrays:
        return dict(arrays)


def held_out_pairs(scene, log, originals, weather):
    """Each held-out original, and the scene's picture of it at the same size."""
    sizes = {camera.name: (camera.width_px, camera.height_px) for camera in log.rig.cameras}
    cameras = tuple(c.resized(*sizes[c.name]) for c in scene.rig.cameras if c.name in log.images)
    rig = replace(scene.rig, cameras=cameras, lidars=())
    return [
        (originals[f"{name} {frame}"], image)
        for frame in scene.recording.held_out
        for name, image in drivesim.observe(scene, scene.logged_state(frame), rig, weather).images.items()
    ]


def toned(pairs):
    """With the one curve for each channel that brings all the pictures nearest to their originals."""
    real, drawn = (np.concatenate([pair[k].reshape(-1, 3) for pair in pairs]).T for k in (0, 1))
    curves = [np.bincount(d, r, 256) / np.bincount(d, minlength=256).clip(1) for r, d in zip(real, drawn, strict=True)]
    table = np.rint(np.stack(curves, -1)).astype(np.uint8)[None]
    return [(original, cv2.LUT(image, table)) for original, image in pairs]


def scores(pairs):
    found = [ErrorMaps.between(*pair).scores() for pair in pairs]
    return {key: round(float(np.mean([each[key] for each in found])), 3) for key in ("psnr_db", "ssim")}


def path_error_cm(scene, ego):
    """The RMS error of the motion from each frame to the next."""
    times_s = np.array(list(scene.recording.frames.values()))
    ours, theirs = (np.linalg.inv(p.at(times_s[:-1])) @ p.at(times_s[1:]) for p in (scene.recording.ego, ego))
    return round(100 * float(np.sqrt(((ours - theirs)[:, :3, 3] ** 2).sum(1).mean())), 2)


def measure(log, street, name, run, options):
    row, originals = ROWS[name], cached(log, street, "clean", options.cache)
    degraded = replayed(log, cached(log, street, name, options.cache), row.corrected if run == "2d" else None)
    start_s, start_cpu_s = time.monotonic(), time.process_time()
    restore = "off" if run == "2d" else run
    scene = drivesim.reconstruct(
        degraded, minutes=options.minutes, steps=options.steps, holdout=HOLDOUT, restore=restore
    )
    found = {"wall_s": round(time.monotonic() - start_s, 1), "cpu_s": round(time.process_time() - start_cpu_s, 1)}
    pairs = held_out_pairs(scene, log, originals, drivesim.Weather())
    found |= scores(toned(pairs) if row.toned else pairs)
    if street:
        found["path_error_cm"] = path_error_cm(scene, street.ego)
    if options.keep:
        options.keep.mkdir(parents=True, exist_ok=True)
        scene.save(options.keep / f"{name}-{run}.scene")
        cv2.imwrite(str(options.keep / f"{name}-{run}.png"), np.vstack(pairs[len(pairs) // 2])[..., ::-1])
    return found | {"found": list(map(str, scene.recording.findings))}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("clip")
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"of {', '.join(ROWS)}; default: all")
    parser.add_argument("--minutes", type=float)
    parser.add_argument("--steps", type=int)
    parser.add_argument("--runs", nargs="+", default=RUNS, help="values of --restore, or 2d; default: auto off 2d")
    parser.add_argument("--frames", metavar="A:B", type=lambda text: range(*map(int, text.split(":"))))
    parser.add_argument("--cameras", nargs="+")
    parser.add_argument("--cache", type=Path, default=Path(tempfile.gettempdir()) / "drivesim-degraded")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="save each scene here, with a picture")
    options = parser.parse_args()
    if unknown := set(options.rows) - set(ROWS):
        parser.error(f"no row named {', '.join(unknown)}")
    log, street = open_clip(options.clip, options.frames, options.cameras)
    for name in options.rows or ROWS:
        psnr_db = {}
        for run in options.runs:
            if run != "2d" or ROWS[name].corrected:
                found = measure(log, street, name, run, options)
                psnr_db[run] = found["psnr_db"]
                print(json.dumps({"clip": log.name, "row": name, "run": run, **found}), flush=True)
        if {"auto", "off"} <= set(psnr_db):
            gains = {f"gain_over_{k}_db": round(psnr_db["auto"] - v, 2) for k, v in psnr_db.items() if k != "auto"}
            print(json.dumps({"clip": log.name, "row": name, **gains, "wanted_db": ROWS[name].wanted_db}), flush=True)


if __name__ == "__main__":
    main()
