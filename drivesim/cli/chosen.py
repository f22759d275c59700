"""The log and the frames that a command's options choose."""

import sys
from argparse import Namespace

from drivesim.logs.log import Log, Source
from drivesim.logs.open import find_log, read_log


def chosen_source(options: Namespace) -> Source:
    return find_log(options.log, options.sequence, options.mapping)


def chosen_log(options: Namespace, source: Source | None = None) -> tuple[Log, range | None]:
    log, frames = read_log(source or chosen_source(options), options.box_file), options.frames
    if frames and frames.stop == sys.maxsize:  # `A:`, which a message should not spell with that number
        frames = range(frames.start, max(frames.start, *log.frames) + 1)
    return log, frames
