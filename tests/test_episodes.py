"""What the seed draws, the settings of the loop, saved states, videos and workers."""

import gc
import pickle
import sys
import warnings
import weakref
from dataclasses import replace
from pathlib import Path

import av
import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence
from worlds_by_hand import actor, arc, lattice, node, scene

from drivesim import InputError, Weather
from drivesim.sim import sharing
from drivesim.sim.env import DriveEnv
from drivesim.sim.scenario import Setup

ID = "R3EDrive-v0"
WALL = node(lattice([50], np.arange(-20, 20, 0.3), np.arange(-1, 9, 0.3)), (0.001, 0.3, 0.3), shade=0.2)
STREET = scene(static=WALL, actors=[actor("behind", arc(10, start_m=(-12, 0, 0.75)))])
ACTIONS = [(0.05, -0.6)] * 12


def test_lists_are_drawn_by_the_seed():
    other = replace(STREET, recording=replace(STREET.recording, name="other"))
    env = DriveEnv([STREET, other], scenario=["stationary", None], weather=[None, "fog"], sensors=[])

    def drawn(seed):
        env.reset(seed=seed)
        return env.result().scene, env.result().scenario, env.result().weather

    draws = [drawn(seed) for seed in range(40)]
    assert len(set(draws)) == 8
    assert [drawn(seed) for seed in (7, 3)] == [draws[7], draws[3]]


def test_a_scenarios_weather_gives_way_to_the_environments():
    for given, expected in ((None, Weather(30)), ("clear", Weather())):
        env = DriveEnv(
            STREET, scenario=lambda scene, seed: Setup(scene, weather=Weather(30)), weather=given, sensors=[]
        )
        env.reset()
        assert env.episode.weather == expected


def test_each_episode_seeds_the_weather():
    env = DriveEnv(STREET, weather="dropped_beams=0.5", sensors=["lidar"])
    first, second, again = (env.reset(seed=seed)[0]["lidar"] for seed in (1, 2, 1))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, second)


def test_random_start_varies_and_is_never_in_trouble():
    lane = (np.array([[-9, -1], [60, -1], [60, 1], [-9, 1]]),)
    env, starts = DriveEnv(scene(drivable=lane), random_start=True, sensors=[]), []
    for seed in range(20):
        observation, info = env.reset(seed=seed)
        starts.append([*info["position_m"], info["yaw_rad"], observation["ego"][0]])
        assert info["completion"] == 0
        assert [env.step([0, 0])[-1]["outcome"] for _ in range(4)] == ["driving"] * 4
    assert (np.ptp(starts, axis=0) > [10, 0.4, 0.04, 2]).all()


def test_sensors_lag_by_their_latency():
    def sweeps(latency_s):
        env = DriveEnv(STREET, sensors=["lidar"], sensor_latency_s=latency_s)
        env.reset(seed=0)
        return [env.step([0, 0])[0]["lidar"] for _ in range(4)]

    prompt, late = sweeps(0), sweeps(0.2)
    assert np.median(abs(late[3] - prompt[1])[prompt[1][..., 0] > 0, 0]) < 1e-3
    assert np.median(abs(late[3] - prompt[3])[prompt[3][..., 0] > 40, 0]) > 1.5


def test_reward_is_replaceable():
    for reward, terms in (
        (lambda before, after: after.ego.speed_m_s, {"reward": 10}),
        (lambda before, after: {"time": before.time_s - after.time_s, "alive": 1}, {"time": -0.1, "alive": 1}),
    ):
        env = DriveEnv(STREET, sensors=[], reward=reward)
        env.reset()
        _, earned, *_, info = env.step([0, 0])
        assert (earned, info["reward_terms"]) == (pytest.approx(sum(terms.values())), pytest.approx(terms))


def test_saved_state_carries_on_the_same_in_a_fresh_environment():
    settings = {"scenario": "cut-in", "sensors": ["front"], "random_start": True, "sensor_latency_s": 0.1}
    env, fresh = DriveEnv(STREET, **settings), DriveEnv(STREET, **settings)
    env.reset(seed=5)
    seen = [env.step(action) for action in ACTIONS][-1][0]
    saved = pickle.dumps(env.save_state())
    expected = [*map(env.step, ACTIONS), env.result(), env.reset()]
    for one in (env, fresh):
        assert data_equivalence(one.restore_state(pickle.loads(saved))[0], seen, exact=True)
        assert data_equivalence([*map(one.step, ACTIONS), one.result(), one.reset()], expected, exact=True)
    with pytest.raises(InputError, match="another scene, scenario or timing"):
        DriveEnv(scene()).restore_state(pickle.loads(saved))


@pytest.mark.parametrize(
    "other",
    [{"step_s": 0.2}, {"actuator_delay_s": 0.3}, {"random_start": True}, {"scene": scene(arc(10, yaw_rad=1))}],
)
def test_a_state_is_refused_where_it_would_mean_something_else(other):
    settings = {"scene": scene(), "sensors": []}
    env = DriveEnv(**settings)
    env.reset(seed=0)
    DriveEnv(**settings, weather="fog").restore_state(env.save_state())
    with pytest.raises(InputError, match="another scene, scenario or timing"):
        DriveEnv(**settings | other).restore_state(env.save_state())


def test_nothing_of_an_episode_or_a_scene_is_kept():
    env = DriveEnv(scene(actors=STREET.actors.values()), scenario="stationary", sensors=[])
    env.reset(seed=0)
    target, site = weakref.ref(env.scene.actors["target"]), weakref.ref(env.world.site)
    env.reset(seed=1)
    gc.collect()
    assert target() is None
    del env
    gc.collect()
    assert site() is None


@pytest.mark.parametrize("settings", [{}, {"actions": "waypoints", "sensors": [], "scenario": "side"}])
def test_stable_baselines_accepts_it(settings):
    checker = pytest.importorskip("stable_baselines3.common.env_checker", reason="it is in the dev extra")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # its advice is about what its stock networks take
        checker.check_env(gym.make(ID, scene=STREET, render_mode="rgb_array", **settings), skip_render_check=False)


def test_record_video(tmp_path):
    pytest.importorskip("moviepy", reason="Gymnasium's RecordVideo needs it")
    env = gym.make(ID, scene=STREET, sensors=[], render_mode="rgb_array", step_s=0.2)
    env = gym.wrappers.RecordVideo(env, str(tmp_path / "videos"))
    env.reset()
    for _ in range(5):
        env.step([0, 0])
    env.close()
    with av.open(str(next(tmp_path.glob("videos/*.mp4")))) as video:
        assert (video.streams.video[0].average_rate, len(list(video.decode(video=0)))) == (5, 6)


def test_one_process_reads_a_scene_once_until_it_changes(tmp_path):
    STREET.save(path := tmp_path / "street.scene")
    first, second = (env.unwrapped for env in gym.make_vec(ID, 2, "sync", scene=path).envs)
    assert first.scene is second.scene
    scene().save(path)
    assert not DriveEnv(path).scene.actors


@pytest.mark.skipif(sys.platform != "linux", reason="reads a process's mappings from /proc")
def test_spawned_workers_map_the_same_file(tmp_path, monkeypatch):
    monkeypatch.setenv("DRIVESIM_CACHE", str(tmp_path))
    envs = gym.make_vec(ID, 2, "async", {"context": "spawn"}, scene=STREET, sensors=[])
    try:
        maps = [Path(f"/proc/{worker.pid}/maps").read_text().splitlines() for worker in envs.processes]
    finally:
        envs.close()
    first, second = ({tuple(line.split()[4:]) for line in lines if line.endswith(".f32")} for lines in maps)
    assert first == second != set()
    assert not list(tmp_path.glob("shared/*.f32"))


def test_a_damaged_shared_file_is_written_again(tmp_path, monkeypatch):
    monkeypatch.setattr(sharing, "cache_dir", lambda: tmp_path)
    first, second = (scene(static=node(lattice([50], np.arange(99.0), np.arange(40.0)))) for _ in range(2))
    expected, (path,) = second.static.visual.rows(), sharing.share(first)
    path.write_bytes(bytes(path.stat().st_size))
    sharing.share(second)
    assert np.array_equal(second.static.visual.rows(), expected)
