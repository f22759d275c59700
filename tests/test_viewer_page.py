"""The viewer as a user meets it: the command in a process of its own, and its page in headless Chromium."""

import json
import shutil
import subprocess
import sys
import tomllib
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from viewer_by_hand import LOG, PARKED, decoded, street

from drivesim import Scene, Weather, observe
from drivesim.cli import main
from drivesim.cli.view import progress_on_page
from drivesim.demo.log import demo_log
from drivesim.fitting.reconstruct import reconstruct

sync_api = pytest.importorskip("playwright.sync_api", reason="the viewer's page is tested through playwright")
ROOT = Path(__file__).parents[1]
FLAGS = "gpu", "quic", "background-networking", "component-update", "sync"
PATIENCE_MS = 600_000  # kernels may have to be compiled


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")):
        pytest.skip("the viewer's page is tested in Chromium, which is not on the PATH")
    with sync_api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=[f"--disable-{flag}" for flag in FLAGS])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    street().save((folder := tmp_path_factory.mktemp("viewer")) / "street.scene")
    return folder


@pytest.fixture(scope="module")
def url(browser, folder):
    code = f"import sys; sys.path.insert(0, {str(ROOT)!r}); from drivesim.cli import main; sys.exit(main())"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", code, "view", "street.scene"], cwd=folder, **pipes) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.terminate()
        assert "Traceback" not in process.communicate()[1] and process.returncode == 0


class Tab:
    def __init__(self, page):
        self.page, self.requests, self.errors = page, [], []
        page.set_default_timeout(PATIENCE_MS)
        page.on("request", lambda request: request.url.startswith("data:") or self.requests.append(request))
        page.on("pageerror", lambda error: self.errors.append(error))
        page.on("console", lambda message: "Content Security" in message.text and self.errors.append(message.text))

    def picture(self):
        """Once all is at rest."""
        self.page.wait_for_selector("body[data-state=idle]")
        return decoded(self.page.get_attribute("#picture", "src"))

    def middle(self, selector):
        box = self.page.locator(selector).bounding_box()
        return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2

    def drag(self, x, y, right):
        self.page.mouse.move(x, y)
        self.page.mouse.down()
        self.page.mouse.move(x + right, y, steps=2)
        self.page.mouse.up()
        return self.picture()


@pytest.fixture
def blank(browser):
    with browser.new_page(viewport={"width": 960, "height": 600}) as page:
        yield (tab := Tab(page))
        assert not tab.errors


@pytest.fixture
def tab(blank, url):
    blank.page.goto(url)
    blank.picture()
    yield blank
    assert all(request.url.startswith(url) for request in blank.requests)


def test_sliders_change_the_picture_into_what_the_simulator_renders(tab, folder):
    scene, page = Scene.load(folder / "street.scene"), tab.page
    page.click("#sensors button:has-text('front')")
    clear = tab.picture()
    assert np.array_equal(clear, observe(scene, scene.logged_state(0)).images["front"])
    page.fill("#visibility_m", "0")
    assert abs(tab.picture().astype(int) - clear).mean() > 20
    page.fill("#frame", "5")
    foggy = observe(scene, scene.logged_state(5), weather=Weather(visibility_m=10)).images["front"]
    assert np.array_equal(tab.picture(), foggy)
    page.click("#presets button:has-text('as recorded')")
    page.uncheck("#show-ground")
    assert tab.picture()[-1, 96].tolist() == pytest.approx(255 * np.array(scene.sky.colour), abs=1)
    page.click("#sensors button:has-text('lidar')")
    tab.picture()
    assert page.is_visible("#ranges") and "returns" in page.text_content("#facts")


def test_stale_pictures_are_never_asked_for_and_none_at_rest(tab):
    tab.requests.clear()
    scrub = "input => { for (let k = 1; k <= 30; k++) { input.value = k; input.oninput({target: input}) } }"
    tab.page.eval_on_selector("#frame", scrub)
    tab.picture()
    asked = [request.post_data_json for request in tab.requests]
    assert {look["setting"]["time_s"] for look in asked} == {3.0}
    assert [look.get("exact") for look in asked] == [False, True, None, None, None]  # and then each view's thumbnail
    tab.page.mouse.move(200, 200)
    tab.page.wait_for_timeout(500)
    assert len(tab.requests) == len(asked)


def test_an_actor_dragged_into_the_lane_is_saved_and_then_run_into(tab, folder, capsys):
    page = tab.page
    x, y = tab.middle("#outlines g:last-child polygon")
    page.mouse.click(x, y)
    assert page.text_content("#chosen") == page.text_content("g.chosen text") == PARKED
    tab.drag(x, y, tab.middle("#stage")[0] - x)
    page.click("#actors button:has-text('__proto__')")
    page.fill("#delay_s", "-2")
    page.fill("#name", "in the way")
    page.click("#save")
    page.wait_for_selector("#saved")
    assert page.text_content("#saved") == "drivesim drive street.scene --scenario 'in the way.toml'"
    text = (path := folder / "in the way.toml").read_text()
    assert tomllib.loads(text)["move"][PARKED]["left_m"] == pytest.approx(3.5, abs=0.3)
    assert tomllib.loads(text)["retime"] == {"__proto__": {"delay_s": -2}}
    for scenario, other in ((["--scenario", str(path)], PARKED), ([], "")):
        assert main(["drive", str(folder / "street.scene"), "--agent", "straight", "--json", *scenario]) == 0
        assert json.loads(capsys.readouterr().out)["episodes"][0]["collided_with"] == other

    page.click("#duplicate")
    page.fill("#name", "in the way")
    page.click("#save")
    assert "exists, so it is kept" in page.wait_for_selector("#fault").text_content() and path.read_text() == text
    assert page.text_content("#log").startswith(LOG) and page.title() == "street.scene · drivesim"
    assert page.locator("aside :is(img, script, a), svg :is(img, a)").count() == 0


def test_the_eye_flies_and_stays_put_when_it_stops_following(tab):
    page, before = tab.page, tab.picture()
    page.fill("#frame", "3")
    assert not np.array_equal(tab.drag(100, 100, 60), before)
    with page.expect_request(lambda asked: asked.post_data_json["eye"]["position_m"][2] > 2.5) as risen:
        page.keyboard.down("e")
    page.keyboard.up("e")
    assert risen.value.post_data_json["eye"]["yaw_rad"] == pytest.approx(np.radians(64) * 60 / 640)
    following = tab.picture()
    page.uncheck("#follows")
    assert abs(tab.picture().astype(int) - following).max() <= 1


def test_the_keyboard_drives_the_ego_off_its_route(tab):
    tab.page.click("#drive")
    tab.page.wait_for_selector("#outcome:has-text('Press W')")
    assert tab.page.text_content("#speedometer") == "36 km/h"
    with tab.page.expect_response(lambda reply: reply.url.endswith("steer") and "score" in reply.json()) as last:
        tab.page.keyboard.down("ArrowUp")
        tab.page.keyboard.down("a")
    tab.picture()
    assert last.value.json()["speed_m_s"] > 11 and tab.page.text_content("#outcome").startswith("Off the ro")
    tab.page.keyboard.up("ArrowUp")
    tab.page.keyboard.up("a")
    tab.page.keyboard.press("Escape")
    tab.picture()
    assert tab.page.is_hidden("#dashboard")


def test_a_fit_is_watched_unchanged_and_then_viewed(blank, small_scene, tmp_path, monkeypatch, capsys):
    page, path, errors = blank.page, tmp_path / "watched.scene", []

    def look(stage, done):
        report(stage, done)
        if page.url == "about:blank":
            page.goto(capsys.readouterr().err.split()[2])
        asks = stage == "Fitting images" and next(steps) in (0, 1, 28, 29)  # and gets its picture a step later
        if asks and (glimpse := page.evaluate("import('./page.js').then((page) => page.call('about'))").get("glimpse")):
            errors.append(abs(decoded(glimpse["fit"]).astype(int) - decoded(glimpse["photo"])).mean())
            page.wait_for_selector("#fit-name:has-text('Gaussians')")
            assert page.text_content("#stage-name") == stage

    monkeypatch.setattr("drivesim.cli.view._wait", lambda _: blank.picture())
    steps = count()
    with progress_on_page(path, 0) as report:
        log = demo_log(frames=8, resolution=(160, 64))
        (scene := reconstruct(log, steps=30, restore="off", progress=look)).save(path)
    assert errors[-1] < 0.8 * errors[0] and page.is_hidden("#fitting") and page.text_content("#file") == path.name
    assert np.array_equal(scene.static.visual.groups, small_scene.static.visual.groups)
