"""Every fenced block of the manual runs, page by page, as a reader would type it into an empty folder."""

import json
import os
import re
import runpy
import shlex
import subprocess
import sys
import tomllib
import urllib.request
from contextlib import ExitStack
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import pytest
from manual_blocks import PAGES, ROOT, blocks, read
from manual_inputs import EXAMPLES, FRAMES, INPUTS, RESOLUTION, STEPS, copy

import drivesim
from drivesim.cli import main
from drivesim.cli.arguments import parser
from drivesim.demo.log import demo_log, demo_street
from drivesim.evaluate.perception import Suite
from drivesim.logs.box_file import with_box_file
from drivesim.logs.folder import listing, reader
from drivesim.sensors.rig_file import build_rig, read_tables
from drivesim.sim.scenarios import find_scenario

SKIPPED = {
    "./run test": "it is this suite",
    "pip install": "it downloads packages",
    "--model facebook/": "it downloads a model",
}
NEEDS = {"--format mesh": "open3d", "train_ppo.py": "stable_baselines3"}  # which CI has
# Added to a command. The last value of an option counts.
BUDGETS = {
    "drivesim render": "--frames :2",
    "drivesim perceive": "--frames :2",
    "drivesim drive": "--episodes 2",
    "--format cloud": "--voxel 0.5",
    "--format mesh": "--voxel 0.5",
    "train_ppo.py": "--steps 1 --stages 1 --episodes 1",
    "weathers.py": "--step 0.3",
}


def mapping(path):
    path.write_text(path.read_text().replace('"?"', '"tf:odom"'))
    log = drivesim.open_log("drive.bag", mapping=path)
    return list(log.captures) == ["front", "top"]


def times(path):
    for name in re.findall(r"\w+\.jpg", path.read_text()):
        path.with_name(name).touch()
    return listing.timed_files(path.parent, (".jpg",), [])


READERS = {
    "my_car.toml": drivesim.read_rig,
    "stalled.toml": find_scenario,
    "nightfall.toml": drivesim.Weather.parse,
    "storms.toml": Suite.load,
    "drive.bag.drivesim.toml": mapping,
    "calibration.toml": lambda path: build_rig(reader._Calibration.model_validate(read_tables(path))),
    "times.csv": times,
    "poses.csv": reader._poses,
    "boxes.csv": lambda path: with_box_file(demo_log(), path).tracks,
}


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    @cache
    def path_of(name):
        INPUTS[name](path := tmp_path_factory.mktemp("input") / name, path_of)
        return path

    return path_of


@pytest.fixture
def folder(made, tmp_path, monkeypatch, capsys):
    """The demo street is short and coarse there, a reconstruction takes a few steps, and a viewer shows one page."""
    demo, whole = import_module("drivesim.cli.demo"), drivesim.reconstruct

    def reconstruct(log, **options):
        return whole(log, **options | {"minutes": None, "steps": STEPS})

    def look(_):
        address = re.findall(r"http://127\.0\.0\.1:\S+", "".join(capsys.readouterr()))[-1]
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(address) as answer:
            assert b"<title>" in answer.read()

    monkeypatch.setattr(import_module("drivesim.fitting.reconstruct"), "reconstruct", reconstruct)
    monkeypatch.setattr(demo, "reconstruct", reconstruct)
    monkeypatch.setitem(demo_log.__kwdefaults__, "resolution", RESOLUTION)
    for function in (demo_log, demo_street):
        monkeypatch.setitem(function.__kwdefaults__, "frames", FRAMES)
    monkeypatch.setattr("drivesim.sim.default_scene.default_scene_path", lambda: made("drivesim-demo") / "demo.scene")
    monkeypatch.setattr("drivesim.cli.view._wait", look)
    monkeypatch.setattr("drivesim.cli.inspect.cache_dir", lambda: tmp_path / "cache")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def find_nothing(data):
    """In place of the reader's own detector, for `perceive --results`."""
    (data / "results").mkdir()
    for samples in data.glob("*/v1.0-mini/sample.json"):
        results = {sample["token"]: [] for sample in json.loads(samples.read_text())}
        (data / f"results/{samples.parents[1].name}.json").write_text(json.dumps({"results": results}))


class Shell:
    """Runs commands in this process. One that ends in `&` is a server, and gets its own process and a free port."""

    def __init__(self, stack):
        self.stack, self.addresses, self.left_out = stack, {}, []

    def run(self, words):
        line = re.sub(r"^\./run (?!test)", "drivesim ", shlex.join(self.addresses.get(word, word) for word in words))
        program, *arguments = shlex.split(" ".join([line, *(more for part, more in BUDGETS.items() if part in line)]))
        options = parser().parse_args(arguments) if program == "drivesim" else None
        if any(part in line for part in SKIPPED):
            return
        if missing := [name for part, name in NEEDS.items() if part in line and not find_spec(name)]:
            self.left_out += [f"install {name} to run `{line}`" for name in missing]
        elif program == "drivesim":
            if getattr(options, "results", None):
                find_nothing(options.results)
            assert main(arguments) == 0, line
        else:
            assert program == "python", line
            (self.serve if arguments[-1] == "&" else self.script)(arguments)

    def script(self, arguments):
        with pytest.MonkeyPatch.context() as patch:
            patch.syspath_prepend(Path(arguments[0]).parent.resolve())
            patch.setattr("sys.argv", arguments)
            if "train_ppo.py" in arguments[0]:
                patch.setattr("torch.set_num_threads", lambda _: None)  # which would outlast the script
            runpy.run_path(arguments[0], run_name="__main__")

    def serve(self, arguments):
        command = [sys.executable, *arguments[:-1], "--port", "0"]
        server = self.stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        self.stack.callback(server.terminate)
        address = server.stdout.readline().strip()
        assert address.startswith("tcp://")
        self.addresses[f"tcp://127.0.0.1:{arguments[arguments.index('--port') + 1]}"] = address

    def devkit(self, code):
        """It needs an older NumPy, and so an environment of its own."""
        if python := os.environ.get("DRIVESIM_NUSCENES_PYTHON"):
            subprocess.run([python, "-c", code], check=True, env=os.environ | {"MPLBACKEND": "Agg"})
        else:
            self.left_out.append("set DRIVESIM_NUSCENES_PYTHON to run the devkit's example")


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)])
def test_the_page_runs(page, folder, made):
    code, names = "".join(block.text for block in blocks(page) if block.language in ("sh", "python")), {}
    for name in EXAMPLES:
        copy(ROOT / name, folder / name)
    for name in INPUTS:
        if re.search(rf"(?<!--format )(?<![\w./-]){re.escape(name)}(?![\w.=-])", code):
            copy(made(name), folder / name)
    with ExitStack() as stack:
        shell = Shell(stack)
        for block in blocks(page):
            print(f"{page}:{block.line}")
            if block.file:
                (folder / block.file).write_text(block.text, "utf-8")
            if block.language == "sh":
                for words in block.commands:
                    shell.run(words)
            elif block.language == "python" and block.text.startswith("from nuscenes"):
                shell.devkit(block.text)
            elif block.language == "python":
                exec(compile("\n" * block.line + block.text, ROOT / page, "exec"), names)
            elif block.language != "text":
                assert block.file in READERS, "a block is sh, python or text, or its first line names a file in READERS"
                assert READERS[block.file](folder / block.file)
    if shell.left_out:
        pytest.skip(f"all else ran; {'; '.join(shell.left_out)}")


def test_all_that_is_skipped_or_cut_down_is_in_the_manual():
    lines = "\n".join(shlex.join(words) for page in PAGES for block in blocks(page) for words in block.commands)
    assert [part for part in (*SKIPPED, *NEEDS, *BUDGETS) if part not in lines] == []


def test_each_extra_that_is_installed_exists():
    extras = tomllib.loads(read("pyproject.toml"))["project"]["optional-dependencies"]
    named = {extra for page in PAGES for extra in re.findall(r'pip install "\.\[(\w+)\]"', read(page))}
    assert named == set(extras) - {"dev"}
