"""How many pixels and rays a device draws in a second."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from drivesim.render.observe import observe
from drivesim.scene.graph import Scene
from drivesim.sensors.rig import Rig
from drivesim.state.weather import Weather


def seconds_each(calls: Sequence[Callable[[], object]], device: str, least_s: float) -> float:
    """The mean, after a round that compiles, and with the GPU's queue waited for."""

    def one_round() -> None:
        for call in calls:
            call()
        if device == "cuda":
            import torch

            torch.cuda.synchronize()

    one_round()
    start_s, rounds = time.perf_counter(), 0
    while not rounds or time.perf_counter() - start_s < least_s:
        one_round()
        rounds += 1
    return (time.perf_counter() - start_s) / (rounds * len(calls))


def millions_per_s(
    scene: Scene, rig: Rig, frames: Sequence[int], device: str, weather: Weather | None = None, least_s: float = 0.5
) -> tuple[float, float]:
    """Of the first camera's pixels and of the first LiDAR's rays, through `observe`. Frames stay on the device."""

    def rate(alone: Rig, rays: int) -> float:
        def call(frame: int) -> Callable[[], object]:
            state = scene.logged_state(frame)
            return lambda: observe(scene, state, alone, weather, device=device, tensors=device == "cuda")

        return rays and rays / seconds_each([*map(call, frames)], device, least_s) / 1e6

    cameras, lidars = rig.cameras[:1], rig.lidars[:1]
    return (
        rate(replace(rig, cameras=cameras, lidars=()), sum(c.width_px * c.height_px for c in cameras)),
        rate(replace(rig, cameras=(), lidars=lidars), sum(lidar.beams * lidar.columns for lidar in lidars)),
    )
