"""Work that comes in independent pieces, on this computer or on a cluster, and that carries on after a kill.

For example:

    def work(argument, folder, report): ...  # writes files into the empty folder

    with checkpoints(output) as kept:
        jobs = [Job(name, argument, key) for ...]
        for folder in Pool().map(work, jobs, kept, Needs(memory_bytes=2e9, seconds=60), progress):
            ...
"""

from drivesim.jobs.fingerprints import fingerprint
from drivesim.jobs.folders import checkpoints
from drivesim.jobs.job import Job, Report
from drivesim.jobs.needs import Needs
from drivesim.jobs.pool import Pool

__all__ = ["Job", "Needs", "Pool", "Report", "checkpoints", "fingerprint"]
