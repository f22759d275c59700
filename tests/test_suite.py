import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from filelock import FileLock
from PIL import Image
from scene_by_hand import scene_by_hand

from drivesim.cli import main
from drivesim.errors import InputError
from drivesim.evaluate.perception import Suite, render_suite, stamps
from drivesim.jobs import fingerprints
from drivesim.render.observe import observe
from drivesim.state.weather import Weather

CONFIGS = Path(__file__).parents[1] / "configs"
SCENE = scene_by_hand()
FOG = {"fog": {"visibility_m": [80, 20]}}


def render(output, table=FOG, scene=SCENE, **settings):
    settings = {"format": "coco", "frames": [5, 6], "rig": scene.rig.select(["front"])} | settings
    return render_suite(scene, Suite.of(table), output, **settings)


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_file_gives_the_grid(tmp_path):
    (tmp_path / "bank.toml").write_text("visibility_m = 300\n[[later]]\ntime_s = 2\nvisibility_m = 30\n")
    text = 'shifts_m = [0, -1.5]\n[wet]\nweather = ["night", "bank.toml"]\nrain_mm_h = [5, 50]\ndirt = 0.5\n'
    (tmp_path / "a.toml").write_text(text, "utf-8-sig", newline="\r\n")
    conditions = Suite.load(tmp_path / "a.toml").conditions
    names = ["clear", "wet-1", "wet-2"]
    assert [c.name for c in conditions] == [*names, *(f"{name}.right-1.5m" for name in names)]
    assert conditions[1].weather == Weather.parse("night,rain_mm_h=5,dirt=0.5")
    later = ((2, Weather(30, rain_mm_h=50, dirt=0.5)),)
    assert conditions[5].weather == Weather(300, rain_mm_h=50, dirt=0.5, later=later) and conditions[5].shift_m == -1.5
    assert [series[1].family for series in Suite.load("default").series()] == ["fog", "rain", "snow", "night", "blur"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        ("[fog", "TOML"),
        ("visibility_m = 50", "unknown key visibility_m"),
        ("[fog]", "no severity"),
        ("[fog]\nvisibility_m = []", "no severity"),
        ("[fog]\nvisibility = [5]", r"\[fog\]: unknown key visibility; the keys are weather, visibility_m"),
        ("[rain]\nrain_mm_h = [5, -1]", r"\[rain\].*rain_mm_h is -1.*from 0 to 200"),
        ("[rain]\nrain_mm_h = [5, 9]\nlux = [1]", "rain_mm_h has 2, lux has 1"),
        ("[rain]\nweather = 'sleet'", "sleet"),
        ("[rain]\nweather = 'gone.toml'", "gone.toml"),
        ("[rain]\nlux = 1\nshifts_m = [1]", "above the first table"),
        ("[clear]\nlux = 1", "name"),
        ("['../up']\nlux = 1", "name"),
        ("shifts_m = [nan]", "finite"),
        ("shifts_m = 2", "list"),
        ("shifts_m = [0, -0.0]", "twice"),
    ],
)
def test_a_faulty_file_is_named(tmp_path, text, cause):
    (tmp_path / "a.toml").write_text(text)
    with pytest.raises(InputError, match=f"a.toml.*{cause}"):
        Suite.load(tmp_path / "a.toml")


@pytest.mark.parametrize("path", ["default", *sorted(CONFIGS.rglob("*.toml"))], ids=lambda path: Path(path).stem)
def test_every_example_renders(tmp_path, capsys, path):
    SCENE.save(tmp_path / "a.scene")
    option = "--weather" if Path(path).parent.name == "weather" else "--suite"
    line = ["render", tmp_path / "a.scene", "-o", tmp_path / "out", "--frames", "9:", "--sensors", "front", "lidar"]
    assert main([*map(str, line), option, str(path)]) == 0
    drives = capsys.readouterr().out.splitlines()
    assert len(drives) == (1 if option == "--weather" else len(Suite.load(path).conditions))
    assert all(len(list(Path(drive).glob("*/data/0000000009.*"))) == 3 for drive in drives)


def test_a_stopped_suite_resumes_to_the_same_bytes(tmp_path):
    def stop(stage, share):
        if share > 0.7:
            raise KeyboardInterrupt

    table, stages = FOG | {"shifts_m": [1]}, []
    with pytest.raises(KeyboardInterrupt):
        render(tmp_path / "out", table, progress=stop)
    killed = tmp_path / "out/.fog-2.left-1m.0123abcd.partial"
    killed.mkdir(), (killed / "half.png").touch()
    paths = render(tmp_path / "out", table, progress=lambda stage, _: stages.append(stage))
    assert set(stages) == {"Rendering fog-2.left-1m"}
    render(tmp_path / "whole", table)
    assert contents(tmp_path / "out") == contents(tmp_path / "whole")
    image = json.loads(paths["fog-2.left-1m"].read_text())["images"][1]
    wanted = observe(SCENE, SCENE.logged_state(6, 1), weather=Weather(20)).images["front"]
    np.testing.assert_array_equal(Image.open(paths["fog-2.left-1m"].parent / image["file_name"]), wanted)

    stages.clear()
    render(tmp_path / "out", table | {"haze": {"weather": "haze"}}, progress=lambda stage, _: stages.append(stage))
    assert set(stages) == {"Rendering haze-1.left-1m"}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"scene": replace(SCENE, sky=replace(SCENE.sky, colour=(0, 0, 0)))}, "scene"),
        ({"scene": replace(SCENE, static=scene_by_hand(seed=1).static)}, "scene"),
        ({"rig": SCENE.rig.select(["front"]).resized(24, 16)}, "rig"),
        ({"seed": 1}, "seed"),
        ({"seed": 1, "table": {"shifts_m": [2]}}, "seed"),
        ({"frames": [5]}, "frames"),
        ({"format": "kitti"}, "format"),
        ({"labels": True}, "labels"),
        ({"table": {"fog": {"visibility_m": [80, 21]}}}, "weather"),
    ],
)
def test_another_setting_is_neither_reused_nor_replaced(tmp_path, change, cause):
    render(tmp_path)
    before = contents(tmp_path)
    with pytest.raises(InputError, match=rf"other settings \({cause}\)"):
        render(tmp_path, **change)
    assert contents(tmp_path) == before


def test_a_change_to_the_source_is_another_version(tmp_path, monkeypatch):
    render(tmp_path / "out")
    copy = shutil.copytree(fingerprints._PACKAGE, tmp_path / "copy", ignore=shutil.ignore_patterns("__pycache__"))
    monkeypatch.setattr(fingerprints, "_PACKAGE", copy)
    monkeypatch.setattr(stamps, "source_fingerprint", fingerprints.source_fingerprint.__wrapped__)
    render(tmp_path / "out")
    with (copy / "render/formulas/camera.py").open("a") as file:
        file.write("GAIN = 2\n")
    with pytest.raises(InputError, match=r"other settings \(version\)"):
        render(tmp_path / "out")


def test_what_is_not_its_own_is_kept_and_damage_is_noticed(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="neither an empty folder"):
        render(tmp_path)
    output = tmp_path / "out"
    with pytest.raises(InputError, match="no camera"):
        render(output, rig=SCENE.rig.select(["lidar"]))
    assert list(tmp_path.iterdir()) == [tmp_path / "notes.txt"]

    render(output, {"shifts_m": [0]})
    with FileLock(output / ".drivesim-suite/lock"), pytest.raises(InputError, match="another drivesim"):
        render(output)
    (output / "fog-2").mkdir(), (output / "fog-2/notes.txt").write_text("mine")
    with pytest.raises(InputError, match="fog-2: is in the way"):
        render(output)
    next(output.glob("clear/images/*/*.png")).write_bytes(b"")
    with pytest.raises(InputError, match=r"clear: its .*png is missing or has changed"):
        render(output)
    assert (output / "fog-2/notes.txt").read_text() == "mine" and not (output / "fog-1").exists()
