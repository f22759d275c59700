"""Calls from Python, once their kernels are loaded."""

import time
from functools import partial
from itertools import cycle
from pathlib import Path

from timing import load_yardstick, median_ms

from rows.table import Figure, row


@row("yardstick", "the unit itself, again", default=False)
def yardstick(_):
    if unit := load_yardstick():
        yield Figure("the yardstick's street, forward", unit.times_ms(unit.street())["forward"], "ms")


@row("rasterize-large", "drivesim.rasterize of 2,000,000 Gaussians", 2_000_000, None)
@row("rasterize-small", "drivesim.rasterize of 20,000 Gaussians", 20_000, None)
@row("rasterize-street", "drivesim.rasterize of the yardstick's 500,000 Gaussians", 500_000, 0.5, targeted=True)
def rasterize(inputs, count, most):
    from rasterize import both_ms

    ours, theirs = both_ms(inputs.seed, count := inputs.count(count, count // 100))
    works = {"forward": "forward", "forward_backward": "with gradients", "through_a_loss": "with a loss in torch too"}
    for name, work in works.items():
        yield Figure(f"{count:,} Gaussians, {work}", ours[name], "ms")
        if theirs:
            yield Figure("  over the yardstick's time for the same", ours[name] / theirs[name], "times", most)


def along_the_log(inputs, scene, work):
    """The median of `work(state)`, over states that the seed picks."""
    import numpy as np

    numbers = np.random.default_rng(inputs.seed).permutation(list(scene.recording.frames)).tolist()
    states = cycle([scene.logged_state(number) for number in numbers[:16]])
    return median_ms(lambda: work(next(states)), inputs.count(7, 1))


@row("observe", "drivesim.observe in several weathers, and drivesim.label")
def observe(inputs):
    import drivesim

    scene = drivesim.Scene.load(inputs.scene)
    for sensor in (*scene.rig.cameras[:1], *scene.rig.lidars[:1]):
        rig = scene.rig.select([sensor.name])
        for spec in ("clear", "fog", "rain", "snow", "night")[: inputs.count(5)]:
            draw = partial(drivesim.observe, scene, rig=rig, weather=drivesim.Weather.parse(spec), seed=inputs.seed)
            yield Figure(f"observe, {sensor.name}, {spec}", along_the_log(inputs, scene, draw), "ms")
        yield Figure(
            f"label, {sensor.name}", along_the_log(inputs, scene, partial(drivesim.label, scene, rig=rig)), "ms"
        )


def once_ms(work):
    start_s = time.perf_counter()
    result = work()
    return 1e3 * (time.perf_counter() - start_s), result


def read_through(path):
    import drivesim

    for captures in drivesim.open_log(path).captures.values():
        for capture in captures:
            capture.load()


@row("formats", "each writer, with the labels that it asks for, and open_log on its output")
def formats(inputs):
    import drivesim
    from drivesim.writers import WRITERS

    scene = drivesim.Scene.load(inputs.scene)
    rig = scene.rig.select([*(c.name for c in scene.rig.cameras if c.is_pinhole), *(s.name for s in scene.rig.lidars)])
    numbers, truth = list(scene.recording.frames)[: inputs.count(6)], partial(drivesim.label, scene, rig=rig)
    frames = [(number, drivesim.observe(scene, scene.logged_state(number), rig)) for number in numbers]
    for name, write in WRITERS.items():
        for some in (frames[:2], frames):  # the first round loads modules and kernels
            with inputs.scratch() as folder:
                write_ms, path = once_ms(partial(write, Path(folder), rig, iter(some), truth))
                read_ms = name in ("kitti", "nuscenes") and once_ms(partial(read_through, path))[0]
        yield Figure(f"writing {name}, a frame", write_ms / len(frames), "ms")
        if read_ms:
            yield Figure(f"reading {name}, a frame", read_ms / len(frames), "ms")


@row("scene-file", "Scene.load and Scene.save")
def scene_file(inputs):
    import drivesim

    scene, runs = drivesim.Scene.load(inputs.scene), inputs.count(3, 1)
    yield Figure("Scene.load", median_ms(partial(drivesim.Scene.load, inputs.scene), runs), "ms")
    with inputs.scratch() as folder:
        yield Figure("Scene.save", median_ms(partial(scene.save, Path(folder, "a.scene")), runs), "ms")


@row("reconstruct", "drivesim.reconstruct of a short demo street that the seed lays out")
def reconstruct(inputs):
    import drivesim
    from drivesim.demo.log import demo_log
    from drivesim.fitting.evidence import in_memory

    log = in_memory(demo_log(seed=inputs.seed, frames=inputs.count(8, 4), resolution=(240, 96)))
    drivesim.reconstruct(log, steps=4)
    steps = inputs.count(300, 4)
    wall_ms, _ = once_ms(partial(drivesim.reconstruct, log, steps=steps, seed=inputs.seed))
    yield Figure(f"reconstruct, {len(log.frames)} frames at 240 x 96, {steps} steps", wall_ms / 1e3, "s")
