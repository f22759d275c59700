"""The command line. A command's module is imported only when it runs, so that `--help` is quick."""

import os
import signal
import sys
import time
from collections.abc import Sequence
from importlib import import_module

from drivesim.cli.arguments import parser
from drivesim.errors import InputError


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. Without `argv`, the command is the whole process."""
    started_s = time.monotonic()
    if argv is None:
        started_s -= time.process_time()  # the interpreter's start and the imports so far
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that half-written output is removed
    options = parser().parse_args(argv)
    options.started_s = started_s
    try:
        status = import_module(f"drivesim.cli.{options.command}").run(options)
        sys.stdout.flush()
    except InputError as error:
        return _fail(str(error))
    except BrokenPipeError:  # the reader, such as `head`, has had enough; Python would complain again at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except MemoryError:
        return _fail("out of memory; fewer --frames need less")
    except KeyboardInterrupt:
        return _fail("interrupted", 130)
    return status or 0


def _fail(message: str, status: int = 1) -> int:
    print(f"drivesim: {message}", file=sys.stderr)
    return status
