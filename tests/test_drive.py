import io
import json
import struct
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import av
import numpy as np
import pytest
import worlds_by_hand as hand
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from drivesim import Scene
from drivesim.cli import main
from drivesim.demo.log import demo_rig
from drivesim.sim.driving import serve
from drivesim.sim.driving.remote import RemoteAgent

ROOT = Path(__file__).parents[1]
MOODY = """
import os, time
print("chatter")
class Agent:
    sensors, resolution, step_s = ["camera"], (8, 4), 0.5
    def reset(self, briefing):
        self.seed, self.steps = briefing["seed"], 0
    def __call__(self, observation):
        assert observation["front"].shape == (4, 8, 3) and "lidar" not in observation
        self.steps += 1
        if self.steps == 2:
            if self.seed == 1: raise KeyError("lost")
            if self.seed == 2: os._exit(7)
            if self.seed == 3: time.sleep(600)
            if self.seed == 4: return [float("nan"), 0]
        return [0, 0.1]
"""


@pytest.fixture(scope="module")
def scene_path(tmp_path_factory):
    ground = hand.node(hand.lattice(np.arange(-5, 60), np.arange(-8, 9), 0), (0.7, 0.7, 0.01), shade=0.45)
    ground, rig = replace(ground, visual=replace(ground.visual, setback_m=1.0)), demo_rig((96, 40))
    rig = replace(rig, lidars=(replace(rig.lidars[0], columns=256),))
    hand.scene(hand.arc(20, 2), ground=ground, rig=rig).save(path := tmp_path_factory.mktemp("drive") / "a.scene")
    return path


@pytest.fixture
def drive(scene_path, capfd):
    def run(*arguments, status=0):
        assert main(["drive", str(scene_path), "--json", *map(str, arguments)]) == status
        printed = capfd.readouterr()
        return json.loads(printed.out) if not status else printed.err

    return run


def agent_file(folder, text):
    (folder / "mine.py").write_text(text)
    return folder / "mine.py"


def test_it_writes_results_records_and_videos(drive, tmp_path):
    totals = drive("--agent", "straight", "--scenario", "stationary", "--episodes", 2, "--seed", 5, "-o", tmp_path)
    assert totals == json.loads((tmp_path / "results.json").read_text()) and totals["finished"]
    seen = [(e["seed"], e["score"], e["collided"], e["off_road"], 0 < e["completion"] < 1) for e in totals["episodes"]]
    assert totals["score"] == 0 and seen == [(5, 0, True, False, True), (6, 0, True, False, True)]
    with av.open(str(tmp_path / "episode-6.mp4")) as video:
        pictures = [frame.to_ndarray(format="rgb24").astype(int) for frame in video.decode(video=0)]
    assert len(pictures) == totals["episodes"][1]["steps"] + 2
    red = [(abs(picture[:240, 800:] - (255, 70, 60)).max(2) < 40).sum() for picture in (pictures[0], pictures[-1])]
    assert red[0] == 0 and red[1] > 50  # what was hit, in the inset
    assert "already exists" in drive("-o", tmp_path, status=1)


def test_a_policy_that_fails_loses_only_its_own_episode(drive, tmp_path):
    agent = agent_file(tmp_path, MOODY)
    totals = drive("--agent", agent, "--episodes", 6, "--timeout", 2, "--no-video", "-o", tmp_path / "out")
    assert [e["outcome"] for e in totals["episodes"]] == ["completed", *["failed"] * 4, "completed"]
    causes = [f"KeyError: 'lost' ({agent}, line 12)", "ended with status 7", "no answer within 2 s", "NaN"]
    for episode, cause in zip(totals["episodes"][1:5], causes, strict=True):
        assert cause in episode["error"] and episode["score"] == 0
    assert totals["score"] == pytest.approx(totals["episodes"][0]["score"] / 3)
    assert drive("--replay", tmp_path / "out/episode-2.json")["episodes"] == totals["episodes"][2:3]


def test_an_interruption_keeps_the_finished_episodes(drive, tmp_path, monkeypatch):
    from drivesim.sim.driving.runs import run_episode

    def interrupted(env, agent, seed):
        if seed == 2:
            raise KeyboardInterrupt
        return run_episode(env, agent, seed)

    monkeypatch.setattr("drivesim.sim.driving.batch.run_episode", interrupted)
    drive("--agent", "replay", "--episodes", 4, "--no-video", "-o", tmp_path, status=130)
    kept = json.loads((tmp_path / "results.json").read_text())
    assert not kept["finished"] and [episode["seed"] for episode in kept["episodes"]] == [0, 1]


def test_a_record_replays_exactly_and_any_change_is_noticed(drive, scene_path, tmp_path, capfd):
    totals = drive("--agent", agent_file(tmp_path, MOODY), "--weather", "fog", "--no-video", "-o", tmp_path / "out")
    path = tmp_path / "out/episode-0.json"
    assert drive("--replay", path) == totals
    scene = Scene.load(scene_path)
    replace(scene, ground=replace(scene.ground, visual=hand.node().visual)).save(tmp_path / "other.scene")
    assert main(["drive", str(tmp_path / "other.scene"), "--replay", str(path)]) == 3
    record = json.loads(path.read_text())
    record["steps"][2]["action"][0] += 1e-6
    path.write_text(json.dumps(record))
    assert "differs from step 2 on" in drive("--replay", path, status=3)
    assert "results.json: is not an episode's record" in drive("--replay", tmp_path / "out/results.json", status=1)


def test_a_policy_is_told_the_command(tmp_path):
    text = """
class Agent:
    def navigate(self, command): self.steer = ["right", "straight", "left"].index(command) - 1
    def __call__(self, observation): return [self.steer, len(observation)]
"""
    with closing(RemoteAgent(str(agent_file(tmp_path, text)))) as agent:
        for turn in (-1, 0, 1):
            route_m = hand.arc(20, 1.9, turn_rad_s=turn).positions_m[:, :2]
            assert agent({"route": route_m}).tolist() == [turn, 1]


def test_a_server_needs_nothing_of_drivesim(drive, tmp_path):
    (tmp_path / "serve.py").write_bytes(Path(serve.__file__).read_bytes())
    agent_file(tmp_path, f"import sys\nassert 'drivesim' not in sys.modules\n{MOODY}")
    command = [sys.executable, "serve.py", "mine.py", "--port", "0"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = next(line.strip() for line in server.stdout if line.startswith("tcp://127.0.0.1:"))
            with closing(RemoteAgent(address)) as agent:
                assert agent.wishes == {"sensors": ["camera"], "resolution": [8, 4], "step_s": 0.5}
            episodes = drive("--agent", address, "--episodes", 4)["episodes"]
        finally:
            server.kill()
    assert [episode["outcome"] for episode in episodes] == ["completed", "failed", "failed", "failed"]
    assert episodes[2]["error"] == "it hung up"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("import nothing_here", "mine.py: cannot be used as an agent: ModuleNotFoundError"),
        ("x = 1", "a class with __call__, named Agent"),
        ("Agent = lambda o: 0\nAgent.sensors = ['radar']", "mine.py: no sensor named radar"),
        ("Agent = lambda o: 0\nAgent.resolution = 64", "mine.py: resolution is 64"),
    ],
)
def test_a_wrong_agent_is_refused_before_any_episode(drive, tmp_path, text, message):
    assert message in drive("--agent", agent_file(tmp_path, text), "-o", tmp_path / "out", status=1)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--agent", "exprt"], "must be replay, expert, straight, FILE.py"),
        (["--agent", "missing.py"], "missing.py: there is no such agent file"),
        (["--agent", "tcp://"], "an address is tcp://HOST:PORT"),
        (["--python", "python3"], "--python is for an --agent that is a file"),
        (["--scenario", "missing.toml"], "missing.toml: there is no such scenario file"),
        (["--replay", "a.json", "--seed", "0"], "--seed cannot be given with --replay"),
    ],
)
def test_wrong_options(drive, arguments, message):
    assert message in drive(*arguments, status=1)


@given(st.lists(arrays(st.sampled_from(["?", "u1", ">f4", "<f8", "<i8"]), array_shapes(min_side=0)), max_size=3))
def test_arrays_cross_the_wire_unchanged(sent):
    serve.send(stream := io.BytesIO(), {"deep": {"arrays": [array.T for array in sent]}})
    stream.seek(0)
    for before, after in zip(sent, serve.receive(stream)["deep"]["arrays"], strict=True):
        assert after.dtype.name == before.dtype.name and np.array_equal(after, before.T, equal_nan=True)
    assert not stream.read()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (b'{"a": {"$array": ["object", [1]]}}', "dtype"),
        (b'{"a": {"$array": ["uint8", [2000000000]]}}', "too large"),
        (b'{"a": {"$array": 3}}', "malformed"),
        (b"[]", "JSON object"),
        (b" " * (2**20 + 1), "are the most"),
    ],
    ids=range(5),
)
def test_the_wires_limits(text, cause):
    with pytest.raises(ValueError, match=cause):
        serve.receive(io.BytesIO(struct.pack("<I", len(text)) + text))


def with_example(drive, folder, name, scenario, *more):
    """In steps of 0.2 s, which halves the cost."""
    text = f"import sys\nsys.path.append({str(ROOT / 'agents')!r})\nfrom {name} import Agent\nAgent.step_s = 0.2"
    return drive("--agent", agent_file(folder, text), "--scenario", ROOT / "scenes" / scenario, *more)["episodes"][0]


def test_the_lidar_example_stops_in_clear_air_but_not_in_fog(drive, tmp_path):
    clear = with_example(drive, tmp_path, "lidar", "stalled-car-at-speed.toml")
    foggy = with_example(drive, tmp_path, "lidar", "stalled-car-at-speed.toml", "--weather", "visibility_m=20")
    assert clear["outcome"] == "out_of_time" and clear["completion"] > 0.45
    assert foggy["collided_with"] == "stalled" and 1 < foggy["impact_speed_m_s"] < 14


def test_the_camera_example_drives_up_to_a_car_and_stops(drive, tmp_path):
    episode = with_example(drive, tmp_path, "camera", "stalled-car.toml")
    assert episode["outcome"] == "out_of_time" and episode["completion"] > 0.3


def test_the_ppo_example_trains_and_then_drives(drive, scene_path, tmp_path, monkeypatch, capfd):
    pytest.importorskip("stable_baselines3")
    monkeypatch.syspath_prepend(ROOT / "agents")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("train_ppo.ROLLOUT", 8)
    monkeypatch.setattr("torch.set_num_threads", lambda _: None)
    monkeypatch.setattr(
        "sys.argv", ["train_ppo.py", "--scene", str(scene_path), "--steps=64", "--stages=1", "--episodes=1"]
    )
    sys.modules["train_ppo"].main()
    trained = next(line for line in capfd.readouterr().out.splitlines() if line.startswith("PPO  "))
    totals = drive("--agent", ROOT / "agents/ppo.py", "--scenario", ROOT / "scenes/stalled-car.toml")
    assert f"score {totals['score']:.2f}" in trained and not totals["episodes"][0]["error"]
