"""Whether to use a GPU: only if its results have been compared with the CPU's on this machine, and agreed.

Nothing here imports torch or starts CUDA. The comparison runs in a process of its own, which may crash harmlessly.
"""

import hashlib
import json
import os
import subprocess
import sys
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from drivesim.errors import InputError
from drivesim.extras import missing
from drivesim.files import atomic_file, cache_dir

DEVICES = "auto", "cpu", "cuda"
PACKAGES = "drivesim", "numpy", "numba", "torch", "triton", "gsplat"
NO_GPU = "no NVIDIA GPU was found"
CHECK = sys.executable, "-P", "-m", "drivesim.evaluate.gpu.check"
_LONGEST_CHECK_S = 1800


class Verdict(NamedTuple):
    fault: str  # why the GPU is not to be used; empty if it is
    lines: tuple[str, ...] = ()  # what was compared


def versions() -> dict[str, str | None]:
    found: dict[str, str | None] = dict.fromkeys(PACKAGES)
    for name in PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name)
    return found


def gpus() -> list[str]:
    """The name, memory and driver of each."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return []
    query = "nvidia-smi", "--query-gpu=name,memory.total,driver_version", "--format=csv,noheader"
    try:
        return subprocess.run(query, capture_output=True, text=True, timeout=30, check=True).stdout.splitlines()
    except OSError, subprocess.SubprocessError:
        return []


def _obstacle(installed: dict[str, str | None]) -> str:
    if (installed["torch"] or "").endswith("+cpu"):
        return f"torch {installed['torch']} is built without CUDA"
    return "" if installed["triton"] and installed["gsplat"] else missing("cuda", "a GPU")


def _compare() -> Verdict:
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    try:
        ended = subprocess.run(
            CHECK, capture_output=True, text=True, errors="replace", env=environment, timeout=_LONGEST_CHECK_S
        )
    except subprocess.TimeoutExpired:
        return Verdict("the comparison with the CPU did not finish")
    if ended.returncode:
        last = ended.stderr.strip().splitlines()[-1:] or [f"status {ended.returncode}"]
        return Verdict(f"the comparison with the CPU stopped: {last[0]}", tuple(ended.stderr.splitlines()[-20:]))
    fault, lines = json.loads(ended.stdout.splitlines()[-1])
    return Verdict(fault, tuple(lines))


def _kept(path: Path) -> Verdict | None:
    with suppress(OSError, ValueError, TypeError):
        fault, lines = json.loads(path.read_bytes())
        return Verdict(fault, tuple(lines))
    return None


def verdict(compare: str = "once") -> Verdict:
    """Kept for as long as the GPUs and versions stay. `compare` is never, once, until it passes, or now."""
    if not (cards := gpus()):
        return Verdict(NO_GPU)
    if obstacle := _obstacle(installed := versions()):
        return Verdict(obstacle)
    key = json.dumps([cards, installed, sys.version, os.environ.get("CUDA_VISIBLE_DEVICES")])
    path = cache_dir() / "gpu" / f"{hashlib.sha256(key.encode()).hexdigest()[:16]}.json"
    if compare == "never":
        return _kept(path) or Verdict("it has yet to be compared with the CPU, which `drivesim doctor` does")
    from filelock import FileLock

    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")):
        found = _kept(path)
        if found is None or compare == "now" or (found.fault and compare == "until it passes"):
            _say("comparing the GPU with the CPU; the first time, that builds gsplat, which takes some minutes")
            found = _compare()
            with atomic_file(path) as partial:
                partial.write_text(json.dumps(found), "utf-8")
    return found


def _say(text: str) -> None:
    print(f"drivesim: {text}", file=sys.stderr)


def choose(device: str, hurried: bool = False, elsewhere: bool = False) -> str:
    """`cpu` or `cuda`, for any of DEVICES. If `hurried`, auto does not wait for a comparison.

    If the work is done `elsewhere`, nothing is asked of this computer, and auto is the CPU, which all machines have.
    """
    if not isinstance(device, str) or device not in DEVICES:
        raise InputError(f"device must be auto, cpu or cuda, not {device!r}")
    if elsewhere:
        return "cuda" if device == "cuda" else "cpu"
    return device if device == "cpu" else _chosen(device, hurried)


@cache
def _chosen(device: str, hurried: bool) -> str:
    fault = verdict("until it passes" if device == "cuda" else "never" if hurried else "once").fault
    if fault and device == "cuda":
        raise InputError(f"device cuda cannot be used: {fault}")
    if fault and fault != NO_GPU:
        _say(f"using the CPU and not the GPU: {fault}")
    return "cpu" if fault else "cuda"


def torch_device(device: str) -> str | None:
    """What `gpu.using` takes, for any of DEVICES."""
    return None if choose(device) == "cpu" else "cuda"
