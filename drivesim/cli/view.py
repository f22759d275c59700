"""`drivesim view`"""

import sys
import time
from argparse import Namespace
from contextlib import suppress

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
        wait("Open this address in a browser")


def wait(message: str) -> None:
    """Until Ctrl-C, which is how a viewer ends, and so no fault."""
    with suppress(KeyboardInterrupt):
        print(f"{message}. Ctrl-C ends the viewer.", file=sys.stderr, flush=True)
        while True:
            time.sleep(1)
