"""What the demo's page shows: the log, its reconstruction, a lane change and fog."""

from collections.abc import Callable

import numpy as np

from drivesim.cli.demo_page import Panel, Shot
from drivesim.compute.threads import parallel_map
from drivesim.demo.layout import LANE_M
from drivesim.demo.street import Street
from drivesim.evaluate.images import ErrorMaps
from drivesim.evaluate.on_path import replay
from drivesim.geometry.poses import invert
from drivesim.geometry.trajectory import Trajectory
from drivesim.logs.log import Log
from drivesim.render.observe import observe
from drivesim.scene.graph import Scene
from drivesim.sim.agents import RouteFollower
from drivesim.sim.env import DriveEnv
from drivesim.state.frame import Scan
from drivesim.state.weather import Weather
from drivesim.state.world import WorldState
from drivesim.writers.birds_eye import birds_eye

_CHANGE_AT_S = 1.0
_FOG = Weather.parse("fog")


def held_out_psnr_db(scene: Scene, log: Log) -> float:
    """The mean over every camera's images that the reconstruction was not trained on."""
    scores_db = [
        ErrorMaps.between(capture.load(), replay(scene, name, capture.frame).images[name]).scores()["psnr_db"]
        for name, captures in log.images.items()
        for capture in captures
        if capture.frame in scene.recording.held_out
    ]
    return float(np.mean(scores_db))


def change_lane(scene: Scene) -> tuple[list[WorldState], str]:
    """Drive one episode. Gives its state at each of the log's times until it ends, and how it ended."""
    env, driver = DriveEnv(scene, sensors=()), RouteFollower(wheelbase_m=scene.rig.vehicle.wheelbase_m)
    observation, info = env.reset(seed=0)
    states = [env.world_state]
    while info["outcome"] == "driving":
        driver.offset_m = LANE_M if info["time_s"] >= _CHANGE_AT_S else 0.0
        observation, *_, info = env.step(driver(observation))
        states.append(env.world_state)
    driven_s = np.array([state.time_s for state in states])
    times_s = [time_s for time_s in scene.recording.frames.values() if time_s <= driven_s[-1] + 1e-6]
    return [states[abs(driven_s - time_s).argmin()] for time_s in times_s], info["outcome"]


def panels(scene: Scene, log: Log, street: Street, report: Callable[[float], None]) -> list[Panel]:
    camera, lidar = log.rig.cameras[0], log.rig.lidars[0]
    rig = scene.rig.select([camera.name, lidar.name])

    def shot(image: np.ndarray, scan: Scan) -> Shot:
        return Shot.of(image, birds_eye(scan, lidar, rig.vehicle))

    def simulated(state: WorldState, weather: Weather | None = None) -> Shot:
        frame = observe(scene, state, rig, weather)
        return shot(frame.images[camera.name], frame.sweeps[lidar.name].scan(rig.lidars[0]))

    def true(state: WorldState) -> Shot:
        # The scene's world is off from the street's by the log's pose errors, so the pose is carried across.
        street_from_scene = street.ego.at(state.time_s) @ invert(scene.recording.ego.at(state.time_s))
        ego = Trajectory(state.ego.times_s, street_from_scene @ state.ego.world_from_body)
        image = street.image(camera, ego.at(state.time_s), state.time_s)
        return shot(image, street.sweep(lidar, ego, state.time_s).scan(lidar))

    replayed, (driven, outcome) = [scene.logged_state(frame) for frame in log.frames], change_lane(scene)
    captures = list(zip(log.images[camera.name], log.scans[lidar.name], strict=True))
    jobs: list[tuple[Callable[..., Shot], list]] = [
        (lambda pair: shot(pair[0].load(), pair[1].load()), captures),
        (simulated, replayed),
        (simulated, driven),
        (true, driven),
        (lambda state: simulated(state, _FOG), replayed),
    ]
    films = []
    for done, (draw, moments) in enumerate(jobs):
        report(done / len(jobs))
        films.append(parallel_map(draw, moments))
    logged, rebuilt, changed, truth, foggy = films
    return [
        Panel("The log", "A generated street, as three cameras and a LiDAR recorded it with noisy poses.", logged),
        Panel("Reconstruction", "The Gaussian scene along the same path, held-out frames included.", rebuilt),
        Panel(
            "Lane change",
            f"Driven through R3EDrive-v0, {LANE_M:g} m left of where the log went. Outcome: {outcome}.",
            changed,
            truth,
        ),
        Panel("Fog", f"One visibility, {_FOG.visibility_m:g} m, veils the camera and shortens the LiDAR.", foggy),
    ]
