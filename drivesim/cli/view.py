"""`drivesim view`"""

import sys
import time
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from drivesim.cli.console import Report, progress
from drivesim.scene.graph import Scene
from drivesim.sensors.rig_file import read_rig
from drivesim.viewer.server import serving
from drivesim.viewer.session import Session


def run(options: Namespace) -> None:
    rig = options.rig and read_rig(options.rig)
    choices = {"rig": rig, "scenario": options.scenario, "weather": options.weather, "seed": options.seed}
    session = Session(Scene.load(options.scene), options.scene, **choices)
    with serving(session.calls, options.port) as server:
        print(server.url, flush=True)
        _wait("Open this address in a browser.")


@contextmanager
def progress_on_page(path: Path, port: int) -> Iterator[Report]:
    """For a block that reconstructs a scene and saves it at `path`. The page then goes on to that scene."""
    from drivesim.fitting.glimpses import watching
    from drivesim.viewer.progress import Progress

    page = Progress()
    with serving(page.calls, port) as server:
        print(f"Watch at {server.url}", file=sys.stderr, flush=True)
        with progress() as report, watching(page.watch):

            def both(stage: str, done: float) -> None:
                report(stage, done)
                page.report(stage, done)

            yield both
        server.calls = Session(Scene.load(path), path).calls
        _wait(f"{path} is saved, and shown at {server.url}")


def _wait(message: str) -> None:
    """Until Ctrl-C, which is how a viewer ends, and so no fault."""
    with suppress(KeyboardInterrupt):
        print(f"{message}\nCtrl-C ends the viewer.", file=sys.stderr, flush=True)
        while True:
            time.sleep(1)
