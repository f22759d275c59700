"""The kinds of values that options take, and the options that several commands share."""

import math
import re
import sys
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable
from pathlib import Path

from drivesim.state.weather import PRESETS

LOG = "a data set's log as it ships, a bag, or your own folder"
WEATHER = f"{', '.join(PRESETS)}, KEY=NUMBER, several of those joined by commas, or a .toml file"


def path(text: str) -> Path:
    if not text:
        raise ArgumentTypeError("the path is empty")
    return Path(text).expanduser()


def _frames(text: str) -> range:
    if not (match := re.fullmatch(r"(\d*):(\d*)", text.strip())):
        raise ArgumentTypeError(f"{text!r} is not A:B, such as 10:40")
    if not (frames := range(int(match[1] or 0), int(match[2] or sys.maxsize))):
        raise ArgumentTypeError(f"{text} holds no frame, because B is excluded and must be above A")
    return frames


def whole(text: str) -> int:
    if not text.strip().isdecimal():
        raise ArgumentTypeError(f"{text!r} is not a whole number of 0 or more")
    return int(text)


def positive(text: str) -> int:
    if not text.strip().isdecimal() or not int(text):
        raise ArgumentTypeError(f"{text!r} is not a whole number of 1 or more")
    return int(text)


def finite(text: str) -> float:
    try:
        if math.isfinite(value := float(text)):
            return value
    except ValueError:
        pass
    raise ArgumentTypeError(f"{text!r} is not a finite number")


def add_scene(command: ArgumentParser) -> None:
    command.add_argument("scene", metavar="SCENE", type=path, help="from `drivesim reconstruct` or `drivesim demo`")


def add_log(command: ArgumentParser) -> None:
    command.add_argument("log", metavar="LOG", type=path, help=LOG)
    add_log_options(command)


def add_log_options(command: ArgumentParser) -> None:
    add = command.add_argument_group("opening the log").add_argument
    add("--sequence", metavar="S", help="which log to take, where LOG holds several")
    add("--mapping", metavar="FILE", type=path, help="for a bag; default: the one that inspect wrote")
    add("--boxes", dest="box_file", metavar="FILE", type=path, help="a .csv of your own boxes, in place of the log's")


def add_frames(add: Callable[..., object]) -> None:
    add("--frames", metavar="A:B", type=_frames, help="only the log's frames A to B, excluding B")


def add_rendering(command: ArgumentParser) -> None:
    add = command.add_argument_group("what is drawn").add_argument
    add_frames(add)
    add("--rig", metavar="FILE", type=path, help="a .toml file of sensors, as in sensors/; default: those of the log")
    add("--sensors", metavar="NAME", nargs="+", help="only these sensors of the rig")
    add("--scale", metavar="FACTOR", type=finite, default=1.0, help="of each camera's width and height; default: 1")
    add("--seed", metavar="N", type=whole, default=0, help="for drops, flakes, noise and faults; default: 0")


def add_running(command: ArgumentParser, jobs: str) -> None:
    add = command.add_argument_group("where it runs").add_argument
    text = "auto, the default, takes a GPU only if it has agreed with the CPU; see `drivesim doctor`"
    add("--device", choices=("auto", "cpu", "cuda"), default="auto", help=text)
    add("--workers", metavar="N", type=positive, help=f"how many {jobs} at once; default: by cores and memory")
    add("--cluster", metavar="ADDRESS", help="run them on the Ray cluster at HOST:PORT, or auto; needs the ray extra")


def add_scenario(command: ArgumentParser) -> None:
    names = "stationary, frontal, side, cut-in, hard-brake or pedestrian"
    command.add_argument("--scenario", metavar="NAME|FILE", help=f"{names}, or a .toml file as in scenes/")


def add_port(command: ArgumentParser) -> None:
    command.add_argument("--port", metavar="N", type=whole, default=0, help="the viewer's; default: any that is free")
