"""Whole commands, with their start-up and their files."""

import json
import subprocess
import sys
from pathlib import Path

from timing import FIRST_FRAME, process_s

from rows.table import Figure, row

SUITE = Path(__file__).parents[2] / "configs/quick.toml"


def first_frames(inputs, count):
    """As `--frames` takes them, and how many that is."""
    code = "import sys, drivesim; print(list(drivesim.Scene.load(sys.argv[1]).recording.frames))"
    if not (kept := inputs.folder / "frames.json").exists():
        kept.write_bytes(subprocess.check_output([sys.executable, "-c", code, inputs.scene]))
    numbers = json.loads(kept.read_bytes())[: inputs.count(count)]
    return f"{numbers[0]}:{numbers[-1] + 1}", len(numbers)


def into_folder(inputs, *arguments):
    with inputs.scratch() as folder:
        return inputs.command(*arguments, "-o", folder)


@row("help", "drivesim --help", targeted=True)
def help_text(inputs):
    yield Figure("drivesim --help", process_s(inputs.count(5, 1), "-m", "drivesim", "--help"), "s", 0.5)


@row("first-frame", "from a new process to a scene's first frame, and the scene's size", targeted=True)
def first_frame(inputs):
    seconds = process_s(inputs.count(3, 1), "-c", FIRST_FRAME, inputs.scene)
    yield Figure("import, Scene.load and observe", seconds, "s", 3)
    yield Figure("the scene on disk; `compression` has its loss", inputs.scene.stat().st_size / 1e6, "MB", 15)


@row("inspect", "drivesim inspect")
def inspect(inputs):
    yield Figure("drivesim inspect", into_folder(inputs, "inspect", inputs.log), "s")


@row("evaluate", "drivesim reconstruct of a few steps, and drivesim evaluate")
def evaluate(inputs):
    """The scene that was given may be of another log."""
    with inputs.scratch() as folder:
        scene, steps = Path(folder, "a.scene"), inputs.count(20)
        seconds = inputs.command("reconstruct", inputs.log, "-o", scene, "--holdout", 4, "--steps", steps)
        yield Figure(f"drivesim reconstruct --steps {steps}", seconds, "s")
        yield Figure("drivesim evaluate", inputs.command("evaluate", scene, inputs.log), "s")


@row("doctor", "drivesim doctor")
def doctor(inputs):
    yield Figure("drivesim doctor", inputs.command("doctor"), "s")


@row("demo", "drivesim demo", default=False)
def demo(inputs):
    yield Figure("drivesim demo", into_folder(inputs, "demo"), "s")


@row("render-labels", "drivesim render --labels", 4, "--labels")
@row("render-suite", "drivesim render --suite", 4, "--suite", SUITE)
@row("render-small", "drivesim render of one frame", 1)
@row("render-large", "drivesim render of up to 100 frames", 100)
def render(inputs, frames, *options):
    span, count = first_frames(inputs, frames)
    seconds = into_folder(inputs, "render", inputs.scene, "--frames", span, "--seed", inputs.seed, *options)
    yield Figure(
        f"drivesim render {' '.join(options[:1])}".strip() + f", {count} frame{'s' * (count > 1)}", seconds, "s"
    )


@row("perceive", "drivesim perceive with the LiDAR detector")
def perceive(inputs):
    span, count = first_frames(inputs, 8)
    options = "--suite", SUITE, "--frames", span, "--seed", inputs.seed
    seconds = into_folder(inputs, "perceive", inputs.scene, *options)
    yield Figure(f"drivesim perceive, 4 conditions of {count} frames", seconds, "s")


@row("drive-small", "drivesim drive, one episode with its video", 1)
@row("drive-large", "drivesim drive, many episodes without video", 100, "--no-video")
def drive(inputs, episodes, *options):
    episodes = inputs.count(episodes)
    seconds = into_folder(inputs, "drive", inputs.scene, "--episodes", episodes, "--seed", inputs.seed, *options)
    yield Figure(f"drivesim drive --episodes {episodes} {' '.join(options)}".strip(), seconds, "s")


@row("export-mesh", "drivesim export of a mesh", "a.obj", default=False)
@row("export-splats", "drivesim export of splats, and their import", "a.spz")
def export(inputs, name):
    with inputs.scratch() as folder:
        path, options = Path(folder, name), ["--voxel", 1] if inputs.tiny and name == "a.obj" else []
        yield Figure(f"drivesim export -o {name}", inputs.command("export", inputs.scene, "-o", path, *options), "s")
        if name == "a.spz":
            yield Figure(f"drivesim import {name}", inputs.command("import", path, "-o", Path(folder, "a.scene")), "s")


@row("workers", "drivesim render --suite with one worker and with two", default=False)
def workers(inputs):
    span, count = first_frames(inputs, 16)
    for number in (1, 2):
        seconds = into_folder(inputs, "render", inputs.scene, "--frames", span, "--suite", SUITE, "--workers", number)
        yield Figure(f"4 conditions of {count} frames, --workers {number}", seconds, "s")
