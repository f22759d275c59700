"""`drivesim export`"""

from argparse import Namespace

from drivesim.cli.console import progress
from drivesim.cli.outputs import require_writable, writing
from drivesim.errors import InputError
from drivesim.scene.graph import Scene
from drivesim.writers.export import checked_format, export


def run(options: Namespace) -> None:
    with writing(options.output):
        format = checked_format(options.output, options.format, options.voxel, options.overwrite)
    require_writable(options.output)
    scene = Scene.load(options.scene)
    with writing(options.output), progress() as report:
        try:
            export(
                scene,
                options.output,
                format,
                frame=options.frame,
                actor=options.actor,
                actors=options.actors,
                voxel_m=options.voxel,
                overwrite=options.overwrite,
                progress=report,
            )
        except InputError as error:
            raise InputError(f"{options.scene}: {error}") from None
    print(options.output)
