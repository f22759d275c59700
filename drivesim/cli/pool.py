"""The pool that a command's options choose."""

import os
import sys
import threading
from argparse import Namespace
from typing import Any, TextIO

from drivesim.jobs import Pool


def chosen_pool(options: Namespace) -> Pool:
    if options.cluster:
        os.environ["RAY_DEDUP_LOGS"] = "0"  # or it would hold notices back, and print them from this thread at exit
    pool = Pool(options.workers, options.cluster)
    if pool.cluster and not isinstance(sys.stdout, _ResultsOnly):
        sys.stdout = _ResultsOnly(sys.stdout)
    return pool


class _ResultsOnly:
    """Ray prints its notices, such as of a lost node, to standard output from a thread. They would spoil --json."""

    def __init__(self, results: TextIO) -> None:
        self._results = results

    def __getattr__(self, name: str) -> Any:
        return getattr(self._results if threading.current_thread() is threading.main_thread() else sys.stderr, name)
