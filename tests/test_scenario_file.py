import re
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import worlds_by_hand as hand
from test_splats import crate, ply

from drivesim import InputError, Weather
from drivesim.cli import main
from drivesim.demo.actors import ego_path, populate
from drivesim.demo.atlas import Atlas
from drivesim.geometry.poses import euler_from_rotation
from drivesim.sim.agents import Straight
from drivesim.sim.driving.runs import run_episode
from drivesim.sim.scenarios import SCENARIOS, find_scenario

EXAMPLES = Path(__file__).parents[1] / "scenes"


@pytest.fixture(scope="module")
def street():
    """The ego goes north at 10 m/s for 6 s, so the route's left is the world's -x."""
    lead = hand.actor("lead", hand.arc(10, 6, (0, 20, 0.75), np.pi / 2))
    parked = hand.actor("parked", hand.arc(0, 6, (4, 30, 0.75), np.pi / 2), parked=True)
    ground = hand.node(hand.lattice(np.arange(-8, 9), np.arange(-5, 70), 0), (0.7, 0.7, 0.01))
    return hand.scene(hand.arc(10, 6, yaw_rad=np.pi / 2), ground=ground, actors=[lead, parked])


@pytest.fixture
def staged(tmp_path, street):
    def stage(text, seed=0):
        (tmp_path / "mine.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return find_scenario(tmp_path / "mine.toml")(street, seed)

    return stage


def place(setup, name, time_s):
    pose = setup.scene.actors[name].track.path.at(time_s)
    return pytest.approx((*pose[:2, 3], np.degrees(euler_from_rotation(pose)[2])), abs=0.01)


def test_places_and_times_count_from_the_egos_start(staged):
    setup = staged("""
        start = {after_s = 1, speed_m_s = 4, turn_deg = 9}
        insert.still = {along_m = 15, left_m = 2, turn_deg = 30}
        insert.crosser = {label = "pedestrian", along_m = 20, left_m = 3, turn_deg = -90, speed_m_s = 1.5, wait_s = 2}
        insert.weaver = {waypoints = [[0, 10, 0], [2, 20, -5], [4, 30, -10]]}
    """)
    assert (setup.start.after_s, setup.start.speed_m_s, setup.start.turn_rad) == pytest.approx((1, 4, np.pi / 20))
    assert place(setup, "still", 1.0) == (-2, 25, 120) and setup.scene.actors["still"].parked
    assert place(setup, "crosser", 0.0) == (-3, 30, 0) and place(setup, "crosser", 6.0) == (1.5, 30, 0)
    for time_s, x_m, y_m in ((3.0, 5, 30), (15.0, 10, 40)):
        assert place(setup, "weaver", time_s) == (x_m, y_m, np.degrees(np.arctan(2)))


def test_the_scenes_own_actors_are_edited(staged):
    setup = staged("""
        remove = ["lead"]
        targets = ["twin"]
        clone.twin = {of = "lead", left_m = 3}
        retime.twin = {speed = 0.5, delay_s = 1}
        move.parked = {ahead_m = 2}
        behaviours = {twin = "adversarial"}
    """)
    assert setup.scene.instances == {"parked": 2, "twin": 3}
    assert place(setup, "twin", 3.0) == (-3, 30, 90) and place(setup, "parked", 0.0) == (4, 32, 90)
    assert (setup.behaviours, setup.targets) == ({"twin": "adversarial"}, ("twin",))


def test_a_range_is_drawn_by_seed_whatever_else_the_file_holds(staged):
    def along_m(seed, more=""):
        return staged(f"{more}\ninsert.a.along_m = [10, 20]", seed).scene.actors["a"].track.path.positions_m[0, 1]

    drawn_m = [along_m(seed) for seed in range(20)]
    assert 10 <= min(drawn_m) < 12 and 18 < max(drawn_m) <= 20
    assert along_m(3, "insert.a.left_m = [-1, 1]\nstart.left_m = [0, 1]") == pytest.approx(drawn_m[3])


def test_other_files_are_found_beside_it(staged, street, tmp_path):
    street.save(tmp_path / "other.scene")
    (tmp_path / "crate.ply").write_bytes(ply(crate()))
    (tmp_path / "haze.toml").write_text("visibility_m = 70")
    setup = staged("""
        weather = "haze.toml"
        insert.a = {scene = "other.scene", actor = "lead", along_m = 10}
        insert.b = {splats = "crate.ply", label = "other", height_m = 1, along_m = 40}
    """)
    assert setup.weather == Weather(visibility_m=70)
    assert setup.scene.actors["a"].track.size_m == (4, 1.8, 1.5)
    assert setup.scene.actors["b"].track.size_m == pytest.approx((2, 0.5, 1), abs=0.02)


def test_a_base_is_kept_but_for_what_the_file_says(staged, street):
    base, setup = SCENARIOS["stationary"](street, 2), staged('base = "stationary"\nstart.left_m = 0.5', 2)
    assert (setup.targets, setup.start.speed_m_s, setup.start.left_m) == (base.targets, base.start.speed_m_s, 0.5)


def test_an_actor_that_the_base_clears_away_may_be_named(staged, street):
    text = """
        base = "stationary"
        targets = ["lead"]
        behaviours = {lead = "adversarial", third = "replay"}
        clone = {second = {of = "lead", left_m = 4}, third = {of = "second", left_m = 4}}
    """
    seed = next(seed for seed in range(20) if "lead" not in SCENARIOS["stationary"](street, seed).scene.actors)
    setup = staged(text, seed)
    assert (setup.targets, setup.behaviours) == (("target",), {"target": "replay"})


def test_a_file_from_windows_is_the_same(staged):
    assert place(staged(b"\xef\xbb\xbf[insert.a]\r\nalong_m = 12\r\n"), "a", 0.0) == (0, 12, 90)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# nothing", "is empty"),
        ("insert = [", "cannot be read as TOML"),
        ("wether = 'fog'", "has the unknown key 'wether'; the keys are base, weather"),
        ("weather = 'smog'", "weather: 'smog' is no preset"),
        ("base = 'nope'", "base is 'nope', but must be one of stationary"),
        ("remove = 'lead'", "remove is 'lead', but must be a list"),
        ("remove = ['led']", "remove: the scene has no actor named 'led'; it has lead, parked"),
        ("targets = ['x']", "targets: the scene has no actor named 'x'"),
        ("behaviours.lead = 'rude'", "behaviours.lead is 'rude', but must be \"replay\" or"),
        ("start.after_s = 7", "start.after_s is 7, but the log lasts 6 s"),
        ("start.after_s = [0, 6.01]", "start.after_s reaches 6.01, but the log lasts 6 s"),
        ("[[insert]]\nalong_m = 3", "insert must be a table, such as"),
        ("insert.a.left_m = 1", "insert.a needs along_m or waypoints"),
        ("insert.a.along_m = '3 m'", "insert.a.along_m is '3 m', but must be a number or [low, high]"),
        ("insert.a.along_m = nan", "insert.a.along_m is nan"),
        ("insert.a.waypoints = [[1, 0, 0], [1, 2, 0]]", "insert.a.waypoints is [[1, 0, 0], [1, 2, 0]], but must be"),
        ("insert.a = {along_m = 1, stock = true, actor = 'lead'}", "insert.a has both stock and actor"),
        ("insert.a = {along_m = 1, label = 'tram'}", "insert.a: there is no stock 'tram'"),
        ("insert.a = {along_m = 1, splats = 'no.ply'}", "no.ply: there is no such splat file"),
        ("insert.lead.along_m = 1", "insert.lead: the scene already has an actor named 'lead'"),
        ("clone.b.left_m = 1", "clone.b.of is missing"),
        ("retime.parked.speed = 2", "retime.parked: the actor 'parked' is parked"),
    ],
)
def test_a_wrong_file_names_itself_the_key_and_the_cause(staged, text, message):
    with pytest.raises(InputError, match=rf"mine\.toml: .*{re.escape(message)}"):
        staged(text)


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.toml")), ids=lambda path: path.stem)
def test_each_example_is_a_threat_to_a_blind_driver(path, street):
    if path.stem == "demo-traffic":
        actors = [hand.Actor(a.track, hand.node([0, 0, 0]), a.parked) for a in populate(Atlas(), 0, np.arange(7.0))]
        ground = hand.node(hand.lattice(np.arange(-5, 60), np.arange(-8, 16), 0), (0.7, 0.7, 0.01))
        street = hand.scene(ego_path(np.arange(61) / 10), ground=ground, actors=actors)
        env = gym.make("R3EDrive-v0", scene=street, scenario=path, sensors=[]).unwrapped
        assert run_episode(env, Straight(env), 0)[0].collided
        assert set(env.scene.actors) ^ set(street.actors) == {"parked_2", "neighbour"}
        return
    env = gym.make("R3EDrive-v0", scene=street, scenario=str(path), sensors=[]).unwrapped
    result, _ = run_episode(env, Straight(env), 0)
    assert (result.scenario, result.collided_with) == (path.stem, *env.world.setup.targets)


@pytest.mark.parametrize(("scenario", "name"), [("stationary", "target"), (EXAMPLES / "stalled-car.toml", "stalled")])
def test_render_draws_a_scenario_and_warns_of_driving_through_it(street, tmp_path, capsys, scenario, name):
    street.save(tmp_path / "a.scene")
    command = [
        "render",
        str(tmp_path / "a.scene"),
        "--scenario",
        str(scenario),
        "--sensors",
        "front",
        "--format",
        "coco",
    ]
    assert main([*command, "-o", str(tmp_path / "out")]) == 0
    printed = capsys.readouterr()
    assert f"the logged car runs into {name} at frame" in printed.err
    assert any(f'"{name}"' in path.read_text() for path in (tmp_path / "out").rglob("*.json"))
