"""Time every feature through each interface, beside its target. See docs/benchmarks.md.

python benchmarks/run.py [ROW ...] [--scene SCENE] [--log LOG] [--seed N] [--tiny] [--json FILE]

A ROW is a name from --list, the start of some names, `targets` or `all`. Each runs in a process of its own.
"""

import argparse
import json
import os
import platform
import secrets
import subprocess
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path

from rows import ROWS, Figure, Inputs
from timing import measured

TOWN = "logs/kitti-raw/2011_09_26/2011_09_26_drive_0005_sync"
LINE = "{:<16} {:<54} {:>12} {:>8} {:>8}  {}"


def chosen(words):
    sets = {"all": list(ROWS), "targets": [name for name, row in ROWS.items() if row.targeted]}
    names = set() if words else {name for name, row in ROWS.items() if row.default}
    for word in words:
        if not (found := sets.get(word) or [name for name in ROWS if f"{name}-".startswith(f"{word}-")]):
            sys.exit(f"There is no row named {word}; see --list")
        names.update(found)
    return [name for name in ROWS if name in names]


def apart(name, inputs):
    """A row's figures and its peak memory, or None if it fails."""
    results, log = inputs.folder / "figures.json", inputs.folder / "log.txt"
    with log.open("w") as errors:
        try:
            _, peak_gb = measured([sys.executable, __file__, "--child", name, inputs.as_json()], stderr=errors)
        except subprocess.CalledProcessError:
            print(f"{name} failed:", *log.read_text(errors="replace").splitlines()[-8:], sep="\n    ", flush=True)
            return None
    return [Figure(**figure) for figure in json.loads(results.read_text())], peak_gb


def shown(figure, yardstick_ms):
    """Its value, that in yardsticks, and its target."""
    ratio = figure.value / yardstick_ms if yardstick_ms and figure.unit == "ms" else None
    value = "none" if figure.value is None else f"{figure.value:.{0 if figure.value >= 100 else 2}f} {figure.unit}"
    target, (reached, unit) = "", (ratio, "Y") if figure.unit == "ms" else (figure.value, figure.unit)
    if figure.most is not None:
        target = f"{figure.most:g} {unit}"
        if unit != "Y" or ratio:
            target += ": met" if reached is not None and reached <= figure.most else ": MISSED"
    return value, f"{ratio:.3f}" if ratio else "", target


def main(options):
    names, shared = chosen(options.rows), os.environ.get("DRIVESIM_SHARED")
    seed = secrets.randbelow(10**6) if options.seed is None else options.seed
    log = options.log or (shared and Path(shared) / TOWN)
    report = {"seed": seed, "machine": f"{os.cpu_count()} cores, {platform.machine()}", "figures": []}
    with tempfile.TemporaryDirectory() as folder:
        inputs = Inputs(options.scene, log or None, Path(folder), seed, options.tiny)
        unit = apart("yardstick", inputs) if shared else None
        report["yardstick_ms"] = yardstick_ms = unit and unit[0][0].value
        print(f"{options.scene or 'The demo scene'}; {log or 'its own rendering as the log'}; seed {seed}")
        print(report["machine"] + (f"; 1 Y is {yardstick_ms:.1f} ms" if unit else "; no yardstick"), end="\n\n")
        print(LINE.format("Row", "Work", "Result", "Y", "Peak GB", "Target"), flush=True)
        results = {}
        for name in names:
            results[name] = apart(name, inputs)
            figures, peak_gb = results[name] or ((), 0)
            for figure in figures:
                value, ratio, target = shown(figure, yardstick_ms)
                print(LINE.format(name, figure.work, value, ratio, f"{peak_gb:.2f}", target).rstrip(), flush=True)
                report["figures"].append({"row": name, **asdict(figure), "peak_gb": peak_gb})
            if options.json:
                options.json.write_text(json.dumps(report, indent=1))
    return 0 if all(results.values()) else 1


def child(name, inputs):
    try:
        figures = [asdict(figure) for figure in ROWS[name].measure(inputs)]
    except subprocess.CalledProcessError as error:  # which has said why
        sys.exit(f"It ended with status {error.returncode}")
    (inputs.folder / "figures.json").write_text(json.dumps(figures))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("rows", nargs="*", metavar="ROW")
    parser.add_argument("--list", action="store_true")
    parser.add_argument("--scene", type=Path, help="the targets are for the town clip's; default: the demo scene")
    parser.add_argument(
        "--log", type=Path, help="default: the town clip in DRIVESIM_SHARED, or else the scene's rendering"
    )
    parser.add_argument("--seed", type=int, help="default: a new one")
    parser.add_argument("--tiny", action="store_true", help="as little work as shows that each row runs")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the figures here")
    parser.add_argument("--child", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        child(options.child[0], Inputs.from_json(options.child[1]))
    elif options.list:
        for name, row in ROWS.items():
            print(f"{name:<24}{row.summary}{'' if row.default else ' (only when asked for)'}")
    else:
        sys.exit(main(options))
