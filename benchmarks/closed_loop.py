"""Check the closed loop on a scene: its agents, its speed, its memory, and that it repeats. Needs Linux."""

import argparse
import gc
import hashlib
import multiprocessing
import time
import warnings
from pathlib import Path

import gymnasium as gym
import numpy as np

from drivesim.sim.agents import AGENTS
from drivesim.sim.scenarios import SCENARIOS
from drivesim.sim.scores import LEFT_THE_SCENE, summary

ID, ALL, SMALL = "R3EDrive-v0", list(SCENARIOS), (128, 40)


def finish(env, policy):
    while env.unwrapped.state.outcome == "driving":
        env.step(policy(None))
    return env.unwrapped.result()


def memory_mb(pid="self"):
    """Pages that several processes share count in equal parts."""
    return int(Path(f"/proc/{pid}/smaps_rollup").read_text().split("Pss:")[1].split()[0]) / 1024


def agents(scene, seeds=20):
    for scenario, names in (("logged", ["replay"]), *((name, ["straight", "expert"]) for name in ALL)):
        env = gym.make(ID, scene=scene, scenario=scenario, sensors=[])
        for name in names:
            results = [env.reset(seed=seed) and finish(env, AGENTS[name](env)) for seed in range(seeds)]
            totals = summary(results)
            print(
                f"{scenario:<11} {name:<9} collides {totals['collision_rate']:4.0%}  score {totals['score']:.2f}"
                f"  NeuroNCAP {totals['neuroncap'] or 0:.2f}  {totals['outcomes']}"
            )


def swerves(scene, seeds=60):
    """From one state of a blind drive: swerve at several angles, or else carry on into the target, or brake."""
    env, left, paid = gym.make(ID, scene=scene, scenario=ALL, sensors=[]).unwrapped, 0, 0
    for seed in range(seeds):
        env.reset(seed=seed)
        straight = AGENTS["straight"](env)
        for _ in range(seed % 25):
            env.step(straight(None))
        saved, results = env.save_state(), []
        held = [(0.0, -1.0), *((side * steer, 0.0) for side in (1, -1) for steer in (0.1, 0.3, 1.0))]
        for policy in (straight, *(lambda _, action=action: action for action in held)):
            env.restore_state(saved)
            results.append(finish(env, policy))
        for result in results[2:]:
            if result.outcome in LEFT_THE_SCENE:
                left += 1
                paid += any(
                    result.reward >= other.reward or result.score > other.score or result.neuroncap > other.neuroncap
                    for other in results[:2]
                    if other.outcome not in LEFT_THE_SCENE
                )
    print(f"{left} swerves left the scene, and {paid} of them beat crashing or braking")


def speed(scene):
    """The ego brakes and weaves, so that the traffic has to react. Times are the processor's."""
    env, rng = gym.make(ID, scene=scene, scenario=[None, *ALL], sensors=[]), np.random.default_rng(0)
    for _ in range(2):  # the first round fills the caches
        steps, steps_s, resets_s, before_mb = 0, 0.0, 0.0, memory_mb()
        for _ in range(200):
            start_s = time.process_time()
            env.reset(seed=int(rng.integers(2**31)))
            reset_s = time.process_time()
            for action in rng.normal((0, -0.3), (0.05, 0.3), (90, 2)):
                steps += 1
                if any(env.step(action)[2:4]):
                    break
            steps_s, resets_s = steps_s + time.process_time() - reset_s, resets_s + reset_s - start_s
        gc.collect()
    print(f"{steps / steps_s:.0f} steps/s, and {resets_s * 5:.1f} ms a reset")
    print(f"{before_mb:.0f} MB before {steps} steps and 200 resets, and {memory_mb():.0f} MB after")


def digest(scene):
    env = gym.make(ID, scene=scene, scenario=ALL, weather="rain", resolution=SMALL, random_start=True)
    observations = [env.reset(seed=1)[0], *(env.step((0.02, -0.2))[0] for _ in range(4))]
    return hashlib.sha256(b"".join(value.tobytes() for one in observations for value in one.values())).hexdigest()


def repeats(scene):
    own = digest(scene)
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print("another process sees", "the same" if pool.apply(digest, [scene]) == own else "OTHER", "bytes")


def checkers(scene):
    from gymnasium.utils.env_checker import check_env
    from stable_baselines3.common import env_checker

    camera = gym.make(ID, scene=scene).unwrapped.rig.cameras[0].name
    env = gym.make(ID, scene=scene, scenario=ALL, sensors=[camera], resolution=SMALL, render_mode="rgb_array")
    check_env(env.unwrapped)
    with warnings.catch_warnings(action="ignore"):
        env_checker.check_env(env)
    print("both checkers pass")


def workers(scene):
    envs = gym.make_vec(ID, 2, "async", {"context": "spawn"}, scene=scene, sensors=[])
    mapped_mb = 0.0
    for line in Path(f"/proc/{envs.processes[0].pid}/maps").read_text().splitlines():
        first, last = (int(end, 16) for end in line.split()[0].split("-"))
        mapped_mb += (last - first) / 2**20 * line.endswith(".f32")
    print(f"each of two workers takes {memory_mb(envs.processes[0].pid):.0f} MB, and they share {mapped_mb:.0f} MB")
    envs.close()


if __name__ == "__main__":
    checks = {check.__name__: check for check in (agents, swerves, speed, repeats, checkers, workers)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scene", nargs="?", help="the demo scene if left out")
    parser.add_argument("--only", nargs="+", choices=checks, default=list(checks))
    arguments = parser.parse_args()
    kept = gym.make(ID, scene=arguments.scene, sensors=[])  # so that the scene is read once
    for name in arguments.only:
        checks[name](arguments.scene)
