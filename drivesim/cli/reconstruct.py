"""`drivesim reconstruct`"""

import sys
from argparse import Namespace
from collections.abc import Callable
from contextlib import AbstractContextManager

from drivesim.cli.chosen import chosen_log
from drivesim.cli.console import Report, progress
from drivesim.cli.outputs import require_file_output, writing
from drivesim.cli.pool import chosen_pool
from drivesim.cli.reconstruct_many import reconstruct_many
from drivesim.compute.gpu.choice import choose
from drivesim.errors import InputError
from drivesim.jobs import checkpoints
from drivesim.logs.checks import check_records
from drivesim.logs.log import Log
from drivesim.logs.open import find_log
from drivesim.scene.archive import looks_like_scene
from drivesim.state.findings import chosen_degradations


def run(options: Namespace) -> int:
    if options.box_file and not options.boxes:
        raise InputError("--boxes cannot be given with --no-boxes")
    if options.port and not options.view:
        raise InputError("--port is for --view")
    if options.all and options.sequence is not None:
        raise InputError("--all cannot be given with --sequence")
    if len(options.logs) > 1 or options.all or "," in (options.sequence or ""):
        if options.view:
            raise InputError("--view shows one log, and cannot be given with several")
        options.device = choose(options.device, options.minutes is not None, bool(options.cluster))
        return reconstruct_many(options, _make)
    require_file_output(options.output, "a scene", "log.scene", looks_like_scene)
    log, frames = chosen_log(options, find_log(options.logs[0], options.sequence, options.mapping))
    with _progress(options) as report:
        _make(log, frames, options, report, lambda line: print(line, file=sys.stderr))
    print(options.output)
    return 0


def _progress(options: Namespace) -> AbstractContextManager[Report]:
    if not options.view:
        return progress()
    from drivesim.cli.view import progress_on_page

    return progress_on_page(options.output, options.port)


def _make(log: Log, frames: range | None, options: Namespace, report: Report, note: Callable[[str], object]) -> None:
    """One scene file."""
    pool = chosen_pool(options)
    for warning in (*log.warnings, *check_records(log.subset(frames) if frames else log)):
        note(f"warning: {warning}")
    from drivesim.fitting.reconstruct import reconstruct  # slow to import, so it waits for the checks

    with checkpoints(output := options.output.resolve()) as kept:  # through a link, and not over it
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
            device=options.device,
            progress=report,
            started_s=options.started_s,
            pool=pool,
            checkpoints=kept,
        )
        with writing(options.output):
            scene.save(output)
    for finding in scene.recording.findings:
        note(f"Restored {finding}")
    if not scene.recording.findings and chosen_degradations(options.restore):
        note("Found nothing to restore")
