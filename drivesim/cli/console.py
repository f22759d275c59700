"""Progress and warnings. They go to standard error, which leaves standard output for results."""

import math
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

Report = Callable[[str, float], None]  # the stage, and the fraction of the whole job that is done

_NEW_STAGE_S, _SAME_STAGE_S = 1.0, 15.0  # the least time between plain lines


@contextmanager
def progress() -> Iterator[Report]:
    """A bar on a terminal, and occasional lines in a file or a pipe."""
    console = Console(stderr=True)
    if not console.is_interactive:
        yield _lines()
        return
    columns = BarColumn(), TaskProgressColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    with Progress(*columns, console=console, refresh_per_second=1, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("starting", total=1)
        yield lambda stage, fraction: bar.update(task, description=stage, completed=fraction)


def _lines() -> Report:
    last_stage, last_s = "", -math.inf

    def report(stage: str, fraction: float) -> None:
        nonlocal last_stage, last_s
        if time.monotonic() - last_s >= (_SAME_STAGE_S if stage == last_stage else _NEW_STAGE_S):
            last_stage, last_s = stage, time.monotonic()
            print(f"{fraction:4.0%} {stage}", file=sys.stderr, flush=True)

    return report


def warn(messages: Iterable[str]) -> None:
    for message in messages:
        print(f"warning: {message}", file=sys.stderr)
