import base64
import errno
import io
import json
import re
import subprocess
import sys
import time
from functools import partial
from importlib import import_module
from unittest.mock import Mock

import numpy as np
import pytest
from kitti_by_hand import write_raw, write_tracking
from PIL import Image
from scene_by_hand import FRAMES, scene_by_hand
from skimage.metrics import peak_signal_noise_ratio

from drivesim.cli import main
from drivesim.cli.demo_page import Panel, Shot, page
from drivesim.demo.log import demo_log
from drivesim.logs.open import open_log
from drivesim.render.observe import observe
from drivesim.scene.graph import Scene
from drivesim.state.frame import Scan
from drivesim.state.weather import Weather
from drivesim.writers import WRITERS
from drivesim.writers.birds_eye import birds_eye

SCENE = scene_by_hand()


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Runs a command line in a folder that holds a scene, and gives its status, output and errors."""
    monkeypatch.chdir(tmp_path)
    SCENE.save("a.scene")

    def run(line):
        try:
            status = main(line.split())
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def log(tmp_path):
    return write_raw(tmp_path / "raw").relative_to(tmp_path)


@pytest.fixture
def calls(monkeypatch):
    """The options with which `reconstruct` was called. It returns a ready scene at once."""
    calls = []
    module = import_module("drivesim.fitting.reconstruct")
    monkeypatch.setattr(module, "reconstruct", lambda log, **options: calls.append(options) or scene_by_hand(seed=1))
    return calls


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_help_imports_nothing_heavy():
    done = subprocess.run([sys.executable, "-X", "importtime", "-m", "drivesim", "--help"], capture_output=True)
    assert done.returncode == 0 and b"reconstruct" in done.stdout
    assert not re.search(rb"\| +(numba|torch|scipy|cv2|pydantic|rich)\s", done.stderr)


def test_reconstruct_can_end_in_the_viewer(run, log, calls, monkeypatch):
    monkeypatch.setattr("drivesim.cli.view._wait", messages := Mock())
    status, out, err = run(f"reconstruct {log} -o new.scene --view")
    assert (status, out) == (0, "new.scene\n") and err.split()[2] in messages.call_args[0][0]
    assert "several" in run(f"reconstruct {log} {log} -o many --view")[2]
    assert "--port is for --view" in run(f"reconstruct {log} -o new.scene --port 8080")[2]


def test_inspect(run, log, tmp_path):
    status, out, _ = run(f"inspect {log} --json")
    summary = json.loads(out)
    assert (status, summary["frames"], summary["tracks"], summary["cameras"]) == (0, 6, 1, ["image_02", "image_03"])
    assert "5.2 m" in run(f"inspect {log}")[1]
    write_tracking(tmp_path, "0007"), write_tracking(tmp_path, "0009")
    assert "0007, 0009" in run("inspect training")[2]
    assert "0009" in json.loads(run("inspect training --sequence 9 --json")[1])["name"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("", "COMMAND"),
        ("inspect nowhere", "nowhere: no such"),
        ("inspect a.scene", "not a driving log"),
        ("reconstruct LOG", "-o"),
        ("reconstruct nowhere -o a.scene", "nowhere"),
        ("reconstruct LOG -o a.scene --minutes 1 --steps 1", "not allowed with"),
        ("reconstruct LOG -o a.scene --minutes 0", "minutes"),
        ("reconstruct LOG -o a.scene --cameras left", "no camera named left"),
        ("reconstruct LOG -o a.scene --frames 50:", "50:51; its frames are 0 to 5"),
        ("render nowhere -o out", "nowhere"),
        ("render notes.txt -o out", "not a scene"),
        ("render a.scene -o raw", "not an empty folder"),
        ("render a.scene -o notes.txt", "not an empty folder"),
        ("render a.scene -o notes.txt/out", "cannot be written"),
        ("render a.scene -o out --frames 0:5", "5 to 9"),
        ("render a.scene -o out --frames 7:7", "B is excluded"),
        ("render a.scene -o out --frames 7", "not A:B"),
        ("render a.scene -o out --shift nan", "finite"),
        ("render a.scene -o out --seed -1", "whole number"),
        ("render a.scene -o out --weather sleet", "sleet"),
        ("render a.scene -o out --weather rain_mm_h=-1", "from 0 to 200"),
        ("render a.scene -o out --rig notes.txt", "notes.txt"),
        ("render a.scene -o out --sensors rear", "no sensor named rear"),
        ("render a.scene -o out --suite nowhere.toml", "nowhere.toml"),
        ("render a.scene -o out --suite default --shift 0", "shifts_m"),
        ("render a.scene -o out --suite default --weather fog", "not allowed with"),
        ("render a.scene -o raw --suite default", "neither an empty folder"),
        ("demo -o notes.txt", "cannot be written"),
    ],
)
def test_a_fault_is_named_briefly_and_changes_nothing(run, log, tmp_path, line, cause):
    (tmp_path / "notes.txt").write_text("mine")
    before = contents(tmp_path)
    status, out, errors = run(line.replace("LOG", str(log)))
    lines = [text for text in errors.splitlines() if not text.startswith("warning: ")]
    assert status and not out and cause in errors and len(lines) <= 2
    assert contents(tmp_path) == before


def test_reconstruct_passes_its_options_on_and_replaces_a_scene(run, log, calls, tmp_path):
    before, start_s = (tmp_path / "a.scene").read_bytes(), time.monotonic()
    options = "--minutes 2.5 --holdout 4 --cameras image_02 image_03 --frames 1:5 --no-boxes --seed 7 --device cpu"
    assert run(f"reconstruct {log} -o a.scene {options}")[:2] == (0, "a.scene\n")
    wanted = {"minutes": 2.5, "steps": None, "holdout": 4, "frames": range(1, 5), "boxes": False, "seed": 7}
    assert calls[0] | wanted == calls[0] and calls[0]["cameras"] == ["image_02", "image_03"]
    assert start_s <= calls[0]["started_s"] <= time.monotonic()
    assert (tmp_path / "a.scene").read_bytes() != before and Scene.load("a.scene").actors


@pytest.mark.parametrize("output", ["notes.txt", "raw", "notes.txt/a.scene", "x" * 250])
def test_reconstruct_refuses_an_output_before_any_work(run, log, calls, tmp_path, output):
    (tmp_path / "notes.txt").write_text("mine")
    status, _, errors = run(f"reconstruct {log} -o {output}")
    assert status == 1 and output in errors and not calls
    assert (tmp_path / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize(
    ("fault", "status", "cause"),
    [(OSError(errno.ENOSPC, "No space left on device"), 1, "No space left"), (KeyboardInterrupt(), 130, "interrupted")],
)
def test_a_failure_while_writing_loses_nothing(run, log, calls, tmp_path, monkeypatch, fault, status, cause):
    def fail(*_):
        raise fault

    before = contents(tmp_path)
    monkeypatch.setattr("drivesim.scene.archive.Writer.array", fail)
    monkeypatch.setattr("drivesim.writers.kitti._stamp", fail)
    for line in (f"reconstruct {log} -o a.scene", "render a.scene -o out"):
        result = run(line)
        assert result[0] == status and cause in result[2].splitlines()[-1]
    assert contents(tmp_path) == before


def test_render_keeps_the_frame_numbers_and_draws_what_observe_does(run):
    assert tuple(open_log(run("render a.scene -o all")[1].strip()).frames) == FRAMES
    status, out, _ = run("render a.scene -o new/part --format kitti --frames 7: --shift -1.5 --weather visibility_m=30")
    log = open_log(out.strip())
    assert status == 0 and list(log.frames) == [7, 9]
    wanted = observe(SCENE, SCENE.logged_state(9, -1.5), weather=Weather(30))
    np.testing.assert_array_equal(log.images["front"][1].load(), wanted.images["front"])
    assert len(log.scans["lidar"][1].load().points_m) == np.count_nonzero(wanted.sweeps["lidar"].range_m) > 0


@pytest.mark.parametrize("format", WRITERS)
def test_render_takes_a_format_a_rig_and_labels(run, tmp_path, format):
    (tmp_path / "rig.toml").write_text("[cameras.own]\nposition_m = [1, 0, 1]\nresolution = [32, 16]\nfov_deg = 90\n")
    status, out, _ = run(f"render a.scene -o out --format {format} --rig rig.toml --labels --frames 9:")
    assert status == 0 and (tmp_path / out.strip()).exists()
    images = [Image.open(path).size for path in tmp_path.glob("out/labels/cameras/own/**/*.png")]
    assert images and set(images) == {(32, 16)}


def test_from_above_forward_is_up_and_left_is_left():
    def drawn(x_m, y_m):
        scan = Scan(np.array([[x_m, y_m, 0.0]]), *np.zeros((3, 1)))
        return birds_eye(scan, SCENE.rig.lidars[0], SCENE.rig.vehicle)

    here, ahead, left = (np.argwhere((drawn(*p) != drawn(999, 0)).any(2))[0] for p in [(6, 0), (16, 0), (6, 10)])
    assert (ahead - here).tolist() == [-60, 0] and (left - here).tolist() == [0, -60]


def test_the_page_escapes_its_text():
    text, shot = "<i>$x & y</i>", Shot.of(*np.zeros((2, 4, 4, 3), np.uint8))
    html = page([Panel(text, text, [shot])], [0.0], {text: text}, {text: text})
    assert "<i>" not in html and html.count("&lt;i&gt;$x &amp; y") == 8


def test_the_demo_runs_twice_and_what_it_writes_can_be_reconstructed(run, tmp_path, monkeypatch):
    demo, log = import_module("drivesim.cli.demo"), demo_log(frames=8, resolution=(80, 32))
    monkeypatch.setattr(demo, "demo_log", lambda: log)
    monkeypatch.setattr(demo, "reconstruct", partial(demo.reconstruct, steps=10))
    monkeypatch.setattr(demo, "MINUTES", None)
    folder = tmp_path / "drivesim-demo"
    assert run("demo")[:2] == (0, f"{folder / 'index.html'}\n")

    html, scene = (folder / "index.html").read_text("utf-8"), Scene.load(folder / "demo.scene")
    assert not re.search(r'https?:|(src|href)="(?!data:)', html)
    film = json.loads(re.search(r"const film = (.*);", html)[1])
    assert [len(shots) for shots, _ in film["panels"]].count(8) >= 3 and film["panels"][2][1]
    assert Image.open(io.BytesIO(base64.b64decode(film["panels"][0][0][0][0].partition(",")[2]))).size == (80, 32)
    drawn = observe(scene, scene.logged_state(7)).images
    psnr_db = np.mean([peak_signal_noise_ratio(log.images[name][7].load(), drawn[name]) for name in drawn])
    assert scene.recording.held_out == (7,) and f"{psnr_db:.1f} dB" in html

    before = contents(folder)
    monkeypatch.setattr(demo, "reconstruct", lambda *_, **__: scene)
    assert run("demo")[:2] == (0, f"{folder / 'index-2.html'}\n")
    assert contents(folder) | before == contents(folder)

    assert run("render drivesim-demo/demo.scene -o drive --frames 2:6")[0] == 0
    assert run("reconstruct drive -o again.scene --steps 2")[0] == 0
    assert list(Scene.load("again.scene").recording.frames) == [2, 3, 4, 5]
