"""What users type. People script against these spellings."""

from argparse import ArgumentParser, RawDescriptionHelpFormatter
from importlib.metadata import version
from textwrap import fill
from typing import Any, NoReturn

from drivesim.cli.options import (
    LOG,
    WEATHER,
    add_frames,
    add_log,
    add_log_options,
    add_port,
    add_rendering,
    add_running,
    add_scenario,
    add_scene,
    finite,
    path,
    positive,
    whole,
)
from drivesim.state.findings import DEGRADATIONS
from drivesim.state.weather import KEYS

_SUITE = "a .toml file, as in configs/, or `default` for fog, rain, snow, night and blur"
# What each command needs, and then its examples.
_USES = {
    "demo": [""],
    "inspect": ["LOG", "2011_09_26 --sequence 5"],
    "reconstruct": ["LOG ... -o SCENE", "2011_09_26 --sequence 5 -o town.scene --minutes 3"],
    "evaluate": ["SCENE LOG", "town.scene 2011_09_26 --sequence 5 -o town.html"],
    "render": [
        "SCENE -o DIR",
        "town.scene -o storm --weather night,rain_mm_h=10 --format video",
        "town.scene -o beside --shift 2 --format nuscenes --labels",
    ],
    "drive": [
        "SCENE",
        "town.scene --scenario cut-in --episodes 10",
        "town.scene --agent agents/lidar.py --weather fog -o runs",
    ],
    "perceive": [
        "SCENE -o DIR",
        "town.scene -o report --suite configs/quick.toml --every 4",
        "town.scene -o report --model facebook/detr-resnet-50",
    ],
    "view": ["SCENE", "town.scene --scenario stationary --weather night"],
    "export": ["SCENE -o FILE", "town.scene -o town.spz", "town.scene -o street.ply --format mesh"],
    "import": ["FILE -o SCENE", "street.ply -o street.scene --up z"],
    "doctor": [""],
}


class _Parser(ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        super().__init__(allow_abbrev=False, **settings)  # a later option must not break a script's abbreviation

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}\nSee `{self.prog} --help`.\n")


def _add_drive(command: ArgumentParser) -> None:
    add_scene(command)
    add = command.add_argument
    add(
        "--agent",
        metavar="NAME|FILE",
        help="expert (the default), replay, straight, FILE.py[:NAME] as in agents/, or tcp://HOST:PORT",
    )
    add_scenario(command)
    add("--weather", metavar="SPEC", help=f"{WEATHER}; default: the scenario's, or as recorded")
    add("--episodes", metavar="N", type=positive, help="default: 1")
    add("--seed", metavar="N", type=whole, help="episode i uses N + i; default: 0")
    add("-o", "--output", metavar="DIR", type=path, help="a new or empty folder, for results, records and videos")
    add("--json", action="store_true", help="print one JSON object")
    add("--no-video", dest="video", action="store_false", help="write results and records only")
    add("--traffic", choices=("replay", "react", "adversarial"), help="default: react")
    add("--rig", metavar="FILE", type=path, help="a .toml file of sensors, as in sensors/; default: those of the log")
    add("--python", metavar="PROGRAM", help="run the agent's file with this interpreter, which needs only NumPy")
    add("--timeout", metavar="SECONDS", type=finite, help="that the agent may take for a step; default: 10")
    add("--replay", metavar="RECORD", type=path, help="repeat an episode-N.json; exit with 3 if it goes otherwise")
    add_running(command, "episodes")


def _add_render(command: ArgumentParser) -> None:
    add_scene(command)
    add = command.add_argument
    add("-o", "--output", metavar="DIR", type=path, required=True, help="a new or empty folder, or a suite to resume")
    add(
        "--format", choices=("kitti", "nuscenes", "coco", "mcap", "video"), default="kitti", help="default: %(default)s"
    )
    add("--labels", action="store_true", help="also write masks, depth, normals, flow, point labels and occupancy")
    add("--shift", metavar="METRES", type=finite, help="move the car to its left; negative is right")
    conditions = command.add_mutually_exclusive_group().add_argument
    conditions("--weather", metavar="SPEC", help=f"{WEATHER}; default: as recorded. Keys: {', '.join(KEYS)}")
    conditions("--suite", metavar="FILE", help=f"a folder for each of these conditions: {_SUITE}")
    add_scenario(command)
    add_rendering(command)
    add_running(command, "conditions of a suite")


def _add_view(command: ArgumentParser) -> None:
    add_scene(command)
    add_scenario(command)
    add = command.add_argument
    add("--weather", metavar="SPEC", help=f"{WEATHER}; default: the scenario's, or as recorded")
    add("--rig", metavar="FILE", type=path, help="a .toml file of sensors, as in sensors/; default: those of the log")
    add("--seed", metavar="N", type=whole, default=0, help="for the scenario, drops, flakes and noise; default: 0")
    add_port(command)


def _add_perceive(command: ArgumentParser) -> None:
    add_scene(command)
    add = command.add_argument
    add("-o", "--output", metavar="DIR", type=path, required=True, help="for index.html and perception.json")
    source = command.add_mutually_exclusive_group().add_argument
    source(
        "--model",
        metavar="NAME",
        default="lidar",
        help="lidar (built in, the default), a Hugging Face detector's name or folder, FILE.py:NAME or MODULE:NAME",
    )
    source("--results", metavar="DIR", type=path, help="from `render --suite`, with your result files in DIR/results")
    add("--suite", metavar="FILE", default="default", help=f"the conditions: {_SUITE}")
    add("--baseline", metavar="FILE", type=path, help="an earlier perception.json; exit with 3 if a score has fallen")
    add("--tolerance", metavar="T", type=finite, default=0.02, help="how far a score may fall; default: %(default)s")
    add("--log", metavar="LOG", type=path, help="the scene's log: also compare detections on real and simulated frames")
    add("--every", metavar="N", type=positive, default=1, help="only every Nth frame")
    add("--json", action="store_true", help="print one JSON object")
    add = command.add_argument_group("scoring").add_argument
    add("--min-score", metavar="S", type=finite, default=0.5, help="from which an object is found; default: 0.5")
    add("--confident", metavar="S", type=finite, default=0.7, help="from which a detection is trusted; default: 0.7")
    add(
        "--against",
        choices=("auto", "labels", "clear"),
        default="auto",
        help="AP against labels, or consistency with clear weather; auto takes labels where they are complete",
    )
    add_log_options(command)
    add_rendering(command)
    add_running(command, "conditions")


def _add_export(command: ArgumentParser) -> None:
    add_scene(command)
    add = command.add_argument
    add("-o", "--output", metavar="FILE", type=path, required=True, help="a new .ply, .splat, .spz or .obj")
    add("--format", choices=("splats", "cloud", "mesh"), help="what a .ply holds; default: splats")
    add("--frame", metavar="N", type=whole, help="the actors stand as at this frame of the log; default: the first")
    which = command.add_mutually_exclusive_group().add_argument
    which("--actor", metavar="NAME", help="only this actor, in the frame of its box")
    which("--no-actors", dest="actors", action="store_false", help="the empty street, without parked cars too")
    add("--voxel", metavar="METRES", type=finite, help="of a cloud or a mesh; default: 0.1, or 0.05 for an actor")
    add("--overwrite", action="store_true", help="replace FILE if it exists")


def _add_import(command: ArgumentParser) -> None:
    add = command.add_argument
    add("splats", metavar="FILE", type=path, help="a .ply, .splat or .spz of Gaussians")
    add("-o", "--output", metavar="SCENE", type=path, required=True, help="a new file, or a scene file to replace")
    add("--up", metavar="AXIS", default="-y", help="the file's: x, y or z, or as in --up=-z; default: -y")
    add("--scale", metavar="METRES", type=finite, default=1.0, help="in one of the file's units; default: 1")
    way = command.add_mutually_exclusive_group().add_argument
    way("--like", metavar="SCENE", type=path, help="take the drive, the rig and its exposures from this scene")
    way("--path", metavar="X Y", type=finite, nargs="+", help="waypoints in metres; default: a clear straight way")
    add("--rig", metavar="FILE", type=path, help="a .toml file of sensors, as in sensors/; default: the demo's")


def parser() -> ArgumentParser:
    top = _Parser(
        prog="drivesim",
        description="Reconstruct a driving log as Gaussians, then drive in it with camera, LiDAR and weather.",
        epilog="Start with `drivesim demo`.",
    )
    top.add_argument("--version", action="version", version=f"drivesim {version('drivesim')}")
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> ArgumentParser:
        needed, *examples = _USES[name]
        return commands.add_parser(
            name,
            help=summary,
            usage=" ".join(["%(prog)s", *needed.split(), "[options]"]),
            description=fill(f"{summary[0].upper()}{summary[1:]}.", 78),
            epilog="\n  ".join(["examples:", *(f"drivesim {name} {one}" for one in examples)]) if examples else None,
            formatter_class=RawDescriptionHelpFormatter,
        )

    add = command("demo", "reconstruct a generated street, drive in it and leave a page to open").add_argument
    add("-o", "--output", metavar="DIR", type=path, default="drivesim-demo", help="default: %(default)s")

    inspect = command("inspect", "say what a log holds and what is suspicious, and draw its LiDAR over its images")
    add_log(inspect)
    inspect.add_argument("-o", "--output", metavar="DIR", type=path, help="for the pictures; default: the cache")
    add_frames(inspect.add_argument)
    inspect.add_argument("--json", action="store_true", help="print one JSON object")

    reconstruct = command("reconstruct", "turn a log into a scene file, or many logs into a folder of them")
    add = reconstruct.add_argument
    add("logs", metavar="LOG", type=path, nargs="+", help=LOG)
    add("-o", "--output", metavar="SCENE", type=path, required=True, help="a scene file; for several logs, a folder")
    budget = reconstruct.add_mutually_exclusive_group().add_argument
    budget("--minutes", metavar="M", type=finite, help="wall time for each log; default: 5, and more for a long one")
    budget("--steps", metavar="N", type=whole, help="a number of training steps; with a seed it repeats exactly")
    add("--holdout", metavar="N", type=whole, default=0, help="leave out every Nth frame: 4 leaves out 3, 7, 11, ...")
    add("--cameras", metavar="NAME", nargs="+", help="train on these cameras only; the scene keeps the whole rig")
    add_frames(add)
    add("--no-boxes", dest="boxes", action="store_false", help="ignore the log's annotated boxes")
    restorable = f"auto (the default), off, or some of {','.join(DEGRADATIONS)}"
    add("--restore", metavar="NAMES", default="auto", help=f"what to take out of the log: {restorable}")
    add("--seed", metavar="N", type=whole, default=0, help="default: 0")
    add("--view", action="store_true", help="show the fit in a browser, and then the scene until Ctrl-C")
    add_port(reconstruct)
    add("--all", action="store_true", help="every log that LOG holds; --sequence A,B takes some")
    add_log_options(reconstruct)
    add_running(reconstruct, "logs, or stretches of one long log,")

    evaluate = command("evaluate", "score a scene's images and scans against its log, on the held-out frames")
    add_scene(evaluate)
    add_log(evaluate)
    add = evaluate.add_argument
    add("--json", action="store_true", help="print one JSON object")
    add("-o", "--output", metavar="PAGE", type=path, help="also write an HTML page with pictures and error maps")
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
