"""Reconstruct, render and drive the demo log and one that is many times as long, each job in a process of its own.

python benchmarks/long_log.py [--times 10] [--steps 400]
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np
import psutil


def stored(path, frames, write=False):
    """The demo log, read from files as a real one is. Ray casting it is no part of the job."""
    from drivesim.compute.threads import parallel_map
    from drivesim.demo.log import demo_log
    from drivesim.state.frame import Scan

    def kept(name, capture):
        file = path.with_name(f"{path.stem}-{name}-{capture.frame}.{'png' if name in log.images else 'npz'}")
        if name in log.images:
            if write:
                cv2.imwrite(str(file), capture.load())
            return replace(capture, load=partial(cv2.imread, str(file)))
        if write:
            np.savez(file, **vars(capture.load()))
        return replace(capture, load=lambda: Scan(**np.load(file)))

    def all_kept(sensors):
        return {name: tuple(parallel_map(partial(kept, name), captures)) for name, captures in sensors.items()}

    log = demo_log(frames=frames)
    return replace(log, images=all_kept(log.images), scans=all_kept(log.scans))


def record(path, times, options):
    stored(path, options.frames * times, write=True)
    return {}


def reconstruct(path, times, options):
    import drivesim

    spent_s, marks = Counter(), [("Starting", time.monotonic())]

    def progress(stage, _):
        marks.append((stage.rpartition(": ")[2], time.monotonic()))

    log, steps = stored(path, options.frames * times), options.steps
    drivesim.reconstruct(log, steps=steps * times, holdout=8, progress=progress).save(path)
    for (stage, from_s), (_, to_s) in pairwise(marks):
        spent_s[stage] += to_s - from_s
    print(f"Seconds, {times} x:", ", ".join(f"{stage} {s:.1f}" for stage, s in spent_s.items()), file=sys.stderr)
    return {"file_mb": path.stat().st_size / 1e6}


def render(path, *_):
    import drivesim

    scene = drivesim.Scene.load(path)
    for frame in scene.recording.frames:
        drivesim.observe(scene, scene.logged_state(frame))
    return {}


def drive(path, times, _):
    """Along the whole route, and along the demo's several times."""
    import gymnasium as gym

    from drivesim.sim.agents import Replay

    env, steps_s = gym.make("R3EDrive-v0", scene=path, sensors=["front", "lidar"], traffic="replay"), []
    for _ in range(max(3 // times, 1)):
        (observation, info), follower = env.reset(seed=0), Replay(env)
        while info["outcome"] == "driving":
            action, start_s = follower(observation), time.perf_counter()
            observation, *_, info = env.step(action)
            steps_s.append(time.perf_counter() - start_s)
    steps_ms = 1e3 * np.array(steps_s[1:])  # the first loads kernels
    found = {"median_ms": np.median(steps_ms), "mean_ms": steps_ms.mean(), "worst_ms": steps_ms.max()}
    return found | {"completion": info["completion"]}


JOBS = {job.__name__: job for job in (record, reconstruct, render, drive)}


def measured(job, path, times, *more):
    start_s = time.monotonic()
    command = [sys.executable, __file__, *sys.argv[1:], *more, "--job", job, str(path), "--times", str(times)]
    with psutil.Popen(command, stdout=subprocess.PIPE) as process:
        peak_bytes = 0
        while process.poll() is None:  # with its workers, which its own peak leaves out
            with suppress(psutil.Error):
                peak_bytes = max(peak_bytes, sum(p.memory_info().rss for p in (process, *process.children(True))))
            time.sleep(0.1)
        found = json.loads(process.stdout.read())
    found["peak_gb"] = max(found["peak_gb"], peak_bytes / 1e9)
    return found if job == "drive" else {"wall_s": time.monotonic() - start_s} | found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--times", type=int, default=10, help="how many times the demo's length the long log is")
    parser.add_argument("--steps", type=int, default=400, help="for each of those lengths")
    parser.add_argument("--frames", type=int, default=32, help="of the short log, for a quick trial")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="leave the two logs and scenes here")
    parser.add_argument("--job", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.job:
        found = JOBS[options.job[0]](Path(options.job[1]), options.times, options)
        peak_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
        print(json.dumps({"peak_gb": peak_gb} | found))
        sys.exit()
    with tempfile.TemporaryDirectory() as folder:
        for job in JOBS:  # or the demo alone would pay for compiling the kernels
            measured(job, Path(folder) / "warm.scene", 1, "--frames", "3", "--steps", "20")
        print(f"{'':<24}{'demo':>9}{f'{options.times} times':>9}{'ratio':>7}")
        for job in JOBS:
            short, long = (
                measured(job, (options.keep or Path(folder)) / f"{times}.scene", times) for times in (1, options.times)
            )
            for name in short if job != "record" else ():
                print(
                    f"{job:<12}{name:<12}{short[name]:9.2f}{long[name]:9.2f}{long[name] / short[name]:7.2f}", flush=True
                )
