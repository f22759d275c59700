"""`drivesim reconstruct`"""

import sys
from argparse import Namespace

from drivesim.cli.chosen import chosen_log
from drivesim.cli.console import progress, warn
from drivesim.cli.outputs import require_file_output, writing
from drivesim.errors import InputError
from drivesim.logs.checks import check_records
from drivesim.scene.archive import looks_like_scene


def run(options: Namespace) -> None:
    if options.device == "cuda":
        raise InputError("--device cuda: this version has no CUDA path; use --device cpu or auto")
    if options.box_file and not options.boxes:
        raise InputError("--boxes cannot be given with --no-boxes")
    require_file_output(options.output, "a scene", "log.scene", looks_like_scene)
    log, frames = chosen_log(options)
    warn([*log.warnings, *check_records(log.subset(frames) if frames else log)])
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
            restore=options.restore,
            seed=options.seed,
            progress=report,
            started_s=options.started_s,
        )
    with writing(options.output):
        scene.save(options.output.resolve())  # through a link, and not over it
    for finding in scene.recording.findings:
        print(f"Restored {finding}", file=sys.stderr)
    print(options.output)
