"""The commands that share out their work give the same files wherever it is done, and carry on after a stop."""

import json
import os
import shutil
import socket
import subprocess
import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import pytest
import red_cars as red
from kitti_by_hand import write_raw
from PIL import Image

from drivesim.cli import main
from drivesim.sim.driving import batch

TESTS = Path(__file__).parent
COMMANDS = {
    "render": "render a.scene --suite suite.toml --frames 0:2",
    "perceive": "perceive a.scene --suite suite.toml --frames 0:2",
    "drive": "drive a.scene --agent mine.py --episodes 3",
    "reconstruct": "reconstruct logs/2011_09_26 --all --steps 4",
}
AGENT = """
from pathlib import Path
class Agent:
    sensors, resolution = ["camera"], (16, 8)
    def reset(self, briefing): self.steer = briefing["seed"] * float(Path("weights").read_text())
    def __call__(self, observation): return [self.steer, observation["front"].mean() / 255]
"""


def contents(folder):
    """Without the hidden folder in which a command keeps its own notes."""
    files = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return {str(file): (folder / file).read_bytes() for file in files if not file.parts[0].startswith(".")}


def run(line):
    return main(line.split())


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """A folder of inputs, and each command's output from this process alone."""
    folder = tmp_path_factory.mktemp("scaling")
    red.red_cars().save(folder / "a.scene")
    (folder / "suite.toml").write_text("[rain]\nrain_mm_h = [20]")
    (folder / "mine.py").write_text(AGENT)
    (folder / "weights").write_text("0.1")
    write_raw(folder / "logs", 1), write_raw(folder / "logs", 2)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        assert not any(run(f"{line} -o {name} --workers 1") for name, line in COMMANDS.items())
    return folder


@pytest.fixture
def here(inputs, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(inputs, tmp_path / "here"))
    return Path.cwd()


@pytest.mark.parametrize("name", COMMANDS)
def test_two_workers_give_the_same_files_as_one(here, name):
    assert run(f"{COMMANDS[name]} -o out --workers 2") == 0
    assert contents(here / "out") == contents(here / name) != {}


@pytest.mark.skipif(sys.platform != "linux" or not find_spec("ray"), reason="needs the ray extra, and Linux")
def test_two_ray_nodes_give_the_same_files_and_outlive_a_worker_and_a_node(here):
    commands = [[*line.split(), "-o", f"ray-{name}"] for name, line in COMMANDS.items()]
    (here / "commands.json").write_text(json.dumps(commands))
    script = [sys.executable, TESTS / "ray_nodes.py", "commands.json"]
    printed = subprocess.check_output(script, env=os.environ | {"PYTHONPATH": str(TESTS.parent)}, timeout=900)
    assert printed.endswith(b"_0002_sync.scene\n")  # the last result, and none of Ray's notices
    seen = json.loads((here / "seen.json").read_text())
    assert seen["statuses"] == [0] * len(COMMANDS)
    for name in COMMANDS:
        assert contents(here / f"ray-{name}") == contents(here / name)
    assert (here / "died").exists() and seen["nodes_at_first"] == 2 and seen["finished_on_head"] == [True, True]
    assert seen["listening"] and set(seen["listening"]) <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    assert "has another version of drivesim" in seen["other_version"]
    assert "must be on a shared file system" in seen["other_files"]


def test_a_cluster_that_is_not_there_is_one_line(here, capsys):
    pytest.importorskip("ray")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        for address in (f"127.0.0.1:{deaf.getsockname()[1]}", "local", ""):
            assert main(["drive", "a.scene", "--cluster", address]) == 1
            (line,) = capsys.readouterr().err.splitlines()
            assert line.startswith(f"drivesim: {address}: cannot be joined as a Ray cluster")


def test_stopped_episodes_carry_on_only_if_nothing_has_changed(here, monkeypatch, capsys):
    def counted(env, agent, seed):
        seeds.append(seed)
        if seeds == [0, 1, 2]:
            raise KeyboardInterrupt
        return run_episode(env, agent, seed)

    seeds, run_episode, line = [], batch.run_episode, f"{COMMANDS['drive']} -o out"
    monkeypatch.setattr(batch, "run_episode", counted)
    assert run(line) == 130
    before = contents(here / "out")
    for more, cause in (("--seed 1", "seed"), ("--weather fog", "weather"), ("--no-video", "video")):
        assert run(f"{line} {more}") == 1 and f"other settings ({cause})" in capsys.readouterr().err
    (here / "weights").write_text("nan")
    assert run(line) == 1 and "now drives episode 0 otherwise" in capsys.readouterr().err
    assert contents(here / "out") == before
    (here / "weights").write_text("0.1")
    seeds.clear()
    assert run(line) == 0 and seeds == [0, 2]  # the first again, as that check
    assert contents(here / "out") == contents(here / "drive")
    assert not list((here / "out").glob(".*"))


@pytest.fixture
def fitted(monkeypatch):
    """The numbers of the logs that are reconstructed. Each gives a ready scene at once."""
    numbers = []

    def reconstruct(log, **_):
        numbers.append(int(log.name.split("_")[-2]))
        return red.red_cars()

    monkeypatch.setattr(import_module("drivesim.fitting.reconstruct"), "reconstruct", reconstruct)
    return numbers


def test_a_bad_log_loses_no_other_and_only_what_has_changed_is_done_again(here, fitted, capsys):
    def redone(more="", status=0):
        fitted.clear()
        assert run(f"{COMMANDS['reconstruct']} -o out {more}") == status
        return fitted

    write_raw(here / "logs", 3)
    image = sorted(here.glob("logs/*/*0002_sync/image_02/data/*.png"))[2]
    pixels = Image.open(image).copy()
    image.write_bytes(image.read_bytes()[:60])
    assert redone(status=1) == [1, 3]
    printed = capsys.readouterr()
    assert [Path(line).name[-15:] for line in printed.out.splitlines()] == ["0001_sync.scene", "0003_sync.scene"]
    assert image.name in printed.err and "1 of 3 logs failed" in printed.err
    pixels.save(image)
    assert redone() == [2]
    assert redone("--workers 1") == []
    pixels.point(lambda level: level // 2 + 1).save(image)
    next(here.glob("out/*0003_sync.scene")).write_bytes(b"")
    assert redone() == [2, 3]
    assert redone("--seed 1") == [1, 2, 3]


def test_logs_of_one_name_get_scenes_of_their_own(here, fitted, capsys):
    first, second = (write_raw(here / day).relative_to(here) for day in ("monday", "tuesday"))
    assert run(f"reconstruct {first} nowhere {second} -o out") == 1
    assert sorted(path.name.split("-")[0] for path in here.glob("out/*.scene")) == ["monday", "tuesday"]
    assert "nowhere: no such" in capsys.readouterr().err
    assert run("reconstruct logs/2011_09_26 --sequence 2,1 -o some") == 0 and fitted[2:] == [2, 1]
    assert run(f"reconstruct {first} {first.parent} -o twice") == 1 and "given twice" in capsys.readouterr().err
    assert run(f"reconstruct {first} {second} -o logs") == 1 and "neither an empty" in capsys.readouterr().err
