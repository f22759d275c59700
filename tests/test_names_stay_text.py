"""Whatever a log, a scenario or a suite calls something, a page shows it as text."""

import json
import re
from dataclasses import replace
from functools import partial
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
import red_cars as red

from drivesim import observe, perceive
from drivesim.cli import demo_page, evaluate_page, perceive_page
from drivesim.evaluate import evaluate
from drivesim.evaluate.perception import Suite
from drivesim.logs.log import Capture, Log
from drivesim.sim.scenarios import find_scenario

PACKAGE = Path(__file__).parents[1] / "drivesim"
# It would end an element, an attribute or a script, or be taken for an entity or a template's field.
ODD = "<x-odd>\"'x-odd='&lt;$lead{0}"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.markup, self.text, self._in_script = [], [], False
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.markup += [tag, *(name for name, _ in attributes)]
        self.text += [value for name, value in attributes if name in ("alt", "aria-label")]
        self._in_script = tag == "script"

    def handle_data(self, data):
        (self.markup if self._in_script else self.text).append(data)


def check(html, *names):
    page = Page(html)
    assert not [part for part in page.markup if "x-odd" in part]
    assert [name for name in names if not any(name in text for text in page.text)] == []


@pytest.fixture(scope="module")
def scene():
    made = red.red_cars({f"car{ODD}": red.PLACES_M["near"]}, frames=2)
    sensors = [replace(sensor, name=f"{name}{ODD}") for name, sensor in made.rig.sensors.items()]
    rig, frames = replace(made.rig, cameras=sensors[:1], lidars=sensors[1:]), made.recording.frames
    times_s = dict.fromkeys(rig.sensors, frames)
    return replace(made, recording=replace(made.recording, name=f"log{ODD}", rig=rig, sensor_times_s=times_s))


def test_the_evaluation_page(scene):
    recording, (camera,), (lidar,) = scene.recording, scene.rig.cameras, scene.rig.lidars
    frames = {number: observe(scene, scene.logged_state(number)) for number in recording.frames}

    def captures(read):
        return tuple(Capture(number, frame.state.time_s, partial(read, frame)) for number, frame in frames.items())

    images = {camera.name: captures(lambda frame: frame.images[camera.name] // 2)}
    scans = {lidar.name: captures(lambda frame: frame.sweeps[lidar.name].scan(lidar))}
    log = Log(recording.name, "by hand", scene.rig, recording.frames, recording.ego, images, scans, None)
    check(evaluate_page.page(scene, log, evaluate(scene, log)), log.name, camera.name, lidar.name)


def test_the_perception_page(scene, tmp_path):
    (tmp_path / "a.toml").write_text(f"[insert.{json.dumps(f'added{ODD}')}]\nalong_m = 14\nleft_m = 2\nstock = true\n")
    staged, rig = find_scenario(str(tmp_path / "a.toml"))(scene, 0).scene, scene.rig.select([f"front{ODD}"])
    suite = Suite.of({"fog": {"visibility_m": [8]}})
    suite = Suite(tuple(replace(condition, title=f"{ODD[:7]}{condition.title}") for condition in suite.conditions))
    result = perceive(staged, red.detect, suite=suite, rig=rig)
    fall = {"boxes": "2d", "condition": f"baseline{ODD}", "score": "ap", "before": 1.0, "now": 0.0}
    result |= {"detector": f"model{ODD}", "warnings": [f"warning{ODD}"], "baseline": {"regressions": [fall]}}
    kinds = "log", "front", "car", "added", "model", "warning", "baseline"
    check(perceive_page.page(staged, suite, rig, result), f"{ODD[:7]}clear", *(f"{kind}{ODD}" for kind in kinds))


def test_the_demo_page():
    shot, names = demo_page.Shot.of(*np.zeros((2, 4, 4, 3), np.uint8)), [f"{k}{ODD}" for k in range(6)]
    panel = demo_page.Panel(*names[:2], [shot])
    check(demo_page.page([panel], [0.0], dict([names[2:4]]), dict([names[4:]])), *names)


def test_there_is_no_other_page_and_no_spreadsheet():
    """A new page needs a test above. A CSV file would need one for cells that start with =, +, - or @."""
    sources = "".join(path.read_text("utf-8") for path in PACKAGE.rglob("*.py"))
    assert set(re.findall(r'\bdocument\(\s*"(\w+)"', sources)) == {"demo", "evaluation", "perception"}
    assert not re.search(r"csv\.writer|DictWriter|to_csv|write_csv|CSVWriter", sources)
