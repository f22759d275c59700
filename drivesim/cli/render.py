"""`drivesim render`"""

from argparse import Namespace
from dataclasses import replace
from functools import partial

import numpy as np

from drivesim.cli.console import progress, warn
from drivesim.cli.outputs import require_writable, writing
from drivesim.cli.pool import chosen_pool
from drivesim.compute.gpu.choice import choose
from drivesim.errors import InputError
from drivesim.evaluate.perception.drives import frames_among
from drivesim.evaluate.perception.grid import Rendering, render_suite
from drivesim.evaluate.perception.suite import Suite
from drivesim.files import atomic_folder
from drivesim.geometry.boxes import inside_box
from drivesim.geometry.poses import transform
from drivesim.scene.graph import Scene
from drivesim.sensors.rig import Rig
from drivesim.sensors.rig_file import read_rig
from drivesim.state.weather import Weather


def chosen(options: Namespace) -> tuple[Scene, Rig, list[int]]:
    """The scene, and the sensors and frames that the options pick."""
    rig = options.rig and read_rig(options.rig)
    scene = Scene.load(options.scene)
    rig = rig or scene.rig
    try:
        rig = rig.select(options.sensors or rig.sensors).scaled(options.scale)
        return scene, rig, frames_among(scene, options.frames)
    except InputError as error:
        raise InputError(f"{options.scene}: {error}") from None


def _storable(rig: Rig, format: str) -> Rig:
    """The user did not choose the log's own cameras, so they are not refused for what a format cannot hold."""
    unfit = [c.name for c in rig.cameras if {"kitti": not c.is_pinhole, "nuscenes": c.distorts}.get(format)]
    if unfit:
        warn(
            [
                f"the {format} format needs plain pinholes, so {', '.join(unfit)} are drawn without "
                "distortion or rolling shutter; --format coco and video keep both"
            ]
        )
    return replace(rig, cameras=tuple(c.as_pinhole() if c.name in unfit else c for c in rig.cameras))


def _staged(scene: Scene, options: Namespace, frames: list[int]) -> tuple[Scene, Weather | None]:
    """Nobody drives, so the ego keeps to the logged path whatever stands in it."""
    from drivesim.sim.scenarios import find_scenario

    setup = find_scenario(options.scenario)(scene, options.seed)
    edited, car = setup.scene, scene.rig.vehicle
    nose_m = np.array([car.length_m - car.rear_overhang_m, 0, 0])
    for frame in frames:
        state = edited.logged_state(frame, options.shift or 0)
        at_m = transform(state.ego.at(state.time_s), nose_m)
        for track in state.actors:
            reach_m = np.add(track.size_m, (0, car.width_m, np.inf))
            changed = edited.actors[track.name] is not scene.actors.get(track.name)
            if changed and inside_box(track.path.at(state.time_s), reach_m, at_m):
                warn([f"the logged car runs into {track.name} at frame {frame}; --frames :{frame} stops before that"])
                return edited, setup.weather
    return edited, setup.weather


def run(options: Namespace) -> None:
    if options.suite is not None and options.shift is not None:
        raise InputError("--shift cannot be given with --suite; put shifts_m in the suite's file")
    if options.suite is None and (options.workers or options.cluster is not None):
        raise InputError("--workers and --cluster share out the conditions of a --suite; one drive uses all cores")
    pool = chosen_pool(options)
    weather = None if options.weather is None else Weather.parse(options.weather)
    suite = None if options.suite is None else Suite.load(options.suite)
    scene, rig, frames = chosen(options)
    rig = rig if options.rig else _storable(rig, options.format)
    if options.scenario is not None:
        scene, staged_weather = _staged(scene, options, frames)
        weather = weather or staged_weather
    settings = {"rig": rig, "frames": frames, "format": options.format, "labels": options.labels, "seed": options.seed}
    require_writable(options.output)
    settings["device"] = choose(options.device, elsewhere=bool(pool.cluster))
    with writing(options.output), progress() as report:
        if suite:
            paths = list(render_suite(scene, suite, options.output, progress=report, pool=pool, **settings).values())
        else:
            with atomic_folder(options.output) as folder:
                written = Rendering(scene, **settings).write(
                    folder, weather, options.shift or 0, partial(report, "Rendering")
                )
            paths = [options.output / written]
    print(*paths, sep="\n")
