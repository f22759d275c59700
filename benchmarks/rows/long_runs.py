"""Whole reconstructions, and the scripts beside `run.py`, whose own tables say more than a row can."""

import subprocess
import sys
from pathlib import Path

from timing import measured

from rows.table import Figure, row

SCRIPTS = Path(__file__).parents[1]
GOAL_DB = 24
LADDER_S = (13, 20, 30, 45, 68, 100)


@row("time-to-24-db", "the shortest drivesim reconstruct --minutes that scores 24 dB", targeted=True)
def time_to_goal(inputs):
    """From the middle of the ladder, down while runs reach the goal, or up until one does."""
    from reconstruct import measure

    with inputs.scratch() as folder:  # fills the cache
        inputs.command("reconstruct", inputs.log, "-o", Path(folder, "a.scene"), "--holdout", 4, "--steps", 8)
    ladder_s = LADDER_S[:1] if inputs.tiny else LADDER_S
    rung, tried = min(2, len(ladder_s) - 1), {}
    while rung in range(len(ladder_s)) and rung not in tried:
        with inputs.scratch() as folder:
            options = ["--minutes", ladder_s[rung] / 60, "--seed", inputs.seed]
            found = tried[rung] = measure(inputs.log, Path(folder, "a.scene"), Path(folder), None, options)
        yield Figure(f"held-out PSNR after {found['reconstruct_s']:.0f} s", found["psnr_db"], "dB")
        rung += -1 if found["psnr_db"] >= GOAL_DB else 1
    best_s = min((found["reconstruct_s"] for found in tried.values() if found["psnr_db"] >= GOAL_DB), default=None)
    yield Figure(f"drivesim reconstruct to {GOAL_DB} dB, whole command", best_s, "s", 45)


@row("compression", "the size of a default reconstruction, and what snapping costs it", default=False, targeted=True)
def compression(inputs):
    from scene_size import measure, unsnapped

    import drivesim

    log = drivesim.open_log(inputs.log)
    log = log.subset(range(min(log.frames), min(log.frames) + 4)) if inputs.tiny else log
    with inputs.scratch() as folder:
        found = measure(log, unsnapped(log, steps=inputs.count(None, 8), seed=inputs.seed), Path(folder, "a.scene"), 0)
    yield Figure("the scene on disk", found["snapped_mb"], "MB", 15)
    yield Figure("PSNR lost", found["exact"]["psnr_db"] - found["snapped"]["psnr_db"], "dB", 0.2)


@row("long-log", "a log ten times the demo's length, over the demo's", default=False, targeted=True)
def long_log(inputs):
    times = inputs.count(10)
    options = ["--times", str(times), *["--steps", "4"] * inputs.tiny]
    table = subprocess.check_output([sys.executable, SCRIPTS / "long_log.py", *options], text=True)
    ratios = {tuple(words[:2]): words[-1] for words in map(str.split, table.splitlines()) if words}
    for job, key, what, most in (
        ("reconstruct", "wall_s", "time", 1.1 * times),
        ("reconstruct", "peak_gb", "memory", 2),
        ("drive", "median_ms", "a step's time", None),
        ("drive", "peak_gb", "memory", 2),
    ):
        yield Figure(f"{job}, {times} times the length: {what}", float(ratios[job, key]), "times", most)


def script(inputs, name, *arguments):
    """It prints its own findings."""
    given = [getattr(inputs, argument.lower()) if argument.isupper() else argument for argument in arguments]
    seconds, _ = measured([sys.executable, SCRIPTS / f"{name}.py", *given])
    yield Figure(f"{name}.py, as printed above", seconds, "s")


for name, *arguments in (
    ("weather", "SCENE"),
    ("closed_loop", "SCENE"),
    ("agents", "SCENE"),
    ("odometry", "LOG"),
    ("restore", "LOG"),
    ("gpu", "SCENE"),
    ("splats", "SCENE"),
    ("detail", "SCENE"),
    ("labels",),
    ("off_path",),
    ("mesh",),
    ("nuscenes_tables",),
    ("waymo", "v2"),
):
    row(f"script-{name}".replace("_", "-"), f"benchmarks/{name}.py", name, *arguments, default=False)(script)
