"""The log and the frames that a command's options choose."""

import sys
from argparse import Namespace

from drivesim.logs.log import Log
from drivesim.logs.open import open_log


def chosen_log(options: Namespace) -> tuple[Log, range | None]:
    log, frames = open_log(options.log, options.sequence), options.frames
    if frames and frames.stop == sys.maxsize:  # `A:`, which a message should not spell with that number
        frames = range(frames.start, max(frames.start, *log.frames) + 1)
    return log, frames
