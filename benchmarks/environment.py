"""Time steps of R3EDrive-v0 along a scene's route, in yardsticks too if DRIVESIM_SHARED says where that is."""

import argparse
from contextlib import closing
from pathlib import Path

import gymnasium as gym
import numpy as np
from timing import load_yardstick, median_ms

import drivesim
from drivesim.sim.agents import RouteFollower

SURROUND = Path(__file__).parents[1] / "sensors/surround.toml"


def kinds(scene):
    """By name: what it is, how many steps to time, and its settings."""
    camera, lidars = scene.rig.cameras[0], [lidar.name for lidar in scene.rig.lidars[:1]]
    return {
        "full": (f"{camera.width_px} x {camera.height_px} camera and LiDAR", 41, {"sensors": [camera.name, *lidars]}),
        "small": ("256 x 80 camera", 101, {"sensors": [camera.name], "resolution": (256, 80)}),
        "surround": ("six 1600 x 900 cameras, LiDAR", 31, {"rig": SURROUND}),
        "state": ("state only", 1001, {"sensors": []}),
    }


def step_ms(scene, runs, seed=0, vector=None, **settings):
    """The actions are chosen beforehand, so that only the environment is timed. `vector` is a number and a mode."""
    planner, follower = gym.make("R3EDrive-v0", scene=scene, sensors=[]), RouteFollower()
    (observation, info), plan = planner.reset(seed=seed), []
    while info["outcome"] == "driving":
        plan.append(follower(observation))
        observation, *_, info = planner.step(plan[-1])
    if vector:
        env = gym.make_vec("R3EDrive-v0", *vector, scene=scene, **settings)
        plan = [np.tile(action, (env.num_envs, 1)) for action in plan]
    else:
        env = gym.make("R3EDrive-v0", scene=scene, **settings)

    def episodes():
        while True:
            env.reset(seed=seed)
            yield from map(env.step, plan)

    with closing(env):
        return median_ms(episodes().__next__, runs)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scene")
    scene, yardstick = drivesim.Scene.load(parser.parse_args().scene), load_yardstick()
    unit_ms = yardstick.times_ms(yardstick.street())["forward"] if yardstick else None
    for name, runs, settings in kinds(scene).values():
        ms = step_ms(scene, runs, **settings)
        ratio = f"  {ms / unit_ms:.3f} yardsticks of {unit_ms:.1f} ms" if unit_ms else ""
        print(f"{name:<30} {ms:7.2f} ms {1e3 / ms:7.0f} steps/s{ratio}")
