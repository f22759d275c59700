"""What the benchmarks share: a timer, and the yardstick if DRIVESIM_SHARED says where that is."""

import os
import sys
import time
from pathlib import Path

import numpy as np


def median_ms(work, runs=21):
    work()
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return 1e3 * float(np.median(times))


def load_yardstick():
    if not os.environ.get("DRIVESIM_SHARED"):
        return None
    sys.path.insert(0, str(Path(os.environ["DRIVESIM_SHARED"]) / "yardstick"))
    import yardstick

    return yardstick
