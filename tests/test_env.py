"""R3EDrive-v0 as Gymnasium's users meet it."""

import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence
from worlds_by_hand import RIG, actor, arc, lattice, node, scene

from drivesim import InputError, Weather, observe
from drivesim.sensors.rig import Rig, Vehicle
from drivesim.sim import default_scene
from drivesim.sim.agents import RouteFollower

ID = "R3EDrive-v0"
ACTIONS = np.random.default_rng(0).uniform(-0.3, 0.3, (4, 2))
DRAWN = {"scenario": ["cut-in", "stationary"], "random_start": True, "sensor_latency_s": 0.15, "sensors": ["front"]}
WALL = node(lattice([50], np.arange(-40, 40, 0.5), np.arange(-5, 9, 0.5)), (0.001, 0.4, 0.4), shade=0.2)
STREET = scene(static=WALL, actors=[actor("beside", arc(9, start_m=(6, -4, 0.75)))])


@pytest.fixture(scope="module")
def street_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("env") / "street.scene"
    STREET.save(path)
    return path


def rollout(env):
    return [env.reset(seed=3), *(env.step(action) for action in ACTIONS)]


@pytest.mark.parametrize("settings", [{}, {"sensors": []}, {"weather": "fog", "render_mode": "rgb_array"}, DRAWN])
def test_check_env_has_no_complaint(street_path, settings):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        env = gym.make(ID, scene=street_path, **settings)
        rollout(env)
        check_env(env.unwrapped)


def test_sensors_resolution_and_calibration():
    env = gym.make(ID, scene=STREET, sensors=["front_left", "lidar"], resolution=(24, 18), render_mode="rgb_array")
    observation, info = env.reset()
    shapes = {"front_left": (18, 24, 3), "lidar": (32, 1024, 2), "ego": (4,), "route": (20, 2)}
    assert {name: value.shape for name, value in observation.items()} == shapes
    scaled = np.diag([24 / 48, 18 / 24, 1]) @ RIG.cameras[1].intrinsics
    assert info["calibration"]["front_left"]["intrinsics"] == pytest.approx(scaled)
    assert np.array_equal(env.render(), observation["front_left"])


def test_own_rig_and_a_picture_without_sensors():
    rig = Rig((replace(RIG.cameras[0], name="roof"),), (), Vehicle(wheelbase_m=4))
    env = gym.make(ID, scene=STREET, rig=rig, sensors=[], render_mode="rgb_array")
    assert set(env.reset()[0]) == {"ego", "route"}
    assert env.render().shape == (24, 48, 3)
    assert [env.step([0.5, 0]) for _ in range(4)][-1][0]["ego"][2] == pytest.approx(10 * np.tan(0.3) / 4)


def test_sweep_is_skewed_by_the_motion_that_the_policy_made():
    env = gym.make(ID, scene=STREET, sensors=["lidar"])
    env.reset()
    for _ in range(28):
        observation, *_, info = env.step([0, 1 if env.unwrapped.state.steps < 26 else 0])
    lidar, speed_m_s, range_m = RIG.lidars[0], observation["ego"][0], observation["lidar"][7, :, 0]
    origins_m, directions = (part[7] for part in lidar.rays)
    x_m = info["position_m"][0] + 1.1 + speed_m_s * lidar.column_offsets_s + origins_m[:, 0]
    ahead = directions[:, 0] > 0.6
    assert speed_m_s > 17
    assert range_m[ahead] == pytest.approx((50 - x_m[ahead]) / directions[ahead, 0], abs=0.01)


def test_weather_reaches_both_sensors():
    clear, fog, same = (
        gym.make(ID, scene=STREET, weather=weather).reset(seed=0)[0]
        for weather in (None, "visibility_m=20", Weather(20))
    )
    assert data_equivalence(fog, same, exact=True)
    assert np.count_nonzero(fog["lidar"][..., 1]) < np.count_nonzero(clear["lidar"][..., 1]) / 2
    assert fog["front"].std() < clear["front"].std() / 2


def test_repeats_exactly_in_another_process(street_path, tmp_path):
    script = f"""
import sys, drivesim, gymnasium, numpy
env = gymnasium.make({ID!r}, scene=sys.argv[1], scenario='cut-in', random_start=True)
env.reset(seed=3)
numpy.savez(sys.argv[2], **[env.step(action) for action in {ACTIONS.tolist()}][-1][0])
assert "torch" not in sys.modules
"""
    env = gym.make(ID, scene=street_path, scenario="cut-in", random_start=True)
    first = rollout(env)
    assert data_equivalence(first, rollout(env), exact=True)
    subprocess.run([sys.executable, "-c", script, street_path, tmp_path / "last.npz"], check=True)
    assert data_equivalence(dict(np.load(tmp_path / "last.npz")), first[-1][0], exact=True)


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_vector_environments_match_single_ones(street_path, mode):
    settings = {"scene": street_path, "sensors": ["front", "lidar"]}
    expected = rollout(gym.make(ID, **settings))[-1][0]
    envs = gym.make_vec(ID, 2, mode, **settings)
    try:
        envs.reset(seed=3)
        for action in ACTIONS:
            observations, *_ = envs.step(np.array([action, [0.2, 0]]))
        assert data_equivalence({name: both[0] for name, both in observations.items()}, expected, exact=True)
        ended = [envs.step(np.array([[0, -1], [0.3, 1]]))[2] for _ in range(15)]
        assert np.any(ended, 0).tolist() == [False, True]
    finally:
        envs.close()


@pytest.mark.parametrize(
    ("action", "cause"),
    [
        ([np.nan, 0], "NaN"),
        ([0, np.inf], "infinity"),
        ([0.1], r"shape \(1,\)"),
        ([[0, 0]], r"shape \(1, 2\)"),
        (None, "two numbers"),
        ("left", "two numbers"),
        ({"steer": 0}, "two numbers"),
    ],
)
def test_bad_action_changes_nothing(action, cause):
    env = gym.make(ID, scene=STREET, sensors=[])
    expected = rollout(env)[1]
    env.reset(seed=3)
    with pytest.raises(InputError, match=cause):
        env.step(action)
    assert data_equivalence(env.step(ACTIONS[0]), expected, exact=True)


def test_actions_are_clipped():
    env = gym.make(ID, scene=STREET, sensors=[])
    env.reset()
    assert [env.step([9, 9]) for _ in range(7)][-1][0]["ego"][[1, 3]] == pytest.approx([3, 0.6])


def test_steps_outside_an_episode():
    env = gym.make(ID, scene=STREET, sensors=[])
    for error in (InputError, gym.error.ResetNeeded):
        with pytest.raises(error, match="reset"):
            env.step([0, 0])
    env.reset()
    while not (last := env.step([0, 0]))[2]:
        pass
    with pytest.warns(UserWarning, match="has ended"):
        observation, reward, terminated, *_ = env.step([1, 1])
    assert (reward, terminated) == (0, True)
    assert data_equivalence(observation, last[0], exact=True)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"sensors": ["radar"]}, "no sensor named radar; the rig has front"),
        ({"sensors": 3}, "list of names"),
        *(({"resolution": bad}, "width, height") for bad in (64, (64,), (0, 8), (6.5, 8), "64", (10**6, 8))),
        ({"weather": "hail"}, "hail"),
        ({"rig": 3}, "must be a Rig"),
        ({"rig": "rig.toml"}, "rig.toml: there is no such rig file"),
        ({"rig": Rig(), "render_mode": "rgb_array"}, "needs a camera"),
        ({"rig": Rig((replace(RIG.cameras[0], name="ego"),))}, "cannot be named ego"),
        ({"scene": "nowhere.scene"}, "nowhere.scene"),
        ({"scene": 7}, "must be a Scene"),
        ({"scene": []}, "scene is an empty list"),
        ({"scenario": "ambush"}, "ambush.*stationary"),
        ({"traffic": "calm"}, "replay, react, adversarial, not 'calm'"),
        ({"actions": "torques"}, "'controls' or 'waypoints'"),
        ({"step_s": 0}, "step_s is 0"),
        ({"sensor_latency_s": np.nan}, "sensor_latency_s is nan"),
        ({"actuator_delay_s": "1"}, "actuator_delay_s is '1'"),
        ({"random_start": "no"}, "True or False"),
        ({"reward": 1}, "reward must be a function"),
    ],
)
def test_bad_settings_name_the_cause(settings, cause):
    with pytest.raises(InputError, match=cause):
        gym.make(ID, **{"scene": STREET, **settings})


def test_default_scene_is_built_once_and_again_if_damaged(tmp_path, monkeypatch, capsys):
    builds = []
    monkeypatch.setattr(default_scene, "cache_dir", lambda: tmp_path)
    monkeypatch.setattr(default_scene, "_reconstructed", lambda: builds.append(1) or STREET)
    with ThreadPoolExecutor(4) as pool:
        envs = list(pool.map(lambda _: gym.make(ID, sensors=[]), range(4)))
    assert len(builds) == 1
    assert all(list(env.unwrapped.scene.actors) == ["beside"] for env in envs)
    assert "Reconstructing" in capsys.readouterr().err

    path = default_scene.default_scene_path()
    path.write_bytes(path.read_bytes()[:-100])
    gym.make(ID)
    assert len(builds) == 2
    assert "damaged" in capsys.readouterr().err

    monkeypatch.setattr(default_scene, "STEPS", default_scene.STEPS + 1)
    gym.make(ID)
    assert len(builds) == 3


def test_reconstruction_starts_with_the_logged_view(small_scene):
    observation, _ = gym.make(ID, scene=small_scene).reset()
    logged = observe(small_scene, small_scene.logged_state(0))
    for name, image in logged.images.items():
        assert abs(observation[name].astype(int) - image).mean() < 0.5
    assert np.median(abs(observation["lidar"][..., 0] - logged.sweeps["lidar"].range_m)) < 0.01


@pytest.mark.parametrize(("offset_m", "outcome"), [(0, "completed"), (3.5, "completed"), (-3, "collision")])
def test_driving_in_a_reconstruction(small_scene, offset_m, outcome):
    env, agent = gym.make(ID, scene=small_scene, sensors=[]), RouteFollower(offset_m=offset_m)
    observation, info = env.reset()
    while info["outcome"] == "driving":
        observation, *_, info = env.step(agent(observation))
    assert info["outcome"] == outcome
