"""What users type. People script against these spellings."""

import math
import re
import sys
from argparse import ArgumentParser, ArgumentTypeError
from importlib.metadata import version
from pathlib import Path
from typing import Any, NoReturn

from drivesim.state.findings import DEGRADATIONS
from drivesim.state.weather import KEYS, PRESETS

_LOG = "a data set's log as it ships, a bag, or your own folder"
_SUITE = "a .toml file, as in configs/, or `default` for fog, rain, snow, night and blur"


class _Parser(ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        super().__init__(allow_abbrev=False, **settings)  # a later option must not break a script's abbreviation

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}\nSee `{self.prog} --help`.\n")


def _path(text: str) -> Path:
    if not text:
        raise ArgumentTypeError("the path is empty")
    return Path(text).expanduser()


def _frames(text: str) -> range:
    if not (match := re.fullmatch(r"(\d*):(\d*)", text.strip())):
        raise ArgumentTypeError(f"{text!r} is not A:B, such as 10:40")
    if not (frames := range(int(match[1] or 0), int(match[2] or sys.maxsize))):
        raise ArgumentTypeError(f"{text} holds no frame, because B is excluded and must be above A")
    return frames


def _whole(text: str) -> int:
    if not text.strip().isdecimal():
        raise ArgumentTypeError(f"{text!r} is not a whole number of 0 or more")
    return int(text)


def _positive(text: str) -> int:
    if not text.strip().isdecimal() or not int(text):
        raise ArgumentTypeError(f"{text!r} is not a whole number of 1 or more")
    return int(text)


def _finite(text: str) -> float:
    try:
        if math.isfinite(value := float(text)):
            return value
    except ValueError:
        pass
    raise ArgumentTypeError(f"{text!r} is not a finite number")


def _add_scene(command: ArgumentParser) -> None:
    command.add_argument("scene", metavar="SCENE", type=_path, help="from `drivesim reconstruct` or `drivesim demo`")


def _add_log(command: ArgumentParser) -> None:
    command.add_argument("log", metavar="LOG", type=_path, help=_LOG)
    _add_log_options(command)


def _add_log_options(command: ArgumentParser) -> None:
    command.add_argument("--sequence", metavar="S", help="which log to take, where LOG holds several")
    command.add_argument("--mapping", metavar="FILE", type=_path, help="for a bag; default: the one that inspect wrote")
    command.add_argument(
        "--boxes", dest="box_file", metavar="FILE", type=_path, help="a .csv of your own boxes, in place of the log's"
    )


def _add_device(command: ArgumentParser) -> None:
    text = "auto, the default, takes a GPU only if it has agreed with the CPU; see `drivesim doctor`"
    command.add_argument("--device", choices=("auto", "cpu", "cuda"), default="auto", help=text)


def _add_frames(command: ArgumentParser) -> None:
    command.add_argument("--frames", metavar="A:B", type=_frames, help="only the log's frames A to B, excluding B")


def _add_rendering(command: ArgumentParser) -> None:
    _add_frames(command)
    add = command.add_argument
    add("--rig", metavar="FILE", type=_path, help="a .toml file of sensors, as in sensors/; default: those of the log")
    add("--sensors", metavar="NAME", nargs="+", help="only these sensors of the rig")
    add("--scale", metavar="FACTOR", type=_finite, default=1.0, help="of each camera's width and height; default: 1")
    add("--seed", metavar="N", type=_whole, default=0, help="for drops, flakes, noise and faults; default: 0")
    _add_device(command)


def _add_pool(command: ArgumentParser, jobs: str) -> None:
    add = command.add_argument
    add("--workers", metavar="N", type=_positive, help=f"how many {jobs} at once; default: by cores and memory")
    add("--cluster", metavar="ADDRESS", help="run them on the Ray cluster at HOST:PORT, or auto; needs the ray extra")


def _add_scenario(command: ArgumentParser) -> None:
    names = "stationary, frontal, side, cut-in, hard-brake or pedestrian"
    command.add_argument("--scenario", metavar="NAME|FILE", help=f"{names}, or a .toml file as in scenes/")


def _add_drive(command: ArgumentParser) -> None:
    _add_scene(command)
    add = command.add_argument
    add(
        "--agent",
        metavar="NAME|FILE",
        help="expert (the default), replay, straight, FILE.py[:NAME] as in agents/, or tcp://HOST:PORT",
    )
    _add_scenario(command)
    add("--weather", metavar="SPEC", help="as for `render`; default: the scenario's, or as recorded")
    add("--episodes", metavar="N", type=_positive, help="default: 1")
    add("--seed", metavar="N", type=_whole, help="episode i uses N + i; default: 0")
    add("-o", "--output", metavar="DIR", type=_path, help="a new or empty folder, for results, records and videos")
    add("--json", action="store_true", help="print one JSON object")
    add("--no-video", dest="video", action="store_false", help="write results and records only")
    add("--traffic", choices=("replay", "react", "adversarial"), help="default: react")
    add("--rig", metavar="FILE", type=_path, help="a .toml file of sensors, as in sensors/; default: those of the log")
    add("--python", metavar="PROGRAM", help="run the agent's file with this interpreter, which needs only NumPy")
    add("--timeout", metavar="SECONDS", type=_finite, help="that the agent may take for a step; default: 10")
    add("--replay", metavar="RECORD", type=_path, help="repeat an episode-N.json; exit with 3 if it goes otherwise")
    _add_device(command)
    _add_pool(command, "episodes")


def _add_render(command: ArgumentParser) -> None:
    _add_scene(command)
    add = command.add_argument
    add("-o", "--output", metavar="DIR", type=_path, required=True, help="a new or empty folder, or a suite to resume")
    add(
        "--format", choices=("kitti", "nuscenes", "coco", "mcap", "video"), default="kitti", help="default: %(default)s"
    )
    add("--labels", action="store_true", help="also write masks, depth, normals, flow, point labels and occupancy")
    add("--shift", metavar="METRES", type=_finite, help="move the car to its left; negative is right")
    conditions = command.add_mutually_exclusive_group().add_argument
    conditions(
        "--weather",
        metavar="SPEC",
        help=f"a .toml file, or presets and KEY=NUMBER joined by commas, such as night,rain_mm_h=10; default: as "
        f"recorded. Presets: {', '.join(PRESETS)}. Keys: {', '.join(KEYS)}",
    )
    conditions("--suite", metavar="FILE", help=f"render a folder for each condition of {_SUITE}; resumes if stopped")
    _add_scenario(command)
    _add_rendering(command)
    _add_pool(command, "conditions of a suite")


def _add_port(command: ArgumentParser) -> None:
    command.add_argument("--port", metavar="N", type=_whole, default=0, help="the viewer's; default: any that is free")


def _add_view(command: ArgumentParser) -> None:
    _add_scene(command)
    _add_scenario(command)
    add = command.add_argument
    add("--weather", metavar="SPEC", help="to begin with, as for `render`; default: the scenario's, or as recorded")
    add("--rig", metavar="FILE", type=_path, help="a .toml file of sensors, as in sensors/; default: those of the log")
    add("--seed", metavar="N", type=_whole, default=0, help="for the scenario, drops, flakes and noise; default: 0")
    _add_port(command)


def _add_perceive(command: ArgumentParser) -> None:
    _add_scene(command)
    add = command.add_argument
    add("-o", "--output", metavar="DIR", type=_path, required=True, help="for index.html and perception.json")
    source = command.add_mutually_exclusive_group().add_argument
    source(
        "--model",
        metavar="NAME",
        default="lidar",
        help="lidar (built in, the default), a Hugging Face detector's name or folder, FILE.py:NAME or MODULE:NAME",
    )
    source("--results", metavar="DIR", type=_path, help="from `render --suite`, with your result files in DIR/results")
    add("--suite", metavar="FILE", default="default", help=_SUITE)
    add("--baseline", metavar="FILE", type=_path, help="an earlier perception.json; exit with 3 if a score has fallen")
    add("--tolerance", metavar="T", type=_finite, default=0.02, help="how far a score may fall; default: %(default)s")
    add(
        "--log", metavar="LOG", type=_path, help="the scene's log: also compare detections on real and simulated frames"
    )
    _add_log_options(command)
    _add_rendering(command)
    _add_pool(command, "conditions")
    add("--every", metavar="N", type=_positive, default=1, help="only every Nth frame")
    add("--min-score", metavar="S", type=_finite, default=0.5, help="from which an object is found; default: 0.5")
    add("--confident", metavar="S", type=_finite, default=0.7, help="from which a detection is trusted; default: 0.7")
    add(
        "--against",
        choices=("auto", "labels", "clear"),
        default="auto",
        help="AP against labels, or consistency with clear weather; auto takes labels where they are complete",
    )
    add("--json", action="store_true", help="print one JSON object")


def _add_export(command: ArgumentParser) -> None:
    _add_scene(command)
    add = command.add_argument
    add("-o", "--output", metavar="FILE", type=_path, required=True, help="a new .ply, .splat, .spz or .obj")
    add("--format", choices=("splats", "cloud", "mesh"), help="what a .ply holds; default: splats")
    add("--frame", metavar="N", type=_whole, help="the actors stand as at this frame of the log; default: the first")
    which = command.add_mutually_exclusive_group().add_argument
    which("--actor", metavar="NAME", help="only this actor, in the frame of its box")
    which("--no-actors", dest="actors", action="store_false", help="the empty street, without parked cars too")
    add("--voxel", metavar="METRES", type=_finite, help="of a cloud or a mesh; default: 0.1, or 0.05 for an actor")
    add("--overwrite", action="store_true", help="replace FILE if it exists")


def _add_import(command: ArgumentParser) -> None:
    add = command.add_argument
    add("splats", metavar="FILE", type=_path, help="a .ply, .splat or .spz of Gaussians")
    add("-o", "--output", metavar="SCENE", type=_path, required=True, help="a new file, or a scene file to replace")
    add("--up", metavar="AXIS", default="-y", help="the file's: x, y or z, or as in --up=-z; default: -y")
    add("--scale", metavar="METRES", type=_finite, default=1.0, help="in one of the file's units; default: 1")
    way = command.add_mutually_exclusive_group().add_argument
    way("--like", metavar="SCENE", type=_path, help="take the drive, the rig and its exposures from this scene")
    way("--path", metavar="X Y", type=_finite, nargs="+", help="waypoints in metres; default: a clear straight way")
    add("--rig", metavar="FILE", type=_path, help="a .toml file of sensors, as in sensors/; default: the demo's")


def parser() -> ArgumentParser:
    top = _Parser(
        prog="drivesim",
        description="Reconstruct a driving log as Gaussians, then drive in it with camera, LiDAR and weather.",
        epilog="Start with `drivesim demo`.",
    )
    top.add_argument("--version", action="version", version=f"drivesim {version('drivesim')}")
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> ArgumentParser:
        return commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")

    add = command("demo", "reconstruct a generated street, drive in it and leave a page to open").add_argument
    add("-o", "--output", metavar="DIR", type=_path, default="drivesim-demo", help="default: %(default)s")

    inspect = command("inspect", "say what a log holds and what is suspicious, and draw its LiDAR over its images")
    _add_log(inspect)
    inspect.add_argument("-o", "--output", metavar="DIR", type=_path, help="for the pictures; default: the cache")
    _add_frames(inspect)
    inspect.add_argument("--json", action="store_true", help="print one JSON object")

    reconstruct = command("reconstruct", "turn a log into a scene file, or many logs into a folder of them")
    add = reconstruct.add_argument
    add("logs", metavar="LOG", type=_path, nargs="+", help=_LOG)
    _add_log_options(reconstruct)
    add("--all", action="store_true", help="every log that LOG holds; --sequence A,B takes some")
    add("-o", "--output", metavar="SCENE", type=_path, required=True, help="a scene file; for several logs, a folder")
    _add_pool(reconstruct, "logs, or stretches of one long log,")
    budget = reconstruct.add_mutually_exclusive_group().add_argument
    budget("--minutes", metavar="M", type=_finite, help="the whole command's wall time; for several logs, each one's")
    budget("--steps", metavar="N", type=_whole, help="a number of training steps; with a seed it repeats exactly")
    add("--holdout", metavar="N", type=_whole, default=0, help="leave out every Nth frame: 4 leaves out 3, 7, 11, ...")
    add("--cameras", metavar="NAME", nargs="+", help="train on these cameras only; the scene keeps the whole rig")
    _add_frames(reconstruct)
    add("--no-boxes", dest="boxes", action="store_false", help="ignore the log's annotated boxes")
    add("--restore", metavar="NAMES", default="auto", help=f"auto (default), off, or some of {','.join(DEGRADATIONS)}")
    add("--seed", metavar="N", type=_whole, default=0, help="default: 0")
    _add_device(reconstruct)
    add("--view", action="store_true", help="show the fit in a browser, and then the scene until Ctrl-C")
    _add_port(reconstruct)

    evaluate = command("evaluate", "score a scene's images and scans against its log, on the held-out frames")
    _add_scene(evaluate)
    _add_log(evaluate)
    add = evaluate.add_argument
    add("--json", action="store_true", help="print one JSON object")
    add("-o", "--output", metavar="PAGE", type=_path, help="also write an HTML page with pictures and error maps")
    add("--cameras", metavar="NAME", nargs="+", help="score these cameras only, be they trained on or not")
    add("--lpips", action="store_true", help="add LPIPS; needs the lpips extra, and downloads VGG-16 (553 MB) once")

    _add_render(command("render", "write a scene's camera and LiDAR data along the logged path or beside it"))
    _add_drive(command("drive", "run a policy through episodes, and score, record and film them"))
    _add_perceive(command("perceive", "test a detector under a suite of conditions, and write a page and JSON"))
    _add_view(command("view", "look at a scene in a browser, edit its actors and drive in it by hand"))
    _add_export(command("export", "write a scene or one actor as splats, a point cloud or a mesh"))
    _add_import(command("import", "turn a file of splats into a static scene"))
    doctor = command("doctor", "show versions and speed, and check whether a GPU agrees with the CPU")
    doctor.add_argument("--json", action="store_true", help="print one JSON object")
    return top
