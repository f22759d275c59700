"""How the example agents brake for a stalled car: python benchmarks/agents.py [SCENE] [--seeds N] [--only AGENT]

An episode is cut off once the car has stood for half a second.
"""

import argparse
from pathlib import Path

import numpy as np

from drivesim import Scene
from drivesim.sim.default_scene import default_scene
from drivesim.sim.driving import serve
from drivesim.sim.driving.record import Settings
from drivesim.sim.driving.runs import granted

ROOT = Path(__file__).parents[1]
CASES = (
    ("lidar", "stalled-car-at-speed", "clear"),
    ("lidar", "stalled-car-at-speed", "visibility_m=20"),
    ("camera", "stalled-car", "clear"),
)


def episode(env, agent, seed):
    """The speed of the impact, or else the gap that is left."""
    (observation, info), standing = env.reset(seed=seed), 0
    agent.reset(env.briefing())
    while info["outcome"] == "driving" and standing < 5:
        observation, *_, info = env.step(agent(observation))
        standing = (standing + 1) * (observation["ego"][0] < 0.1)
    if info["collided"]:
        return info["result"].impact_speed_m_s, np.nan
    car = next(box for box in info["actors"] if box.name == "stalled")
    return np.nan, np.hypot(car.x_m, car.y_m) - car.size_m[0] / 2 - agent.nose_m


def spread(values, unit):
    values = values[np.isfinite(values)]
    return f"{len(values)}" + (f" ({values.min():.1f} to {values.max():.1f} {unit})" if len(values) else "")


parser = argparse.ArgumentParser()
parser.add_argument("scene", nargs="?")
parser.add_argument("--seeds", type=int, default=10)
parser.add_argument("--only")
options = parser.parse_args()
scene = Scene.load(options.scene) if options.scene else default_scene()
for name, scenario, weather in (case for case in CASES if options.only in (None, case[0])):
    agent = serve.load(str(ROOT / f"agents/{name}.py"))
    wishes = {key: getattr(agent, key) for key in serve.WISHES if hasattr(agent, key)}
    settings = Settings(scenario=str(ROOT / f"scenes/{scenario}.toml"), weather=weather)
    env = granted(settings, wishes, scene.rig).make(scene)
    impacts_m_s, gaps_m = np.transpose([episode(env, agent, seed) for seed in range(options.seeds)])
    print(f"{name}, {scenario}, {weather}: collided {spread(impacts_m_s, 'm/s')}, stopped {spread(gaps_m, 'm short')}")
