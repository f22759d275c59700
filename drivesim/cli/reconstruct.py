"""`drivesim reconstruct`"""

import sys
from argparse import Namespace

from drivesim.cli.console import progress, warn
from drivesim.cli.outputs import require_file_output, writing
from drivesim.errors import InputError
from drivesim.logs.open import open_log
from drivesim.scene.archive import looks_like_scene


def run(options: Namespace) -> None:
    if options.device == "cuda":
        raise InputError("--device cuda: this version has no CUDA path; use --device cpu or auto")
    require_file_output(options.output, "a scene", "log.scene", looks_like_scene)
    log = open_log(options.log, options.sequence)
    warn(log.warnings)
    frames = options.frames
    if frames and frames.stop == sys.maxsize:  # `A:`, which a message should not spell with that number
        frames = range(frames.start, max(frames.start, *log.frames) + 1)
    with progress() as report:
        from drivesim.fitting.reconstruct import reconstruct  # slow to import, so it waits for the checks

        scene = reconstruct(
            log,
            minutes=options.minutes,
            steps=options.steps,
            holdout=options.holdout,
            cameras=options.cameras,
            frames=frames,
            boxes=options.boxes,
            seed=options.seed,
            progress=report,
            started_s=options.started_s,
        )
    with writing(options.output):
        scene.save(options.output.resolve())  # through a link, and not over it
    print(options.output)
