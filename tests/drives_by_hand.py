"""Whole episodes with no sensors."""

from drivesim.sim.agents import AGENTS, RouteFollower
from drivesim.sim.env import DriveEnv

STAND = (0.0, -1.0)


def drive(world, policy=None, seed=0, **settings):
    """Every step's info, with its observation, reward and flags. The policy may be an agent's name, or one action."""
    env = DriveEnv(world, sensors=[], **settings)
    policy = AGENTS[policy](env) if isinstance(policy, str) else RouteFollower() if policy is None else policy
    (observation, _), steps = env.reset(seed=seed), []
    while not (steps and (steps[-1]["terminated"] or steps[-1]["truncated"])):
        observation, reward, terminated, truncated, info = env.step(policy(observation) if callable(policy) else policy)
        assert observation in env.observation_space
        more = {"reward": reward, "terminated": terminated, "truncated": truncated, "state": env.state}
        steps.append(info | observation | more)
    return steps
