"""Who is in the street, and how they move."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from drivesim.demo import cars, layout
from drivesim.demo.atlas import Atlas
from drivesim.demo.mesh import Material, ball, bounds_m, join, tube
from drivesim.geometry.boxes import Track
from drivesim.geometry.poses import pose, rotation_from_euler
from drivesim.geometry.trajectory import Trajectory

SPEED_M_S = 8.0
WALK_M_S, STRIDE_S = 1.35, 1.05
FLEET = (
    (cars.HATCHBACK, (0.04, 0.14, 0.42)),
    (cars.SALOON, (0.4, 0.42, 0.44)),
    (cars.ESTATE, (0.03, 0.11, 0.08)),
    (cars.HATCHBACK, (0.62, 0.4, 0.03)),
    (cars.SALOON, (0.03, 0.035, 0.05)),
    (cars.VAN, (0.56, 0.56, 0.54)),
    (cars.ESTATE, (0.25, 0.28, 0.32)),
)


@dataclass(frozen=True, eq=False)
class Part:
    """A rigid piece of an actor."""

    mesh: np.ndarray
    box_from_part: Callable[[np.ndarray], np.ndarray]  # of times [T], giving [T, 4, 4] or one pose


@dataclass(frozen=True, eq=False)
class Actor:
    track: Track
    parts: tuple[Part, ...]
    parked: bool = False


def ego_path(times_s: np.ndarray) -> Trajectory:
    """The driver's speed and line waver a little."""
    along_m = SPEED_M_S * times_s + 0.5 * np.sin(0.8 * times_s)
    left_m, drift = 0.06 * (1 - np.cos(along_m / 9)), 0.06 / 9 * np.sin(along_m / 9)
    return Trajectory(times_s, layout.on_wheels(along_m, left_m, drift))


def _car(name: str, mesh: np.ndarray, label: str, path: Trajectory, parked: bool = False) -> Actor:
    length_m, width_m, height_m = bounds_m(mesh)[:, 3:].max(0).astype(float) * (2, 2, 1)
    size_m = (float(length_m) + 0.04, float(width_m) + 0.04, float(height_m) + 0.02)
    track = Track(name, label, size_m, path.attached(pose(None, (0, 0, size_m[2] / 2))))
    return Actor(track, (Part(mesh, lambda _: pose(None, (0, 0, -size_m[2] / 2))),), parked)


def walker(name: str, path: Trajectory, coat_colour: cars.Colour) -> Actor:
    size_m = (1.16, 0.62, 1.82)
    coat, skin, hair, trousers, shoes = (
        Material("pedestrian", tint)
        for tint in (coat_colour, (0.55, 0.33, 0.23), (0.05, 0.03, 0.02), (0.04, 0.07, 0.15), 0.03)
    )

    def limb(heights_m: list[float], radii_m: list[float], material: Material) -> np.ndarray:
        return tube(np.outer(heights_m, (0, 0, 1)), radii_m, material)

    def joint(at_m: tuple[float, float, float], swing_rad: float, lag: float, bend_rad: float = 0.0) -> Callable:
        def parent_from_child(times_s: np.ndarray) -> np.ndarray:
            pitch_rad = bend_rad + swing_rad * np.sin(2 * np.pi * (times_s / STRIDE_S - lag))
            return pose(rotation_from_euler(0, pitch_rad, 0), at_m)

        return parent_from_child

    def chained(upper: Callable, lower: Callable) -> Callable:
        return lambda times_s: upper(times_s) @ lower(times_s)

    trunk = limb([-0.07, -0.069, -0.05, 0.2, 0.5, 0.56, 0.61], [0, 0.19, 0.195, 0.17, 0.205, 0.19, 0], coat)
    trunk["corners_m"] *= (0.64, 1, 1)
    head = [ball((0.02, 0, 0.74), (0.095, 0.08, 0.115), skin), ball((-0.005, 0, 0.775), (0.1, 0.088, 0.1), hair)]
    parts = [Part(join([trunk, limb([0.57, 0.68], [0.05, 0.05], skin), *head]), joint((0, 0, 0), 0, 0))]
    thigh = limb([0.05, -0.15, -0.45], [0.09, 0.088, 0.062], trousers)
    shin = join([limb([0.03, -0.4], [0.064, 0.048], trousers), ball((0.05, 0, -0.425), (0.13, 0.05, 0.045), shoes)])
    arm = join(
        [
            limb([0.04, 0.025, -0.03, -0.28, -0.52], [0, 0.042, 0.058, 0.048, 0.038], coat),
            ball((0, 0, -0.57), (0.04, 0.03, 0.065), skin),
        ]
    )
    for side, lag in ((1, 0.0), (-1, 0.5)):
        hip = joint((0, 0.09 * side, 0.01), 0.33, lag, -0.13)
        parts += [Part(thigh, hip), Part(shin, chained(hip, joint((0, 0, -0.44), 0.3, lag + 0.25, 0.3)))]
        parts.append(Part(arm, joint((0, 0.225 * side, 0.51), 0.4, lag + 0.5)))
    return Actor(Track(name, "pedestrian", size_m, path.attached(pose(None, (0, 0, size_m[2] / 2)))), tuple(parts))


def populate(atlas: Atlas, seed: int, times_s: np.ndarray) -> list[Actor]:
    """Everyone whom the ego meets. The lane to its left stays empty."""
    drive_m = SPEED_M_S * times_s[-1]
    fleet = [(cars.car(atlas, model, colour), model.label) for model, colour in FLEET]
    lead = layout.on_wheels(17 + SPEED_M_S * times_s + 2 * np.sin(0.4 * times_s), 0.1)
    actors = [_car("lead", cars.car(atlas, cars.SALOON, (0.42, 0.025, 0.02)), "car", Trajectory(times_s, lead))]

    for k, start_m in enumerate(np.arange(48, 2 * drive_m + 10, 55)):
        path = Trajectory(times_s, layout.on_wheels(start_m - 7.5 * times_s, layout.ONCOMING_M, np.pi))
        actors.append(_car(f"oncoming_{k}", *fleet[(4 * k + 1) % len(fleet)], path))

    rng, along_m, parked = np.random.default_rng([seed, 1]), -12.0, 0
    while along_m < drive_m + 35:
        if not layout.CROSSING_M[0] - 7 < along_m % layout.BLOCK_M < layout.SIDE_STREET_M[1] + 5:
            spot = layout.on_wheels(along_m, layout.PARKING_M + rng.uniform(-0.05, 0.05), rng.uniform(-0.015, 0.015))
            path = Trajectory(times_s[[0, -1]], np.stack([spot, spot]))
            actors.append(_car(f"parked_{parked}", *fleet[(parked + seed + 5) % len(fleet)], path, parked=True))
            parked += 1
        along_m += rng.uniform(5.8, 7.0) + 3 * (rng.random() < 0.2)

    for k, block_m in enumerate(np.arange(0, drive_m, layout.BLOCK_M)):
        elapsed_s = times_s - block_m / SPEED_M_S
        for side, start_m, left_m, way, coat in (
            ("right", 34, -5.9, -1, (0.6, 0.16, 0.03)),
            ("left", 22, 11.2, 1, (0.05, 0.25, 0.4)),
        ):
            poses = layout.upright(block_m + start_m + way * WALK_M_S * elapsed_s, left_m, np.pi * (way < 0))
            actors.append(walker(f"walker_{side}_{k}", Trajectory(times_s, poses), coat))
    return actors
