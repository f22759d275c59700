import json
import tomllib
from dataclasses import replace
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
import pytest
import worlds_by_hand as hand
from hypothesis import given
from hypothesis import strategies as st
from viewer_by_hand import PARKED, decoded, street

from drivesim import InputError, Weather, observe, read_rig
from drivesim.cli import main
from drivesim.sim.env import DriveEnv
from drivesim.sim.scenarios import find_scenario
from drivesim.state.findings import Finding
from drivesim.state.weather import KEYS
from drivesim.viewer.about import SLIDERS
from drivesim.viewer.server import serving
from drivesim.viewer.session import Session

ROOT, SCENE = Path(__file__).parents[1], street()
MOVED = {"edits": {"move": {PARKED: {"left_m": 3.5}}}}


def opened(scene=SCENE, **choices):
    return Session(scene, Path("a b.scene"), **choices).calls


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def front(calls, **setting):
    return decoded(calls["picture"]({"sensor": "front", "exact": True, "setting": setting})["image"])


def rendered(scene, frame=0, weather=None, seed=0):
    return observe(scene, scene.logged_state(frame), scene.rig.select(["front"]), weather, seed).images["front"]


def test_a_camera_at_rest_shows_the_simulators_very_bytes():
    calls = opened(seed=3)
    assert np.array_equal(front(calls, time_s=0.7), rendered(SCENE, 7))
    foggy = rendered(SCENE, 7, Weather(visibility_m=30, fog_patchiness=1), 3)
    assert np.array_equal(front(calls, time_s=0.7, weather={"visibility_m": 30, "fog_patchiness": 1}), foggy)
    assert np.array_equal(front(opened(weather="visibility_m=30")), rendered(SCENE, 0, Weather(visibility_m=30)))


def test_a_restored_scene_is_shown_as_recorded_until_it_is_cleared():
    finding = Finding("fog", "visibility 30 m", {"visibility_m": 30})
    calls = opened(foggy := replace(SCENE, recording=replace(SCENE.recording, findings=(finding,))))
    about = calls["about"](None)
    assert about["findings"] == ["Restored fog: visibility 30 m"]
    assert np.array_equal(front(calls), rendered(foggy)) and not np.array_equal(front(calls), rendered(SCENE))
    assert np.array_equal(front(calls, weather=about["weather"]["first"]), rendered(foggy))
    assert np.array_equal(front(calls, weather={}), rendered(SCENE))
    calls["save"]({"setting": {"weather": {}}, "name": "clean"})
    assert find_scenario("clean.toml")(foggy, 0).weather == Weather()


def test_the_free_camera_projects_as_a_pinhole_whether_it_follows_or_not():
    calls, look = opened(), {"size_px": (200, 100), "setting": {"time_s": 0.25}}
    for eye in ({"position_m": (1.5, 0, 2)}, {"position_m": (4, 0, 2), "follows": False}):
        outlines = calls["picture"](look | {"eye": eye | {"field_deg": 90}})["outlines"]
        assert [outline["name"] for outline in outlines] == ["__proto__", PARKED]
        assert outlines[1]["foot"] == pytest.approx([100 + 100 * 3.5 / 10, 50 + 100 * 2 / 10])


def test_lidar_points_lie_where_the_world_is_although_the_car_moves():
    post = hand.node(hand.lattice(10, 8, np.arange(0.5, 3, 0.2)), 0.15)
    scene = hand.scene(hand.arc(30), static=post)
    eye = {"position_m": (10, 8, 20), "pitch_rad": np.pi / 2, "field_deg": 30, "follows": False}
    look = {"sensor": "lidar", "eye": eye, "size_px": (100, 100), "exact": True, "setting": {"time_s": 0.3}}
    shown = opened(scene)["picture"](look)
    assert shown["returns"] == np.count_nonzero(observe(scene, scene.logged_state(3)).sweeps["lidar"].range_m) > 0
    rows, columns = np.nonzero(decoded(shown["image"]).max(2) > 40)  # a pixel is 10 cm
    assert abs(rows.mean() - 49.5) < 2 and abs(columns.mean() - 49.5) < 3


def test_a_node_that_is_switched_off_is_as_if_it_were_not_there():
    calls, bare = opened(), replace(SCENE, static=hand.node(), actors={PARKED: SCENE.actors[PARKED]})
    assert np.array_equal(front(calls, hidden_nodes=["static"], hidden_actors=["__proto__"]), rendered(bare))
    assert front(calls, hidden_nodes=["sky", "ground", "static"], hidden_actors=list(SCENE.actors)).max() < 30
    assert np.array_equal(front(calls), rendered(SCENE))


def test_weather_seen_with_a_node_off_leaves_no_trace_on_the_whole_scene():
    calls, weather = opened(street()), {"snow_cover": 1}
    front(calls, hidden_nodes=["static"], weather=weather)
    assert np.array_equal(front(calls, weather=weather), rendered(street(), 0, Weather(**weather)))


def test_only_what_the_log_did_not_observe_is_tinted():
    guessed = opened()["picture"]({"observed": True, "exact": True, "size_px": (64, 32)})
    ground = SCENE.ground.visual.rows()
    ground[:, hand.column.SEEN_FROM] = (1, 0, -0.2)
    known = replace(SCENE, ground=replace(SCENE.ground, visual=SCENE.ground.visual.with_rows(ground)))
    seen = opened(known)["picture"]({"observed": True, "exact": True, "size_px": (64, 32)})
    (red, green, _), grey = decoded(guessed["image"])[24, 30].astype(int), decoded(seen["image"])[24, 30]
    assert red - green > 100 and np.ptp(grey) < 15 and seen["observed"] > guessed["observed"] + 0.2


@pytest.mark.parametrize("rig", [None, "dashcam", "parking"])
def test_an_actor_goes_to_where_it_is_dragged_through_any_lens(rig):
    rig = read_rig(ROOT / f"sensors/{rig}.toml") if rig else SCENE.rig
    camera = max(rig.cameras, key=lambda camera: camera.ego_from_sensor[0, 2])
    pixel_px = camera.project((np.linalg.inv(camera.ego_from_sensor) @ (11, 1, 0, 1))[None, :3])[0][0]
    look = {"sensor": camera.name, "setting": {"edits": {"move": {PARKED: {"turn_deg": 90}}}}}
    at = (pixel_px / (camera.width_px, camera.height_px)).tolist()
    assert opened(rig=rig)["place"]({"look": look, "name": PARKED, "at": at}) == pytest.approx([4.5, 3], abs=0.02)


def test_sliders_stay_within_what_a_weather_takes():
    for slider in (slider for group in SLIDERS.values() for slider in group):
        low, high = KEYS[slider.key].metadata["range"]
        assert low <= min(slider.left, slider.right) <= slider.rest <= max(slider.left, slider.right) <= high


def test_driving_by_hand_is_the_environments_world():
    calls, env = opened(), DriveEnv(SCENE, sensors=[], step_s=0.04)
    env.reset(seed=0)
    drive = calls["drive"]({})
    for _ in range(5):
        status = calls["steer"]({"drive": drive, "steer": 0, "accelerate": -1, "duration_s": 0.081})
        info = [env.step([0, -1])[-1] for _ in range(2)][-1]
    assert status["speed_m_s"] == env.state.ego.speed_m_s < 9
    assert calls["picture"]({"setting": {"drive": drive}})["ego"]["position_m"][:2] == pytest.approx(info["position_m"])

    blocked = calls["drive"](MOVED | {"time_s": 0.5})
    status = [calls["steer"]({"drive": blocked, "steer": 0, "accelerate": 1, "duration_s": 9}) for _ in range(4)]
    assert status[0]["outcome"] == "driving" and status[-1]["collided_with"] == PARKED
    with pytest.raises(InputError, match="another tab"):
        calls["steer"]({"drive": drive, "steer": 0, "accelerate": 0, "duration_s": 0})


def test_a_saved_scenario_renders_as_it_was_shown():
    edits = {"clone": {"twin": {"of": PARKED}}, "move": {"twin": {"left_m": 4}}, "remove": [PARKED]}
    setting = {"edits": edits | {"retime": {"__proto__": {"delay_s": 1}}}, "weather": {"visibility_m": 45}}
    calls = opened()
    saved = calls["save"]({"setting": setting, "name": "scenario"})
    assert saved == {"command": "drivesim drive 'a b.scene' --scenario scenario.toml", "free_name": "scenario-2.toml"}
    setup = find_scenario("scenario.toml")(SCENE, 0)
    assert list(setup.scene.actors) == ["__proto__", "twin"]
    assert np.array_equal(front(calls, **setting), rendered(setup.scene, 0, setup.weather))


@given(st.text(min_size=1))
def test_any_actors_name_survives_saving(tmp_path_factory, name):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("names"))
        calls = opened(replace(SCENE, actors={name: hand.actor(name, hand.arc(0, 0), parked=True)}))
        calls["save"]({"setting": {"edits": {"move": {name: {"left_m": 1}}}}, "name": "a"})
        assert tomllib.loads(Path("a.toml").read_bytes().decode()) == {"move": {name: {"left_m": 1}}}


def test_an_opened_scenario_keeps_its_other_tables_and_its_paths(tmp_path):
    (folder := tmp_path / "scenes").mkdir()
    (folder / "mist.toml").write_text("visibility_m = 80")
    text = 'weather = "mist.toml"\nremove = ["__proto__"]\n[start]\nafter_s = 1\nleft_m = [0, 1]\n'
    (folder / "first.toml").write_text(text)
    calls = opened(scenario="scenes/first.toml")
    about = calls["about"](None)
    assert (about["start_s"], about["weather"]["first"], len(about["actors"])) == (1, {"visibility_m": 80}, 2)
    calls["save"]({"setting": {"edits": about["edits"] | MOVED["edits"]}, "name": "second"})
    assert tomllib.loads((folder / "second.toml").read_text()) == tomllib.loads(text) | MOVED["edits"]


def test_saving_neither_overwrites_nor_leaves_its_folder(tmp_path):
    Path("mine.toml").write_text("kept")
    Path("link.toml").symlink_to("elsewhere")
    save = opened()["save"]
    for name in ("mine", "mine.TOML", "link"):
        with pytest.raises(InputError, match="exists, so it is kept"):
            save({"setting": MOVED, "name": name})
    for name in ("../up", str(tmp_path / "whole"), "a\\b", ".hidden", "", "nul", "-o", "a\nb"):
        with pytest.raises(InputError, match="cannot be a file's name"):
            save({"setting": MOVED, "name": name})
    for setting, cause in (
        ({}, "nothing"),
        ({"edits": {"remove": ["x"]}}, "no actor"),
        ({"weather": {"lux": 0}}, "lux"),
    ):
        with pytest.raises(InputError, match=cause):
            save({"setting": setting, "name": "new"})
    assert sorted(path.name for path in tmp_path.iterdir()) == ["link.toml", "mine.toml"]
    assert Path("mine.toml").read_text() == "kept"


def test_only_its_own_page_is_answered():
    with serving(opened()) as server:
        address, port = server.server_address

        def ask(path, body=None, **headers):
            connection = HTTPConnection(address, port)
            connection.request("POST" if body else "GET", path, body, {"Content-Type": "application/json"} | headers)
            with connection.getresponse() as reply:
                return reply.status, reply.read().decode()

        root, saving = f"/{server.key}/", json.dumps({"setting": MOVED, "name": "a"})
        assert address == "127.0.0.1" and ask(root)[0] == ask(root, Host="localhost:9")[0] == 200
        assert ask("/")[0] == ask("/save", saving)[0] == ask("/guess/save", saving)[0] == 403
        assert ask(root, Host=f"localhost.example:{port}")[0] == 403
        for origin in ("null", "http://127.0.0.1", "http://site.example"):
            assert ask(f"{root}save", saving, Origin=origin)[0] == 403
        assert ask(f"{root}save", saving, **{"Content-Type": "text/plain"})[0] == 415
        assert ask(f"{root}save", saving, **{"Content-Length": "99999999"})[0] == 413
        assert ask(f"{root}../server.py")[0] == 404
        for body in ("{", '{"size_px": [99999, 16]}', '{"setting": {"time_s": NaN}}', '{"sensor": "x"}'):
            assert ask(f"{root}picture", body)[0] == 400
        assert "insert" in ask(f"{root}picture", '{"setting": {"edits": {"insert": {"a": {"splats": "b"}}}}}')[1]
        assert not list(Path().iterdir())
        assert ask(f"{root}save", saving, Origin=f"http://127.0.0.1:{port}")[0] == 200


def test_faults_are_reported_before_anything_is_served(capsys):
    SCENE.save("a.scene")
    with serving({}) as other:
        for arguments, cause in (
            (["missing.scene"], "missing.scene"),
            (["a.scene", "--weather", "mist"], "no preset"),
            (["a.scene", "--scenario", "no.toml"], "no.toml"),
            (["a.scene", "--port", str(other.server_address[1])], "cannot be used"),
            (["a.scene", "--port", "70000"], "port 70000"),
        ):
            assert main(["view", *arguments]) == 1
            printed = capsys.readouterr()
            assert cause in printed.err and not printed.out
