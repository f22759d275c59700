"""Train the policy of ppo.py with Stable-Baselines3, and compare it with baselines on seeds that it never met.

pip install stable-baselines3
python agents/train_ppo.py [--scene SCENE] [--scenario NAME|FILE] [--steps N] [-o ppo.pt]
"""

import argparse
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
import torch
from following import waypoints
from ppo import NETWORK, OBSERVATIONS, SPEEDS_M_S, Agent, seen
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env

from drivesim import Scene
from drivesim.sim.agents import Straight
from drivesim.sim.default_scene import default_scene
from drivesim.sim.driving.runs import front_camera, run_episode

ENVS, ROLLOUT, EPISODE_STEPS, REWARD_SCALE = 8, 32, 20, 0.05
FIRST_TRAINING_SEED = 1_000_000  # tests use those from 0


class SpeedControl(gym.Wrapper):
    """The image and the speed in, and one of a few speeds out."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        self.observation_space, self.action_space = OBSERVATIONS, gym.spaces.Discrete(len(SPEEDS_M_S))

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple:
        # Only the first episode is given a seed. The environment draws the others from 2**31 and above.
        self.last, _ = self.env.reset(seed=None if seed is None else FIRST_TRAINING_SEED + seed)
        return self.seen(), {}

    def step(self, action: int) -> tuple:
        self.last, reward, terminated, truncated, _ = self.env.step(waypoints(self.last, SPEEDS_M_S[action]))
        return self.seen(), REWARD_SCALE * reward, terminated, truncated, {}

    def seen(self) -> dict:
        return seen(self.last[self.unwrapped.rig.cameras[0].name], self.last["ego"][0])


class Stopper:
    """Drives blind at the speed that it starts with, and brakes after so many steps."""

    def __init__(self, steps: int) -> None:
        self.steps = steps

    def reset(self, briefing: dict) -> None:
        self.left = self.steps

    def __call__(self, observation: dict) -> np.ndarray:
        self.left -= 1
        return waypoints(observation, observation["ego"][0] * (self.left >= 0))


def report(title: str, env: gym.Env, agent: object, seeds: range) -> None:
    results = [run_episode(env.unwrapped, agent, seed)[0] for seed in seeds]
    if errors := [result.error for result in results if result.error]:
        raise SystemExit(errors[0])
    scores, collided = [result.score for result in results], np.mean([result.collided for result in results])
    error = np.std(scores) / len(scores) ** 0.5
    print(f"{title:44} score {np.mean(scores):.2f} +- {error:.2f}, collided {collided:4.0%}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--scene", help="default: the demo scene")
    parser.add_argument("--scenario", default=str(Path(__file__).parents[1] / "scenes/stalled-car.toml"))
    parser.add_argument("--steps", type=int, default=24576)
    parser.add_argument("--stages", type=int, default=6, help="points on the learning curve")
    parser.add_argument("--episodes", type=int, default=50, help="for the final comparison; the curve takes a fifth")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("-o", "--output", type=Path, default="ppo.pt")
    options, started_s = parser.parse_args(), time.monotonic()
    if options.output.exists() or not options.output.parent.is_dir():
        parser.error(f"{options.output} must be a new file in a folder that exists")
    torch.set_num_threads(1)  # the network is too small to gain from more
    scene = Scene.load(options.scene) if options.scene else default_scene()

    def make(sensors: tuple = (front_camera(scene.rig),)) -> gym.Env:
        wishes = {"resolution": Agent.resolution, "actions": Agent.actions, "step_s": Agent.step_s}
        return gym.make("R3EDrive-v0", scene=scene, scenario=options.scenario, sensors=sensors, **wishes)

    # Training episodes are cut short, or most steps would be spent standing behind a car.
    envs = make_vec_env(lambda: gym.wrappers.TimeLimit(SpeedControl(make()), EPISODE_STEPS), ENVS)
    settings = {"n_steps": ROLLOUT, "n_epochs": 6, "learning_rate": 7e-4, "gamma": 0.9, "gae_lambda": 0.8}
    model = PPO("MultiInputPolicy", envs, ent_coef=0.01, policy_kwargs=NETWORK, seed=options.seed, **settings)
    sighted, blind, tests = make(), make(()), range(options.episodes)
    watched = range(options.episodes, options.episodes + max(options.episodes // 5, 1))
    for _ in range(options.stages):
        model.learn(options.steps // options.stages, reset_num_timesteps=False)
        torch.save(model.policy.state_dict(), options.output)
        spent = f"{time.monotonic() - started_s:.0f} s, {time.process_time():.0f} CPU s"
        report(f"{model.num_timesteps} steps, {spent}", sighted, Agent(model.policy), watched)

    report("PPO", sighted, Agent(model.policy), tests)
    report("PPO with a blank camera", sighted, Agent(model.policy, blank=True), tests)
    report("straight", blind, Straight(blind), tests)
    for steps in range(0, 12, 2):
        report(
            f"blind, braking after {steps * Agent.step_s:.1f} s" if steps else "standing still",
            blind,
            Stopper(steps),
            tests,
        )
    print(f"{time.monotonic() - started_s:.0f} s and {time.process_time():.0f} CPU s in all")


if __name__ == "__main__":
    main()
