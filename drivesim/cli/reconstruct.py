"""`drivesim reconstruct`"""

from argparse import Namespace

from drivesim.cli.console import progress, warn
from drivesim.cli.outputs import require_scene_output, writing
from drivesim.errors import InputError
from drivesim.logs.open import open_log

_EXIT_S = 0.5  # Python takes a moment to shut down, which counts against --minutes too


def run(options: Namespace) -> None:
    if options.device == "cuda":
        raise InputError("--device cuda: this version has no CUDA path; use --device cpu or auto")
    require_scene_output(options.output)
    log = open_log(options.log, options.sequence)
    warn(log.warnings)
    with progress() as report:
        from drivesim.fitting.reconstruct import reconstruct  # slow to import, so it waits for the checks

        scene = reconstruct(
            log,
            minutes=options.minutes,
            steps=options.steps,
            holdout=options.holdout,
            cameras=options.cameras,
            frames=options.frames,
            boxes=options.boxes,
            seed=options.seed,
            progress=report,
            started_s=options.started_s - _EXIT_S,
        )
    with writing(options.output):
        scene.save(options.output.resolve())  # through a link, and not over it
    print(options.output)
