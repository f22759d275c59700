"""`drivesim import`"""

from argparse import Namespace

import numpy as np

from drivesim.cli.outputs import require_file_output, writing
from drivesim.errors import InputError
from drivesim.fitting.imported import import_splats
from drivesim.scene.archive import looks_like_scene
from drivesim.scene.graph import Scene
from drivesim.sensors.rig_file import read_rig


def run(options: Namespace) -> None:
    if options.path and len(options.path) % 2:
        raise InputError(f"--path takes pairs of X and Y, but has {len(options.path)} numbers")
    require_file_output(options.output, "a scene", "splats.scene", looks_like_scene)
    if options.like and options.output.resolve() == options.like.resolve():
        raise InputError(f"{options.output}: would lose its actors and its LiDAR, so it is kept; choose another output")
    scene = import_splats(
        options.splats,
        up=options.up,
        scale=options.scale,
        like=options.like and Scene.load(options.like),
        waypoints_m=options.path and np.reshape(options.path, (-1, 2)),
        rig=options.rig and read_rig(options.rig),
    )
    with writing(options.output):
        scene.save(options.output.resolve())
    print(options.output)
