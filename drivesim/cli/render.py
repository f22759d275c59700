"""`drivesim render`"""

from argparse import Namespace
from collections.abc import Iterator

from drivesim.cli.console import progress
from drivesim.cli.outputs import require_writable, writing
from drivesim.errors import InputError
from drivesim.files import atomic_folder
from drivesim.render.observe import observe
from drivesim.scene.graph import Scene
from drivesim.state.frame import Frame
from drivesim.state.weather import Weather
from drivesim.writers.kitti import write_kitti

_WRITERS = {"kitti": write_kitti}


def run(options: Namespace) -> None:
    weather = None if options.weather is None else Weather.parse(options.weather)
    scene = Scene.load(options.scene)
    logged = list(scene.recording.frames)
    numbers = [number for number in logged if options.frames is None or number in options.frames]
    if not numbers:
        raise InputError(f"{options.scene}: has none of those --frames; its frames are {logged[0]} to {logged[-1]}")

    def frames() -> Iterator[tuple[int, Frame]]:
        for done, number in enumerate(numbers):
            report("Rendering", done / len(numbers))
            yield number, observe(scene, scene.logged_state(number, options.shift), weather=weather, seed=options.seed)

    require_writable(options.output)
    with writing(options.output), atomic_folder(options.output) as folder, progress() as report:
        written = _WRITERS[options.format](folder, scene.rig, frames())
    print(options.output / written.relative_to(folder))
