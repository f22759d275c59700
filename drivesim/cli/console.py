"""Progress and warnings. They go to standard error, which leaves standard output for results."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

Report = Callable[[str, float], None]  # the stage, and the fraction of the whole job that is done

_REPEAT_S = 15.0  # between plain lines of one stage


@contextmanager
def progress() -> Iterator[Report]:
    """A bar on a terminal, and occasional lines in a file or a pipe."""
    console = Console(stderr=True)
    if not console.is_interactive:
        yield _lines()
        return
    columns = BarColumn(), TaskProgressColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    with Progress(*columns, console=console, refresh_per_second=1, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("Starting", total=1)
        yield lambda stage, fraction: bar.update(task, description=stage, completed=fraction)


def _lines() -> Report:
    last_stage, last_s = "", 0.0

    def report(stage: str, fraction: float) -> None:
        nonlocal last_stage, last_s
        if stage != last_stage or time.monotonic() - last_s >= _REPEAT_S:
            last_stage, last_s = stage, time.monotonic()
            print(f"{fraction:4.0%} {stage}", file=sys.stderr, flush=True)

    return report


def warn(messages: Iterable[str]) -> None:
    for message in messages:
        print(f"warning: {message}", file=sys.stderr)


def aligned(table: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return "\n".join(
        "  ".join([title.ljust(widths[0]), *map(str.rjust, cells, widths[1:], strict=True)]) for title, *cells in table
    )
