"""A policy that train_ppo.py has trained. It learns only how fast to go: a route follower steers.

    python agents/train_ppo.py
    drivesim drive demo.scene --agent agents/ppo.py --scenario scenes/stalled-car.toml

It reads ppo.pt from the working folder, or the file that PPO_WEIGHTS names.
"""

import os

import numpy as np
import torch
from following import waypoints
from gymnasium import spaces
from torch import nn

try:
    from stable_baselines3.common.policies import MultiInputActorCriticPolicy
    from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
except ModuleNotFoundError:
    raise ModuleNotFoundError("this agent needs Stable-Baselines3: pip install stable-baselines3") from None

SPEEDS_M_S = (0.0, 3.0, 6.0, 9.0)  # one for each action
WIDTH_PX, HEIGHT_PX = 64, 32
OBSERVATIONS = spaces.Dict(image=spaces.Box(-4, 4, (3, HEIGHT_PX, WIDTH_PX)), speed=spaces.Box(0, 10, (1,)))


def seen(image: np.ndarray, speed_m_s: float) -> dict:
    """Centred and of about unit spread, from which a network learns soonest."""
    return {"image": (image.transpose(2, 0, 1).astype(np.float32) - 110) / 50, "speed": np.float32([speed_m_s / 5])}


class Features(BaseFeaturesExtractor):
    def __init__(self, observations: spaces.Dict) -> None:
        super().__init__(observations, 64)
        layers = nn.Conv2d(3, 12, 4, 4), nn.ReLU(), nn.Conv2d(12, 16, 3, 2, 1), nn.ReLU(), nn.Flatten()
        self.image = nn.Sequential(*layers, nn.Linear(WIDTH_PX * HEIGHT_PX // 4, 63), nn.ReLU())

    def forward(self, observations: dict) -> torch.Tensor:
        return torch.cat([self.image(observations["image"]), observations["speed"]], 1)


NETWORK = {"features_extractor_class": Features, "net_arch": [64]}


class Agent:
    sensors, resolution, actions, step_s = ("camera",), (WIDTH_PX, HEIGHT_PX), "waypoints", 0.4

    def __init__(self, policy: MultiInputActorCriticPolicy | None = None, blank: bool = False) -> None:
        if policy is None:
            policy = MultiInputActorCriticPolicy(OBSERVATIONS, spaces.Discrete(len(SPEEDS_M_S)), lambda _: 0, **NETWORK)
            policy.load_state_dict(torch.load(os.environ.get("PPO_WEIGHTS", "ppo.pt"), weights_only=True))
        self.policy, self.blank = policy, blank

    def reset(self, briefing: dict) -> None:
        (self.camera,) = briefing["calibration"]

    def __call__(self, observation: dict) -> np.ndarray:
        image = np.zeros_like(observation[self.camera]) if self.blank else observation[self.camera]
        action, _ = self.policy.predict(seen(image, observation["ego"][0]), deterministic=True)
        return waypoints(observation, SPEEDS_M_S[action])
