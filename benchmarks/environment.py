"""Time steps of R3EDrive-v0 along a scene's route, in yardsticks too if DRIVESIM_SHARED says where that is."""

import argparse
from pathlib import Path

import gymnasium as gym
from timing import load_yardstick, median_ms

import drivesim
from drivesim.sim.agents import RouteFollower

SURROUND = Path(__file__).parents[1] / "sensors/surround.toml"


def step_ms(scene, runs, **settings):
    """The actions are chosen beforehand, so that only the environment is timed."""
    planner, follower = gym.make("R3EDrive-v0", scene=scene, sensors=[]), RouteFollower()
    (observation, info), plan = planner.reset(), []
    while info["outcome"] == "driving":
        plan.append(follower(observation))
        observation, *_, info = planner.step(plan[-1])
    env = gym.make("R3EDrive-v0", scene=scene, **settings)

    def episodes():
        while True:
            env.reset()
            yield from map(env.step, plan)

    return median_ms(episodes().__next__, runs)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scene")
    scene, yardstick = drivesim.Scene.load(parser.parse_args().scene), load_yardstick()
    unit_ms = yardstick.times_ms(yardstick.street())["forward"] if yardstick else None
    camera, lidars = scene.rig.cameras[0], [lidar.name for lidar in scene.rig.lidars[:1]]
    for name, runs, settings in (
        (f"{camera.width_px} x {camera.height_px} camera and LiDAR", 41, {"sensors": [camera.name, *lidars]}),
        ("256 x 80 camera", 101, {"sensors": [camera.name], "resolution": (256, 80)}),
        ("six 1600 x 900 cameras, LiDAR", 15, {"rig": SURROUND}),
        ("state only", 1001, {"sensors": []}),
    ):
        ms = step_ms(scene, runs, **settings)
        ratio = f"  {ms / unit_ms:.3f} yardsticks of {unit_ms:.1f} ms" if unit_ms else ""
        print(f"{name:<30} {ms:7.2f} ms {1e3 / ms:7.0f} steps/s{ratio}")
