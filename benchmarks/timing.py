"""What the benchmarks share: timers, and the yardstick if DRIVESIM_SHARED says where that is."""

import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

FIRST_FRAME = """import sys, drivesim
scene = drivesim.Scene.load(sys.argv[1])
drivesim.observe(scene, scene.logged_state(min(scene.recording.frames)))"""


def median_ms(work, runs=21):
    work()
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)


def process_s(runs, *arguments):
    """The median wall time, after one run that fills the caches."""
    command = [sys.executable, *map(str, arguments)]
    return round(median_ms(lambda: subprocess.run(command, check=True, stdout=subprocess.DEVNULL), runs) / 1e3, 2)


def measured(command, **streams):
    """Run it, and give its wall time in seconds and the peak memory of its largest process in GB."""
    start_s, process = time.monotonic(), subprocess.Popen(list(map(str, command)), **streams)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if status:
        raise subprocess.CalledProcessError(process.returncode, command)
    return time.monotonic() - start_s, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9


def load_yardstick():
    if not os.environ.get("DRIVESIM_SHARED"):
        return None
    sys.path.insert(0, str(Path(os.environ["DRIVESIM_SHARED"]) / "yardstick"))
    import yardstick

    return yardstick
